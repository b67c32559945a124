//! The keyspace. Reads take `&Db`; every change goes through `write_barrier.rs`.

mod access;
mod compact;
mod database;
mod events;
mod evict;
mod expiry;
mod export;
mod guard;
mod hidden;
mod journal;
mod layout;
mod mode;
mod outgoing;
mod overwrite;
mod prefetch;
mod read;
mod reclaim;
mod sizes;
mod snapshot;
mod stored;
#[cfg(test)]
mod tests;
mod write;
mod write_barrier;

use std::cell::{Cell, RefCell};
use std::mem;

use slotwise_collections::table::Seed;
use slotwise_wire::database::Databases;
use slotwise_wire::slot::Slot;

pub use access::{Access, AccessPolicy};
pub use compact::Compaction;
use database::Database;
pub use database::{KeyCursor, Locator};
pub use events::{Event, EventClass, Events};
pub use evict::{Candidates, Eviction, Victim};
pub use expiry::Expiry;
pub use guard::Mut;
pub use journal::{Cause, Encoder, Journal, Propagation, Record, Slots, Unit};
pub use mode::Mode;
pub use outgoing::OutgoingKeys;
pub use prefetch::{Lookups, PREFETCH_BATCH, member_of};
use reclaim::Reclaimer;
pub use snapshot::{Progress, SnapshotId, SnapshotOptions};
pub use stored::{Ref, Stored};
pub use write::Ttl;

use crate::limits::BULK_LIMITS;
use crate::{Error, Limits};

/// Every database of a node, one of which is selected.
pub struct Db {
    /// The time for the running command, in Unix milliseconds.
    pub(crate) now: i64,
    pub limits: Limits,
    pub(crate) expiry: Expiry,
    propagation: Propagation,
    pub access: AccessPolicy,
    pub journal: Journal,
    pub events: RefCell<Events>,
    pub stats: Stats,
    databases: Vec<Database>,
    selected: usize,
    next_database_id: u64,
    clustered: bool,
    seed: Seed,
    /// The address, length and database of a key that was located ahead of its command.
    hint: ((usize, usize, usize), Locator),
    generation: u64,
    changes: u64,
    /// Keys that reads found expired, to be deleted when their command ends.
    found_expired: RefCell<Vec<Vec<u8>>>,
    reclaimer: Reclaimer,
    snapshots: snapshot::Snapshots,
    eviction_pool: evict::Pool,
    hidden: hidden::Hidden,
    export: Option<Box<export::Export>>,
    /// The database and slot that `export` is in the middle of.
    exporting: Option<(usize, Slot)>,
}

/// Counters for `INFO`.
#[derive(Default)]
pub struct Stats {
    pub hits: Cell<u64>,
    pub misses: Cell<u64>,
    pub expired_keys: u64,
    pub expired_parts: u64,
    pub evicted_keys: u64,
    pub reclaimed: u64,
}

/// One line of `INFO keyspace`, and its share of `MEMORY STATS`.
pub struct Summary {
    pub number: usize,
    pub keys: usize,
    pub expiring: usize,
    pub mean_ttl: i64,
    pub with_expiring_parts: usize,
}

impl Db {
    pub fn standalone(databases: usize) -> Db {
        Db::new((0..databases.max(1)).map(|_| Some(Slot::default())), false)
    }

    /// It has all databases even while the cluster uses fewer, since its primary may know first
    /// that the others are on.
    pub fn clustered(layout: Databases) -> Db {
        Db::new((0..Databases::LIMIT).map(|number| layout.home(number)), true)
    }

    /// The longest string that the running command may make. A replayed one has already passed the
    /// limit of the node that first ran it, which may be any that can be set. A limit below those
    /// is a fuzz target's bound on memory, and always holds.
    #[inline]
    pub(crate) fn longest_string(&self) -> usize {
        let limit = self.limits.proto_max_bulk_len;
        let is_lifted = self.expiry == Expiry::Ignore && BULK_LIMITS.contains(&limit);
        if is_lifted { *BULK_LIMITS.end() } else { limit }
    }

    fn new(homes: impl Iterator<Item = Option<Slot>>, clustered: bool) -> Db {
        let mut db = Db {
            now: 0,
            limits: Limits::default(),
            expiry: Expiry::Delete,
            propagation: Propagation::all(),
            access: AccessPolicy::default(),
            journal: Journal::default(),
            events: RefCell::default(),
            stats: Stats::default(),
            databases: Vec::new(),
            selected: 0,
            next_database_id: 0,
            clustered,
            seed: Seed::default(),
            hint: Default::default(),
            generation: 0,
            changes: 0,
            found_expired: RefCell::default(),
            reclaimer: Reclaimer::default(),
            snapshots: snapshot::Snapshots::default(),
            eviction_pool: evict::Pool::default(),
            hidden: hidden::Hidden::default(),
            export: None,
            exporting: None,
        };
        db.databases = homes.map(|home| db.new_database(home)).collect();
        db
    }

