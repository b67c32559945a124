//! A model of the storage engine and its replication, which obeys orders as the real one must.

use std::collections::BTreeMap;
use std::time::Duration;

use slotwise_proto::control::Time;
use slotwise_proto::topology::{Position, Process};
use slotwise_server::cluster::member::{Duty, Observation, Orders};

/// A replication link that has been quiet for this long counts as broken.
const LINK_TIMEOUT: Duration = Duration::from_millis(500);

pub type Write = u32;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Data {
    pub epoch: u64,
    pub writes: Vec<Write>,
}

#[derive(Default)]
pub struct Engine {
    pub data: Data,
    pub orders: Orders,
    acknowledged: BTreeMap<Process, (Time, usize)>,
    /// Writes whose replies have not left yet.
    unanswered: Vec<Write>,
}

impl Engine {
    pub fn new(data: Data) -> Self {
        Engine { data, ..Engine::default() }
    }

    /// Returns whether the engine has just become primary.
    pub fn obey(&mut self, orders: Orders) -> bool {
        self.orders = orders;
        match self.orders.duty {
            Duty::Lead { epoch, .. } if epoch != self.data.epoch => {
                self.data.epoch = epoch;
                self.acknowledged.clear();
                return true;
            }
            Duty::Follow { .. } => self.unanswered.clear(),
            _ => {}
        }
        false
    }

    pub fn observe(&self, now: Time) -> Observation {
        let linked = self.acknowledged.iter().filter(|(_, (at, _))| now < *at + LINK_TIMEOUT);
        Observation {
            serial: self.orders.serial,
            position: Some(Position {
                epoch: self.data.epoch,
                offset: self.data.writes.len() as u64,
            }),
            acknowledged: linked.map(|(&process, &(_, offset))| (process, offset as u64)).collect(),
        }
    }

    pub fn leads(&self) -> bool {
        matches!(self.orders.duty, Duty::Lead { .. })
    }

    pub fn takes_writes(&self) -> bool {
        matches!(self.orders.duty, Duty::Lead { paused: false, .. })
    }

    pub fn write(&mut self, write: Write) {
        self.data.writes.push(write);
        self.unanswered.push(write);
    }

    /// The writes that every awaited replica has; none if there is no such replica.
    pub fn replicated(&self) -> &[Write] {
        let Duty::Lead { awaited, .. } = &self.orders.duty else { return &[] };
        let offset = |process| self.acknowledged.get(process).map_or(0, |&(_, offset)| offset);
        &self.data.writes[..awaited.iter().map(offset).min().unwrap_or(0)]
    }

    /// Takes the writes whose replies may leave, given a lease.
    pub fn answer(&mut self) -> Vec<Write> {
        let newest = match self.orders.topology.settings.is_replicated() {
            true => self.replicated().last().copied(),
            false => self.leads().then_some(Write::MAX),
        };
        self.unanswered.extract_if(.., |write| Some(*write) <= newest).collect()
    }

    /// Takes the primary's data, and returns the offset to acknowledge. A copy that has diverged is
    /// first thrown away, as in a full sync.
    pub fn receive(&mut self, theirs: Data) -> Option<usize> {
        if !matches!(self.orders.duty, Duty::Follow { epoch, .. } if epoch == theirs.epoch) {
            return None;
        }
        if theirs.writes.starts_with(&self.data.writes) {
            self.data = theirs;
        } else if self.data.epoch != theirs.epoch {
            self.data = Data::default();
            return None;
        }
        Some(self.data.writes.len())
    }

    pub fn note_acknowledgement(&mut self, now: Time, replica: Process, epoch: u64, offset: usize) {
        if self.leads() && epoch == self.data.epoch {
            let known = self.acknowledged.entry(replica).or_default();
            *known = (now, known.1.max(offset.min(self.data.writes.len())));
        }
    }
}
