//! Keeps a feature off until every member has it, so that a cluster can be upgraded one process at
//! a time. Each program has a level, and the cluster's is one that all members have reached.

use super::change::{Notice, Refusal, invalid};
use super::{Address, Identity, Process, Topology, Upgrade};

/// The level of this program. Version 0.1 reports none, which counts as 0.
pub const LEVEL: u32 = 1;

/// Something that an older member could not replay or load.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Feature {
    Databases,
    ColocatedPrefixes,
    SentinelName,
    LastingOptions,
    /// The terms between a router and a node that version 0.1 lacks.
    RouterTerms,
    /// A new primary sends back the commands that other nodes send to it on a detour.
    Detours,
    SlowClients,
    Restatements,
    Shapes,
    Drains,
    FlushEvents,
    /// The topology remembers how atomic moves have ended.
    PastReshards,
    /// A user may be kept to some databases.
    DatabaseRules,
    LastBackup,
    /// Arrays, JSON, Bloom filters, and the writes that Redis 8 added to other types.
    NewWrites,
}

impl Feature {
    fn level(self) -> u32 {
        match self {
            Feature::LastingOptions | Feature::NewWrites | Feature::LastBackup => 1,
            Feature::Databases | Feature::ColocatedPrefixes | Feature::SentinelName => 1,
            Feature::RouterTerms | Feature::Detours | Feature::SlowClients => 1,
            Feature::Restatements | Feature::Shapes | Feature::Drains | Feature::FlushEvents => 1,
            Feature::PastReshards | Feature::DatabaseRules => 1,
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

    pub(super) fn upgrade(&mut self, upgrade: &Upgrade) -> Result<Notice, Refusal> {
        let level = upgrade.level;
        if level <= self.level() || upgrade.revision != self.revision {
            return Err(Refusal::Outdated);
        }
        let had_databases = self.has(Feature::Databases);
        self.level = Some(level);
        if !had_databases {
            self.spread_first(upgrade.cluster_databases());
        }
        let text = || format!("every member has the features of level {level}, which are now on");
        Ok((!self.nodes.is_empty()).then(|| ("upgraded", text())))
    }
}
