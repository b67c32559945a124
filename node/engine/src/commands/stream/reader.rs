//! The changes that reading and claiming make to a group, each with the command that replicas get.

use slotwise_wire::number::Digits;
use smallvec::SmallVec;

use crate::Effects;
use crate::value::stream::{Group, StreamId};

/// A consumer of a group of a stream, by their names.
#[derive(Clone, Copy)]
pub struct Reader<'a> {
    pub key: &'a [u8],
    pub group: &'a [u8],
    pub consumer: &'a [u8],
}

impl Reader<'_> {
    /// Notes that the consumer is alive, and tells whether it is new.
    pub fn check_in(self, group: &mut Group, now: i64, effects: &mut Effects) -> bool {
        let new = group.add_consumer(self.consumer, now);
        if new {
            effects.emit(&[b"XGROUP", &b"CREATECONSUMER"[..], self.key, self.group, self.consumer]);
        }
        if let Some(consumer) = group.consumer_mut(self.consumer) {
            consumer.seen_ms = now;
        }
        new
    }

    /// Makes entries pending for the consumer.
    pub fn take(
        self,
        group: &mut Group,
        ids: &[StreamId],
        delivery: Delivery,
        effects: &mut Effects,
    ) {
        for &id in ids {
            group.assign(id, self.consumer, delivery.at, delivery.count);
        }
        let ids: SmallVec<[_; 4]> = ids.iter().map(|id| id.text()).collect();
        let count = Digits::of_i64(delivery.count.try_into().unwrap_or(i64::MAX));
        let at = Digits::of_i64(delivery.at);
        let mut argv = SmallVec::<[&[u8]; 16]>::new();
        argv.extend([b"XCLAIM", self.key, self.group, self.consumer, b"0"]);
        argv.extend(ids.iter().map(|id| &**id));
        argv.extend([&b"TIME"[..], &at, b"RETRYCOUNT", &count, b"FORCE", b"JUSTID"]);
        effects.emit(&argv);
    }

    pub fn note_activity(self, group: &mut Group, now: i64) {
        if let Some(consumer) = group.consumer_mut(self.consumer) {
            consumer.active_ms = Some(now);
        }
    }

    pub fn replicate_position(self, group: &Group, effects: &mut Effects) {
        let read = Digits::of_i64(group.entries_read.map_or(-1, |read| read as i64));
        let id = group.last_delivered.text();
        effects.emit(&[b"XGROUP", &b"SETID"[..], self.key, self.group, &id, b"ENTRIESREAD", &read]);
    }
}

/// When an entry was last delivered, and how often in all.
#[derive(Clone, Copy)]
pub struct Delivery {
    pub at: i64,
    pub count: u64,
}
