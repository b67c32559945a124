//! What happens only to a cluster with a shape: scaling, drains, and members that lose their ids.

use std::rc::Rc;

use slotwise_topology::{
    Cause, ChangeKind, DrainChange, DrainStep, Failover, Place, PlaceKind, Process, Reshaping,
    Shape, Step,
};

use crate::disk::Files;
use crate::node::index_of;
use crate::scheduler::Scheduler;
use crate::world::World;

/// Enough for each shape that `pick` gives.
pub const NODES: usize = 6;

pub fn pick(dice: &Scheduler) -> Shape {
    let (shards, replicas) = dice.pick(&[(1, 1), (2, 1), (3, 1), (1, 2), (2, 2)]);
    Shape { shards, replicas, replace_after_ms: Some(dice.pick(&[500, 60_000])) }
}

impl World {
    /// Something that must lose no write.
    pub fn scale_or_drain(self: &Rc<Self>) -> String {
        let dice = &self.scheduler;
        let change = if dice.chance(0.6) {
            ChangeKind::Reshape(Reshaping { shape: pick(dice), replaces: true })
        } else {
            let place = Place { kind: PlaceKind::Zone.into(), name: dice.below(3).to_string() };
            let step = dice.pick(&[DrainStep::Begin, DrainStep::Undo]).into();
            ChangeKind::Drain(DrainChange { place, step })
        };
        let note = format!("{change:?}");
        self.order(change);
        note
    }

    pub fn lose_volume(self: &Rc<Self>) -> String {
        let index = self.scheduler.below(self.nodes.len());
        self.kill_node(index);
        self.nodes[index].files.replace_with(Files::default());
        self.nodes[index].take_new_id();
        self.start_node(index);
        format!("node {index} comes back with an empty volume")
    }

    /// What only an operator may do: undo drains, and give up on data that is gone or is only on a
    /// node that must not be promoted.
    pub fn intervene(self: &Rc<Self>) {
        let topology = self.topology();
        for drain in topology.drains.iter().filter(|drain| !drain.is_ending) {
            let (place, step) = (drain.place.clone(), DrainStep::Undo.into());
            self.order(ChangeKind::Drain(DrainChange { place, step }));
        }
        let host = |process: Process| &self.nodes[index_of(process.node)];
        for shard in &topology.shards {
            let can_lead =
                |&it: &Process| host(it).runs(it) && host(it).identity().may_be_promoted();
            let is_in_the_way = topology.members(shard.id).any(|node| {
                let now = host(node.process()).identity();
                now.process.node != node.id() || !now.may_be_promoted()
            });
            let is_led =
                host(shard.primary).runs(shard.primary) || shard.in_sync.iter().any(can_lead);
            let is_forced = shard.failover().is_some_and(|(_, failover)| failover.forced);
            // Forcing would leave a frozen member's data behind, as it is meant to.
            let is_frozen = topology.members(shard.id).any(|node| {
                let running = host(node.process()).running();
                running
                    .is_some_and(|it| it.control_thread.paused_until.get() > self.scheduler.now())
            });
            if is_in_the_way && !is_led && !is_forced && !is_frozen {
                let cause = Cause::Operator.into();
                let failover = Failover { cause, forced: true, ..Failover::default() };
                self.order(shard.change(Step::BeginFailover(failover)));
            }
        }
    }
}
