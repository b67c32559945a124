//! The numbered databases, as `status`, `slotwise database` and the page show them.

use serde::Serialize;
use slotwise_topology::Topology;
use slotwise_transport::control::{KeyCounts, NodeState};

use crate::overview::Overview;

#[derive(Serialize)]
pub struct Database {
    pub number: usize,
    pub kind: &'static str,
    /// This and the shard are absent for a spread database.
    pub home_slot: Option<u16>,
    pub shard: Option<u32>,
    /// Absent if a primary that may have some does not answer.
    pub keys: Option<u64>,
    pub closed: bool,
}

/// `None` unless the shard's primary has answered, and has its data.
pub fn counts_of<'a>(
    topology: &Topology,
    states: &[&'a NodeState],
    shard: u32,
) -> Option<&'a KeyCounts> {
    let primary = topology.shard(shard)?.primary;
    let state = states.iter().find(|state| state.identity.process == primary)?;
    state.key_counts.as_ref().filter(|_| state.position.is_some())
}

pub fn describe(topology: &Topology, states: &[&NodeState]) -> Vec<Database> {
    let describe = |number| {
        let home = topology.databases().home(number);
        let shard = home.and_then(|home| topology.owner(home.number().into())).map(|it| it.id);
        let holders = topology.shards.iter().filter(|it| home.is_none() || shard == Some(it.id));
        let keys = |shard| counts_of(topology, states, shard)?.visible.get(number).copied();
        Database {
            number,
            kind: if home.is_some() { "whole" } else { "spread" },
            home_slot: home.map(|home| home.number()),
            shard,
            keys: holders.map(|shard| keys(shard.id)).sum(),
            closed: topology.is_closed(number),
        }
    };
    (0..topology.databases().count()).map(describe).collect()
}

impl Database {
    pub fn is_in_use(&self) -> bool {
        self.keys > Some(0)
    }

    pub fn problem(&self) -> Option<String> {
        let Database { number, kind, .. } = self;
        self.closed.then(|| {
            format!(
                "Database {number} is closed for a change of its kind, so its commands wait. \
                 `slotwise database {number} --{kind}` opens it as it is."
            )
        })
    }
}

impl Overview {
    pub fn databases(&self) -> Vec<Database> {
        let states = self.topology.nodes.iter().filter_map(|node| self.state_of(node));
        describe(&self.topology, &Vec::from_iter(states))
    }
}
