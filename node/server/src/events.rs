//! Telling watchers, blocked clients, caches and subscribers what happened to keys.

use std::mem;

use slotwise_engine::db::{Event, EventClass};

use crate::node::Node;
use crate::pubsub::Scope;

impl Node {
    /// To be called when the first listener of some kind comes or the last one goes. While nobody
    /// listens, the keyspace records nothing.
    pub fn refresh_interest(&mut self) {
        let notifications = self.config.notify_keyspace_events;
        let mut wanted = EventClass::empty();
        if notifications.keyspace || notifications.keyevent {
            wanted |= notifications.classes;
        }
        wanted.set(
            EventClass::CHANGE,
            !(self.watchers.is_empty() && self.waiters.is_empty() && self.tracking.is_empty()),
        );
        self.db.events.get_mut().wanted = wanted;
    }

    #[inline]
    pub fn announce_events(&mut self) {
        if !self.db.events.get_mut().is_empty() {
            self.announce_each();
        }
    }

    fn announce_each(&mut self) {
        let mut events = mem::take(&mut self.spare_events);
        self.db.events.get_mut().hand_over(&mut events);
        for event in events.iter() {
            if event.class.contains(EventClass::CHANGE) {
                self.waiters.key_changed(event.database, event.key);
                if !event.class.contains(EventClass::BOOKKEEPING) {
                    self.watchers.key_changed(&event);
                    self.invalidate(event.key);
                }
            }
            if self.config.notify_keyspace_events.classes.intersects(event.class)
                && !event.name.is_empty()
                && !self.db.is_hidden(self.db.locate(event.key).slot())
            {
                self.publish_notification(&event);
            }
        }
        self.spare_events = events;
    }

    fn publish_notification(&mut self, event: &Event) {
        let (notifications, name) = (self.config.notify_keyspace_events, event.name.as_bytes());
        let forms = [
            (notifications.keyspace, "keyspace", event.key, name),
            (notifications.keyevent, "keyevent", name, event.key),
        ];
        for (enabled, form, suffix, message) in forms {
            if enabled && !self.subscriptions.is_empty() {
                let prefix = format!("__{form}@{}__:", event.database);
                self.publish(Scope::Global, &[prefix.as_bytes(), suffix].concat(), message);
            }
        }
    }

    /// Runs `replace`, which flushes, swaps or reloads the databases that `affected` accepts.
    pub fn replace_databases(
        &mut self,
        affected: impl Fn(usize) -> bool,
        replace: impl FnOnce(&mut Node),
    ) {
        self.touch_watched_keys(&affected);
        replace(self);
        self.touch_watched_keys(&affected);
        self.waiters.databases_changed(&affected);
        self.invalidate_everything();
        self.work.notify_one();
    }
}
