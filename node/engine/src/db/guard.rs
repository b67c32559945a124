//! Changing a value in place.

use std::mem;
use std::ops::{Deref, DerefMut};

use super::sizes::SizeClass;
use super::stored::{Content, Shared};
use super::write_barrier::{Demands, OpenKey};
use super::{Db, EventClass, Stored};
use crate::value::Variant;
use crate::{Error, Limits};

/// A value open for change. Any mutable use counts as a change, unless [`Mut::changed_if`] says
/// otherwise. When dropped it stores the value, or deletes the key if the value is empty, and
/// announces what happened.
pub struct Mut<'a, T: Variant> {
    db: &'a mut Db,
    key: &'a [u8],
    opened: OpenKey,
    value: T,
    /// Where a large value was borrowed from.
    shared: Option<Shared>,
    demands_before: Demands,
    size_before: Option<SizeClass>,
    event: &'static str,
    changed: bool,
}

impl Db {
    /// Opens the value of an existing key. `event` names the keyspace notification.
    #[inline]
    pub fn write<'a, T: Variant>(
        &'a mut self,
        key: &'a [u8],
        event: &'static str,
    ) -> Result<Option<Mut<'a, T>>, Error> {
        let opened = self.open(key);
        opened.place.map(|_| Mut::new(self, key, opened, event)).transpose()
    }

    /// Like [`Db::write`], but a missing key reads as an empty value, and is created if changed.
    #[inline]
    pub fn write_or_create<'a, T: Variant>(
        &'a mut self,
        key: &'a [u8],
        event: &'static str,
    ) -> Result<Mut<'a, T>, Error> {
        let opened = self.open(key);
        Mut::new(self, key, opened, event)
    }
}

impl<'a, T: Variant> Mut<'a, T> {
    #[inline]
    fn new(
        db: &'a mut Db,
        key: &'a [u8],
        opened: OpenKey,
        event: &'static str,
    ) -> Result<Self, Error> {
        let stored = db.at(opened);
        let shared = stored.and_then(|stored| stored.0.share());
        let value = match (&shared, stored) {
            (Some(shared), _) => {
                mem::take(T::of_mut(&mut shared.borrow_mut()).ok_or(Error::WRONG_TYPE)?)
            }
            (None, Some(stored)) => stored.unpack()?,
            (None, None) => T::default(),
        };
        Ok(Mut {
            db,
            key,
            opened,
            demands_before: if shared.is_some() { Demands::of(&value) } else { Demands::NONE },
            size_before: opened.place.and_then(|_| SizeClass::new(T::TYPE, value.size())),
            value,
            shared,
            event,
            changed: false,
        })
    }

    /// Says, after the last mutable use, whether anything really changed.
    #[inline]
    pub fn changed_if(&mut self, changed: bool) {
        self.changed = changed;
    }

    /// Names another keyspace notification; an empty name publishes none.
    pub fn set_event(&mut self, event: &'static str) {
        self.event = event;
    }

    /// Publishes a further notification now, before the one that dropping will publish.
    pub fn notify(&self, event: &'static str) {
        self.db.notify(T::EVENT_CLASS, event, self.key);
    }

    /// Names the fields that the change concerns, for its notification.
    #[inline]
    pub fn note_subkeys(&mut self, names: impl IntoIterator<Item = impl AsRef<[u8]>>) {
        self.db.note_subkeys(names);
    }

    /// Whether the key existed.
    pub fn existed(&self) -> bool {
        self.opened.place.is_some()
    }

    pub fn limits(&self) -> &Limits {
        &self.db.limits
    }

    /// See [`Db::is_replaying`].
    pub fn is_replaying(&self) -> bool {
        self.db.is_replaying()
    }

    /// Stores a value that had no allocation of its own.
    fn store_unpacked(&mut self) {
        let deadline = self.db.at(self.opened).and_then(Stored::deadline);
        let packed = self.value.pack_tagged().filter(|_| Demands::of(&self.value) == Demands::NONE);
        let content = match Content::packed(packed) {
            Some(content) => content,
            None => Content::shared(mem::take(&mut self.value).into()),
        };
        self.db.put(self.opened, self.key, content, deadline);
    }
}

impl<T: Variant> Deref for Mut<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T: Variant> DerefMut for Mut<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        self.changed = true;
        &mut self.value
    }
}

impl<T: Variant> Drop for Mut<'_, T> {
    #[inline]
    fn drop(&mut self) {
        let emptied = self.value.is_empty();
        if self.shared.is_some() || (self.changed && !emptied) {
            self.db.reclassify(self.size_before, SizeClass::new(T::TYPE, self.value.size()));
        }
        if let Some(shared) = self.shared.take() {
            let after = Demands::of(&self.value);
            self.db.change_demands(self.opened.locator, self.demands_before, after);
            if let Some(place) = T::of_mut(&mut shared.borrow_mut()) {
                mem::swap(place, &mut self.value);
            }
        } else if self.changed && !emptied {
            self.store_unpacked();
        }
        if self.changed && (self.existed() || !emptied) {
            let mut class = T::EVENT_CLASS;
            class.set(EventClass::BOOKKEEPING, T::is_bookkeeping(self.event) && self.existed());
            self.db.changed(self.key, class, self.event);
        }
        if emptied && self.db.remove(self.opened) {
            self.db.notify(EventClass::GENERIC, "del", self.key);
        }
    }
}
