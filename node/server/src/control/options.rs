//! What the node's options mean for the control thread.

use std::net::IpAddr;

use anyhow::{Context, Result, ensure};
use slotwise_core::config::{Config, EndpointType};
use slotwise_topology::{Address, Identity, Process};

use crate::clients::host_to_bind;

pub fn coordinators(config: &Config) -> Result<Vec<Address>> {
    let names = config.coordinators.split([',', ' ']).filter(|name| !name.is_empty());
    names.map(str::parse).collect::<Result<_, _>>().context("coordinators")
}

/// The port that gRPC listens on.
pub fn control_port(config: &Config) -> Result<u16> {
    Ok(match config.cluster_port {
        0 => Address::new("", config.main_port()).context("set cluster-port")?.control().1,
        port => port,
    })
}

/// What the node says about itself.
pub fn identity(config: &Config, process: Process) -> Result<Identity> {
    let bind = config.bind.first().context("a cluster node needs a bind address")?;
    let bind = host_to_bind(bind);
    // To clients, an empty host means the one that they are talking to.
    let is_wildcard = bind.parse().is_ok_and(|ip: IpAddr| ip.is_unspecified());
    let host = match config.cluster_announce_ip.as_str() {
        "" if !is_wildcard => bind,
        announced => announced,
    };
    ensure!(
        !host.is_empty() || coordinators(config)?.is_empty(),
        "a node that binds every interface needs cluster-announce-ip, so that others can reach it"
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
    let [port, client_port] = config.announced_ports().map(u32::from);
    let control_port = match config.cluster_announce_bus_port {
        0 => control_port(config)?,
        port => port,
    };
    let address = Address { host: host.into(), port, control_port: control_port.into() };
    let priority = if config.cluster_replica_no_failover { 0 } else { config.replica_priority };
    let given = |text: &String| Some(text.clone()).filter(|text| !text.is_empty());
    // Defaults are left out, as an older coordinator leaves them out when it stores this.
    Ok(Identity {
        zone: given(&config.availability_zone),
        host: given(&config.cluster_host),
        hostname: given(&config.cluster_announce_hostname),
        prefers_hostname: (config.cluster_preferred_endpoint_type == EndpointType::Hostname)
            .then_some(true),
        cluster_databases: Some(config.cluster_databases).filter(|&count| count > 1),
        priority: Some(priority).filter(|&it| it != Identity::default().priority()),
        client_ipv4: config.cluster_announce_client_ipv4.map(|ip| ip.to_string()),
        client_ipv6: config.cluster_announce_client_ipv6.map(|ip| ip.to_string()),
        client_port: Some(client_port).filter(|&it| it != port),
        ..Identity::of_this_program(process, address)
    })
}
