//! `slotwise up`

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use serde::{Deserialize, Serialize};
use slotwise_admin::interruptions::Interruptions;
use slotwise_admin::local::fault_socket::FaultSocket;
use slotwise_admin::local::{Layout, LocalCluster};
use slotwise_topology::Topology;
use tokio::time::sleep;

use crate::exposure::Exposure;
use crate::output::{Colour, list, paint, say, table};
use crate::policy::PolicyOptions;
use crate::roles::Monitoring;
use crate::sentinel_name::SentinelName;
use crate::supervisor::{Restart, parse_restart, supervise};

/// The port below the coordinators' is kept for the router.
const MOST_NODES: u32 = Layout::COORDINATOR_OFFSET as u32 - 1;
const DASHBOARD_OFFSET: u16 = 200;
const SHAPE_FILE: &str = "cluster.json";
const SHAPE_VERSION: u32 = 1;
/// After this long, say what we are waiting for.
const A_WHILE: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
#[command(mut_arg("http_port", |it| it.help(
    "The first of the ports for metrics and probes: the coordinators', the nodes', the router's"
)))]
pub struct Arguments {
    /// Primaries, which share the slots [default: 3, 1 with --sentinel-name, or as in --dir]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    shards: Option<u16>,
    /// Replicas per shard [default: 1, or as in --dir]
    #[arg(long, value_name = "N")]
    replicas: Option<u16>,
    /// The first node's port; the coordinators start 100 above it
    #[arg(long, default_value_t = 7001, value_parser = clap::value_parser!(u16).range(1..))]
    port: u16,
    /// The router's port, for clients that know nothing of slots [default: --port + 99]
    #[arg(long, value_name = "PORT", value_parser = clap::value_parser!(u16).range(1..))]
    router_port: Option<u16>,
    /// The dashboard's port [default: --port + 200]
    #[arg(long, value_name = "PORT", value_parser = clap::value_parser!(u16).range(1..))]
    dashboard_port: Option<u16>,
    #[command(flatten)]
    exposure: Exposure,
    #[command(flatten)]
    monitoring: Monitoring,
    /// Where the data and logs go
    #[arg(long, default_value = "slotwise-data")]
    dir: PathBuf,
    #[command(flatten)]
    policy: PolicyOptions,
    #[command(flatten)]
    sentinel_name: SentinelName,
    /// When to start a process again after it dies
    #[arg(long, default_value = "200ms", value_name = "TIME|never", value_parser = parse_restart)]
    restart_after: Restart,
    /// Options for every node, such as `-- --maxmemory 1gb`
    #[arg(last = true, value_name = "NODE-OPTION")]
    node_options: Vec<String>,
}

/// What the directory remembers, so that a resumed cluster has the same processes.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Shape {
    version: u32,
    shards: u16,
    replicas: u16,
}

pub async fn run(arguments: Arguments) -> anyhow::Result<()> {
    let directory = &arguments.dir;
    let unusable = || format!("cannot use the directory {}", directory.display());
    let stored = stored_shape(directory).with_context(unusable)?;
    let shape = choose_shape(&arguments, stored)?;
    let mut layout = Layout::consecutive(arguments.port, shape.shards, shape.replicas)?;
    layout.node_options.clone_from(&arguments.node_options);
    arguments.exposure.apply(&mut layout)?;
    layout.router_port = arguments.router_port.or(Some(arguments.port + MOST_NODES as u16));
    layout
        .require_free_ports()
        .context("a port is not free; choose others with --port or --router-port")?;
    let _lock = claim(directory, stored.is_none().then_some(shape)).with_context(unusable)?;

    crate::credentials::require_certificate()?;
    slotwise_admin::credentials::keep_secret(&directory.join("secret"))?;

    let mut interruptions = Interruptions::new()?;
    let mut cluster = LocalCluster::new(layout, directory);
    let dashboard = arrange_monitoring(&mut cluster, &arguments)?;
    let served = tokio::select! {
        failure = serve(&mut cluster, &arguments, &dashboard) => failure,
        () = interruptions.next() => Ok(()),
    };
    if served.is_ok() {
        say("Saving and stopping. Press Ctrl-C again to stop without saving.");
    }
    let slow = format!("Still saving; the logs are in {}.", directory.display());
    let stopped = tokio::select! {
        stopped = remarking(cluster.stop(), slow) => stopped,
        () = interruptions.next() => Err(anyhow::anyhow!("stopped without saving")),
    };
    cluster.kill().await;
    served.and(stopped)
}

/// Passes the options on, and returns the dashboard's URL. This process serves that itself, so that
/// it outlives whatever a drill kills.
fn arrange_monitoring(cluster: &mut LocalCluster, arguments: &Arguments) -> anyhow::Result<String> {
    let Monitoring { http_port, log_format, loglevel } = &arguments.monitoring;
    for (index, child) in (0..).zip(cluster.children()) {
        child.arguments.extend(["--log-format".into(), log_format.clone()]);
        child.arguments.extend(loglevel.iter().flat_map(|it| ["--loglevel".into(), it.clone()]));
        if let Some(first) = http_port {
            let port = first.checked_add(index).context("--http-port leaves too few ports")?;
            child.arguments.extend(["--http-port".into(), port.to_string()]);
        }
    }
    let first = &cluster.layout.nodes[0];
    let port = arguments.dashboard_port.unwrap_or(arguments.port + DASHBOARD_OFFSET);
    let seeds = cluster.layout.nodes.iter().map(|node| node.bound.clone()).collect();
    let host =
        slotwise_monitor::Host { coordinators: first.coordinators.clone(), seeds, own: None };
    slotwise_monitor::serve(arguments.exposure.interface(), port, host)
        .context("choose another --dashboard-port")?;
    let scheme =
        if slotwise_transport::security::current().tls.is_some() { "https" } else { "http" };
    Ok(format!("{scheme}://{}:{port}", arguments.exposure.host_for_clients()))
}

