//! Where the keys of a cluster's numbered databases lie.
//!
//! In a *spread* database a key's slot is its CRC16. A *whole* database lies in one slot, its home,
//! so that one command may use any of its keys.

use crate::slot::Slot;

/// How many databases a cluster has, and which of them are whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Databases {
    count: u8,
    /// One bit for each database.
    whole: u16,
}

/// Steps of this size, the golden section of all slots, put any run of homes far apart. So they
/// are shared evenly among any number of shards. Stored data depends on it.
const HOME_STEP: usize = 10_125;

impl Databases {
    pub const LIMIT: usize = u16::BITS as usize;
    /// What a cluster has while any of its members is too old for more.
    pub const ONLY_FIRST: Databases = Databases { count: 1, whole: !1 };

    /// All of them, with a bit set in `whole` for each that is whole.
    pub const fn new(whole: u16) -> Databases {
        Databases { count: Databases::LIMIT as u8, whole }
    }

    /// All of them, of which the first `count` are spread.
    pub fn with_spread(count: usize) -> Databases {
        Databases::new((u32::MAX << count.min(Databases::LIMIT)) as u16)
    }

    pub fn count(self) -> usize {
        self.count.into()
    }

    pub fn whole_bits(self) -> u16 {
        self.whole
    }

    /// The slot that has all keys of a database, unless it is spread.
    #[inline]
    pub fn home(self, database: usize) -> Option<Slot> {
        let is_whole = database < Databases::LIMIT && self.whole >> database & 1 != 0;
        is_whole.then(|| Slot::new(database * HOME_STEP % Slot::COUNT))?
    }

    #[inline]
    pub fn slot_of(self, database: usize, key: &[u8]) -> Slot {
        self.home(database).unwrap_or_else(|| Slot::of(key))
    }
}

impl Default for Databases {
    fn default() -> Databases {
        Databases::with_spread(1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn homes_never_change() {
        let homes =
            (0..4).map(|database| Databases::new(u16::MAX).home(database).unwrap().number());
        assert!(homes.eq([0, 10_125, 3866, 13_991]));
    }

    #[test]
    fn the_first_databases_lie_on_different_shards() {
        for shards in 2..=6 {
            let home = |database| Databases::default().home(database).unwrap().index();
            let mut used: Vec<_> = (1..=shards).map(|n| home(n) * shards / Slot::COUNT).collect();
            used.sort_unstable();
            assert!(used.into_iter().eq(0..shards), "{shards} shards");
        }
    }

    #[test]
    fn a_spread_database_hashes_its_keys() {
        let databases = Databases::with_spread(2);
        assert_eq!(databases.slot_of(1, b"foo"), Slot::of(b"foo"));
        assert_eq!(databases.slot_of(2, b"foo"), databases.slot_of(2, b"bar"));
        assert_eq!(Databases::with_spread(16).whole_bits(), 0);
    }
}
