//! Keeps a feature off until every member has it, so that a cluster can be upgraded one process at
//! a time. Each program has a level, and the cluster's is one that all members have reached.

use super::change::{Notice, Refusal, invalid};
use super::{Address, Identity, Node, Process, Topology};

/// The level of this program. Version 0.1 reports none, which counts as 0.
pub const LEVEL: u32 = 1;

/// Something that an older member could not replay or load.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Feature {
    Databases,
    ColocatedPrefixes,
    SentinelName,
}

impl Feature {
    fn level(self) -> u32 {
        match self {
            Feature::Databases | Feature::ColocatedPrefixes | Feature::SentinelName => 1,
        }
    }
}

impl Identity {
    /// With the version and level of this program.
    pub fn of_this_program(process: Process, address: Address) -> Identity {
        let (level, version) = (Some(LEVEL), Some(env!("CARGO_PKG_VERSION").into()));
        Identity { process, address, level, version, ..Identity::default() }
    }
}

impl Topology {
    pub fn has(&self, feature: Feature) -> bool {
        self.level() >= feature.level()
    }

    /// The nodes that keep the cluster from reaching a level.
    pub fn nodes_below(&self, level: u32) -> impl Iterator<Item = &Node> {
        self.nodes.iter().filter(move |node| node.identity.level() < level)
    }

    pub(super) fn require(&self, feature: Feature) -> Result<(), Refusal> {
        match self.has(feature) {
            true => Ok(()),
            false => invalid("this stays off until every node and coordinator has been upgraded"),
        }
    }

    pub(super) fn require_level_of(&self, identity: &Identity) -> Result<(), Refusal> {
        match identity.level() >= self.level() {
            true => Ok(()),
            false => invalid(format!(
                "{} runs an older version than the cluster needs. Upgrade it first",
                identity.address
            )),
        }
    }

    pub(super) fn raise_level(&mut self, level: u32) -> Result<Notice, Refusal> {
        if level <= self.level() || self.nodes_below(level).next().is_some() {
            return Err(Refusal::Outdated);
        }
        self.level = Some(level);
        let text = || format!("every member has the features of level {level}, which are now on");
        Ok((!self.nodes.is_empty()).then(|| ("upgraded", text())))
    }
}
