//! The slots of which a primary has keys.

use serde::{Deserialize, Serialize};
use slotwise_topology::SlotRange;
use slotwise_wire::slot::{Slot, SlotSet};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Holding {
    /// Only Slotwise numbers its shards.
    pub shard: Option<u32>,
    #[serde(with = "as_ranges")]
    pub owned: SlotSet,
    /// Those of its own that are leaving key by key.
    #[serde(with = "as_ranges")]
    pub migrating: SlotSet,
    #[serde(with = "as_ranges")]
    pub importing: SlotSet,
}

impl Holding {
    pub fn everything() -> Holding {
        Holding { owned: every_slot(), ..Holding::default() }
    }

    /// Those whose keys are all here.
    pub fn settled(&self) -> SlotSet {
        let mut slots = self.owned.clone();
        slots.remove_all(&self.migrating);
        slots
    }

    pub fn is_open(&self, slot: Slot) -> bool {
        self.migrating.contains(slot) || self.importing.contains(slot)
    }

    pub fn is_at_rest(&self) -> bool {
        self.migrating.is_empty() && self.importing.is_empty()
    }
}

pub fn every_slot() -> SlotSet {
    [SlotRange::ALL].iter().collect()
}

/// Whether these primaries have every key of `slots`, and agree on whose each is.
pub fn cover<'a>(holdings: impl IntoIterator<Item = &'a Holding>, slots: &SlotSet) -> bool {
    let (mut unowned, mut leaving, mut arriving) =
        (slots.clone(), SlotSet::default(), SlotSet::default());
    for holding in holdings {
        if !unowned.includes(&holding.owned) {
            return false;
        }
        unowned.remove_all(&holding.owned);
        leaving.add_all(&holding.migrating);
        arriving.add_all(&holding.importing);
    }
    unowned.is_empty() && arriving.includes(&leaving)
}

/// A set of slots in JSON is a list of `[first, last]`.
pub mod as_ranges {
    use serde::{Deserialize, Deserializer, Serializer};

    use super::{SlotRange, SlotSet};

    pub fn serialize<S: Serializer>(slots: &SlotSet, out: S) -> Result<S::Ok, S::Error> {
        let ranges = SlotRange::merged(slots.iter().map(SlotRange::from));
        out.collect_seq(ranges.iter().map(|range| [range.first, range.last]))
    }

    pub fn deserialize<'a, D: Deserializer<'a>>(input: D) -> Result<SlotSet, D::Error> {
        let ranges = Vec::<[u32; 2]>::deserialize(input)?.into_iter();
        let ranges = Vec::from_iter(ranges.map(|[first, last]| SlotRange { first, last }));
        match ranges.iter().all(|range| range.is_valid()) {
            true => Ok(ranges.iter().collect()),
            false => Err(serde::de::Error::custom("a range of slots is not valid")),
        }
    }
}
