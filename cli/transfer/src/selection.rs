//! Which keys to take, and what becomes of those that the target has.

use slotwise_wire::glob;
use slotwise_wire::slot::SlotSet;

use crate::layout::Naming;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Existing {
    /// The first stops the transfer.
    #[default]
    Refused,
    Replaced,
    Kept,
}

#[derive(Clone, Default)]
pub struct Selection {
    pub existing: Existing,
    /// The only database to take.
    pub db: Option<u64>,
    /// Where that one goes.
    pub into_db: u64,
    /// As the source had them.
    pub slots: Option<SlotSet>,
    pub pattern: Option<Vec<u8>>,
    /// Add the libraries of functions that the target lacks, and replace none.
    pub keeps_libraries: bool,
}

impl Selection {
    /// The database of the target that takes a database's keys, unless they are left out.
    pub(crate) fn destination(&self, database: u64) -> Option<u64> {
        match self.db {
            None => Some(database),
            Some(chosen) => (chosen == database).then_some(self.into_db),
        }
    }

    /// The other way round.
    pub(crate) fn origin(&self, database: u64) -> Option<u64> {
        match self.db {
            None => Some(database),
            Some(chosen) => (self.into_db == database).then_some(chosen),
        }
    }

    /// `key` is the name that the source has it under.
    pub(crate) fn takes(&self, naming: &Naming, database: u64, key: &[u8]) -> bool {
        let matches = |pattern: &Vec<u8>| {
            glob::matches(pattern, key) || glob::matches(pattern, naming.plain(database, key))
        };
        self.slots.as_ref().is_none_or(|slots| slots.contains(naming.source_slot(database, key)))
            && self.pattern.as_ref().is_none_or(matches)
    }
}
