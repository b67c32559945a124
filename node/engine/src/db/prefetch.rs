//! Loading what a batch of commands will need, a step at a time for the whole batch, so that
//! its cache misses overlap.

use std::cell::Ref;

use slotwise_collections::{Payload, prefetch};
use slotwise_wire::command::CommandId;
use smallvec::SmallVec;

use super::{Db, Locator};
use crate::value::Value;

/// The member or field that a command looks up within its key, if it is one that does.
#[inline]
pub fn member_of<'a>(id: CommandId, argv: &[&'a [u8]]) -> Option<&'a [u8]> {
    use CommandId as Id;
    match id {
        Id::Zadd | Id::Zincrby => argv.last().copied(),
        Id::Zrank | Id::Zrevrank | Id::Zscore | Id::Zrem => argv.get(2).copied(),
        Id::Sadd | Id::Srem | Id::Sismember => argv.get(2).copied(),
        Id::Hget | Id::Hset | Id::Hdel | Id::Hexists | Id::Hincrby => argv.get(2).copied(),
        _ => None,
    }
}

impl Db {
    /// The first step of a look-up.
    #[inline]
    pub fn prefetch_table(&self, locator: Locator) {
        prefetch(self.database().table(locator));
    }

    /// The other steps, for a few keys.
    #[inline]
    pub fn prefetch_entries(&self, locators: impl Iterator<Item = Locator> + Clone) {
        let database = self.database();
        locators.clone().for_each(|locator| database.table(locator).prefetch_bucket(locator.0));
        locators.for_each(|locator| database.table(locator).prefetch_item(locator.0));
    }

    /// Every step for a few keys, for a command that takes many.
    pub fn prefetch_keys<'a>(&self, keys: impl Iterator<Item = &'a [u8]>) {
        let locators = keys.map(|key| self.locate(key)).inspect(|&it| self.prefetch_table(it));
        self.prefetch_entries(locators.collect::<SmallVec<[_; 32]>>().iter().copied());
    }

    /// The same for members of large collections, once the keys have had theirs.
    pub fn prefetch_members(&self, members: &[(Locator, &[u8])]) {
        let tables = members.iter().filter_map(|&(locator, member)| {
            let keys = self.database().table(locator);
            // Another key with nearly the same hash costs only a useless prefetch.
            let Payload::Shared(value) = keys.at(keys.find_by(locator.0, |_| true)?).payload()
            else {
                return None;
            };
            let table = Ref::filter_map(value.borrow(), Value::table).ok()?;
            let hash = table.prefetch_bucket(member);
            Some((table, hash))
        });
        for (table, hash) in &tables.collect::<SmallVec<[_; 32]>>() {
            table.prefetch_record(*hash);
        }
    }
}
