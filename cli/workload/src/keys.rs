//! The five keys of a group. Four share a slot, and the last lies in another, unless their
//! database is whole.

use std::ops::BitOr;

use slotwise_wire::slot::Slot;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Family {
    String,
    List,
    Hash,
    Set,
    SortedSet,
    Stream,
    Geo,
    HyperLogLog,
    Bloom,
    Array,
    Json,
    /// Streams whose ids lie in the future, so that the clock decides neither ids nor duplicates.
    Producers,
}

impl Family {
    pub const ALL: [Family; 12] = {
        use Family::*;
        [
            String,
            List,
            Hash,
            Set,
            SortedSet,
            Stream,
            Geo,
            HyperLogLog,
            Bloom,
            Array,
            Json,
            Producers,
        ]
    };
}

/// `First`, `Second` and `Remote` have the type of the group's family. The others are strings.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Key {
    First,
    Second,
    Counter,
    Text,
    Remote,
}

impl Key {
    pub const ALL: [Key; 5] = [Key::First, Key::Second, Key::Counter, Key::Text, Key::Remote];
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct KeySet(u8);

impl KeySet {
    pub const ALL: KeySet = KeySet(0b1_1111);
    pub const HOME: KeySet = KeySet(0b0_1111);
    pub const REMOTE: KeySet = KeySet(0b1_0000);

    pub fn iter(self) -> impl Iterator<Item = Key> + Clone {
        Key::ALL.into_iter().filter(move |&key| self.meets(key.into()))
    }

    pub fn meets(self, other: KeySet) -> bool {
        self.0 & other.0 != 0
    }

    pub fn spans_slots(self) -> bool {
        self.meets(KeySet::HOME) && self.meets(KeySet::REMOTE)
    }
}

impl From<Key> for KeySet {
    fn from(key: Key) -> KeySet {
        KeySet(1 << key as u8)
    }
}

impl BitOr for KeySet {
    type Output = KeySet;

    fn bitor(self, other: KeySet) -> KeySet {
        KeySet(self.0 | other.0)
    }
}

/// The database that some keys are in.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Database {
    pub number: usize,
    pub home: Option<Slot>,
}

impl Database {
    pub fn slot_of(self, key: &[u8]) -> Slot {
        self.home.unwrap_or_else(|| Slot::of(key))
    }
}

#[derive(Clone)]
pub struct Names {
    pub database: Database,
    pub family: Family,
    /// What the names of the keys in the first slot begin with.
    pub prefix: String,
    names: [Vec<u8>; 5],
}

impl Names {
    pub fn new(
        group: usize,
        database: Database,
        family: Family,
        [home, remote]: [&str; 2],
    ) -> Names {
        let prefix = format!("{{{home}}}{group}:");
        let at_home = |name: &str| format!("{prefix}{name}").into_bytes();
        let remote = format!("{{{remote}}}{group}:c").into_bytes();
        let names = [at_home("a"), at_home("b"), at_home("n"), at_home("t"), remote];
        Names { database, family, prefix, names }
    }

    pub fn of(&self, key: Key) -> &[u8] {
        &self.names[key as usize]
    }

    pub fn slot(&self, key: Key) -> Slot {
        self.database.slot_of(self.of(key))
    }

    pub fn family_of(&self, key: Key) -> Family {
        if matches!(key, Key::Counter | Key::Text) { Family::String } else { self.family }
    }
}

/// A hash tag for each of the first `count` slots.
pub fn tags(count: usize) -> Vec<String> {
    let (mut tags, mut missing) = (vec![String::new(); count], count);
    for tag in (0_u32..).map(|number| number.to_string()) {
        if missing == 0 {
            break;
        }
        if let Some(place) =
            tags.get_mut(Slot::of(tag.as_bytes()).index()).filter(|it| it.is_empty())
        {
            (*place, missing) = (tag, missing - 1);
        }
    }
    tags
}
