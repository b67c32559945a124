//! Which primary has which slots.

use std::collections::HashSet;
use std::ops::RangeInclusive;

use anyhow::{Context, Result, ensure};
use slotwise_admin::slot_map;
use slotwise_transport::client::{BlockingClient, Dialer, info_field};

/// Some slots, and their primary.
#[derive(Clone, PartialEq)]
pub struct Ownership {
    pub slots: RangeInclusive<u16>,
    pub address: String,
    id: Option<String>,
}

/// Asks the server at `address`. One outside a cluster has all slots.
pub fn assignments(address: &str, dialer: &Dialer) -> Result<Vec<Ownership>> {
    let mut server = BlockingClient::connect(address, dialer)?;
    if info_field(&server.ask(&["INFO", "cluster"])?, "cluster_enabled") != Some(1) {
        return Ok(vec![Ownership { slots: 0..=16383, address: address.into(), id: None }]);
    }
    let map = slot_map::parse(&server.ask(&["CLUSTER", "SLOTS"])?, address)
        .with_context(|| format!("{address} has an unreadable slot map"))?;
    ensure!(!map.is_empty(), "the cluster of {address} has no slots assigned");
    let ownership = |it: slot_map::Assignment| Ownership {
        slots: it.slots,
        address: it.nodes[0].to_string(),
        id: it.primary_id,
    };
    Ok(map.into_iter().map(ownership).collect())
}

/// Fails if another node answers than the primary that is said to be at `address`.
pub fn connect(
    assignments: &[Ownership],
    address: &str,
    dialer: &Dialer,
) -> Result<BlockingClient> {
    let mut server = BlockingClient::connect(address, dialer)?;
    let there = assignments.iter().filter(|it| it.address == address);
    for id in HashSet::<&String>::from_iter(there.flat_map(|it| &it.id)) {
        server.require_node(id)?;
    }
    Ok(server)
}

/// Each primary once.
pub fn primaries(assignments: &[Ownership]) -> Vec<String> {
    let mut seen = HashSet::new();
    let addresses = assignments.iter().map(|it| &it.address);
    addresses.filter(|address| seen.insert(*address)).cloned().collect()
}
