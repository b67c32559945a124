//! Finds the names with the most weight, in bounded memory.
//!
//! When the table is full, its lighter half is dropped. A name that comes later may have been
//! dropped before, so it is ranked as if it had the weight of the heaviest that ever was. That is
//! the Space-Saving algorithm in batches: a heavy name gets in however late it starts. Only weight
//! that was really counted is reported, so a figure is never too high.

use std::cmp::Reverse;
use std::rc::Rc;

use crate::Map;

/// Holds up to `ROOM` names, each with a `T`.
pub struct Heaviest<T, const ROOM: usize> {
    entries: Map<Rc<[u8]>, Entry<T>>,
    /// The highest rank that was dropped.
    floor: u64,
}

struct Entry<T> {
    weight: u64,
    /// The floor when it came in.
    head_start: u64,
    detail: T,
}

impl<T> Entry<T> {
    fn rank(&self) -> u64 {
        self.weight + self.head_start
    }
}

impl<T, const ROOM: usize> Default for Heaviest<T, ROOM> {
    fn default() -> Self {
        Heaviest { entries: Map::default(), floor: 0 }
    }
}

impl<T: Default, const ROOM: usize> Heaviest<T, ROOM> {
    pub fn add<N: AsRef<[u8]> + Into<Rc<[u8]>>>(
        &mut self,
        name: N,
        weight: u64,
        note: impl FnOnce(&mut T),
    ) {
        if let Some(entry) = self.entries.get_mut(name.as_ref()) {
            entry.weight += weight;
            return note(&mut entry.detail);
        }
        if self.entries.len() == ROOM {
            let mut ranks: Vec<_> = self.entries.values().map(Entry::rank).collect();
            self.floor = *ranks.select_nth_unstable(ROOM / 2).1;
            self.entries.retain(|_, entry| entry.rank() > self.floor);
        }
        let mut detail = T::default();
        note(&mut detail);
        self.entries.insert(name.into(), Entry { weight, head_start: self.floor, detail });
    }

    /// The heaviest first.
    pub fn top(&self, count: usize) -> Vec<(&[u8], u64, &T)> {
        let mut all: Vec<_> =
            self.entries.iter().map(|(name, it)| (&**name, it.weight, &it.detail)).collect();
        all.sort_unstable_by_key(|&(name, weight, _)| (Reverse(weight), name));
        all.truncate(count);
        all
    }
}

#[test]
fn a_name_that_turns_hot_late_is_found_among_warm_and_cold_ones() {
    let mut heaviest = Heaviest::<(), 64>::default();
    let mut add = |name: String| heaviest.add(name.as_bytes(), 1, |()| {});
    for round in 0..20_000 {
        add(format!("warm{}", round % 40));
        add(format!("cold{round}"));
        if round >= 15_000 {
            add("hot".into());
        }
    }
    assert_eq!(heaviest.top(1), [(&b"hot"[..], 5000, &())]);
    assert!(heaviest.entries.len() <= 64);
}
