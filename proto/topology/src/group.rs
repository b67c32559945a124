//! The changes to the coordinators' own group. Each adds or takes at most one vote, so any majority
//! before it overlaps any majority after it.

use super::change::{Notice, UNKNOWN_CHANGE, invalid};
use super::{Address, Coordinator, Refusal, Regroup, RegroupStep, Topology};

/// More than a lost group can have committed unknown to the nodes that were asked.
const LOST_REVISIONS: u64 = 1 << 32;
const LOST_HANDOVERS: u64 = 1000;

impl Topology {
    /// The coordinators. Until their group first changes, they are the `founders` that each process
    /// was started with.
    pub fn group(&self, founders: &[Address]) -> Vec<Coordinator> {
        let founder = |(id, address): (u64, &Address)| Coordinator {
            id,
            address: address.clone(),
            votes: true,
        };
        match self.coordinators.is_empty() {
            true => (1..).zip(founders).map(founder).collect(),
            false => self.coordinators.clone(),
        }
    }

    pub fn coordinator_addresses(&self, founders: &[Address]) -> Vec<Address> {
        self.group(founders).into_iter().map(|member| member.address).collect()
    }

    /// Ids are never used again, so that no vote is cast twice.
    pub fn next_coordinator(&self, founders: &[Address]) -> u64 {
        self.last_coordinator().max(founders.len() as u64) + 1
    }

    pub(super) fn regroup(&mut self, change: &Regroup) -> Result<Notice, Refusal> {
        let mut group = self.group(&change.founders);
        let mut last = self.last_coordinator.unwrap_or(group.len() as u64);
        let find = |id| group.iter().position(|member| member.id == id).ok_or(Refusal::Outdated);
        let text = match &change.step {
            Some(RegroupStep::Add(new)) if new.id <= last => return Err(Refusal::Outdated),
            Some(RegroupStep::Add(new)) => {
                // Whoever had the address has lost its directory, or it would not ask to join.
                group.retain(|member| member.address != new.address);
                group.push(Coordinator { votes: false, ..new.clone() });
                last = new.id;
                format!("coordinator {} joined, and has no vote yet", new.address)
            }
            Some(RegroupStep::Promote(id)) => {
                let index = find(*id)?;
                group[index].votes = true;
                format!("coordinator {} has caught up and votes", group[index].address)
            }
            Some(RegroupStep::Remove(id)) => {
                let index = find(*id)?;
                format!("coordinator {} was removed", group.remove(index).address)
            }
            None => return invalid(UNKNOWN_CHANGE),
        };
        if !group.iter().any(|member| member.votes) {
            return invalid("that would leave no coordinator with a vote");
        }
        (self.coordinators, self.last_coordinator) = (group, Some(last));
        Ok(Some(("coordinators", text)))
    }

    /// Gives the cluster to a new group of one, after the old group has lost its majority for good.
    /// Every counter leaps, so that all prefer this topology to any of the old group's.
    pub fn refound(&mut self, founders: &[Address], address: Address) {
        let id = self.next_coordinator(founders) + LOST_HANDOVERS;
        self.coordinators = vec![Coordinator { id, address, votes: true }];
        self.last_coordinator = Some(id);
        self.revision += LOST_REVISIONS;
        self.epoch += LOST_HANDOVERS;
        self.shards.iter_mut().for_each(|shard| shard.version += LOST_HANDOVERS);
    }
}
