//! The changes that decide who is primary and who is in sync.

use super::change::{Notice, invalid};
use super::{
    Appointment, Cause, Failover, Handover, HandoverKind, Identity, Node, Position, Process,
    Refusal, Shard, Topology,
};

impl Topology {
    /// Those to which the shard may be handed when nobody is named, the best first.
    pub fn successors<'a>(&'a self, shard: &'a Shard) -> Vec<&'a Node> {
        let fit = self.in_sync_replicas(shard).filter(|node| node.identity.may_be_promoted());
        let mut fit = Vec::from_iter(fit);
        fit.sort_by_key(|node| self.rank(&node.identity));
        fit
    }

    /// Of replicas with the same data, the one with the least is the best primary.
    pub fn rank(&self, replica: &Identity) -> impl Ord + use<> {
        (self.is_drained(replica), replica.priority())
    }

    pub fn in_sync_replicas<'a>(&'a self, shard: &'a Shard) -> impl Iterator<Item = &'a Node> {
        let current = shard.in_sync.iter().filter(|&&replica| self.is_current(replica));
        current.filter_map(|replica| self.node(replica.node))
    }

    pub(super) fn set_in_sync(&mut self, index: usize, set: &[Process]) -> Result<Notice, Refusal> {
        let shard = &self.shards[index];
        if shard.handover.is_some() {
            return invalid("the in-sync set is fixed during a handover");
        }
        self.require_replicas(index, shard.primary, set)?;
        let entered = set.iter().filter(|process| !shard.in_sync.contains(process));
        let left = shard.in_sync.iter().filter(|process| !set.contains(process));
        // One that has restarted leaves as its old process, and may enter as its new one.
        let left = left.filter(|old| set.iter().all(|new| new.node != old.node));
        let kind = if left.clone().next().is_some() { "out-of-sync" } else { "in-sync" };
        let news: Vec<_> = entered
            .map(|process| format!("{} is in sync", self.name(process.node)))
            .chain(left.map(|process| format!("{} fell out of sync", self.name(process.node))))
            .collect();
        self.shards[index].in_sync = set.to_vec();
        Ok((!news.is_empty()).then(|| (kind, news.join("; "))))
    }

    /// Also strengthens an open failover, which keeps its round and so its candidates.
    pub(super) fn begin_failover(
        &mut self,
        index: usize,
        mut failover: Failover,
        unix_ms: u64,
    ) -> Result<Notice, Refusal> {
        let primary = self.name(self.shards[index].primary.node);
        let is_resuming =
            failover.cause() == Cause::Restarted && self.clean_stop(&self.shards[index]).is_some();
        let text = match failover.cause() {
            _ if is_resuming => {
                format!("{primary} had stopped cleanly; its shard chooses a primary")
            }
            Cause::Silent => format!("{primary} was silent for {} ms", failover.silent_ms),
            Cause::Crashed => format!("{primary} closed its connections and refuses new ones"),
            Cause::Restarted => format!("{primary} restarted, which ended its appointment"),
            Cause::Operator => format!("an operator asked to replace {primary}"),
        };
        let shard = &mut self.shards[index];
        let mut handover =
            Handover { round: shard.version + 1, since_unix_ms: unix_ms, kind: None };
        if let (Some((_, open)), Some(earlier)) = (shard.failover(), shard.handover) {
            failover.primary_dead |= open.primary_dead;
            failover.forced |= open.forced;
            handover = earlier;
        }
        shard.handover =
            Some(Handover { kind: Some(HandoverKind::Failover(failover)), ..handover });
        Ok(Some((if is_resuming { "resuming" } else { "failing-over" }, text)))
    }

