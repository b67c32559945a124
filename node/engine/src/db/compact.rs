//! Moving entries together, so that the pages which deletions have left sparse can be returned.

use super::Db;
use super::stored::Entry;

/// How far a pass over the keyspace has come. What moves meanwhile may be missed, which is harmless.
#[derive(Default)]
pub struct Compaction {
    database: usize,
    table: usize,
    piece: usize,
}

impl Db {
    /// Compacts a bounded piece. False at the end of the pass.
    pub fn compact(&mut self, at: &mut Compaction) -> bool {
        let Some(database) = self.databases.get_mut(at.database) else { return false };
        match database.table_at(at.table).map(|table| table.compact(at.piece, Entry::compact)) {
            Some(true) => at.piece += 1,
            Some(false) => (at.table, at.piece) = (at.table + 1, 0),
            None => *at = Compaction { database: at.database + 1, ..Compaction::default() },
        }
        true
    }
}
