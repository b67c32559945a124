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
        let Some((index, table)) = database.filled_table_from(at.table) else {
            let mut later = at.database + 1..self.databases.len();
            let next = later.find(|&number| self.databases[number].len() > 0);
            *at = Compaction { database: next.unwrap_or(usize::MAX), ..Compaction::default() };
            return true;
        };
        let piece = if index == at.table { at.piece } else { 0 };
        let exists = table.compact(piece, Entry::compact);
        (at.table, at.piece) = if exists { (index, piece + 1) } else { (index + 1, 0) };
        true
    }
}
