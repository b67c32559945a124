//! One round: a move begins, and saves, rewrites, syncs and faults strike while it lasts.

use std::time::Duration;

use anyhow::Context;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};
use serde::Serialize;
use slotwise_topology::{ChangeKind, Mode, ReshardOrders, ShardId, SlotMove, SlotRange};
use slotwise_workload::{Command, command};
use tokio::time::{sleep, timeout};

use super::BUSY_SLOTS;
use super::surroundings::{Info, ask, insist};
use super::watcher::Watcher;
use crate::chaos::{self, FAULTS, Fault};
use crate::stage::{ProcessIndex, Stage};
use crate::timeline::Step;

const FAR_LIMIT: u64 = 1 << 30;
/// What a near limit leaves for the workload's values and for connections, beside moving slots.
const HEADROOM: u64 = 4 << 20;
const LARGE_MESSAGE: usize = 6 << 20;
/// The rate is limited so that a move of the busy slots takes up to this long.
const TRANSIT: Duration = Duration::from_secs(3);
const CHORE_PATIENCE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Default, Serialize)]
pub struct Acts {
    pub rounds: u64,
    pub rounds_near_maxmemory: u64,
    pub atomic_moves: u64,
    pub moves_by_key: u64,
    pub saves: u64,
    pub rewrites: u64,
    /// Of replicas that were made to start afresh.
    pub full_syncs: u64,
}

pub struct Rounds {
    random: StdRng,
    busy_bytes: u64,
    /// They are never stopped, so that whatever they leak adds up.
    veterans: Vec<ProcessIndex>,
    acts: Acts,
    /// The shards that have met a fault in this round, and those that have lost a process.
    harmed: Vec<ShardId>,
    bereaved: Vec<ShardId>,
}

impl Rounds {
    pub fn new(seed: u64, busy_bytes: usize, veterans: Vec<ProcessIndex>) -> Rounds {
        let (random, acts, busy_bytes) =
            (StdRng::seed_from_u64(seed), Acts::default(), busy_bytes as u64);
        Rounds { random, busy_bytes, veterans, acts, harmed: vec![], bereaved: vec![] }
    }

    pub fn acts(&self) -> Acts {
        self.acts
    }

    /// Returns once the cluster is whole again.
    pub async fn play(&mut self, stage: &mut Stage<'_>, watcher: &Watcher) -> anyhow::Result<()> {
        // Each kind of round comes within four, so that even a short run has them all.
        let (turn, is_planned) = (self.acts.rounds % 4, self.acts.rounds.is_multiple_of(3));
        let is_near = turn % 2 == 1;
        self.acts.rounds += 1;
        self.acts.rounds_near_maxmemory += u64::from(is_near);
        (self.harmed, self.bereaved) = (vec![], vec![]);
        self.limit_memory(stage, is_near).await?;
        let leader = stage.leader().await?;
        self.order_move(stage, watcher, turn).await?;

        let shards = stage.session.cluster.topology.shards.len() as ShardId;
        // The shard with the busy slots is the one where things meet.
        let favourite = stage.session.cluster.topology.owner(0).map_or(1, |shard| shard.id);
        for _ in 0..self.random.gen_range(2..=4) {
            let any = self.random.gen_range(1..=shards);
            let shard = if self.random.gen_bool(0.4) { favourite } else { any };
            self.pause(TRANSIT / 4).await;
            self.chore(stage, shard, is_near).await?;
            self.pause(stage.session.failure_timeout()).await;
            match is_planned {
                true => self.planned_change(stage, watcher, shard).await?,
                false => self.fault(stage, shard, leader).await?,
            }
        }
        self.pause(2 * stage.session.failure_timeout()).await;
        stage.heal().await?;
        stage.await_moves().await?;
        stage.recover().await?;
        watcher.note_recovery();
        Ok(())
    }

