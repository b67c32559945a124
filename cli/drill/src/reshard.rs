//! Moves slots to and fro, and kills one of the parties in the course of each move.

use std::time::Duration;

use anyhow::{Context, ensure};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use slotwise_topology::{
    ChangeKind, DRILL_CLIENT, Mode, ReshardOrders, ShardId, SlotMove, SlotRange,
};
use slotwise_transport::client::{Client, Dialer};
use slotwise_wire::resp::Frame;
use slotwise_wire::slot::Slot;
use tokio::time::sleep;

use super::chaos::Chaos;
use super::stage::Stage;
use super::timeline::Step;

const SHARDS: [ShardId; 2] = [1, 2];
/// The slots that move lie this far around the workload's.
const REACH: u32 = 10;
const CARGO_KEYS: usize = 200;
const CARGO_VALUE_LEN: usize = 1000;
/// The rate is limited so that a move takes about this long.
const TRANSIT: Duration = Duration::from_millis(400);

#[derive(Clone, Copy)]
enum Victim {
    Source,
    Target,
    SourceReplica,
    TargetReplica,
    Leader,
}

/// An odd number, so that each meets both modes.
const VICTIMS: [Victim; 5] =
    [Victim::Source, Victim::Target, Victim::Leader, Victim::SourceReplica, Victim::TargetReplica];

pub async fn play(stage: &mut Stage<'_>, Chaos { seed, faults, .. }: Chaos) -> anyhow::Result<()> {
    let slot = stage.session.workload.slot(SHARDS[0]).context("shard 1 has no workload")?;
    let owned = &stage.session.shard(SHARDS[0])?.slots;
    let around = SlotRange { first: slot.saturating_sub(REACH), last: slot + REACH };
    let slots = owned.iter().find_map(|range| range.overlap(around)).unwrap_or(around);
    let cargo = Cargo::within(slots);
    cargo.load(&mut owner_of(stage, slots).await?).await?;

    let mut random = StdRng::seed_from_u64(seed);
    let rounds = VICTIMS.into_iter().cycle().zip([Mode::Atomic, Mode::Keys].into_iter().cycle());
    for (victim, mode) in rounds.take(faults.map_or(2 * VICTIMS.len(), |it| it as usize)) {
        let moment = TRANSIT.mul_f64(random.gen_range(0.0..1.25));
        stage.session.cue("move slots, and kill a party to the move").await?;
        interrupt_move(stage, slots, mode, victim, moment).await?;
        cargo.inspect(&mut owner_of(stage, slots).await?).await?;
    }
    Ok(())
}

async fn interrupt_move(
    stage: &mut Stage<'_>,
    slots: SlotRange,
    mode: Mode,
    victim: Victim,
    moment: Duration,
) -> anyhow::Result<()> {
    let is_home = stage.session.shard(SHARDS[0])?.slots.iter().any(|it| it.contains(slots.first));
    let [source, target] = if is_home { SHARDS } else { [SHARDS[1], SHARDS[0]] };
    let victim = match victim {
        Victim::Source => stage.primary(source)?,
        Victim::Target => stage.primary(target)?,
        Victim::SourceReplica => stage.replicas(source)?[0],
        Victim::TargetReplica => stage.replicas(target)?[0],
        Victim::Leader => stage.leader().await?,
    };
    stage.expose(&SHARDS).await?;
    let manner = mode.as_str_name().to_lowercase();
    stage.session.note(Step::Note, Some(source), format!("order a move in {manner} mode"));
    let rate = (CARGO_KEYS * CARGO_VALUE_LEN) as f64 / TRANSIT.as_secs_f64();
    let orders = ReshardOrders {
        allow_eviction: None,
        moves: vec![SlotMove { slots: vec![slots], to_shard: target }],
        mode: mode.into(),
        bytes_per_second: Some(rate as u64),
    };
    stage.session.cluster.commit(ChangeKind::BeginReshards(orders)).await?;
    sleep(moment).await;
    stage.kill(&[victim]).await;
    sleep(stage.session.failure_timeout() / 5).await;
    stage.heal().await?;
    stage.await_moves().await?;
    stage.recover().await
}

/// Connects to the one primary that has all of `slots`.
async fn owner_of(stage: &Stage<'_>, slots: SlotRange) -> anyhow::Result<Client> {
    let topology = &stage.session.cluster.topology;
    let owner = |slot| topology.owner(slot).map(|shard| shard.id);
    let shard = owner(slots.first).filter(|&id| slots.slots().all(|slot| owner(slot) == Some(id)));
    let primary = shard.and_then(|shard| topology.primary_of(shard));
    let primary = primary.with_context(|| format!("slots {slots} do not have one owner"))?;
    let mut owner = Dialer::of_member().connect(&primary.address().to_string()).await?;
    owner.ask(&["CLIENT", "SETNAME", DRILL_CLIENT]).await?;
    Ok(owner)
}

/// Keys that only travel. Each holds its name, padded.
struct Cargo(Vec<[String; 2]>);

impl Cargo {
    fn within(slots: SlotRange) -> Cargo {
        let keys = (0..).map(|number: u64| format!("slotwise-drill:cargo:{number}"));
        let keys = keys.filter(|key| slots.contains(Slot::of(key.as_bytes()).number().into()));
        let with_value = |key: String| [key.clone(), format!("{key:CARGO_VALUE_LEN$}")];
        Cargo(keys.take(CARGO_KEYS).map(with_value).collect())
    }

    async fn load(&self, owner: &mut Client) -> anyhow::Result<()> {
        for [key, value] in &self.0 {
            owner.ask(&["SET", key, value]).await?;
        }
        Ok(())
    }

    async fn inspect(&self, owner: &mut Client) -> anyhow::Result<()> {
        let reads: Vec<_> = self.0.iter().map(|[key, _]| ["GET", key]).collect();
        let replies = owner.pipeline(&reads).await?;
        let is_wrong = |([_, value], reply): &(&[String; 2], &Frame)| reply.as_str() != Some(value);
        let wrong = self.0.iter().zip(&replies).filter(is_wrong).count();
        ensure!(wrong == 0, "{wrong} of the {CARGO_KEYS} keys that moved are missing or changed");
        Ok(())
    }
}
