//! What the node's options mean for the control thread.

use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, ensure};
use slotwise_core::config::Config;
use slotwise_topology::Address;
use slotwise_wire::database::Databases;

use crate::clients::host_to_bind;

pub struct Options {
    pub bind: (String, u16),
    pub announced: Address,
    pub hostname: Option<String>,
    pub prefers_hostname: bool,
    pub zone: Option<String>,
    pub cluster_databases: u32,
    pub coordinators: Vec<Address>,
    pub state_file: PathBuf,
    pub stall_timeout: Duration,
}

pub fn options(config: &Config) -> anyhow::Result<Options> {
    let names = config.coordinators.split([',', ' ']).filter(|name| !name.is_empty());
    let coordinators: Vec<Address> =
        names.map(str::parse).collect::<Result<_, _>>().context("coordinators")?;
    ensure!(config.replicaof.is_none(), "replicaof is not allowed in cluster mode");
    if config.databases != Databases::LIMIT {
        tracing::warn!("`databases` has no effect here: a cluster has {}", Databases::LIMIT);
    }
    let bind = host_to_bind(config.bind.first().map_or("*", String::as_str));
    let control_port = match config.cluster_port {
        0 => Address::new(bind, config.main_port()).context("set cluster-port")?.control().1,
        port => port,
    };
    // To clients, an empty host means the one that they are talking to.
    let is_wildcard = bind.parse().is_ok_and(|ip: IpAddr| ip.is_unspecified());
    let host = match config.cluster_announce_ip.as_str() {
        "" if !is_wildcard => bind,
        announced => announced,
    };
    ensure!(
        !host.is_empty() || coordinators.is_empty(),
        "a node that binds every interface needs cluster-announce-ip, so that others can reach it"
    );
    ensure!(
        host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_:%".contains(&byte)),
        "cluster-announce-ip must be an IP address or a host name, not {host:?}"
    );
    let is_name = |c: char| c.is_ascii_alphanumeric() || "-._".contains(c);
    for (option, name) in [
        ("cluster-announce-hostname", &config.cluster_announce_hostname),
        ("availability-zone", &config.availability_zone),
    ] {
        ensure!(
            name.chars().all(is_name),
            "{option} may have only letters, digits, hyphens, underscores and dots"
        );
    }
    let given = |text: &String| Some(text.clone()).filter(|text| !text.is_empty());
    let announced = |port, bound| u32::from(if port == 0 { bound } else { port });
    Ok(Options {
        bind: (bind.into(), control_port),
        announced: Address {
            host: host.into(),
            port: announced(config.cluster_announce_port, config.main_port()),
            control_port: announced(config.cluster_announce_bus_port, control_port),
        },
        hostname: given(&config.cluster_announce_hostname),
        prefers_hostname: config.cluster_preferred_endpoint_type,
        zone: given(&config.availability_zone),
        cluster_databases: config.cluster_databases,
        coordinators,
        state_file: Path::new(&config.dir).join(&config.cluster_config_file),
        stall_timeout: Duration::from_secs(config.stall_timeout),
    })
}
