//! The topology as this node shows it to clients.

use std::sync::Arc;
use std::time::Duration;

use slotwise_topology::{Node, NodeId, Topology};

/// For this long after a change, a new connection may be that of a client with the old map.
pub const RECENT: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct View {
    pub topology: Arc<Topology>,
    pub me: NodeId,
    pub by_name: bool,
}

impl View {
    /// A node as `CLUSTER SLOTS` spells it.
    pub fn endpoint(&self, node: &Node) -> String {
        let (host, port) = node.client_endpoint(self.by_name, false);
        format!("{host}:{port}")
    }

    pub fn own_endpoint(&self) -> Option<String> {
        self.topology.node(self.me).map(|node| self.endpoint(node))
    }
}
