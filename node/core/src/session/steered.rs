//! What a session has been told of failovers and moves.

use std::ops::Range;

use slotwise_topology::ShardId;

use crate::platform::Moment;

#[derive(Default)]
pub struct Steered {
    /// It has sent `CLIENT MAINT_NOTIFICATIONS`, whatever came of that.
    pub has_opted: bool,
    pub takes_notifications: bool,
    /// The serial up to which it needs no more attention. Its handshake sets this back to zero.
    pub attended: u64,
    /// The number of the latest announcement that it was given.
    pub told: u64,
    /// It ignores the announcements that end the epochs up to this one.
    pub preempted_epoch: u64,
    pub redirected_at: Moment,
    /// The shards to which a command of its has been sent back, each with the epoch that had ended.
    pub turned_back: Vec<(ShardId, u64)>,
}

/// One command's trip to a new primary and back, which makes its client reload the slot map.
///
/// The client goes on sending meanwhile. Those commands wait, and the one that was away runs first,
/// so all run in the order in which they were first sent.
pub struct Detour {
    /// As it was received.
    pub request: Vec<u8>,
    pub stage: Stage,
}

/// `place` is where the request stands in the input again.
pub enum Stage {
    /// It is not in this much of the input.
    Away {
        searched: usize,
    },
    Back {
        place: Range<usize>,
    },
    /// It has run. Its replies wait for those to the requests ahead of it.
    Answered {
        place: Range<usize>,
        replies: Vec<u8>,
    },
}

impl Detour {
    pub fn has_run(&self) -> bool {
        matches!(self.stage, Stage::Answered { .. })
    }
}