    async fn pause(&mut self, longest: Duration) {
        sleep(longest.mul_f64(self.random.r#gen())).await;
    }

    async fn limit_memory(&mut self, stage: &mut Stage<'_>, is_near: bool) -> anyhow::Result<()> {
        let policy = if self.random.gen_bool(0.5) { "allkeys-lru" } else { "noeviction" };
        let (topology, patience) = (&stage.session.cluster.topology, stage.session.patience);
        let mut limits = Vec::new();
        for shard in &topology.shards {
            let members =
                Vec::from_iter(topology.members(shard.id).map(|it| it.address().to_string()));
            let mut used = 0;
            for member in &members {
                let info = insist(member, &["INFO", "memory"], patience).await;
                let info = Info::of(&info.with_context(|| format!("{member} does not answer"))?);
                used = used.max(info.number("used_memory").context("INFO has no used_memory")?);
            }
            let limit = if is_near { used + self.busy_bytes + HEADROOM } else { FAR_LIMIT };
            let setting =
                command(&format!("CONFIG SET maxmemory {limit} maxmemory-policy {policy}"));
            for member in &members {
                let set = insist(member, &setting, patience).await;
                set.with_context(|| format!("cannot set maxmemory on {member}"))?;
            }
            limits.push(format!("{} of {} MB", used >> 20, limit >> 20));
        }
        let text = format!("the shards use {} ({policy})", limits.join(", "));
        stage.session.note(Step::Note, None, text);
        Ok(())
    }

    /// Near the limit, in the odd turns, only some of the busy slots move.
    async fn order_move(
        &mut self,
        stage: &mut Stage<'_>,
        watcher: &Watcher,
        turn: u64,
    ) -> anyhow::Result<()> {
        let topology = &stage.session.cluster.topology;
        let (shards, all) = (topology.shards.len() as ShardId, SlotRange::share(0, 1));
        let fullest = topology.shards.iter().max_by_key(|shard| shard.slot_count());
        let fullest = fullest.filter(|shard| !shard.has_every_slot()).map(|shard| shard.id);
        let first = self.random.gen_range(0..BUSY_SLOTS as u32 / 2);
        let busy =
            SlotRange { first, last: first + self.random.gen_range(2..BUSY_SLOTS as u32 / 2) };
        let owner = topology.owner(first).map_or(1, |shard| shard.id);
        let other = (owner + self.random.gen_range(0..shards.max(2) - 1)) % shards + 1;
        let to = |to_shard, slots| SlotMove { slots: vec![slots], to_shard };
        let (mut mode, mut bytes_per_second) = (Mode::Atomic, None);
        let (text, slots, moves) = match (fullest, turn) {
            _ if shards == 1 => return Ok(()),
            // Only a shard that has every slot runs commands that span them.
            (Some(shard), 0) => {
                (format!("move every slot to shard {shard}"), all, vec![to(shard, all)])
            }
            (_, 2) if self.random.gen_bool(0.3) => {
                let shares = (0..shards).map(|it| to(it + 1, SlotRange::share(it, shards)));
                ("spread the slots evenly".into(), all, shares.collect())
            }
            _ => {
                mode = if turn == 1 { Mode::Atomic } else { Mode::Keys };
                bytes_per_second = Some(self.busy_bytes / 2 / TRANSIT.as_secs());
                let manner = mode.as_str_name().to_lowercase();
                let text = format!("move slots {busy} to shard {other} in {manner} mode");
                (text, busy, vec![to(other, busy)])
            }
        };
        watcher.note_move(slots, mode);
        stage.session.note(Step::Note, None, text);
        *match mode {
            Mode::Atomic => &mut self.acts.atomic_moves,
            Mode::Keys => &mut self.acts.moves_by_key,
        } += 1;
        let orders =
            ReshardOrders { moves, mode: mode.into(), bytes_per_second, allow_eviction: None };
        let patience = stage.session.patience;
        let order = async {
            // An election may be under way, and an order that is repeated changes nothing.
            let order = || ChangeKind::BeginReshards(orders.clone());
            while stage.session.cluster.commit(order()).await.is_err() {
                sleep(CHORE_PATIENCE).await;
            }
        };
        timeout(patience, order).await.ok().context("the coordinators took no order to move slots")
    }

    /// Has a member start something in the background. One that is harmed may not.
    async fn chore(
        &mut self,
        stage: &mut Stage<'_>,
        shard: ShardId,
        is_near: bool,
    ) -> anyhow::Result<()> {
        let node = self.member(stage, shard)?;
        let mut uncounted = 0;
        let (words, count): (Command, _) = match self.random.gen_range(0..8) {
            0 => (command("CLIENT KILL TYPE replica"), &mut uncounted),
            1 if !is_near => {
                (vec!["PUBLISH".into(), "news".into(), vec![b'x'; LARGE_MESSAGE]], &mut uncounted)
            }
            _ if self.acts.saves <= self.acts.rewrites => (command("BGSAVE"), &mut self.acts.saves),
            _ => (command("BGREWRITEAOF"), &mut self.acts.rewrites),
        };
        let address = stage.address(node);
        if ask(&address, &words, CHORE_PATIENCE).await.is_ok() {
            *count += 1;
            let text = format!("send {} to {address}", words[0].escape_ascii());
            stage.session.note(Step::Note, Some(shard), text);
        }
        Ok(())
    }

    fn member(&mut self, stage: &Stage<'_>, shard: ShardId) -> anyhow::Result<ProcessIndex> {
        let (primary, replicas) = (stage.primary(shard)?, stage.replicas(shard)?);
        let replica = replicas.choose(&mut self.random).filter(|_| self.random.gen_bool(0.3));
        Ok(replica.copied().unwrap_or(primary))
    }

    /// Something that may lose no write in either durability mode.
    async fn planned_change(
        &mut self,
        stage: &mut Stage<'_>,
        watcher: &Watcher,
        shard: ShardId,
    ) -> anyhow::Result<()> {
        stage.refresh().await;
        let (node, resyncs) = (self.member(stage, shard)?, self.random.gen_bool(0.5));
        let node =
            if resyncs || self.acts.full_syncs == 0 { stage.replicas(shard)?[0] } else { node };
        if self.veterans.contains(&node) || !self.is_intact(stage, shard)? {
            return chaos::begin_switchover(stage, shard, self.random.r#gen()).await.map(drop);
        }
        self.harmed.push(shard);
        watcher.expect_no_loss(Some(shard));
        let is_replica = node != stage.primary(shard)?;
        stage.stop(node).await?;
        if is_replica {
            stage.wipe(node);
            self.acts.full_syncs += 1;
        }
        stage.heal().await
    }

    async fn fault(
        &mut self,
        stage: &mut Stage<'_>,
        shard: ShardId,
        leader: ProcessIndex,
    ) -> anyhow::Result<()> {
        stage.refresh().await;
        let mut fault = FAULTS[self.random.gen_range(0..FAULTS.len())];
        // No promise covers a shard that loses all its copies.
        if fault == Fault::KillAndWipe && !self.is_intact(stage, shard)? {
            fault = Fault::Kill;
        }
        if matches!(fault, Fault::Kill | Fault::KillAndWipe) {
            fault = if self.bereaved.contains(&shard) { Fault::Freeze } else { fault };
            self.bereaved.push(shard);
        }
        self.harmed.push(shard);
        chaos::inflict(stage, fault, shard, leader, &self.veterans, self.random.r#gen()).await?;
        Ok(())
    }

    /// It has met no fault in this round, and every replica is in sync.
    fn is_intact(&self, stage: &Stage<'_>, id: ShardId) -> anyhow::Result<bool> {
        let shard = stage.session.shard(id)?;
        Ok(!self.harmed.contains(&id)
            && shard.handover.is_none()
            && shard.in_sync.len() == stage.replicas(id)?.len())
    }
}
