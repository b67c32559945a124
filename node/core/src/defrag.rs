//! When to compact the keyspace.

use std::time::Duration;

use slotwise_collections::slab;
use slotwise_engine::db::{Compaction, Db};

use crate::clock::Slice;
use crate::platform::Moment;

/// The rest after a pass, as a multiple of its work, so that this takes 3% of a core at most.
const REST: u32 = 32;
/// A node that runs so many commands between two looks rests within a pass too, so that they are
/// not slowed for long.
const BUSY_COMMANDS: u64 = 1000;
const STRETCH: Duration = Duration::from_millis(3);

#[derive(Default)]
pub struct Defrag {
    pass: Option<Pass>,
    /// When the latest rest began, and how long it is.
    rest: (Moment, Duration),
    /// The stranded bytes that a pass has failed to recover.
    residue: usize,
    commands_before: u64,
    is_busy: bool,
}

#[derive(Default)]
struct Pass {
    place: Compaction,
    stranded_before: usize,
    /// What it has yet to rest for.
    work: Duration,
}

/// The least gain for which a pass is made.
fn worthwhile() -> usize {
    (slab::used_bytes() / 128).max(256 << 10)
}

/// The same on a busy node, whose commands will soon fill a few gaps anyway.
fn worthwhile_when_busy() -> usize {
    4 * worthwhile()
}

impl Defrag {
    /// `commands` is how many the node has run in all.
    pub fn consider(&mut self, now: Moment, commands: u64) {
        let before = std::mem::replace(&mut self.commands_before, commands);
        self.is_busy = commands.saturating_sub(before) > BUSY_COMMANDS;
        let stranded = slab::stranded_bytes();
        self.residue = self.residue.min(stranded);
        let least = if self.is_busy { worthwhile_when_busy() } else { worthwhile() };
        if stranded - self.residue > least && self.is_rested(now) {
            self.pass.get_or_insert(Pass { stranded_before: stranded, ..Pass::default() });
        }
    }

    fn is_rested(&self, now: Moment) -> bool {
        now.since(self.rest.0) >= self.rest.1
    }

    /// True if more is to be done at once.
    pub fn advance(&mut self, db: &mut Db, slice: &Slice, now: Moment) -> bool {
        let is_rested = self.is_rested(now);
        let Some(pass) = self.pass.as_mut().filter(|_| is_rested) else { return false };
        let before = slice.elapsed();
        let goes_on = slice.repeat(|| db.compact(&mut pass.place));
        pass.work += slice.elapsed() - before;
        if !goes_on {
            // Only a pass that changed nothing shows what cannot be recovered: during any other,
            // more may have been deleted behind it.
            let stranded = slab::stranded_bytes();
            if stranded.abs_diff(pass.stranded_before) <= worthwhile() {
                self.residue = stranded;
            }
            (self.rest, self.pass) = ((now, pass.work * REST), None);
        } else if self.is_busy && pass.work >= STRETCH {
            self.rest = (now, STRETCH * REST);
            pass.work -= STRETCH;
            return false;
        }
        goes_on
    }
}
