//! `slotwise node` and `slotwise coordinator`: the two kinds of server process.

use std::io;
use std::path::PathBuf;

use anyhow::Context;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use slotwise_admin::interruptions::Interruptions;
use slotwise_admin::local::{NODE_OPTIONS, PARTITION, SUPERVISED};
use slotwise_coordinator::Origin;
use slotwise_server::LogFormat;
use slotwise_topology::Address;
use slotwise_transport::net::Partition;
use tracing::level_filters::LevelFilter;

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
pub struct CoordinatorArguments {
    /// The first coordinators, in the same order on each; gRPC uses each port + 10000
    #[arg(long, value_delimiter = ',', value_name = "HOST:PORT,...")]
    #[arg(required_unless_present = "address", requires = "member")]
    peers: Vec<Address>,
    /// Which of the peers this is, counted from 1
    #[arg(long, value_name = "N", requires = "peers")]
    member: Option<u64>,
    /// For a coordinator that is added later: where the others reach it
    #[arg(long, value_name = "HOST:PORT", conflicts_with_all = ["peers", "member"])]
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

pub async fn coordinator(arguments: CoordinatorArguments) -> anyhow::Result<()> {
    let CoordinatorArguments { peers, member, address, join, .. } = arguments;
    let CoordinatorArguments { bind, port, control_port, dir, monitoring, .. } = arguments;
    monitoring.start_log()?;
    let coordinators = [&peers[..], &join, address.as_slice()].concat();
    let origin = match address {
        Some(address) => Origin::Joiner { address, join },
        None => Origin::Founder { peers, member: member.unwrap_or(0) },
    };
    let own = origin.address()?;
    if let Some(port) = monitoring.http_port {
        let host = slotwise_monitor::Host { coordinators, own: Some(own.clone()) };
        slotwise_monitor::serve(&bind, port, host)?;
    }
    let listen = (bind, control_port.unwrap_or(own.control().1));
    let sentinel_port = port.unwrap_or(own.port as u16);
    let options = slotwise_coordinator::Options { origin, listen, sentinel_port, directory: dir };
    let mut interruptions = prepare_to_serve()?;
    tokio::select! {
        failure = slotwise_coordinator::run(options) => failure,
        () = interruptions.next() => Ok(()),
    }
}

/// What a coordinator or router does first. Returns the orders to stop.
pub fn prepare_to_serve() -> anyhow::Result<Interruptions> {
    obey_supervisor();
    crate::credentials::require_certificate()?;
    Ok(Interruptions::new()?)
}

/// Takes on the partitions that a supervisor orders, and stops when that ends.
fn obey_supervisor() {
    if std::env::var_os(SUPERVISED).is_some() {
        let impose = |line: String| line.parse().into_iter().for_each(Partition::impose);
        std::env::var(PARTITION).into_iter().for_each(impose);
        std::thread::spawn(move || {
            io::stdin().lines().map_while(Result::ok).for_each(impose);
            kill(Pid::this(), Signal::SIGTERM)
        });
    }
}
