//! When to compact the keyspace.

use std::time::Duration;

use slotwise_collections::slab;
use slotwise_engine::db::{Compaction, Db};

use crate::clock::Slice;
use crate::platform::Moment;

/// The rest after a pass, as a multiple of its work, so that this takes 3% of a core at most.
const REST: u32 = 32;

#[derive(Default)]
pub struct Defrag {
    pass: Option<Pass>,
    /// When the last pass ended, and how long the rest after it is.
    rest: (Moment, Duration),
    /// The stranded bytes that a pass has failed to recover.
    residue: usize,
}

#[derive(Default)]
struct Pass {
    place: Compaction,
    stranded_before: usize,
    work: Duration,
}

/// The least gain for which a pass is made.
fn worthwhile() -> usize {
    (slab::used_bytes() / 128).max(256 << 10)
}

impl Defrag {
    pub fn consider(&mut self, now: Moment) {
        let stranded = slab::stranded_bytes();
        self.residue = self.residue.min(stranded);
        let is_rested = now.since(self.rest.0) >= self.rest.1;
        if stranded - self.residue > worthwhile() && is_rested {
            self.pass.get_or_insert(Pass { stranded_before: stranded, ..Pass::default() });
        }
    }

    /// True if more remains.
    pub fn advance(&mut self, db: &mut Db, slice: &Slice, now: Moment) -> bool {
        let Some(pass) = &mut self.pass else { return false };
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
        }
        goes_on
    }
}
