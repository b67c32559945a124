//! What each node has served as a primary. A client may believe any of that until it is redirected,
//! so it must be told once the node no longer can, which may be long after a switchover or a move.

use std::collections::BTreeMap;
use std::time::Duration;

use slotwise_topology::{NodeId, Process, ShardId, SlotRange, Topology};

use super::announcement::{Announcement, Occasion, transfers_from};
use super::view::View;
use crate::platform::Moment;

/// A client that a node has redirected just before it fell silent is still reloading its map.
const RELOAD: Duration = Duration::from_millis(100);

pub struct Tenure {
    pub node: NodeId,
    pub shard: ShardId,
    pub ended: Option<Moment>,
    silent_since: Option<Moment>,
    process: Process,
    endpoint: String,
    /// Its latest.
    epoch: u64,
    /// The version of its shard up to which `slots` goes.
    version: u64,
    slots: Vec<SlotRange>,
}

#[derive(Default)]
pub struct Tenures(BTreeMap<NodeId, Tenure>);

/// Whether a former primary still answers: it follows its successor, or has started again.
pub fn redirects(topology: &Topology, former: Process) -> bool {
    let member = topology.node(former.node).zip(topology.shard_of(former.node));
    member.is_some_and(|(node, shard)| {
        !node.down && (node.process() != former || shard.trusts(former))
    })
}

impl Tenures {
    pub fn update(&mut self, view: &View, now: Moment) {
        let (topology, mut former) = (&view.topology, std::mem::take(&mut self.0));
        for shard in &topology.shards {
            let (process, epoch, version) = (shard.primary, shard.epoch, shard.version);
            let tenure = match former.remove(&process.node) {
                Some(tenure) if (tenure.epoch, tenure.version) == (epoch, version) => tenure,
                earlier => {
                    let Some(node) = topology.node(process.node) else { continue };
                    let slots = earlier.into_iter().flat_map(|it| it.slots);
                    let slots = SlotRange::merged(slots.chain(shard.slots.iter().copied()));
                    let (endpoint, node, shard) = (view.endpoint(node), node.id(), shard.id);
                    Tenure {
                        node,
                        shard,
                        ended: None,
                        silent_since: None,
                        process,
                        endpoint,
                        epoch,
                        version,
                        slots,
                    }
                }
            };
            self.0.insert(process.node, tenure);
        }
        for (node, mut tenure) in former {
            tenure.ended.get_or_insert(now);
            self.0.insert(node, tenure);
        }
    }

    /// Those that have ended, and whose nodes no longer answer. Each is given once.
    pub fn take_abandoned(&mut self, topology: &Topology, now: Moment) -> Vec<Tenure> {
        let is_abandoned = |_: &NodeId, tenure: &mut Tenure| {
            let is_silent = tenure.ended.is_some() && !redirects(topology, tenure.process);
            tenure.silent_since = is_silent.then(|| tenure.silent_since.unwrap_or(now));
            tenure
                .silent_since
                .is_some_and(|at| Some(at) == tenure.ended || now.since(at) >= RELOAD)
        };
        self.0.extract_if(.., is_abandoned).map(|(_, tenure)| tenure).collect()
    }
}

impl Tenure {
    pub fn announcement(&self, view: &View) -> Announcement {
        let transfers = transfers_from(&self.endpoint, &self.slots, view);
        Announcement::new(&view.topology, Occasion::EndOfEpoch(self.epoch), transfers, true)
    }
}
