//! Changes to whole keys: setting, deleting, moving, and deadlines.

use super::sizes::SizeClass;
use super::stored::Content;
use super::write_barrier::OpenKey;
use super::{Access, Db, EventClass, Stored};
use crate::rdb::Key;
use crate::value::{Type, Value, Variant};

/// What becomes of a key's deadline when its value is replaced.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ttl {
    Keep,
    Clear,
    /// In Unix milliseconds.
    At(i64),
}

impl Db {
    /// Makes `key` this string, whatever it held.
    #[inline]
    pub fn set_string(&mut self, key: &[u8], bytes: &[u8], ttl: Ttl, event: &'static str) {
        let opened = self.open(key);
        // Other commands, such as `INCRBYFLOAT`, work on the value that was there.
        if event == "set" {
            self.notify_of_setting(opened, key, Type::String);
        }
        self.set(opened, key, Content::string(bytes), ttl, EventClass::STRING, event);
    }

    /// Makes `key` this integer, which was worked out from what it held.
    #[inline]
    pub fn set_integer(&mut self, key: &[u8], value: i64, ttl: Ttl, event: &'static str) {
        let opened = self.open(key);
        self.set(opened, key, Content::Integer(value), ttl, EventClass::STRING, event);
    }

    /// Makes `key` the result of a command such as `SUNIONSTORE`: no deadline, and deleted if the
    /// value is empty.
    pub fn store(&mut self, key: &[u8], value: impl Into<Value>, event: &'static str) {
        let value = value.into();
        if value.is_empty() {
            self.delete(key);
        } else {
            let (opened, class) = (self.open(key), value.value_type().event_class());
            self.notify_of_setting(opened, key, value.value_type());
            self.set_value(opened, key, value, Ttl::Clear, class, event);
        }
    }

    /// Gives `key` a new value of the type that it has, if it exists. Its deadline stays.
    pub fn replace<T: Variant>(&mut self, key: &[u8], value: T, event: &'static str) {
        let opened = self.open(key);
        self.set_value(opened, key, value.into(), Ttl::Keep, T::EVENT_CLASS, event);
    }

    /// Deletes a key with one of its type's notifications, instead of `del`.
    pub fn delete_as<T: Variant>(&mut self, key: &[u8], event: &'static str) {
        let opened = self.open(key);
        if self.remove(opened) {
            self.changed(key, T::EVENT_CLASS, event);
        }
    }

    /// Adds a key from a file.
    #[inline]
    pub fn load(&mut self, key: Key) {
        self.restore(&key.name, key.value, key.deadline, key.access);
    }

    /// Makes `key` a value that was stored elsewhere.
    pub fn restore(
        &mut self,
        key: &[u8],
        value: Value,
        deadline: Option<i64>,
        access: Option<Access>,
    ) {
        let (opened, ttl) = (self.open(key), deadline.map_or(Ttl::Clear, Ttl::At));
        let (old, new) = (self.displace(opened, key), value.value_type());
        self.set_value(opened, key, value, ttl, EventClass::GENERIC, "restore");
        self.notify_of_overwrite(key, old, new);
        if let Some((access, stored)) = access.and_then(|access| Some((access, self.peek(key)?))) {
            self.access.restore(stored.0, access, self.now);
        }
    }

    fn set_value(
        &mut self,
        opened: OpenKey,
        key: &[u8],
        value: Value,
        ttl: Ttl,
        class: EventClass,
        event: &'static str,
    ) {
        match Content::fitting(&value) {
            Some(content) => self.set(opened, key, content, ttl, class, event),
            None => self.set(opened, key, Content::shared(value), ttl, class, event),
        }
    }

    #[inline]
    fn set(
        &mut self,
        opened: OpenKey,
        key: &[u8],
        content: Content,
        ttl: Ttl,
        class: EventClass,
        event: &'static str,
    ) {
        let deadline = match ttl {
            Ttl::Keep => self.at(opened).and_then(Stored::deadline),
            Ttl::Clear => None,
            Ttl::At(deadline) => Some(deadline),
        };
        self.reclassify(self.at(opened).and_then(SizeClass::of), content.size_class());
        self.put(opened, key, content, deadline);
        self.changed(key, class, event);
    }

    /// True if the key existed.
    pub fn delete(&mut self, key: &[u8]) -> bool {
        let opened = self.open(key);
        let existed = self.remove(opened);
        if existed {
            self.changed(key, EventClass::GENERIC, "del");
        }
        existed
    }

    /// Sets or removes the deadline of a key, if it exists.
    pub fn set_deadline(&mut self, key: &[u8], deadline: Option<i64>) {
        let opened = self.open(key);
        let Some(place) = opened.place else { return };
        let entry = self.database_mut().table_mut(opened.locator).at_mut(place);
        let before = entry.deadline_and_lead();
        if entry.overwrite_deadline(deadline) {
            self.database_mut().requeue(opened.locator, place, before);
        } else {
            let rebuilt = entry.rebuilt(key, deadline);
            self.put_entry(opened, rebuilt);
        }
        self.changed(
            key,
            EventClass::GENERIC,
            if deadline.is_some() { "expire" } else { "persist" },
        );
    }

    /// Moves a key, if it exists, with its deadline to the key `to` of a database. The `events`
    /// are those of the old and the new place.
    pub fn transfer(&mut self, from: &[u8], database: usize, to: &[u8], events: [&'static str; 2]) {
        let opened = self.open(from);
        let Some(entry) = self.take(opened) else { return };
        let old = self.within(database, |db| {
            let opened = db.open(to);
            let old = db.displace(opened, to);
            db.put_copy(opened, entry.rebuilt(to, entry.deadline()));
            old
        });
        self.export_key_of(database, to);
        self.changed(from, EventClass::GENERIC, events[0]);
        self.within(database, |db| {
            db.changed(to, EventClass::GENERIC, events[1]);
            db.notify_of_overwrite(to, old, Stored(&entry).value_type());
        });
    }

    /// Copies a key, if it exists, with its deadline to the key `to` of a database.
    pub fn copy(&mut self, from: &[u8], database: usize, to: &[u8]) {
        let Some(source) = self.lookup(from) else { return };
        let entry = source.duplicate(to);
        entry.set_access(self.access.initial(self.now));
        self.within(database, |db| {
            let opened = db.open(to);
            let (old, new) = (db.displace(opened, to), Stored(&entry).value_type());
            db.put_copy(opened, entry);
            db.changed(to, EventClass::GENERIC, "copy_to");
            db.notify_of_overwrite(to, old, new);
        });
        self.export_key_of(database, to);
    }
}