    fn new_database(&mut self, home: Option<Slot>) -> Database {
        self.next_database_id += 1;
        Database::new(self.next_database_id, home)
    }

    pub fn database_count(&self) -> usize {
        self.databases.len()
    }

    /// Checks that `number` names a database.
    pub fn database_number(&self, number: impl TryInto<usize>) -> Result<usize, Error> {
        let number = number.try_into().ok().filter(|&number| number < self.databases.len());
        number.ok_or(Error::NO_SUCH_DATABASE)
    }

    #[inline]
    pub fn selected(&self) -> usize {
        self.selected
    }

    /// `number` must have passed [`Db::database_number`].
    #[cfg(test)]
    pub(crate) fn select(&mut self, number: usize) {
        self.selected = number;
    }

    /// Runs `action` with another database selected.
    pub fn within<R>(&mut self, number: usize, action: impl FnOnce(&mut Db) -> R) -> R {
        self.delete_found_expired();
        let previous = mem::replace(&mut self.selected, number);
        let result = action(self);
        self.delete_found_expired();
        self.selected = previous;
        result
    }

    /// How many times a command has changed a key.
    #[inline]
    pub fn changes(&self) -> u64 {
        self.changes
    }

    /// Counts a change to something that is saved with the keys, such as a function library.
    pub fn count_change(&mut self) {
        self.changes += 1;
    }

    /// Runs `action`, whose changes count as one.
    pub fn as_one_change<R>(&mut self, action: impl FnOnce(&mut Db) -> R) -> R {
        let before = self.changes;
        let result = action(self);
        self.changes = self.changes.min(before + 1);
        result
    }

    /// The visible keys in the selected database, expired ones that await deletion included.
    pub fn key_count(&self) -> usize {
        self.visible_count(self.selected)
    }

    /// The same for all databases.
    pub fn total_key_count(&self) -> usize {
        (0..self.databases.len()).map(|number| self.visible_count(number)).sum()
    }

    pub fn visible_count(&self, database: usize) -> usize {
        self.databases[database].len() - self.hidden_count(database)
    }

    /// Changes whenever a flush may have taken hidden keys, such as those that are arriving.
    pub fn generation(&self) -> u64 {
        self.generation
    }

    /// The databases that hold keys.
    pub fn summaries(&self) -> impl Iterator<Item = Summary> {
        let filled = self.databases.iter().enumerate().filter(|&(n, _)| self.visible_count(n) > 0);
        filled.map(move |(number, database)| Summary {
            number,
            keys: self.visible_count(number),
            expiring: database.deadlines.len(),
            mean_ttl: database.mean_deadline().map_or(0, |mean| (mean - self.now).max(0)),
            with_expiring_parts: database.part_deadlines.len(),
        })
    }

    /// The bytes of a database's tables, and of its deadlines.
    pub fn overhead(&self, number: usize) -> (usize, usize) {
        self.databases[number].overhead()
    }

    /// Empties a database at once; its memory is reclaimed in the background.
    pub fn flush(&mut self, number: usize) {
        if self.databases[number].len() > 0 {
            let empty = self.new_database(self.databases[number].home);
            let old = mem::replace(&mut self.databases[number], empty);
            self.changes += old.len() as u64;
            self.note_loss_of(&old);
            self.discard_database(old);
        }
    }

    /// Ends the moves that a database was part of. One that is whole and stays is part of none.
    fn note_loss_of(&mut self, old: &Database) {
        self.generation += u64::from(old.home.is_none_or(|home| self.is_hidden(home)));
        self.export.iter_mut().for_each(|export| export.note_flush(old.home));
    }

    pub fn flush_all(&mut self) {
        (0..self.databases.len()).for_each(|number| self.flush(number));
    }

    pub fn swap(&mut self, first: usize, second: usize) {
        self.databases.swap(first, second);
        self.changes += 1;
    }

    #[inline]
    fn database(&self) -> &Database {
        &self.databases[self.selected]
    }

    #[inline]
    fn database_mut(&mut self) -> &mut Database {
        &mut self.databases[self.selected]
    }
}
