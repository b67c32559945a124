//! Hosts and zones that are to have no primaries for a while.

use std::fmt;

use super::change::{Notice, invalid};
use super::{
    Drain, DrainChange, DrainStep, Feature, Identity, Place, PlaceKind, Refusal, Topology,
};

impl Place {
    pub fn holds(&self, node: &Identity) -> bool {
        match self.kind() {
            PlaceKind::Host => node.machine().eq_ignore_ascii_case(&self.name),
            PlaceKind::Zone => node.zone().eq_ignore_ascii_case(&self.name),
        }
    }

    fn is(&self, other: &Place) -> bool {
        self.kind == other.kind && self.name.eq_ignore_ascii_case(&other.name)
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}", self.kind().as_str_name().to_lowercase(), self.name)
    }
}

impl Topology {
    pub fn drain(&self, place: &Place) -> Option<&Drain> {
        self.drains.iter().find(|drain| drain.place.is(place))
    }

    pub fn is_drained(&self, node: &Identity) -> bool {
        self.drains.iter().any(|drain| !drain.is_ending && drain.place.holds(node))
    }

    pub(super) fn change_drain(&mut self, change: &DrainChange) -> Result<Notice, Refusal> {
        self.require(Feature::Drains)?;
        let place = &change.place;
        let known = self.drains.iter().position(|drain| drain.place.is(place));
        let text = match (change.step(), known) {
            (DrainStep::Begin, Some(at)) => {
                self.drains[at].is_ending = false;
                format!("{place} is drained")
            }
            (DrainStep::Begin, None) => {
                let inside = || self.nodes.iter().filter(|node| place.holds(&node.identity));
                if place.name.is_empty() || inside().next().is_none() {
                    return invalid(format!("no node is in {place}; `slotwise status` lists them"));
                }
                let primaries = inside().filter(|&node| self.primary_of(node.shard) == Some(node));
                let primaries = primaries.map(|node| node.id()).collect();
                self.drains.push(Drain { place: place.clone(), primaries, is_ending: false });
                format!("{place} is drained")
            }
            (DrainStep::Undo, Some(at)) => {
                self.drains[at].is_ending = true;
                format!("{place} may have primaries again")
            }
            (DrainStep::Forget, Some(at)) if self.drains[at].is_ending => {
                self.drains.remove(at);
                return Ok(None);
            }
            _ => return Err(Refusal::Outdated),
        };
        Ok(Some(("drain", text)))
    }
}
