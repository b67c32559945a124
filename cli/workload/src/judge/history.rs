//! The states that a group has had, and those of them to which a failover may have set it back.

use std::ops::Range;
use std::rc::Rc;

use slotwise_wire::slot::Slot;

use crate::contents::Contents;
use crate::environment::{Failover, Loss, Time};
use crate::keys::{Key, KeySet};

/// No value with a dump of up to this many bytes moves in pieces.
const SURELY_WHOLE: usize = 1 << 10;

/// What one key holds.
#[derive(Default)]
pub struct Value {
    pub contents: Contents,
    /// With `deadline`, what the model needs to get it back. `None` if the key does not exist.
    pub dump: Option<Vec<u8>>,
    pub deadline: Option<i64>,
}

/// In the order of [`Key::ALL`].
pub type State = [Rc<Value>; 5];

struct Version {
    state: State,
    /// From the sending of the write that made it to the reply.
    span: Range<Time>,
    is_confirmed: bool,
}

#[derive(Clone)]
pub struct History {
    /// Of the keys at home, and of the remote one.
    slots: [Slot; 2],
    /// The oldest comes first, and cannot be lost.
    versions: Vec<Rc<Version>>,
    /// What writes in doubt may have made, whether or not it showed afterwards.
    vanished: Vec<Rc<Version>>,
}

impl History {
    pub fn new(slots: [Slot; 2], state: State) -> History {
        let first = Version { state, span: Time::ZERO..Time::ZERO, is_confirmed: true };
        History { slots, versions: vec![Rc::new(first)], vanished: Vec::new() }
    }

    pub fn current(&self) -> &State {
        &self.versions[self.versions.len() - 1].state
    }

    pub fn push(&mut self, state: State, span: &Range<Time>, is_confirmed: bool) {
        if differ(&state, self.current(), KeySet::ALL) {
            self.versions.push(Rc::new(Version { state, span: span.clone(), is_confirmed }));
        }
    }

    pub fn note_vanished(&mut self, state: State, span: &Range<Time>) {
        self.vanished.push(Rc::new(Version { state, span: span.clone(), is_confirmed: false }));
    }

    pub fn forget_before(&mut self, time: Time) {
        self.vanished.retain(|it| it.span.end >= time);
        let safe = self.versions[1..].iter().take_while(|it| it.span.end < time).count();
        self.versions.drain(..safe);
    }

    pub fn is_affected_by(&self, failover: &Failover) -> bool {
        self.slots.iter().any(|&slot| failover.slots.contains(slot))
    }

    /// A key that has been large enough to move in pieces, and holds what it never did.
    pub fn torn_key(&self, found: &[Contents]) -> Option<Key> {
        Key::ALL.into_iter().find(|&key| {
            let versions = self.versions.iter().chain(&self.vanished);
            let mut values = versions.map(|it| &it.state[key as usize]);
            values.clone().any(|it| it.dump.as_ref().is_some_and(|dump| dump.len() > SURELY_WHOLE))
                && values.all(|it| it.contents != found[key as usize])
        })
    }

    /// Every state that `keys` may be in, the current one first. Other keys stay as they are, unless
    /// they can only go back together with those.
    pub fn possible_states(&self, keys: KeySet, failovers: &[&Failover]) -> Vec<State> {
        let mut states = vec![self.current().clone()];
        for (unit, pasts) in self.pasts(failovers).into_iter().filter(|it| it.0.meets(keys)) {
            let with_each_past = |state| pasts.iter().map(move |past| merged(state, past, unit));
            states = states.iter().flat_map(with_each_past).collect();
        }
        states
    }

    /// The possible state that has these contents, if there is one.
    pub fn state_with(&self, found: &[Contents], failovers: &[&Failover]) -> Option<State> {
        let mut state = self.current().clone();
        for (unit, pasts) in self.pasts(failovers) {
            let is_found = |past: &&State| {
                unit.iter().all(|key| past[key as usize].contents == found[key as usize])
            };
            state = merged(&state, pasts.into_iter().find(is_found)?, unit);
        }
        Some(state)
    }

    /// The sets of keys that go back together, each with where it may be, the newest first.
    fn pasts(&self, failovers: &[&Failover]) -> Vec<(KeySet, Vec<&State>)> {
        let mut all = Vec::new();
        for (keys, slot) in [KeySet::HOME, KeySet::REMOTE].into_iter().zip(self.slots) {
            let losers = |version| {
                let may_lose =
                    move |it: &&&Failover| it.slots.contains(slot) && it.may_lose(version);
                failovers.iter().filter(may_lose)
            };
            let is_split = self.versions.iter().any(|it| losers(it).any(|it| it.splits_slots));
            let units = if is_split { keys.iter().map(KeySet::from).collect() } else { vec![keys] };
            for unit in units {
                let (mut pasts, mut kept_since) = (vec![self.current()], Time::ZERO);
                let steps = self.versions.array_windows().rev();
                for [before, after] in steps.filter(|[a, b]| differ(&a.state, &b.state, unit)) {
                    if losers(after).next().is_none() {
                        kept_since = after.span.start;
                        break;
                    }
                    if pasts.iter().all(|past| differ(past, &before.state, unit)) {
                        pasts.push(&before.state);
                    }
                }
                let vanished = self.vanished.iter().filter(|it| it.span.end >= kept_since);
                let may_return = vanished.filter(|&it| losers(it).next().is_some());
                pasts.extend(may_return.map(|it| &it.state));
                all.push((unit, pasts));
            }
        }
        all
    }
}

impl Failover {
    fn may_lose(&self, write: &Version) -> bool {
        write.span.start <= self.at
            && match self.loss {
                Loss::Nothing => false,
                Loss::Unreplicated { since } => write.span.end >= since && !write.is_confirmed,
                Loss::Unsaved { since } => write.span.end >= since,
            }
    }
}

pub fn differ(one: &State, other: &State, keys: KeySet) -> bool {
    let mut pairs = keys.iter().map(|key| (&one[key as usize], &other[key as usize]));
    pairs.any(|(one, other)| !Rc::ptr_eq(one, other) && one.contents != other.contents)
}

fn merged(base: &State, other: &State, keys: KeySet) -> State {
    Key::ALL.map(|key| if keys.meets(key.into()) { other } else { base }[key as usize].clone())
}
