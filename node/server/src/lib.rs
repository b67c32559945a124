//! A node: connections, configuration, persistence, replication and leases.

pub mod cluster;

/// Runs a node, given the arguments of `slotwise node`.
pub fn run(_args: Vec<String>) -> anyhow::Result<()> {
    anyhow::bail!("this build has no storage engine")
}
