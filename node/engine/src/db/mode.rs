//! The circumstances in which the keyspace is used.

use super::{Db, EventClass, Expiry, Propagation};

/// Whoever uses the keyspace states all of this first, so nothing is left over from the last user.
#[derive(Clone, Copy, Debug)]
pub struct Mode {
    /// In Unix milliseconds.
    pub now: i64,
    /// It must have passed [`Db::database_number`].
    pub database: usize,
    pub expiry: Expiry,
    pub propagation: Propagation,
    /// Whether a replica or an append-only file reads the journal.
    pub is_journaled: bool,
    /// The events that somebody listens for.
    pub events: EventClass,
    /// Whether using a key counts for eviction.
    pub touches: bool,
}

impl Db {
    #[inline]
    pub fn enter(&mut self, mode: Mode) {
        // Another mode may not delete them. The next use, or their deadline, finds them again.
        self.found_expired.get_mut().clear();
        (self.now, self.selected, self.expiry) = (mode.now, mode.database, mode.expiry);
        (self.propagation, self.journal.has_reader) = (mode.propagation, mode.is_journaled);
        self.events.get_mut().wanted = mode.events;
        self.access.touching = mode.touches && !self.access.by_modification;
    }

    /// The time for the running command, in Unix milliseconds.
    #[inline]
    pub fn now(&self) -> i64 {
        self.now
    }
}
