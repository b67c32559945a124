//! Who belongs to the Raft group. The topology says so, and the library is kept in step with it.

use prost::Message as _;
use raft::eraftpb::{ConfChangeSingle, ConfChangeType, ConfChangeV2, ConfState};
use raft::{INVALID_ID, StateRole};
use slotwise_topology::{ChangeKind, Regroup, RegroupStep};
use slotwise_transport::control::{Checkpoint, Ledger, LogRecord, Time};

use super::{Coordinator, MemberId};

impl Coordinator {
    /// What a founder stores before it starts. A member that joins later gives a `group_size` of 0,
    /// and is sent a checkpoint.
    pub fn first_record(member: MemberId, group_size: u64) -> LogRecord {
        let (voters, data) = ((1..=group_size).collect(), Ledger::default().encode_to_vec());
        let checkpoint = Some(Checkpoint { voters, data, ..Checkpoint::default() });
        LogRecord { checkpoint, member, ..LogRecord::default() }
    }

    /// The same for the only member of a group that takes over from a lost one.
    pub fn refounding_record(ledger: &Ledger) -> LogRecord {
        let member = ledger.topology.last_coordinator();
        let (voters, learners, data) = (vec![member], Vec::new(), ledger.encode_to_vec());
        let checkpoint = Some(Checkpoint { index: 1, term: 1, voters, learners, data });
        LogRecord { checkpoint, member, term: 1, commit: 1, ..LogRecord::default() }
    }

    pub fn id(&self) -> MemberId {
        self.raft.raft.id
    }

    pub fn has_removed(&self, member: MemberId) -> bool {
        let topology = self.topology();
        member <= topology.last_coordinator()
            && topology.coordinators.iter().all(|it| it.id != member)
    }

    pub(super) fn members(&self) -> ConfState {
        let mut members = self.raft.raft.prs().conf().to_conf_state();
        members.voters.sort_unstable();
        members.learners.sort_unstable();
        members
    }

    pub(super) fn regroup(&mut self) -> anyhow::Result<()> {
        let ConfState { voters, learners, .. } = self.members();
        let gone = voters.iter().chain(&learners).filter(|&&member| self.has_removed(member));
        let mut steps: Vec<_> = gone.map(|&id| (id, ConfChangeType::RemoveNode)).collect();
        for member in &self.topology().coordinators {
            if member.votes && !voters.contains(&member.id) {
                steps.push((member.id, ConfChangeType::AddNode));
            } else if !member.votes && !learners.contains(&member.id) {
                steps.push((member.id, ConfChangeType::AddLearnerNode));
            }
        }
        for (node_id, change_type) in steps {
            let changes = vec![ConfChangeSingle { node_id, change_type, ..Default::default() }];
            let change = ConfChangeV2 { changes: changes.into(), ..Default::default() };
            self.raft.apply_conf_change(&change)?;
        }
        // The library would let a removed member go on leading, and then fail on its next write.
        let raft = &mut self.raft.raft;
        if raft.state == StateRole::Leader && !raft.promotable() {
            raft.become_follower(raft.term, INVALID_ID);
        }
        (self.has_regrouped, self.next_publication) = (true, Time::ZERO);
        Ok(())
    }

    /// A member gets its vote only when it can use it, so adding one never costs the majority.
    pub(super) fn promote_learners(&mut self, unix_ms: u64) {
        let raft = &self.raft.raft;
        let has_caught_up = |&id: &MemberId| {
            raft.prs().get(id).is_some_and(|it| it.matched >= raft.raft_log.committed)
        };
        let learners = self.topology().coordinators.iter().filter(|member| !member.votes);
        if let Some(id) = learners.map(|member| member.id).find(has_caught_up)
            && self.is_leading()
        {
            let regroup = Regroup { founders: Vec::new(), step: Some(RegroupStep::Promote(id)) };
            self.propose(unix_ms, None, ChangeKind::Regroup(regroup).into());
        }
    }
}
