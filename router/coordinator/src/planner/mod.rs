//! What the leader decides from the nodes' reports.
//!
//! Reports describe a state, not a step, and every change is guarded by a version. So the planner
//! keeps nothing that matters: a new leader starts from the same reports and carries on.

mod charter;
mod drains;
mod election;
mod layout;
mod shaper;
mod stragglers;

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use slotwise_topology::{
    Address, Appointment, Cause, Change, ChangeKind, Failover, Feature, Identity, LEVEL, Node,
    NodeId, Position, Process, Reachability, Shard, ShardChange, ShardId, Step, Topology, Upgrade,
};
use slotwise_transport::control::{Accusation, Candidacy, REPORT_INTERVAL, Report, Time};

pub use charter::Charter;
use shaper::Shaper;
use stragglers::Stragglers;

const DOWN_AFTER: Duration = REPORT_INTERVAL.saturating_mul(3);
const FORGET_AFTER: Duration = Duration::from_secs(60);
/// How late a node may be marked down.
const REVIEW_INTERVAL: Duration = Duration::from_millis(250);
const PROBE_INTERVAL: Duration = Duration::from_millis(20);
/// A switchover holds requests, so one that was called off is not tried again at once.
const SWITCHOVER_PAUSE: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Plan {
    pub changes: Vec<Change>,
    pub probes: Vec<(Process, Address)>,
}

#[derive(Default)]
pub struct Planner {
    new_cluster_id: u64,
    reports: BTreeMap<NodeId, (Time, Report)>,
    /// Processes whose port refused us, which we take for dead.
    refused: BTreeSet<Process>,
    last_probe: BTreeMap<ShardId, Time>,
    /// For each shard, a round of failover and since when it could have been decided.
    decidable: BTreeMap<ShardId, (u64, Time)>,
    leading_since: Option<Time>,
    /// The revision of the last plan and when it goes stale, unless there has been news since.
    planned: Option<(u64, Time)>,
    stragglers: Stragglers,
    charter: Charter,
    shaper: Shaper,
    /// For each shard, the epoch in which we last began a switchover, and when.
    switched: BTreeMap<ShardId, (u64, Time)>,
}

impl Planner {
    pub fn new(new_cluster_id: u64) -> Self {
        Planner { new_cluster_id, ..Planner::default() }
    }

    pub fn adopt_charter(&mut self, charter: Charter) {
        self.charter = charter;
    }

    pub fn handle_report(&mut self, now: Time, mut report: Report, topology: &Topology) {
        let process = report.identity.process;
        if let Some((roster, node)) = report.roster.take().zip(topology.node(process.node))
            && report.cluster_id == topology.cluster_id
        {
            self.stragglers.handle_roster(now, node.shard, &roster);
        }
        let known = self.reports.get(&process.node).map(|(_, known)| known.identity.process);
        if known.is_none() {
            self.reports.retain(|_, (heard, _)| now < *heard + FORGET_AFTER);
        }
        if known <= Some(process) {
            let is_routine =
                |(heard, last): &(Time, Report)| *last == report && now < *heard + DOWN_AFTER;
            if !self.reports.get(&process.node).is_some_and(is_routine) {
                self.planned = None;
                log_report(&report);
            }
            self.reports.insert(process.node, (now, report));
        }
    }

    pub fn handle_refused(&mut self, process: Process) {
        tracing::debug!(node = %process.node, "its port refuses connections, so it is taken for dead");
        self.refused.insert(process);
        self.planned = None;
    }

    pub fn stand_down(&mut self) {
        (self.leading_since, self.planned, self.shaper) = (None, None, Shaper::default());
    }

