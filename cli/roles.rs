//! `slotwise node` and `slotwise coordinator`: the two kinds of server process.

use std::io;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::{Context, ensure};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use slotwise_admin::formation::Policy;
use slotwise_admin::interruptions::Interruptions;
use slotwise_admin::local::{NODE_OPTIONS, PARTITION, SUPERVISED};
use slotwise_coordinator::{Charter, Introspection, Origin};
use slotwise_monitor::{OwnCoordinator, OwnState};
use slotwise_server::LogFormat;
use slotwise_topology::{Address, Settings, Shape};
use slotwise_transport::net::Partition;
use tracing::level_filters::LevelFilter;

use crate::credentials::Protection;
use crate::policy::PolicyOptions;

#[derive(clap::Args)]
pub struct NodeArguments {
    /// A configuration file, options such as `--port 7001 --save ""`, or both
    #[arg(
        value_name = "[FILE] [--NAME VALUE]",
        trailing_var_arg = true,
        allow_hyphen_values = true
    )]
    configuration: Vec<String>,
}

#[derive(clap::Args)]
#[command(after_help = "The shape applies only to a cluster that has never had one, and the \
    three settings only to a new one. `slotwise scale` and `slotwise config` change them later.")]
#[command(group(clap::ArgGroup::new("which").args(["member", "address"]).required(true)))]
pub struct CoordinatorArguments {
    /// The first coordinators, in the same order on each; gRPC uses each port + 10000
    #[arg(long, value_delimiter = ',', value_name = "HOST:PORT,...")]
    peers: Vec<Address>,
    /// Which of the peers this is, counted from 1
    #[arg(long, value_name = "N", requires = "peers")]
    member: Option<u64>,
    /// Where the others reach it: one of the peers, or a coordinator that is added later
    #[arg(long, value_name = "HOST:PORT")]
    address: Option<Address>,
    /// Members of the group that it joins if its directory is empty
    #[arg(long, value_delimiter = ',', value_name = "HOST:PORT,...", requires = "address")]
    join: Vec<Address>,
    /// The interface to listen on
    #[arg(long, default_value = "127.0.0.1", value_name = "HOST")]
    bind: String,
    /// The port for Sentinel clients, if it is not the one in its address
    #[arg(long, value_name = "PORT")]
    port: Option<u16>,
    /// The gRPC port to listen on, if it is not the one that the peers connect to
    #[arg(long, value_name = "PORT")]
    control_port: Option<u16>,
    /// Where to keep the log
    #[arg(long, default_value = ".")]
    dir: PathBuf,
    /// Make empty nodes into this many shards, and keep it so
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    shards: Option<u32>,
    /// With this many replicas in each [default: 1]
    #[arg(long, value_name = "N", requires = "shards")]
    replicas: Option<u32>,
    #[command(flatten)]
    policy: PolicyOptions,
    #[command(flatten)]
    protection: Protection,
    #[command(flatten)]
    monitoring: Monitoring,
}

/// A node has options of the same names.
#[derive(clap::Args)]
pub struct Monitoring {
    /// A port for /metrics, /healthz, /readyz and a coordinator's dashboard
    #[arg(long, value_name = "PORT", value_parser = clap::value_parser!(u16).range(1..))]
    pub http_port: Option<u16>,
    /// The form of the log
    #[arg(long, default_value = "text", value_parser = ["text", "json"], ignore_case = true)]
    pub log_format: String,
    /// How much to log; verbose explains routing, failovers and moves [default: notice]
    #[arg(long, value_parser = LOG_LEVELS.map(|(name, _)| name), ignore_case = true)]
    pub loglevel: Option<String>,
}

const LOG_LEVELS: [(&str, LevelFilter); 5] = [
    ("debug", LevelFilter::TRACE),
    ("verbose", LevelFilter::DEBUG),
    ("notice", LevelFilter::INFO),
    ("warning", LevelFilter::WARN),
    ("nothing", LevelFilter::OFF),
];

impl Monitoring {
    pub fn start_log(&self) -> anyhow::Result<()> {
        let is_json = self.log_format.eq_ignore_ascii_case("json");
        slotwise_server::log_to_stdout(if is_json { LogFormat::Json } else { LogFormat::Text })?;
        let is_chosen =
            |name: &str| self.loglevel.as_ref().is_some_and(|it| it.eq_ignore_ascii_case(name));
        if let Some((_, level)) = LOG_LEVELS.into_iter().find(|(name, _)| is_chosen(name)) {
            slotwise_server::set_log_level(Some(level));
        }
        Ok(())
    }
}

