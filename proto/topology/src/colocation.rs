//! The key prefixes that routers and tools keep in one slot.

use slotwise_wire::colocation::Colocation;

use super::change::{Notice, Refusal};
use super::{Colocate, Feature, Topology};

impl Topology {
    /// `None` until a router or an operator has named them.
    pub fn colocated_prefixes(&self) -> Option<&[String]> {
        self.colocated.as_ref().map(|colocated| &colocated.prefixes[..])
    }

    pub(super) fn colocate(&mut self, change: &Colocate) -> Result<Notice, Refusal> {
        self.require(Feature::ColocatedPrefixes)?;
        if self.colocated.is_some() && !change.replaces {
            return Err(Refusal::Outdated);
        }
        let prefixes = &change.prefixes.prefixes;
        Colocation::of(prefixes).map_err(|error| Refusal::Invalid(error.to_string()))?;
        self.colocated = Some(change.prefixes.clone());
        Ok(change.replaces.then(|| ("colocated", format!("the prefixes are {prefixes:?}"))))
    }
}