    pub fn plan(&mut self, now: Time, topology: &Topology) -> Plan {
        let mut plan = Plan::default();
        if topology.cluster_id == 0 {
            plan.changes.push(ChangeKind::Found(self.new_cluster_id).into());
            return plan;
        }
        if self.planned.is_some_and(|(at, until)| at == topology.revision && now < until) {
            return plan;
        }
        let leading_since = *self.leading_since.get_or_insert(now);
        self.refused.retain(|&process| topology.is_current(process));

        // Trying each change on a draft keeps those that would be refused out of the log.
        let mut draft = Cow::Borrowed(topology);
        let mut adopt = |draft: &mut Cow<Topology>, change: Change| {
            if draft.to_mut().apply(&change, 0).is_ok() {
                plan.changes.push(change);
            }
        };
        for node in &topology.nodes {
            if let Some(change) = self.news_of(node, topology, now, leading_since) {
                adopt(&mut draft, change.into());
            }
        }
        let unsettled = self.shards_needing_attention(&draft);
        for shard in unsettled.iter().filter_map(|&id| topology.shard(id)) {
            if let Some(change) = self.next_step(shard, &draft, now) {
                adopt(&mut draft, change.into());
            }
        }
        for finding in self.stragglers.take_findings(now) {
            adopt(&mut draft, ChangeKind::SlowClients(finding).into());
        }
        if draft.revision == topology.revision {
            for change in self.housekeeping(now, topology) {
                adopt(&mut draft, change);
            }
        }
        let shards = unsettled.iter().filter_map(|&id| draft.shard(id));
        plan.probes = shards.filter_map(|shard| self.probe(shard, &draft, now)).collect();
        let is_calm = unsettled.is_empty() && plan.changes.is_empty();
        self.planned = is_calm.then_some((topology.revision, now + REVIEW_INTERVAL));
        plan
    }

    /// The empty nodes that could join. Of several at one address, the others have been replaced.
    pub fn spares(&self, now: Time, topology: &Topology) -> Vec<&Identity> {
        let mut latest = BTreeMap::new();
        for (heard, report) in self.reports.values().filter(|(_, report)| report.is_spare()) {
            let spare = &report.identity;
            let (is_new, address) = (topology.node(spare.process.node).is_none(), &spare.address);
            if now < *heard + DOWN_AFTER && is_new && topology.admit(spare).is_ok() {
                let known = latest.entry((&address.host, address.port)).or_insert((heard, spare));
                *known = if known.0 < heard { (heard, spare) } else { *known };
            }
        }
        latest.into_values().map(|(_, spare)| spare).collect()
    }

    /// What the charter, the shape and the drains ask for. None of it is urgent.
    fn housekeeping(&mut self, now: Time, topology: &Topology) -> Vec<Change> {
        if let Some(change) = self.charter.next_change(topology) {
            return vec![change];
        }
        let mut shaper = std::mem::take(&mut self.shaper);
        let mut changes = shaper.plan(now, topology, &self.spares(now, topology));
        self.shaper = shaper;
        if !topology.drains.is_empty() {
            changes.extend(topology.shards.iter().filter_map(|shard| {
                let successor = drains::successor(topology, shard)?;
                Some(shard.change(Step::BeginSwitchover(successor)).into())
            }));
        }
        let conclusions = topology.drains.iter().filter_map(|it| drains::conclusion(topology, it));
        changes.extend(conclusions.map(Change::from));
        changes.retain(|change| self.may_try(now, topology, change));
        changes
    }

    fn may_try(&mut self, now: Time, topology: &Topology, change: &Change) -> bool {
        let Some(ChangeKind::Shard(ShardChange {
            shard,
            step: Some(Step::BeginSwitchover(_)),
            ..
        })) = change.kind
        else {
            return true;
        };
        self.switched.retain(|_, (_, at)| now < *at + SWITCHOVER_PAUSE);
        let Some(shard) = topology.shard(shard).filter(|it| it.handover.is_none()) else {
            return false;
        };
        let is_repeat = self.switched.get(&shard.id).is_some_and(|&(it, _)| it == shard.epoch);
        if !is_repeat {
            self.switched.insert(shard.id, (shard.epoch, now));
        }
        !is_repeat
    }

    /// The step to this program's level, if every node has reported that it has it.
    pub fn upgrade(&self, topology: &Topology) -> Option<Upgrade> {
        let mut cluster_databases = None;
        for node in &topology.nodes {
            let identity = &self.report_of(node.process(), topology)?.identity;
            if identity.level() < LEVEL {
                return None;
            }
            cluster_databases = cluster_databases.max(identity.cluster_databases);
        }
        Some(Upgrade { level: LEVEL, revision: topology.revision, cluster_databases })
    }

