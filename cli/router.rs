//! `slotwise router`

use std::time::Duration;

use anyhow::Context;
use slotwise_admin::entries::Entries;
use slotwise_proxy::{Budgets, Options};
use slotwise_topology::Address;
use slotwise_wire::colocation::Colocation;
use tokio::sync::Notify;

use crate::colocate;
use crate::credentials::Protection;
use crate::roles::{Monitoring, prepare_to_serve};

const SMALLEST_BUFFER: u64 = 1 << 20;

#[derive(clap::Args)]
pub struct Arguments {
    /// The port for clients
    #[arg(long, default_value_t = 7100, value_parser = clap::value_parser!(u16).range(1..))]
    port: u16,
    /// The interface to listen on
    #[arg(long, default_value = "127.0.0.1", value_name = "HOST")]
    bind: String,
    /// The coordinators to follow
    #[arg(long, value_delimiter = ',', value_name = "HOST:PORT,...")]
    coordinators: Vec<Address>,
    /// Nodes or coordinators, which name the coordinators; nodes also stand in for them [default: SLOTWISE_CLUSTER, or 127.0.0.1:7001]
    #[arg(long, value_delimiter = ',', value_name = "HOST:PORT,...")]
    cluster: Vec<Address>,
    /// How long a request waits for a shard that does not answer
    #[arg(long, default_value = "10s", value_parser = parse_timeout, value_name = "TIME")]
    hold_timeout: Duration,
    /// How long clients get to finish after SIGTERM or Ctrl-C; a second signal ends it at once
    #[arg(long, default_value = "10s", value_parser = humantime::parse_duration, value_name = "TIME")]
    drain_timeout: Duration,
    /// Another router, to which clients with maintenance notifications are sent when this one stops
    #[arg(long, value_parser = parse_successor, value_name = "HOST:PORT")]
    successor: Option<String>,
    /// Where reads go, unless a client says READONLY or READWRITE
    #[arg(long, value_enum, ignore_case = true, default_value = "primary")]
    read_from: Source,
    /// Key prefixes that each keep their keys in one slot; '' for none [default: the cluster's,
    /// which start as rq:]
    #[arg(long, value_delimiter = ',', value_name = "PREFIX,...")]
    colocate: Option<Vec<String>>,
    #[command(flatten)]
    protection: Protection,
    /// The most clients at once
    #[arg(long, default_value_t = 10_000, value_name = "N")]
    maxclients: usize,
    /// The most to buffer for one client
    #[arg(long, default_value = "256mb", value_parser = parse_buffer, value_name = "SIZE")]
    client_buffer: usize,
    /// How much may queue for one connection to a node before its clients wait
    #[arg(long, default_value = "16mb", value_parser = parse_buffer, value_name = "SIZE")]
    node_buffer: usize,
    /// The most to buffer for all clients
    #[arg(long, default_value = "1gb", value_parser = parse_buffer, value_name = "SIZE")]
    total_buffer: usize,
    #[command(flatten)]
    monitoring: Monitoring,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Source {
    Primary,
    Replica,
}

fn parse_timeout(text: &str) -> anyhow::Result<Duration> {
    let timeout = humantime::parse_duration(text)?;
    anyhow::ensure!(timeout >= Duration::from_millis(100), "it must be at least 100ms");
    Ok(timeout)
}

fn parse_successor(text: &str) -> anyhow::Result<String> {
    let Address { host, port, .. } = text.parse()?;
    anyhow::ensure!(!host.contains(':'), "node-redis cannot read an IPv6 address; give a name");
    Ok(format!("{host}:{port}"))
}

fn parse_buffer(text: &str) -> anyhow::Result<usize> {
    let bytes =
        slotwise_server::parse_size(text.trim()).context("write a size such as 64mb or 1gb")?;
    anyhow::ensure!(bytes >= SMALLEST_BUFFER, "it must be at least 1mb");
    Ok(bytes.try_into()?)
}

pub async fn run(mut arguments: Arguments) -> anyhow::Result<()> {
    arguments.monitoring.start_log()?;
    if arguments.coordinators.is_empty() && arguments.cluster.is_empty() {
        let seeds = std::env::var("SLOTWISE_CLUSTER").unwrap_or("127.0.0.1:7001".into());
        let seeds: Entries = seeds.parse().context("cannot read SLOTWISE_CLUSTER")?;
        arguments.cluster = seeds.as_ref().to_vec();
    }
    let colocated_prefixes = arguments.colocate.as_deref().map(colocate::tidy);
    Colocation::of(colocated_prefixes.as_deref().unwrap_or_default())?;
    anyhow::ensure!(
        arguments.successor.is_none() || arguments.drain_timeout >= Duration::from_secs(2),
        "--successor needs a --drain-timeout of 2s or more, for clients to move in"
    );
    let options = Options {
        listen: (arguments.bind, arguments.port),
        http_port: arguments.monitoring.http_port,
        coordinators: arguments.coordinators,
        seeds: arguments.cluster,
        hold_timeout: arguments.hold_timeout,
        drain_timeout: arguments.drain_timeout,
        successor: arguments.successor,
        reads_replicas: arguments.read_from == Source::Replica,
        colocated_prefixes,
        protected_mode: arguments.protection.protected_mode,
        max_clients: arguments.maxclients,
        budgets: Budgets {
            client: arguments.client_buffer,
            node: arguments.node_buffer,
            total: arguments.total_buffer,
        },
    };
    let (mut interruptions, stop) = (prepare_to_serve()?, Notify::new());
    let second_signal = async {
        interruptions.next().await;
        slotwise_transport::systemd::notify_stopping();
        stop.notify_one();
        interruptions.next().await;
    };
    tokio::select! {
        outcome = slotwise_proxy::run(options, stop.notified()) => outcome,
        () = second_signal => Ok(()),
    }
}

#[test]
fn sizes_are_read_as_in_redis_conf() {
    assert_eq!(parse_buffer("2m").unwrap(), 2_000_000);
    assert_eq!(parse_buffer("2MB").unwrap(), 2 << 20);
    assert!(parse_buffer("plenty").is_err());
}
