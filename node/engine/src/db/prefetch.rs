//! Loading what a batch of commands will need, a step at a time for the whole batch, so that
//! its cache misses overlap.

use std::cell::Ref;

use slotwise_collections::{Payload, prefetch};
use slotwise_wire::command::CommandId;
use smallvec::SmallVec;

use super::{Db, Locator};
use crate::value::Value;

/// How many keys are worth loading together.
pub const PREFETCH_BATCH: usize = 32;

/// Keys, each with the member that its command looks up within it.
pub type Lookups<'a> = SmallVec<[(Locator, Option<&'a [u8]>); PREFETCH_BATCH]>;

/// The member or field that a command looks up within its key, if it is one that does.
#[inline]
pub fn member_of<'a>(id: CommandId, argv: &[&'a [u8]]) -> Option<&'a [u8]> {
    use CommandId as Id;
    let position = match id {
        Id::Zadd | Id::Zincrby => argv.len() - 1,
        Id::Zrank | Id::Zrevrank | Id::Zscore | Id::Zmscore | Id::Zrem => 2,
        Id::Sadd | Id::Srem | Id::Sismember | Id::Smismember => 2,
        Id::Hget | Id::Hmget | Id::Hexists | Id::Hstrlen | Id::Hdel => 2,
        Id::Hset | Id::Hmset | Id::Hsetnx | Id::Hincrby | Id::Hincrbyfloat => 2,
        Id::BfAdd | Id::BfMadd | Id::BfExists | Id::BfMexists => 2,
        _ => return None,
    };
    argv.get(position).copied()
}

impl Db {
    /// The first step of a look-up.
    #[inline]
    pub fn prefetch_table(&self, locator: Locator) {
        prefetch(self.database().table(locator));
    }

    /// The other steps, for at most [`PREFETCH_BATCH`] keys.
    pub fn prefetch(&self, lookups: &Lookups) {
        let database = self.database();
        for &(locator, _) in lookups {
            database.table(locator).prefetch_bucket(locator.0);
        }
        // Another key with nearly the same hash costs only a useless prefetch.
        let mut entries = [None; PREFETCH_BATCH];
        for (&(locator, _), entry) in lookups.iter().zip(&mut entries) {
            *entry = database.table(locator).prefetch_item(locator.0);
        }
        let mut values = SmallVec::<[_; PREFETCH_BATCH]>::new();
        for (&(_, member), entry) in lookups.iter().zip(entries) {
            match entry.map(|entry| entry.payload()) {
                Some(Payload::Inline { bytes, .. }) => prefetch_bytes(bytes),
                Some(Payload::Shared(value)) => {
                    prefetch(value);
                    values.push((value, member));
                }
                None => {}
            }
        }
        if values.len() < 2 {
            return;
        }
        values.iter().for_each(|(value, _)| value.borrow().prefetch());
        let mut tables = SmallVec::<[_; PREFETCH_BATCH]>::new();
        for &(value, member) in &values {
            let Some(member) = member else { continue };
            match Ref::filter_map(value.borrow(), Value::table) {
                Ok(table) => tables.push((table.prefetch_bucket(member), table)),
                Err(value) => value.prefetch_member(member),
            }
        }
        tables.iter().for_each(|(hash, table)| table.prefetch_record(*hash));
    }

    /// Every step, for as many keys.
    pub fn prefetch_keys<'a>(&self, keys: impl Iterator<Item = &'a [u8]>) -> Lookups<'a> {
        let locators = keys.map(|key| self.locate(key)).inspect(|&it| self.prefetch_table(it));
        let lookups: Lookups = locators.map(|locator| (locator, None)).collect();
        if lookups.len() > 1 {
            self.prefetch(&lookups);
        }
        lookups
    }

    /// Runs `action` for each of many items, with the key that `key_of` gives for it loaded ahead.
    #[inline]
    pub fn for_each_prefetched<'a, T>(
        &mut self,
        items: &'a [T],
        key_of: impl Fn(&'a T) -> &'a [u8],
        mut action: impl FnMut(&mut Db, &'a T),
    ) {
        let hint = self.hint;
        for batch in items.chunks(PREFETCH_BATCH) {
            let lookups = self.prefetch_keys(batch.iter().map(&key_of));
            for (item, &(locator, _)) in batch.iter().zip(&lookups) {
                self.hint(Some((self.selected, key_of(item), locator)));
                action(self, item);
            }
        }
        self.hint = hint;
    }
}

/// The start of a value, after which the processor reads ahead by itself, and the deadline behind it.
#[inline]
fn prefetch_bytes(bytes: &[u8]) {
    (64..bytes.len().min(512)).step_by(64).for_each(|offset| prefetch(&bytes[offset]));
    prefetch(bytes.as_ptr_range().end.wrapping_add(7));
}