    /// The shards that may need a step. One pass finds them, however large the cluster.
    fn shards_needing_attention(&self, topology: &Topology) -> BTreeSet<ShardId> {
        let needs_attention = |node: &&Node| {
            let report = self.report_of(node.process(), topology);
            let is_unsettled = |shard: &Shard| {
                let has_restarted =
                    shard.primary.node == node.id() && shard.primary != node.process();
                shard.handover.is_some() || has_restarted
            };
            report.is_some_and(|it| it.wish.is_some() || it.accusation.is_some())
                || topology.shard(node.shard).is_some_and(is_unsettled)
        };
        topology.nodes.iter().filter(needs_attention).map(|node| node.shard).collect()
    }

    fn report_of(&self, process: Process, topology: &Topology) -> Option<&Report> {
        let (_, report) = self.reports.get(&process.node)?;
        let is_ours = report.cluster_id == topology.cluster_id;
        (is_ours && report.identity.process == process).then_some(report)
    }

    fn news_of(
        &self,
        node: &Node,
        topology: &Topology,
        now: Time,
        leading_since: Time,
    ) -> Option<ChangeKind> {
        let latest = self.reports.get(&node.id());
        let latest = latest.filter(|(_, report)| report.cluster_id == topology.cluster_id);
        if let Some((_, report)) =
            latest.filter(|(_, report)| report.identity.process > node.process())
        {
            return Some(ChangeKind::Register(report.identity.clone()));
        }
        if let Some(report) = self.report_of(node.process(), topology)
            && report.identity != node.identity
            && topology.has(Feature::Restatements)
        {
            return Some(ChangeKind::Restate(report.identity.clone()));
        }
        let down = if self.refused.contains(&node.process()) {
            true
        } else if latest.is_some_and(|(heard, _)| now < *heard + DOWN_AFTER) {
            false
        } else {
            node.down || now >= leading_since + DOWN_AFTER
        };
        (down != node.down)
            .then(|| ChangeKind::Reachability(Reachability { process: node.process(), down }))
    }

    fn next_step(&mut self, shard: &Shard, topology: &Topology, now: Time) -> Option<ShardChange> {
        let evidence = self.evidence(shard, topology);
        let step = match (shard.failover(), evidence) {
            (None, None) => {
                let wish = self.report_of(shard.primary, topology)?.wish.clone();
                return wish.filter(|wish| wish.shard == shard.id);
            }
            (None, Some(failover)) => Step::BeginFailover(failover),
            (Some((_, open)), Some(failover)) if failover.primary_dead && !open.primary_dead => {
                Step::BeginFailover(failover)
            }
            (Some((round, open)), _) => {
                Step::Appoint(self.elect(shard, round, open, topology, now)?)
            }
        };
        Some(shard.change(step))
    }

