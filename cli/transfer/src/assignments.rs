//! Which primary has which slots.

use std::collections::HashSet;
use std::ops::RangeInclusive;

use anyhow::{Context, Result, ensure};
use slotwise_admin::slot_map;
use slotwise_transport::client::{BlockingClient, Dialer, info_field};

/// Some slots, and the address of their primary.
pub type Ownership = (RangeInclusive<u16>, String);

/// Asks the server at `address`. One outside a cluster has all slots.
pub fn assignments(address: &str, dialer: &Dialer) -> Result<Vec<Ownership>> {
    let mut server = BlockingClient::connect(address, dialer)?;
    if info_field(&server.ask(&["INFO", "cluster"])?, "cluster_enabled") != Some(1) {
        return Ok(vec![(0..=16383, address.into())]);
    }
    let map = slot_map::parse(&server.ask(&["CLUSTER", "SLOTS"])?, address)
        .with_context(|| format!("{address} has an unreadable slot map"))?;
    ensure!(!map.is_empty(), "the cluster of {address} has no slots assigned");
    Ok(map.into_iter().map(|it| (it.slots, it.nodes[0].to_string())).collect())
}

/// Each primary once.
pub fn primaries(assignments: &[Ownership]) -> Vec<String> {
    let mut seen = HashSet::new();
    let addresses = assignments.iter().map(|(_, address)| address);
    addresses.filter(|address| seen.insert(*address)).cloned().collect()
}
