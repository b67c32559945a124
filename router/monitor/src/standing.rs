//! The state of one process, in a word or two.

use slotwise_topology::{Node, Shard};
use slotwise_transport::control::{CoordinatorState, NodeState};

use crate::overview::Answer;

/// An engine reports ten times a second, unless one command holds it.
const BUSY_AFTER_MS: u64 = 1000;

/// The colour in which a state is shown.
#[derive(Clone, Copy, PartialEq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Tone {
    Plain,
    Good,
    Warn,
    Bad,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Standing {
    Asking,
    Unreachable,
    Loading,
    Serving,
    RefusingWrites,
    Busy,
    Holding,
    InSync,
    CatchingUp,
    /// It answers us, but the coordinators have marked it down.
    CutOff,
}

impl Standing {
    pub(crate) fn of(shard: &Shard, node: &Node, answer: &Answer<NodeState>) -> Standing {
        match answer {
            Answer::Awaited => Standing::Asking,
            Answer::Missing => Standing::Unreachable,
            Answer::Given(state) if state.position.is_none() => Standing::Loading,
            Answer::Given(state) if state.serving => match write_refusal(shard, state) {
                None => Standing::Serving,
                Some(_) if is_busy(state) => Standing::Busy,
                Some(_) => Standing::RefusingWrites,
            },
            Answer::Given(_) if shard.primary.node == node.id() => Standing::Holding,
            Answer::Given(state) if shard.in_sync.contains(&state.identity.process) => {
                Standing::InSync
            }
            Answer::Given(_) if node.down => Standing::CutOff,
            Answer::Given(_) => Standing::CatchingUp,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Standing::Asking => "asking",
            Standing::Unreachable => "unreachable",
            Standing::Loading => "loading",
            Standing::Serving => "serving",
            Standing::RefusingWrites => "refusing writes",
            Standing::Busy => "busy",
            Standing::Holding => "holding",
            Standing::InSync => "in sync",
            Standing::CatchingUp => "catching up",
            Standing::CutOff => "cut off",
        }
    }

    pub fn tone(self) -> Tone {
        match self {
            Standing::Asking => Tone::Plain,
            Standing::Serving | Standing::InSync => Tone::Good,
            Standing::Loading | Standing::Holding | Standing::CatchingUp => Tone::Warn,
            Standing::Unreachable | Standing::CutOff => Tone::Bad,
            Standing::RefusingWrites | Standing::Busy => Tone::Bad,
        }
    }
}

fn is_busy(state: &NodeState) -> bool {
    state.engine_silent_ms() >= BUSY_AFTER_MS
}

/// The error that a write to this primary gets. The last two cases are for a node of version 0.1,
/// which does not tell.
pub(crate) fn write_refusal<'a>(shard: &Shard, state: &'a NodeState) -> Option<&'a str> {
    if is_busy(state) {
        Some("BUSY A script or a slow command has held it for over a second")
    } else if state.engine_silent_ms.is_some() {
        state.write_refusal.as_deref()
    } else if state.disk_is_failing() {
        Some("MISCONF Its last save or append has failed")
    } else {
        let lacks_replica = state.topology.settings.is_replicated() && shard.in_sync.is_empty();
        lacks_replica.then_some("NOREPLICAS Not enough good replicas to write")
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum CoordinatorStanding {
    Asking,
    Unreachable,
    /// Its directory is empty.
    Waiting,
    /// It is not of the nodes' cluster.
    Foreign,
    Leading,
    Following,
    /// Another leads, and it does not hear that one.
    CutOff,
}

/// What a coordinator has said of itself.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct CoordinatorView {
    cluster_id: u64,
    own_word: CoordinatorStanding,
    pub has_foreign_callers: bool,
    pub lacks_leader: bool,
}

impl CoordinatorView {
    pub fn of(state: &CoordinatorState) -> CoordinatorView {
        let own_word = if state.is_waiting() {
            CoordinatorStanding::Waiting
        } else if state.has_foreign_callers() && state.topology.nodes.is_empty() {
            CoordinatorStanding::Foreign
        } else if state.leading {
            CoordinatorStanding::Leading
        } else {
            CoordinatorStanding::Following
        };
        CoordinatorView {
            cluster_id: state.topology.cluster_id,
            own_word,
            has_foreign_callers: state.has_foreign_callers(),
            lacks_leader: state.lacks_leader(),
        }
    }

    /// A cluster's id is 0 until it has formed, and for a follower that has yet to hear of that.
    pub fn standing_in(self, cluster_id: u64) -> CoordinatorStanding {
        let has_yet_to_hear = self.cluster_id == 0 && self.own_word != CoordinatorStanding::Leading;
        match has_yet_to_hear || [0, self.cluster_id].contains(&cluster_id) {
            true => self.own_word,
            false => CoordinatorStanding::Foreign,
        }
    }
}

impl CoordinatorStanding {
    pub fn name(self) -> &'static str {
        match self {
            CoordinatorStanding::Asking => "asking",
            CoordinatorStanding::Unreachable => "unreachable",
            CoordinatorStanding::Waiting => "waiting",
            CoordinatorStanding::Foreign => "in another cluster",
            CoordinatorStanding::Leading => "leading",
            CoordinatorStanding::Following => "following",
            CoordinatorStanding::CutOff => "cut off",
        }
    }

    pub fn tone(self) -> Tone {
        match self {
            CoordinatorStanding::Asking => Tone::Plain,
            CoordinatorStanding::Leading | CoordinatorStanding::Following => Tone::Good,
            CoordinatorStanding::Waiting | CoordinatorStanding::CutOff => Tone::Warn,
            CoordinatorStanding::Unreachable | CoordinatorStanding::Foreign => Tone::Bad,
        }
    }
}
