//! One coordinator without I/O: messages and the time go in, [`Action`]s come out.

mod group;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use prost::Message as _;
use raft::eraftpb::{ConfChange, ConfState, Entry, Message, MessageType};
use raft::{INVALID_ID, RawNode, SnapshotStatus, StateRole, Storage};
use slotwise_topology::{Address, Change, ChangeKind, LEVEL, Process, Refusal, Topology, Upgrade};
use slotwise_transport::control::{
    Checkpoint, CoordinatorState, Decree, Ledger, LogRecord, RaftEnvelope, Report, Time, Verdict,
};

use crate::planner::{Charter, Planner};
use crate::store::Store;
use crate::wire;

const TICK: Duration = Duration::from_millis(50);
const HEARTBEAT_TICKS: usize = 2;
const ELECTION_TICKS: usize = 8;
/// Members stand for election one after another, so that they seldom split the vote.
const TICKS_PER_RANK: usize = 2;
const RANKS: u64 = 5;
const EARLY_ELECTION_STAGGER: Duration = Duration::from_millis(25);
const FOLLOWER_DELAY: Duration = Duration::from_millis(250);
/// A checkpoint replaces the entries once they take this much, however few they are.
const MOST_LOG_BYTES: usize = 16 << 20;

/// The founders are counted from 1, and each later member gets a higher id than any before it.
pub type MemberId = u64;

/// Matches an answer to a proposal.
pub type ProposalId = u64;

/// Carry these out in order, each after the last is done.
#[derive(Debug)]
pub enum Action {
    /// Make this durable. A record with a checkpoint replaces all earlier ones.
    Store(LogRecord),
    Send(RaftEnvelope),
    /// Tell the nodes.
    Publish(Arc<Topology>),
    /// Try to connect, and call [`Coordinator::handle_node_refused`] if that is refused.
    Probe(Process, Address),
    /// `None` if this member does not lead, or lost the lead before it knew the outcome.
    Answer(ProposalId, Option<Box<Verdict>>),
}

pub struct Coordinator {
    raft: RawNode<Store>,
    ledger: Ledger,
    planner: Planner,
    /// Our proposals in this term, by log index. The planner's have no id.
    in_flight: BTreeMap<u64, Option<ProposalId>>,
    /// The level that each other member last reported.
    peer_levels: BTreeMap<MemberId, u32>,
    /// Entries that may pile up before a checkpoint replaces them.
    log_limit: u64,
    /// The size of those that have been applied since the last checkpoint.
    log_bytes: usize,
    /// A new member can start only from a checkpoint that names it.
    has_regrouped: bool,
    published: u64,
    next_publication: Time,
    next_tick: Time,
    /// With no leader to wait for, stand for election at the first time, and until the second.
    early_election: Option<(Time, Time)>,
    actions: Vec<Action>,
}

impl Coordinator {
    /// Resumes from stored records. `cluster_id` is a random number, used if this member comes to
    /// found the cluster.
    pub fn new(
        records: &[LogRecord],
        cluster_id: u64,
        log_limit: u64,
        now: Time,
    ) -> anyhow::Result<Self> {
        let store = Store::replay(records)?;
        let id = records[0].member;
        ensure!(id != INVALID_ID, "it belongs to no member");
        let ledger =
            Ledger::from_checkpoint(&store.checkpoint.data).context("its checkpoint is damaged")?;
        // A range of one value keeps the library's own random generator out of play.
        let election_tick = ELECTION_TICKS + TICKS_PER_RANK * ((id - 1) % RANKS) as usize;
        let config = raft::Config {
            id,
            election_tick: ELECTION_TICKS,
            min_election_tick: election_tick,
            max_election_tick: election_tick + 1,
            heartbeat_tick: HEARTBEAT_TICKS,
            applied: store.checkpoint.index,
            max_size_per_msg: 1 << 20,
            pre_vote: true,
            check_quorum: true,
            skip_bcast_commit: true,
            ..raft::Config::default()
        };
        let mut coordinator = Coordinator {
            raft: RawNode::new(&config, store, &slog::Logger::root(slog::Discard, slog::o!()))?,
            ledger,
            planner: Planner::new(cluster_id),
            in_flight: BTreeMap::new(),
            peer_levels: BTreeMap::new(),
            log_limit,
            log_bytes: 0,
            has_regrouped: false,
            published: 0,
            next_publication: now,
            next_tick: now + TICK,
            early_election: None,
            actions: Vec::new(),
        };
        coordinator.schedule_early_election(now, INVALID_ID);
        Ok(coordinator)
    }

