//! Scanning a whole cluster: `CLUSTERSCAN`, and `SCAN` for a router.

use slotwise_engine::commands::ScanOptions;
use slotwise_engine::db::KeyCursor;
use slotwise_engine::{Args, Db, Error, Outcome};
use slotwise_topology::ShardId;
use slotwise_wire::cluster_cursor::{self, START};
use slotwise_wire::command::CommandId;
use slotwise_wire::number::parse_i64;
use slotwise_wire::resp::routed::SlotCursor;
use slotwise_wire::slot::{Slot, hashed_part};

use super::Cluster;
use crate::session::Session;

const INVALID_CURSOR: Error = Error::fixed("ERR invalid cursor");

impl Cluster {
    /// SCAN from a router
    pub fn scan(&self, db: &Db, session: &mut Session, args: &mut Args) -> Outcome {
        let from = self.scan_cursor(session, args.bytes()?)?;
        let is_whole = self.databases().home(session.database).is_some();
        let (next, keys) =
            self.walk(db, from, &ScanOptions::parse(args, CommandId::Scan)?, is_whole);
        ScanOptions::begin_reply(&mut session.reply, next.map_or(0, SlotCursor::number));
        session.reply.bulks(keys);
        Ok(())
    }

    /// CLUSTERSCAN cursor [MATCH pattern] [COUNT count] [TYPE type] [SLOT slot]
    pub fn cluster_scan(&self, db: &Db, session: &mut Session, args: &mut Args) -> Outcome {
        let (text, words) = (args.bytes()?, args.rest());
        let (named, pattern, others) = split_options(words)?;
        let options = ScanOptions::parse(&mut Args::new(&others, 0), CommandId::Scan)?;
        let from = (text != START).then(|| cluster_cursor::parse(text).ok_or("ERR Invalid cursor"));
        let from = from.transpose()?;
        if named.zip(from).is_some_and(|(named, from)| named != from.slot) {
            return Err("ERR Cursor slot mismatch with SLOT argument".into());
        }
        let implied = self.databases().home(session.database).or_else(|| slot_of_pattern(pattern?));
        let only = named.or(implied);
        let (next, keys) = match from.filter(|from| only.is_none_or(|slot| slot == from.slot)) {
            _ if implied.is_some() && only != implied => (None, Vec::new()),
            None => (Some(SlotCursor::at_start_of(only.unwrap_or_default())), Vec::new()),
            // A transaction or script gets here without the routing that a cursor needs.
            Some(_) if !self.is_primary() => {
                return Err("ERR Only a primary can go on with CLUSTERSCAN".into());
            }
            Some(from) => self.walk(db, from, &options, only.is_some()),
        };
        session.reply.array(2);
        session
            .reply
            .bulk(next.map_or(START.into(), |next| cluster_cursor::format(next).into_bytes()));
        session.reply.bulks(keys);
        Ok(())
    }

    /// Walks only as far as this node has the slots to itself. A slot that has changed hands under
    /// the cursor starts again. A migrating one is scanned on its source and then on its target,
    /// which is the way that its keys go.
    fn walk<'a>(
        &self,
        db: &'a Db,
        mut from: SlotCursor,
        options: &ScanOptions,
        is_last_slot: bool,
    ) -> (Option<SlotCursor>, Vec<&'a [u8]>) {
        let slot = from.slot;
        let is_migrating = self.is_migrating(slot);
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
        let is_plain = |slot: &&bool| **slot && !is_migrating && !is_last_slot;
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
                    false => Slot::new(end).filter(|_| !is_last_slot).map(SlotCursor::at_start_of),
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
        (next, keys)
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

/// The value of `SLOT`, that of `MATCH`, and the options that `SCAN` has too.
type SplitOptions<'a> = (Option<Slot>, Option<&'a [u8]>, Vec<&'a [u8]>);

fn split_options<'a>(words: &[&'a [u8]]) -> Result<SplitOptions<'a>, Error> {
    let (mut slot, mut pattern, mut others) = (None, None, Vec::new());
    for option in words.chunks(2) {
        match *option {
            [name, value] if name.eq_ignore_ascii_case(b"slot") => {
                let named = parse_i64(value)
                    .and_then(Slot::new)
                    .ok_or("ERR Invalid or out of range slot")?;
                if slot.replace(named).is_some() {
                    return Err("ERR SLOT option can only be specified once".into());
                }
                continue;
            }
            [name, value] if name.eq_ignore_ascii_case(b"match") => pattern = Some(value),
            _ => {}
        }
        others.extend(option);
    }
    Ok((slot, pattern, others))
}

/// The one slot of all keys that fit a pattern, if its literal start has a hash tag.
fn slot_of_pattern(pattern: &[u8]) -> Option<Slot> {
    let literal = pattern.split(|byte| b"*?[\\".contains(byte)).next()?;
    (hashed_part(literal).len() < literal.len() || literal == pattern).then(|| Slot::of(literal))
}
