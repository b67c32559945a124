//! Freeing large values and flushed databases a piece at a time, between commands.

use std::rc::Rc;

use super::Db;
use super::database::Database;
use super::stored::{Entry, Shared};
use crate::value::Value;

#[derive(Default)]
pub(super) struct Reclaimer {
    values: Vec<Value>,
    databases: Vec<Database>,
}

impl Reclaimer {
    #[inline]
    pub fn add_entry(&mut self, entry: Entry) {
        if let Some(shared) = entry.share() {
            drop(entry);
            self.add_shared(shared);
        }
    }

    /// Does nothing if the value has another holder, who will bring it here in turn.
    pub fn add_shared(&mut self, shared: Shared) {
        if let Some(mut value) = Rc::into_inner(shared).map(|cell| cell.into_inner())
            && !value.free_step()
        {
            self.values.push(value);
        }
    }

    pub fn add_database(&mut self, database: Database) {
        self.databases.push(database);
    }
}

impl Db {
    /// How many values and databases are waiting to be freed.
    #[inline]
    pub fn awaiting_reclaim(&self) -> usize {
        self.reclaimer.values.len() + self.reclaimer.databases.len()
    }

    /// Frees a bounded piece. False if there was nothing to free.
    pub fn reclaim(&mut self) -> bool {
        let Reclaimer { values, databases } = &mut self.reclaimer;
        let finished = if !values.is_empty() {
            values.pop_if(Value::free_step).is_some()
        } else if !databases.is_empty() {
            // Values are only queued, since even one piece of each could add up to a long pause.
            let queue = |entry: Entry| {
                let shared = entry.share();
                drop(entry);
                let value = shared.and_then(Rc::into_inner).map(|cell| cell.into_inner());
                values.extend(value);
            };
            databases.pop_if(|database| database.free_step(queue)).is_some()
        } else {
            return self.sweep();
        };
        self.stats.reclaimed += u64::from(finished);
        true
    }
}
