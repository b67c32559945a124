//! What one client has done here, over all its connections.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::time::Duration;

use crate::platform::Moment;

/// A longer pause ends a run of steady traffic.
const PAUSE: Duration = Duration::from_millis(500);
const STEADY_AFTER: Duration = Duration::from_secs(1);
/// For how long after listing keys a client may be working through the list.
const LISTING: Duration = Duration::from_secs(60);
const MOST_ERROR_CODES: usize = 16;

/// The first time since this node became a primary, and the latest.
#[derive(Clone, Copy)]
pub struct Span {
    pub first: Moment,
    pub last: Moment,
}

#[derive(Default)]
pub struct Activity {
    /// Of those that only a primary may run.
    commands: Cell<Option<Span>>,
    writes: Cell<Option<Span>>,
    unbroken_since: Cell<Moment>,
    listed_keys: Cell<Option<Moment>>,
    errors: RefCell<BTreeMap<String, u64>>,
}

impl Activity {
    #[inline]
    pub fn note_commands(&self, now: Moment, has_written: bool) {
        let extend = |span: &Cell<Option<Span>>| {
            span.replace(Some(Span { first: span.get().map_or(now, |it| it.first), last: now }))
        };
        if extend(&self.commands).is_none_or(|earlier| now.since(earlier.last) > PAUSE) {
            self.unbroken_since.set(now);
        }
        if has_written {
            extend(&self.writes);
        }
    }

    pub fn note_listing(&self, now: Moment) {
        self.listed_keys.set(Some(now));
    }

    /// If so, its commands may be meant for this very node, and it would follow no redirection.
    pub fn has_listed_keys(&self, now: Moment) -> bool {
        self.listed_keys.get().is_some_and(|at| now.since(at) < LISTING)
    }

    pub fn note_error(&self, code: &str) {
        let errors = &mut *self.errors.borrow_mut();
        if let Some(count) = errors.get_mut(code) {
            *count += 1;
        } else if errors.len() < MOST_ERROR_CODES {
            errors.insert(code.into(), 1);
        }
    }

    /// For a node that has become a primary.
    pub fn restart(&self) {
        self.commands.take();
        self.writes.take();
    }

    pub fn commands(&self) -> Option<Span> {
        self.commands.get()
    }

    pub fn writes(&self) -> Option<Span> {
        self.writes.get()
    }

    pub fn errors(&self) -> BTreeMap<String, u64> {
        self.errors.borrow().clone()
    }

    /// Whether its next command is to be expected within half a second.
    pub fn is_steady(&self, now: Moment) -> bool {
        self.commands.get().is_some_and(|Span { last, .. }| {
            now.since(last) <= PAUSE && last.since(self.unbroken_since.get()) >= STEADY_AFTER
        })
    }
}