    fn accusations<'a>(
        &'a self,
        shard: &'a Shard,
        topology: &'a Topology,
    ) -> impl Iterator<Item = Accusation> {
        let accusation = |&replica| self.report_of(replica, topology)?.accusation;
        shard
            .in_sync
            .iter()
            .filter_map(accusation)
            .filter(|accusation| accusation.epoch == shard.epoch)
    }

    /// The strongest reason to replace the shard's primary.
    fn evidence(&self, shard: &Shard, topology: &Topology) -> Option<Failover> {
        let fast = topology.settings.fast_failover;
        let accusations = || self.accusations(shard, topology);
        let (cause, primary_dead) = if !topology.is_current(shard.primary) {
            (Cause::Restarted, fast)
        } else if fast
            && self.refused.contains(&shard.primary)
            && accusations().any(|it| it.refused)
        {
            (Cause::Crashed, true)
        } else if accusations().any(|it| it.timed_out) {
            (Cause::Silent, false)
        } else {
            return None;
        };
        let silent_ms = accusations().map(|it| it.silent_ms).max().unwrap_or(0);
        Some(Failover { cause: cause.into(), primary_dead, forced: false, silent_ms })
    }

    /// Checks for ourselves a refusal that a replica reports.
    fn probe(
        &mut self,
        shard: &Shard,
        topology: &Topology,
        now: Time,
    ) -> Option<(Process, Address)> {
        let is_due = topology.settings.fast_failover
            && self.accusations(shard, topology).any(|it| it.refused)
            && topology.is_current(shard.primary)
            && !self.refused.contains(&shard.primary)
            && self.last_probe.get(&shard.id).is_none_or(|&last| now >= last + PROBE_INTERVAL);
        let primary = topology.primary_of(shard.id).filter(|_| is_due)?;
        self.last_probe.insert(shard.id, now);
        Some((shard.primary, primary.address().clone()))
    }

    /// Chooses the next primary, once that is safe.
    fn elect(
        &mut self,
        shard: &Shard,
        round: u64,
        failover: &Failover,
        topology: &Topology,
        now: Time,
    ) -> Option<Appointment> {
        let candidate = |node: &Node| {
            let report = self.report_of(node.process(), topology)?;
            let candidacy = report.candidacy.filter(|it| (it.shard, it.round) == (shard.id, round));
            Some((&report.identity, candidacy?.position))
        };
        let (mut candidates, mut missing) = (Vec::new(), Vec::new());
        for node in topology.members(shard.id) {
            match candidate(node) {
                Some(candidate) => candidates.push(candidate),
                None => missing.push(node),
            }
        }
        let (primary, position) = election::best(&candidates, shard, topology, failover.forced)?;
        let primary = primary.process;
        let candidates = Vec::from_iter(candidates.iter().map(|&(node, at)| (node.process, at)));

        let timeout = topology.settings.failure_timeout();
        let was_trusted = |node: &&Node| {
            shard.in_sync.iter().chain([&shard.primary]).any(|process| process.node == node.id())
        };
        let is_expected = |node: &&Node| !node.down && shard.in_sync.contains(&node.process());
        // Its directory is gone, or it was itself an empty stand-in for one that is back.
        let is_displaced = |node: &Node| {
            topology.members(shard.id).any(|it| !it.down && it.address() == node.address())
        };
        let is_dispensable = |node: &&Node| {
            node.down && !was_trusted(node) && (position.epoch > 0 || is_displaced(node))
        };
        let grace = if candidates.iter().any(|&(process, at)| shard.trusts(process) && at.epoch > 0)
        {
            // That survivor fences the old primary and has its history; others may have a bit more.
            if missing.iter().any(is_expected) { timeout / 10 } else { Duration::ZERO }
        } else if missing.is_empty() {
            Duration::ZERO
        } else if failover.forced {
            timeout
        } else if missing.iter().all(is_dispensable) {
            Duration::ZERO
        } else {
            return None;
        };
        let since = self.decidable.entry(shard.id).or_insert((round, now));
        if since.0 != round {
            *since = (round, now);
        }
        let continues = |&&(process, at): &&(Process, Position)| {
            process != primary
                && shard.trusts(process)
                && at.epoch == position.epoch
                && at.epoch > 0
                && at <= position
        };
        let in_sync = candidates.iter().filter(continues).map(|&(process, _)| process).collect();
        if now < since.1 + grace {
            return None;
        }
        tracing::debug!(
            shard = shard.id,
            reported = candidates.len(),
            missing = missing.len(),
            "choosing {}, which has the newest data: epoch {}, offset {}",
            topology.name(primary.node),
            position.epoch,
            position.offset
        );
        Some(Appointment { primary, in_sync, position })
    }
}

/// Says what a changed report means for a failover.
fn log_report(report: &Report) {
    let node = &report.identity.address;
    if let Some(Accusation { epoch, refused, timed_out, silent_ms }) = report.accusation {
        tracing::debug!(epoch, refused, timed_out, silent_ms, "{node} has lost its primary");
    }
    if let Some(Candidacy { shard, position: Position { epoch, offset }, .. }) = report.candidacy {
        tracing::debug!(shard, epoch, offset, "{node} is ready for a new primary");
    }
}
