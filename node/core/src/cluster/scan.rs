//! `SCAN` for a router.

use slotwise_engine::commands::ScanOptions;
use slotwise_engine::db::KeyCursor;
use slotwise_engine::{Args, Db, Error, Outcome};
use slotwise_topology::ShardId;
use slotwise_wire::command::CommandId;
use slotwise_wire::resp::routed::SlotCursor;
use slotwise_wire::slot::Slot;

use super::Cluster;
use crate::session::Session;

const INVALID_CURSOR: Error = Error::fixed("ERR invalid cursor");

impl Cluster {
    /// Walks only as far as this node has the slots to itself. A slot that has
    /// changed hands under the cursor starts again. A migrating one is scanned on its source and then
    /// on its target, which is the way that its keys go.
    pub fn scan(&self, db: &Db, session: &mut Session, args: &mut Args) -> Outcome {
        let mut from = self.scan_cursor(session, args.bytes()?)?;
        let is_whole = self.databases().home(session.database).is_some();
        let options = ScanOptions::parse(args, CommandId::Scan)?;
        let slot = from.slot;
        let is_migrating = self.topology.migration(slot.number().into()).is_some();
        let is_target = !self.owns(slot);
        if from.stamp != self.scan_stamp(slot, is_target) || from.is_on_target != is_target {
            from = SlotCursor::at_start_of(slot);
        }
        let stamped = |slot, is_on_target, place| SlotCursor {
            slot,
            is_on_target,
            stamp: self.scan_stamp(slot, is_on_target),
            place,
        };
        let is_plain = |slot: &&bool| **slot && !is_migrating && !is_whole;
        let end =
            slot.index() + 1 + self.plain[slot.index() + 1..].iter().take_while(is_plain).count();

        let (mut keys, mut cursor) = (Vec::new(), KeyCursor::in_slot(slot, from.place));
        let next = loop {
            if is_target && !from.is_on_target {
                // Back to the source. 0 would end the scan, so it carries a stamp.
                break Some(SlotCursor { stamp: 1, ..from });
            }
            let reached = db.scan(cursor, options.count, |stored| {
                if db.slot_of(stored.key()).index() < end && options.selects(stored) {
                    keys.push(stored.key());
                }
            });
            let Some(reached) = reached.filter(|reached| reached.slot_and_place().0 < end) else {
                break match is_migrating && !is_target {
                    true => Some(stamped(slot, true, 0)),
                    false => Slot::new(end).filter(|_| !is_whole).map(SlotCursor::at_start_of),
                };
            };
            let (index, place) = reached.slot_and_place();
            let next = Slot::new(index).map(|slot| stamped(slot, is_target, place));
            // A cursor drops the low bits of its place, and must still move.
            if next.map(SlotCursor::number) != Some(stamped(slot, is_target, from.place).number()) {
                break next;
            }
            cursor = reached;
        };
        ScanOptions::begin_reply(&mut session.reply, next.map_or(0, SlotCursor::number));
        session.reply.bulks(keys);
        Ok(())
    }

    /// A scan of a whole database starts and ends in its home slot.
    pub(super) fn scan_cursor(&self, session: &Session, text: &[u8]) -> Result<SlotCursor, Error> {
        let cursor = SlotCursor::parse(text).ok_or(INVALID_CURSOR)?;
        let home = self.databases().home(session.database);
        Ok(home.filter(|&home| home != cursor.slot).map_or(cursor, SlotCursor::at_start_of))
    }

    /// Changes whenever another process takes the owner's part in scanning `slot`, or the target's.
    fn scan_stamp(&self, slot: Slot, is_on_target: bool) -> u8 {
        let epoch = |shard: ShardId| self.topology.shard(shard).map_or(0, |shard| shard.epoch);
        match self.topology.migration(slot.number().into()).filter(|_| is_on_target) {
            Some(open) => (epoch(open.source) * 17 + epoch(open.target)) as u8,
            None => self.shard.epoch as u8,
        }
    }
}
