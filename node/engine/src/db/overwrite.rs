//! The notifications for a key whose whole value is replaced.

use super::write_barrier::OpenKey;
use super::{Db, EventClass, Stored};
use crate::value::Type;

const CLASSES: EventClass = EventClass::OVERWRITTEN.union(EventClass::TYPE_CHANGED);

impl Db {
    /// Announces, before the change itself, that the key is given a value of this type.
    #[inline]
    pub(super) fn notify_of_setting(&mut self, opened: OpenKey, key: &[u8], new: Type) {
        if self.events.get_mut().wanted.intersects(CLASSES) {
            self.notify_of_overwrite(key, self.at(opened).map(Stored::value_type), new);
        }
    }

    /// For a key that is about to give way to another, which counts as a new key. Gives its type.
    pub(super) fn displace(&self, opened: OpenKey, key: &[u8]) -> Option<Type> {
        let old = self.at(opened)?.value_type();
        self.notify(EventClass::NEW, "new", key);
        Some(old)
    }

    pub(super) fn notify_of_overwrite(&self, key: &[u8], old: Option<Type>, new: Type) {
        let Some(old) = old else { return };
        self.notify(EventClass::OVERWRITTEN, "overwritten", key);
        if old != new {
            self.notify(EventClass::TYPE_CHANGED, "type_changed", key);
        }
    }
}