    /// What this member gives a cluster that has no shape or no nodes yet, whenever it leads.
    pub fn adopt_charter(&mut self, charter: Charter) {
        self.planner.adopt_charter(charter);
    }

    pub fn topology(&self) -> &Topology {
        &self.ledger.topology
    }

    /// Whether this member leads and has applied all that earlier leaders committed.
    pub fn is_leading(&self) -> bool {
        self.raft.raft.state == StateRole::Leader && self.raft.raft.apply_to_current_term()
    }

    pub fn state(&self, now: Time) -> CoordinatorState {
        let Ledger { topology, events } = self.ledger.clone();
        CoordinatorState {
            leading: self.is_leading(),
            lacks_leader: Some(self.raft.raft.leader_id == raft::INVALID_ID),
            has_history: Some(self.raft.raft.raft_log.last_index() > 0),
            spares: self.planner.spares(now, &topology).into_iter().cloned().collect(),
            topology,
            events,
            ..CoordinatorState::default()
        }
    }

    pub fn handle_raft(&mut self, envelope: RaftEnvelope) -> anyhow::Result<()> {
        let (ours, theirs, from) = (self.topology().cluster_id, envelope.cluster_id, envelope.from);
        ensure!(ours == theirs || ours == 0 || theirs == 0, "member {from} is of another cluster");
        ensure!(
            from != envelope.to && envelope.to == self.id(),
            "member {from} takes this one for member {}; has it another list of peers?",
            envelope.to
        );
        ensure!(
            !self.has_removed(from),
            "member {from} was removed from the group, yet still runs"
        );
        if let Some(checkpoint) = &envelope.checkpoint {
            Ledger::from_checkpoint(&checkpoint.data).context("a damaged checkpoint arrived")?;
        }
        if self.raft.raft.prs().get(from).is_some() {
            self.peer_levels.insert(from, envelope.level());
        }
        let message = wire::message(envelope).context("a malformed Raft message arrived")?;
        let leads_in =
            |term| self.raft.raft.state == StateRole::Leader && self.raft.raft.term == term;
        let presumed = match message.msg_type {
            MessageType::MsgHeartbeat => message.commit,
            MessageType::MsgAppendResponse if leads_in(message.term) => message.index,
            _ => 0,
        };
        ensure!(
            presumed <= self.raft.raft.raft_log.last_index(),
            "member {from} knows of log entries that this one has lost; if its directory was \
             replaced, empty it and start it again"
        );
        match self.raft.step(message) {
            // An answer from a member of which we have yet to learn.
            Err(raft::Error::StepPeerNotFound) => Ok(()),
            outcome => Ok(outcome?),
        }
    }

    /// Another coordinator's port refused a connection. If it led, there is no point in waiting.
    pub fn handle_peer_refused(&mut self, now: Time, peer: MemberId) {
        let raft = &mut self.raft.raft;
        if raft.leader_id == peer {
            tracing::debug!("the port of the leader, member {peer}, is closed; electing another");
            raft.become_follower(raft.term, INVALID_ID);
            self.schedule_early_election(now, peer);
        }
    }

    pub fn handle_report(&mut self, now: Time, report: Report) {
        self.planner.handle_report(now, report, &self.ledger.topology);
    }

    pub fn handle_node_refused(&mut self, process: Process) {
        self.planner.handle_refused(process);
    }

    pub fn handle_proposal(&mut self, unix_ms: u64, proposal_id: ProposalId, change: Change) {
        let may_propose = self.is_leading() && self.topology().cluster_id != 0;
        if !(may_propose && self.propose(unix_ms, Some(proposal_id), change)) {
            self.actions.push(Action::Answer(proposal_id, None));
        }
    }

    /// When to call [`Self::poll`] if nothing arrives.
    pub fn deadline(&self) -> Time {
        self.early_election.map_or(self.next_tick, |(next, _)| next.min(self.next_tick))
    }