pub fn node(NodeArguments { mut configuration }: NodeArguments) -> anyhow::Result<()> {
    obey_supervisor();
    if let Ok(options) = std::env::var(NODE_OPTIONS) {
        configuration.extend(serde_json::from_str::<Vec<String>>(&options).context(NODE_OPTIONS)?);
    }
    slotwise_server::run(configuration)
}

impl CoordinatorArguments {
    fn origin(&self) -> anyhow::Result<Origin> {
        let peers = &self.peers;
        let by_number = self.member.and_then(|member| peers.get(member.checked_sub(1)? as usize));
        let address = self.address.as_ref().or(by_number);
        let address =
            address.with_context(|| format!("--member must be between 1 and {}", peers.len()))?;
        let is_repeated = |(at, peer): &(usize, &Address)| peers[..*at].contains(peer);
        if let Some((_, peer)) = peers.iter().enumerate().find(is_repeated) {
            anyhow::bail!("--peers names {peer} twice");
        }
        ensure!(
            peers.is_empty() || peers.contains(address),
            "{address} is not among the --peers; a coordinator that is added later takes --join"
        );
        Ok(Origin {
            address: address.clone(),
            founders: peers.clone(),
            contacts: self.join.clone(),
        })
    }

    fn charter(&self) -> anyhow::Result<Charter> {
        let replicas = self.replicas.unwrap_or(1);
        let shape = self.shards.map(|shards| Shape { shards, replicas, replace_after_ms: None });
        let settings = Policy::from(self.policy).applied_to(Settings::default());
        let charter =
            Charter { shape, settings: Some(settings).filter(|&it| it != Settings::default()) };
        charter.check()?;
        Ok(charter)
    }
}

pub fn coordinator(arguments: CoordinatorArguments) -> anyhow::Result<()> {
    arguments.protection.install();
    let (origin, charter) = (arguments.origin()?, arguments.charter()?);
    let CoordinatorArguments { bind, port, control_port, dir, monitoring, .. } = arguments;
    monitoring.start_log()?;
    let (own, introspection) = (&origin.address, Introspection::default());
    if let Some(port) = monitoring.http_port {
        let mut coordinators = [&origin.founders[..], &origin.contacts].concat();
        coordinators.extend(Some(own.clone()).filter(|own| !origin.founders.contains(own)));
        let introspection = introspection.clone();
        let state: OwnState = Box::new(move || Box::pin(introspection.clone().state()));
        let own = OwnCoordinator { address: own.clone(), state };
        let host = slotwise_monitor::Host { coordinators, seeds: Vec::new(), own: Some(own) };
        slotwise_monitor::serve(&bind, port, host)?;
    }
    let listen = (bind, control_port.unwrap_or(own.control().1));
    let sentinel_port = port.unwrap_or(own.port as u16);
    let mut next = Some(slotwise_coordinator::Options {
        origin,
        charter,
        listen,
        sentinel_port,
        directory: dir,
        introspection,
    });
    while let Some(options) = next {
        next = crate::block_on(async {
            let mut interruptions = prepare_to_serve()?;
            tokio::select! {
                recovered = slotwise_coordinator::run(options) => recovered.map(Some),
                () = interruptions.next() => Ok(None),
            }
        })?;
    }
    slotwise_transport::systemd::notify_stopping();
    Ok(())
}

/// What a coordinator or router does first. Returns the orders to stop.
pub fn prepare_to_serve() -> anyhow::Result<Interruptions> {
    obey_supervisor();
    crate::credentials::require_certificate()?;
    slotwise_server::ignore_hangups()?;
    Ok(Interruptions::new()?)
}

/// Takes on the partitions that a supervisor orders, and stops when that ends.
fn obey_supervisor() {
    static HAS_BEGUN: AtomicBool = AtomicBool::new(false);
    if std::env::var_os(SUPERVISED).is_some() && !HAS_BEGUN.swap(true, Relaxed) {
        let impose = |line: String| line.parse().into_iter().for_each(Partition::impose);
        std::env::var(PARTITION).into_iter().for_each(impose);
        std::thread::spawn(move || {
            for line in io::stdin().lines().map_while(Result::ok) {
                impose(line);
                nix::unistd::write(io::stdin(), b"\n").ok();
            }
            kill(Pid::this(), Signal::SIGTERM)
        });
    }
}