fn stored_shape(directory: &Path) -> anyhow::Result<Option<Shape>> {
    let shape: Shape = match fs::read(directory.join(SHAPE_FILE)) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        bytes => {
            serde_json::from_slice(&bytes?).with_context(|| format!("{SHAPE_FILE} is damaged"))?
        }
    };
    ensure!(shape.version == SHAPE_VERSION, "a newer Slotwise wrote {SHAPE_FILE}");
    Ok(Some(shape))
}

fn choose_shape(arguments: &Arguments, stored: Option<Shape>) -> anyhow::Result<Shape> {
    let shards = if arguments.sentinel_name.is_given() { 1 } else { 3 };
    let usual = stored.unwrap_or(Shape { version: SHAPE_VERSION, shards, replicas: 1 });
    let shards = arguments.shards.unwrap_or(usual.shards);
    let shape = Shape { shards, replicas: arguments.replicas.unwrap_or(usual.replicas), ..usual };
    if stored.is_some_and(|stored| stored != shape) {
        let (directory, Shape { shards, replicas, .. }) = (arguments.dir.display(), usual);
        bail!(
            "{directory} holds a cluster of --shards {shards} --replicas {replicas}; use those, or another --dir"
        );
    }
    arguments.sentinel_name.check_shards(shards.into())?;
    let nodes = u32::from(shards) * (u32::from(shape.replicas) + 1);
    ensure!(
        (1..=MOST_NODES).contains(&nodes),
        "that is {nodes} nodes, and `up` runs 1 to {MOST_NODES}"
    );
    Ok(shape)
}

/// Keeps a second `up` out for as long as the result lives.
fn claim(directory: &Path, new_shape: Option<Shape>) -> anyhow::Result<File> {
    fs::create_dir_all(directory)?;
    let lock = File::open(directory)?;
    lock.try_lock().context("another `slotwise up` is using it")?;
    if let Some(shape) = new_shape {
        let mut file = File::create(directory.join(SHAPE_FILE))?;
        writeln!(file, "{}", serde_json::to_string(&shape)?)?;
        file.sync_all()?;
    }
    Ok(lock)
}

async fn remarking<T>(work: impl Future<Output = T>, remark: String) -> T {
    tokio::pin!(work);
    tokio::select! {
        outcome = &mut work => return outcome,
        () = sleep(A_WHILE) => say(remark),
    }
    work.await
}

async fn serve(
    cluster: &mut LocalCluster,
    arguments: &Arguments,
    dashboard: &str,
) -> anyhow::Result<()> {
    let entry = cluster.layout.nodes[0].announced.clone();
    let slow = format!("Still starting; `slotwise status --cluster {entry}` shows how far it is.");
    let mut ready = remarking(cluster.start(arguments.policy.into()), slow).await?;
    arguments.sentinel_name.apply(&mut ready).await?;
    // Some shared folders cannot hold a socket, which is no reason to refuse a cluster.
    let socket = FaultSocket::bind(&arguments.dir)
        .inspect_err(|error| say(format!("`slotwise fault` cannot work in this --dir: {error}")));
    print_shards(&ready.topology);
    say(format!("\nCoordinators: {}", list(ready.coordinators.addresses(), ", ")));
    if let Some(name) = &ready.topology.sentinel_name {
        say(format!("Sentinel clients ask the coordinators for: {name}"));
    }
    if let Some(port) = cluster.layout.router_port {
        let host = arguments.exposure.host_for_clients();
        say(format!("Router: {host}:{port}, for clients that know nothing of slots"));
    }
    say(format!("Dashboard: {dashboard}"));
    say(format!("Data and logs: {}\n", arguments.dir.display()));
    if let Some(warning) = arguments.exposure.warning() {
        say(paint(warning, Colour::Yellow));
    }
    say(format!(
        "{} Try: redis-cli -c -p {} set greeting hello",
        paint("Ready.", Colour::Green),
        entry.port
    ));
    say("Ctrl-C saves and stops; the same command resumes.");
    supervise(cluster, arguments.restart_after, socket.ok()).await
}

fn print_shards(topology: &Topology) {
    let rows = topology.shards.iter().map(|shard| {
        let replicas = topology.members(shard.id).filter(|node| node.id() != shard.primary.node);
        let replicas = list(replicas.map(|node| node.address()), ", ");
        [shard.id.to_string(), list(&shard.slots, ","), topology.name(shard.primary.node), replicas]
    });
    table(["SHARD", "SLOTS", "PRIMARY", "REPLICAS"], rows);
}