    pub(super) fn appoint(
        &mut self,
        index: usize,
        Appointment { primary, in_sync, position }: &Appointment,
        unix_ms: u64,
    ) -> Result<Notice, Refusal> {
        let shard = &self.shards[index];
        if shard.failover().is_none() {
            return invalid("no failover is open");
        }
        if !self.members(shard.id).any(|node| node.process() == *primary) {
            return Err(Refusal::Outdated);
        }
        self.require_replicas(index, *primary, in_sync)?;
        let has_everything = self.clean_stop(shard).is_some_and(|stop| stop <= *position);
        let is_resumed = has_everything && primary.node == shard.primary.node;
        let loss = if has_everything {
            "nothing was lost, as the last primary stopped cleanly"
        } else if *primary == shard.primary {
            "nothing was lost, as it was the primary before"
        } else if !shard.trusts(*primary) {
            "it had the newest copy; any writes after that offset are lost"
        } else if self.settings.is_replicated() {
            "no acknowledged write was lost"
        } else {
            "writes that had not reached it, if any, are lost"
        };
        let detail = format!("at offset {}; {loss}", position.offset);
        let notice = self.install(index, *primary, in_sync.clone(), unix_ms, &detail);
        Ok(notice.map(|(kind, text)| (if is_resumed { "resumed" } else { kind }, text)))
    }

    /// Where the shard's primary stood, if it has started again and says that it had stopped cleanly.
    fn clean_stop(&self, shard: &Shard) -> Option<Position> {
        let stop = self.node(shard.primary.node)?.identity.clean_stop?;
        (stop.incarnation == shard.primary.incarnation).then_some(stop.position)
    }

    pub(super) fn begin_switchover(
        &mut self,
        index: usize,
        successor: Process,
        since_unix_ms: u64,
    ) -> Result<Notice, Refusal> {
        let shard = &self.shards[index];
        let (from, to) = (self.name(shard.primary.node), self.name(successor.node));
        if shard.handover.is_some() {
            return invalid(format!("shard {} is already changing its primary", shard.id));
        }
        if !shard.in_sync.contains(&successor) || !self.is_current(successor) {
            return invalid(format!("{to} is not in sync with {from}"));
        }
        let kind = Some(HandoverKind::Switchover(successor));
        self.shards[index].handover =
            Some(Handover { round: shard.version + 1, since_unix_ms, kind });
        Ok(Some(("switching-over", format!("{from} is handing over to {to}"))))
    }

    pub(super) fn commit_switchover(
        &mut self,
        index: usize,
        offset: u64,
        unix_ms: u64,
    ) -> Result<Notice, Refusal> {
        let shard = &self.shards[index];
        let Some((_, successor)) = shard.switchover().filter(|&(_, to)| self.is_current(to)) else {
            return Err(Refusal::Outdated);
        };
        let others = shard.in_sync.iter().filter(|&&process| process != successor);
        let in_sync = others.copied().chain([shard.primary]).collect();
        let detail = format!("at offset {offset}; nothing was lost");
        Ok(self.install(index, successor, in_sync, unix_ms, &detail))
    }

    pub(super) fn abort_switchover(&mut self, index: usize, why: &str) -> Result<Notice, Refusal> {
        self.shards[index].switchover().ok_or(Refusal::Outdated)?;
        self.shards[index].handover = None;
        Ok(Some(("switchover-aborted", why.into())))
    }

    /// Ends the open handover with a new epoch.
    fn install(
        &mut self,
        index: usize,
        primary: Process,
        in_sync: Vec<Process>,
        unix_ms: u64,
        detail: &str,
    ) -> Notice {
        self.epoch += 1;
        let shard = &mut self.shards[index];
        let took = unix_ms.saturating_sub(shard.handover.take()?.since_unix_ms);
        (shard.epoch, shard.primary, shard.in_sync) = (self.epoch, primary, in_sync);
        let (name, epoch) = (self.name(primary.node), self.epoch);
        Some((
            "promoted",
            format!("{name} became primary of epoch {epoch} after {took} ms, {detail}"),
        ))
    }

    fn require_replicas(
        &self,
        index: usize,
        primary: Process,
        set: &[Process],
    ) -> Result<(), Refusal> {
        let is_replica = |process: &Process| {
            process.node != primary.node
                && self.members(self.shards[index].id).any(|node| node.id() == process.node)
        };
        match set.iter().all(is_replica) {
            true => Ok(()),
            false => invalid("only replicas of the shard can be in sync"),
        }
    }
}
