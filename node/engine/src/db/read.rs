//! Finding and reading keys.

use super::{Db, EventClass, KeyCursor, Locator, Ref, Stored};
use crate::Error;
use crate::value::{Str, Variant};

impl Db {
    #[inline(always)]
    pub fn locate(&self, key: &[u8]) -> Locator {
        let (hinted, locator) = self.hint;
        if hinted == (key.as_ptr().addr(), key.len(), self.selected) {
            return locator;
        }
        self.hash_key(key)
    }

    #[inline(never)]
    fn hash_key(&self, key: &[u8]) -> Locator {
        Locator::new(self.seed.hash(key), self.slot_of(key))
    }

    /// Saves the next command locating this very slice in that database again. The caller must
    /// withdraw the hint before the slice's memory can change.
    #[inline]
    pub fn hint(&mut self, located: Option<(usize, &[u8], Locator)>) {
        self.hint = located.map_or_else(Default::default, |(database, key, locator)| {
            ((key.as_ptr().addr(), key.len(), database), locator)
        });
    }

    /// Finds a live key without counting as a use of it.
    #[inline]
    pub fn peek(&self, key: &[u8]) -> Option<Stored<'_>> {
        let locator = self.locate(key);
        let table = self.database().table(locator);
        Some(Stored(table.at(table.find(locator.0, key)?))).filter(|&stored| self.is_live(stored))
    }

    /// Finds a live key as a hit or a miss, leaving its access history alone.
    #[inline]
    pub fn inspect(&self, key: &[u8]) -> Option<Stored<'_>> {
        let found = self.peek(key);
        let counter = if found.is_some() { &self.stats.hits } else { &self.stats.misses };
        counter.set(counter.get() + 1);
        if found.is_none() {
            self.notify(EventClass::KEY_MISS, "keymiss", key);
        }
        found
    }

    /// Finds a live key in order to use it.
    #[inline]
    pub fn lookup(&self, key: &[u8]) -> Option<Stored<'_>> {
        self.inspect(key).inspect(|stored| self.access.touch(stored.0, self.now))
    }

    #[inline]
    pub fn read<T: Variant>(&self, key: &[u8]) -> Result<Option<Ref<'_, T>>, Error> {
        self.lookup(key).map(Stored::typed).transpose()
    }

    /// Like [`Db::read`], but a missing key reads as an empty value.
    #[inline]
    pub fn read_or_empty<T: Variant>(&self, key: &[u8]) -> Result<Ref<'_, T>, Error> {
        self.lookup(key).map_or_else(|| Ok(Ref::Unpacked(T::default())), Stored::typed)
    }

    #[inline]
    pub fn string(&self, key: &[u8]) -> Result<Option<Str<'_>>, Error> {
        self.lookup(key).map(Stored::string).transpose()
    }

    /// Visits the live ones among about `count` keys. Returns where to go on, or `None` at the end.
    pub fn scan<'a>(
        &'a self,
        cursor: KeyCursor,
        count: usize,
        mut visit: impl FnMut(Stored<'a>),
    ) -> Option<KeyCursor> {
        self.database().scan(self.seed, self.hidden_slots(), cursor, count, |entry| {
            if self.is_live(Stored(entry)) {
                visit(Stored(entry));
            }
        })
    }

    /// Visits every live key.
    pub fn for_each<'a>(&'a self, mut visit: impl FnMut(Stored<'a>)) {
        let mut cursor = Some(KeyCursor::default());
        while let Some(from) = cursor {
            cursor = self.scan(from, 64, &mut visit);
        }
    }

    /// A random key, which may have expired.
    pub fn random(&self) -> Option<Stored<'_>> {
        self.database().random_table(self.hidden_slots())?.random().map(Stored)
    }
}