    pub fn poll(&mut self, now: Time, unix_ms: u64) -> anyhow::Result<Vec<Action>> {
        if now >= self.next_tick {
            self.next_tick = now + TICK;
            self.raft.tick();
            self.promote_learners(unix_ms);
        }
        self.campaign_if_due(now)?;
        self.plan(now, unix_ms);
        while self.raft.has_ready() {
            self.advance()?;
            self.plan(now, unix_ms);
        }
        // Followers only fill in for a leader that some node cannot reach, so they can be late.
        if now >= self.next_publication {
            self.next_publication = now + FOLLOWER_DELAY;
            self.publish();
        }
        self.compact()?;
        Ok(std::mem::take(&mut self.actions))
    }

    fn schedule_early_election(&mut self, now: Time, absent: MemberId) {
        let is_ahead = |&&member: &&MemberId| member < self.id() && member != absent;
        let rank = self.members().voters.iter().filter(is_ahead).count();
        self.early_election =
            Some((now + EARLY_ELECTION_STAGGER * rank as u32, now + TICK * ELECTION_TICKS as u32));
    }

    fn campaign_if_due(&mut self, now: Time) -> anyhow::Result<()> {
        let raft = &self.raft.raft;
        self.early_election =
            self.early_election.filter(|&(_, until)| raft.leader_id == INVALID_ID && now < until);
        if let Some((next, _)) = self.early_election.as_mut().filter(|(next, _)| now >= *next) {
            *next = now + 2 * EARLY_ELECTION_STAGGER;
            if raft.state != StateRole::Candidate && raft.promotable() {
                self.raft.campaign()?;
            }
        }
        Ok(())
    }

    fn plan(&mut self, now: Time, unix_ms: u64) {
        if !self.is_leading() {
            return self.planner.stand_down();
        }
        if self.in_flight.values().any(Option::is_none) {
            return;
        }
        let plan = self.planner.plan(now, &self.ledger.topology);
        let probes =
            plan.probes.into_iter().map(|(process, address)| Action::Probe(process, address));
        self.actions.extend(probes);
        if plan.changes.is_empty()
            && let Some(upgrade) = self.upgrade()
        {
            self.propose(unix_ms, None, ChangeKind::Upgrade(upgrade).into());
        }
        for change in plan.changes {
            self.propose(unix_ms, None, change);
        }
    }

    /// What turns this program's features on, once every member has them.
    fn upgrade(&self) -> Option<Upgrade> {
        let topology = self.topology();
        if topology.level() >= LEVEL || !self.in_flight.is_empty() {
            return None;
        }
        let ConfState { voters, learners, .. } = self.members();
        let mut others = voters.iter().chain(&learners).filter(|&&member| member != self.id());
        let are_ready = others.all(|member| self.peer_levels.get(member) >= Some(&LEVEL));
        are_ready.then(|| self.planner.upgrade(topology))?
    }

    fn propose(&mut self, unix_ms: u64, proposal_id: Option<ProposalId>, change: Change) -> bool {
        let regroups = matches!(change.kind, Some(ChangeKind::Regroup(_)));
        let decree = Decree { unix_ms, change }.encode_to_vec();
        let accepted = match regroups {
            true if self.raft.raft.has_pending_conf() => false,
            // What it does to the group is known only when it is applied.
            true => self.raft.propose_conf_change(decree, ConfChange::default()).is_ok(),
            false => self.raft.propose(Vec::new(), decree).is_ok(),
        };
        if accepted {
            self.in_flight.insert(self.raft.raft.raft_log.last_index(), proposal_id);
        }
        accepted
    }

    /// Works off one batch from Raft. A leader sends before it stores, so all disks write at once.
    fn advance(&mut self) -> anyhow::Result<()> {
        let mut ready = self.raft.ready();
        if ready.ss().is_some() {
            let proposal_ids = std::mem::take(&mut self.in_flight).into_values().flatten();
            self.actions.extend(proposal_ids.map(|proposal_id| Action::Answer(proposal_id, None)));
        }
        self.send(ready.take_messages());
        let checkpoint = (!ready.snapshot().is_empty()).then(|| wire::checkpoint(ready.snapshot()));
        if let Some(checkpoint) = &checkpoint {
            self.ledger = Ledger::from_checkpoint(&checkpoint.data)?;
        }
        self.apply(ready.take_committed_entries())?;
        if ready.must_sync() || checkpoint.is_some() {
            let entries = ready.entries().iter().map(wire::log_entry).collect();
            self.store(LogRecord { checkpoint, entries, ..LogRecord::default() })?;
        }
        self.send(ready.take_persisted_messages());
        let mut rest = self.raft.advance(ready);
        self.send(rest.take_messages());
        self.apply(rest.take_committed_entries())?;
        self.raft.advance_apply();
        Ok(())
    }

