//! The control plane: the node's [`Member`](crate::member::Member), which runs on another thread
//! so that a slow command is never taken for a dead node, and calls to other processes.

use slotwise_topology::control::{
    Enlistment, KeyCounts, MoveRequest, NodeState, Publication, ReshardProgress, Verdict,
};
use slotwise_topology::{Address, Change, Position, Topology};

use super::runtime::Task;
use crate::failure::Failure;
use crate::member::{Observation, Orders};

/// What the node tells operators.
#[derive(Default)]
pub struct Vitals {
    pub key_counts: KeyCounts,
    pub progress: Option<ReshardProgress>,
    pub write_refusal: Option<String>,
}

pub trait Control {
    /// The member's latest.
    fn orders(&self) -> Orders;

    /// Ends when there are orders newer than those last taken, or the lease is valid after a gap.
    fn changed(&self) -> Task;

    /// Whether it is now before [`Member::lease_until`](crate::member::Member::lease_until).
    fn has_lease(&self) -> bool;

    fn observe(&self, observation: Observation, vitals: Vitals) -> Task;

    /// Gives the member a topology that came with an answer, and may be ahead of its own.
    fn learn(&self, topology: Topology) -> Task;

    /// To the coordinators or, for a node on its own, to the member. After an error the change may
    /// still be committed.
    fn propose(&self, change: Change) -> Task<Result<Verdict, Failure>>;

    /// Has another node [`answer`](crate::Handle::answer) a request.
    fn call(&self, node: &Address, request: MoveRequest)
    -> Task<Result<Option<Topology>, Failure>>;

    /// Has every other node [`deliver`](crate::Handle::deliver) a message, at most once.
    fn relay(&self, topology: &Topology, message: Publication);

    /// `None` if no node answers there.
    fn describe(&self, node: &Address) -> Task<Option<NodeState>>;

    fn has_coordinators(&self) -> bool;

    /// Has another node, or with `None` this one, join a cluster.
    fn enlist(
        &self,
        node: Option<&Address>,
        enlistment: Enlistment,
    ) -> Task<Result<Topology, Failure>>;

    /// Makes this a new node, on its own.
    fn start_afresh(&self) -> Task<Result<(), Failure>>;

    /// Writes the node's state file.
    fn save(&self) -> Task<Result<(), Failure>>;

    /// Writes there, before it returns, where a primary stands that is about to exit.
    fn record_stop(&self, position: Position);
}
