//! What Sentinel clients ask for by name: each shard, and the cluster under its Sentinel name.

use slotwise_topology::{Address, Node, Shard, Topology};

pub struct Service<'a> {
    pub name: String,
    pub shard: &'a Shard,
    pub primary: &'a Node,
    pub topology: &'a Topology,
}

/// The cluster's name goes with slot 0, so that it outlasts the shard that was there first.
pub fn services(topology: &Topology) -> impl Iterator<Item = Service<'_>> {
    let shards = topology.shards.iter().map(|shard| (format!("shard-{}", shard.id), shard));
    let named = topology.sentinel_name.clone().zip(topology.owner(0));
    shards.chain(named).filter_map(move |(name, shard)| {
        Some(Service { name, shard, primary: topology.node(shard.primary.node)?, topology })
    })
}

pub fn service<'a>(topology: &'a Topology, name: &[u8]) -> Option<Service<'a>> {
    services(topology).find(|service| service.name.as_bytes() == name)
}

/// Where clients are sent: to the node's host name, if it prefers that.
pub fn endpoint(node: &Node) -> Address {
    let (host, port) = node.client_endpoint(node.identity.prefers_hostname(), false);
    Address { host: host.into(), port, ..node.address().clone() }
}

impl<'a> Service<'a> {
    pub fn is_down(&self) -> bool {
        self.primary.down || self.shard.failover().is_some()
    }

    pub fn replicas(&self) -> impl Iterator<Item = &'a Node> {
        self.topology.members(self.shard.id).filter(|node| node.id() != self.primary.id())
    }

    pub fn is_in_sync(&self, replica: &Node) -> bool {
        self.shard.in_sync.contains(&replica.process())
    }
}
