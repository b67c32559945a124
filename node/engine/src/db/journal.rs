//! The commands that repeat this node's changes, for replicas and the append-only file.

use slotwise_wire::number::Digits;
use slotwise_wire::resp::encode_command;

const MULTI: &[u8] = b"*1\r\n$5\r\nMULTI\r\n";
const EXEC: &[u8] = b"*1\r\n$4\r\nEXEC\r\n";

#[derive(Default)]
pub struct Journal {
    /// Nothing is recorded while nobody listens.
    pub enabled: bool,
    bytes: Vec<u8>,
    /// The database that the reader has selected, if known.
    database: Option<usize>,
    /// Where the open unit starts, and how many commands it has.
    unit: Option<(usize, usize)>,
}

impl Journal {
    #[inline]
    pub fn record(&mut self, database: usize, argv: &[impl AsRef<[u8]>]) {
        if self.enabled {
            self.prepare(database, 1);
            encode_command(&mut self.bytes, argv);
        }
    }

    pub(super) fn record_encoded(&mut self, database: usize, commands: &[u8], count: usize) {
        if self.enabled {
            self.prepare(database, count);
            self.bytes.extend_from_slice(commands);
        }
    }

    #[inline]
    fn prepare(&mut self, database: usize, commands: usize) {
        if self.database.replace(database) != Some(database) {
            encode_command(&mut self.bytes, &[&b"SELECT"[..], &Digits::of_i64(database as i64)]);
        }
        self.unit.get_or_insert((self.bytes.len(), 0)).1 += commands;
    }

    /// Ends a unit: what was recorded since the last one will be applied all at once or not at all.
    #[inline]
    pub fn commit(&mut self) {
        if let Some((start, 2..)) = self.unit.take() {
            self.bytes.splice(start..start, MULTI.iter().copied());
            self.bytes.extend_from_slice(EXEC);
        }
    }

    /// Makes the next command say its database, for a reader that starts there.
    pub fn forget_database(&mut self) {
        self.database = None;
    }

    /// All that is recorded, the open unit included.
    #[inline]
    pub fn len(&self) -> usize {
        self.bytes.len()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    /// What [`Journal::drain`] would hand over.
    pub(super) fn committed(&self) -> &[u8] {
        &self.bytes[..self.unit.map_or(self.bytes.len(), |(start, _)| start)]
    }

    /// Hands the committed units to `consume` and forgets them.
    pub fn drain(&mut self, consume: impl FnOnce(&[u8])) {
        let end = self.unit.as_mut().map_or(self.bytes.len(), |(start, _)| std::mem::take(start));
        consume(&self.bytes[..end]);
        self.bytes.drain(..end);
        self.bytes.shrink_to(1 << 20);
    }
}