    fn send(&mut self, messages: Vec<Message>) {
        for message in messages {
            if message.msg_type == MessageType::MsgSnapshot {
                // If it is lost after all, the next append is rejected and it is sent again.
                self.raft.report_snapshot(message.to, SnapshotStatus::Finish);
            }
            self.actions.push(Action::Send(wire::envelope(self.topology().cluster_id, &message)));
        }
    }

    fn store(&mut self, content: LogRecord) -> anyhow::Result<()> {
        let raft = &self.raft.raft;
        let (term, vote, commit) = (raft.term, raft.vote, raft.raft_log.committed);
        let record = LogRecord { term, vote, commit, member: raft.id, ..content };
        self.raft.mut_store().absorb(&record)?;
        self.actions.push(Action::Store(record));
        Ok(())
    }

    fn apply(&mut self, entries: Vec<Entry>) -> anyhow::Result<()> {
        for entry in entries {
            let bytes = wire::decree(&entry);
            let Some(decree) = Decree::decode(bytes).ok().filter(|_| !bytes.is_empty()) else {
                continue;
            };
            self.log_bytes += bytes.len();
            let outcome = self.apply_change(&decree);
            if outcome.is_ok() && matches!(decree.change.kind, Some(ChangeKind::Regroup(_))) {
                self.regroup()?;
            }
            if let Some(Some(proposal_id)) = self.in_flight.remove(&entry.index) {
                let verdict = Verdict::new(self.topology().clone(), outcome);
                self.actions.push(Action::Answer(proposal_id, Some(verdict.into())));
            }
        }
        if self.raft.raft.state == StateRole::Leader {
            self.publish();
        }
        Ok(())
    }

    fn apply_change(&mut self, Decree { change, unix_ms }: &Decree) -> Result<(), Refusal> {
        let outcome = self.ledger.topology.apply(change, *unix_ms);
        let outcome = outcome.inspect_err(|why| tracing::debug!("a change was refused: {why}"));
        if let Some(event) = outcome? {
            let revision = self.topology().revision;
            tracing::debug!(revision, shard = event.shard, "{}: {}", event.kind, event.text);
            self.ledger.record(event);
        }
        Ok(())
    }

    fn publish(&mut self) {
        if std::mem::replace(&mut self.published, self.ledger.topology.revision) != self.published {
            self.actions.push(Action::Publish(Arc::new(self.topology().clone())));
        }
    }

    fn compact(&mut self) -> anyhow::Result<()> {
        let (store, index) = (self.raft.store(), self.raft.raft.raft_log.applied);
        if !std::mem::take(&mut self.has_regrouped)
            && index < store.checkpoint.index + self.log_limit
            && self.log_bytes < MOST_LOG_BYTES
        {
            return Ok(());
        }
        self.log_bytes = 0;
        let (ConfState { voters, learners, .. }, data) =
            (self.members(), self.ledger.encode_to_vec());
        let checkpoint =
            Some(Checkpoint { index, term: store.term(index)?, voters, learners, data });
        let entries = store.entries_after(index).to_vec();
        self.store(LogRecord { checkpoint, entries, ..LogRecord::default() })
    }
}

#[test]
fn a_few_large_entries_are_replaced_by_a_checkpoint() {
    use slotwise_topology::{ReshardChange, ReshardStep};

    let first = Coordinator::first_record(1, 1);
    let mut coordinator = Coordinator::new(&[first], 7, 2000, Time::ZERO).unwrap();
    coordinator.poll(Time::ZERO, 0).unwrap();
    let step = Some(ReshardStep::Stop("x".repeat(1 << 20)));
    let change: Change = ChangeKind::Reshard(ReshardChange { id: 1, step }).into();
    let checkpoints = (0..20).filter(|&id| {
        coordinator.handle_proposal(0, id, change.clone());
        let actions = coordinator.poll(Time::ZERO, 0).unwrap();
        actions.iter().any(|it| matches!(it, Action::Store(record) if record.checkpoint.is_some()))
    });
    assert_eq!(checkpoints.count(), 1);
}
