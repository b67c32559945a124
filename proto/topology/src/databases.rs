//! Which databases are whole, and the steps by which an empty one changes its kind.

use slotwise_wire::database::Databases;

use super::change::{Notice, Refusal, UNKNOWN_CHANGE, invalid};
use super::{DatabaseChange, DatabaseLayout, DatabaseStep, Feature, Identity, Topology};

impl Topology {
    pub fn databases(&self) -> Databases {
        match self.has(Feature::Databases) {
            true => Databases::new(self.database_layout.unwrap_or_default().whole as u16),
            false => Databases::ONLY_FIRST,
        }
    }

    /// Whether the commands on a database wait, because its kind is about to change.
    pub fn is_closed(&self, database: usize) -> bool {
        let closed = self.database_layout.map_or(0, |layout| layout.closed);
        database < Databases::LIMIT && closed >> database & 1 != 0
    }

    pub fn has_closed_database(&self) -> bool {
        self.database_layout.is_some_and(|layout| layout.closed != 0)
    }

    /// The first database that a node's `cluster-databases` wants spread, and that is not.
    pub fn database_against(&self, identity: &Identity) -> Option<usize> {
        let wanted = identity.cluster_databases() as usize;
        (1..wanted.min(Databases::LIMIT)).find(|&number| self.databases().home(number).is_some())
    }

    /// Spreads the first `count` databases. Only for when none but database 0 can have keys.
    pub(super) fn spread_first(&mut self, count: u32) {
        if count > 1 && self.has(Feature::Databases) {
            let whole = Databases::with_spread(count as usize).whole_bits().into();
            self.database_layout = Some(DatabaseLayout { whole, closed: 0 });
        }
    }

    pub fn is_moving_slots(&self) -> bool {
        !self.reshards.is_empty() || !self.migrations.is_empty()
    }

    pub(super) fn change_database(&mut self, change: &DatabaseChange) -> Result<Notice, Refusal> {
        self.require(Feature::Databases)?;
        let database = change.database as usize;
        if database >= Databases::LIMIT {
            return invalid(format!("databases are numbered from 0 to {}", Databases::LIMIT - 1));
        }
        let with =
            |bits: u32, is_set: bool| bits & !(1 << database) | u32::from(is_set) << database;
        let mut layout = self.database_layout.unwrap_or_default();
        let notice = match change.step {
            Some(DatabaseStep::Closed(is_closed)) => {
                layout.closed = with(layout.closed, is_closed);
                None
            }
            Some(DatabaseStep::Whole(_))
                if !self.is_closed(database) || change.revision() != self.revision =>
            {
                return Err(Refusal::Outdated);
            }
            // Keys on their way could have been missed on both sides.
            Some(DatabaseStep::Whole(_)) if self.is_moving_slots() => {
                return invalid("slots are moving. Try again when that has ended");
            }
            Some(DatabaseStep::Whole(is_whole)) => {
                layout.whole = with(layout.whole, is_whole);
                layout.closed = with(layout.closed, false);
                let kind = if is_whole { "whole" } else { "spread" };
                Some(("database", format!("database {database} is {kind}")))
            }
            None => return invalid(UNKNOWN_CHANGE),
        };
        self.database_layout = Some(layout);
        Ok(notice)
    }
}
