//! Rounds of random faults that overlap. A seed fixes the choices, though not how they interleave
//! with the cluster's own steps.

use std::time::{Duration, Instant};

use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};
use slotwise_topology::{ShardId, Step as Change};
use tokio::time::{sleep, timeout};

use super::stage::{Direction, ProcessIndex, Stage};
use super::timeline::Step;

const MOST_FAULTS_AT_ONCE: u32 = 3;

#[derive(Clone, Copy)]
pub struct Chaos {
    pub seed: u64,
    /// It ends at whichever limit comes first.
    pub duration: Duration,
    pub faults: Option<u32>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Fault {
    Kill,
    KillAndWipe,
    Freeze,
    Isolate(Direction),
    Separate,
    Starve,
    Switchover,
    KillLeader,
    FreezeCoordinator,
    IsolateLeader,
}

pub const FAULTS: [Fault; 13] = [
    Fault::Kill,
    Fault::Kill,
    Fault::KillAndWipe,
    Fault::Freeze,
    Fault::Isolate(Direction::Both),
    Fault::Isolate(Direction::Inbound),
    Fault::Isolate(Direction::Outbound),
    Fault::Separate,
    Fault::Starve,
    Fault::Switchover,
    Fault::KillLeader,
    Fault::FreezeCoordinator,
    Fault::IsolateLeader,
];

pub async fn play(
    stage: &mut Stage<'_>,
    Chaos { seed, duration, faults }: Chaos,
) -> anyhow::Result<()> {
    let (mut random, start) = (StdRng::seed_from_u64(seed), Instant::now());
    let (shards, failure_timeout) =
        (stage.session.workload.shards(), stage.session.failure_timeout());
    let mut left = faults.unwrap_or(u32::MAX);
    while left > 0 && start.elapsed() < duration {
        stage.session.cue("inject up to three random faults").await?;
        stage.expose(&shards).await?;
        let (leader, mut bereaved) = (stage.leader().await?, Vec::new());
        // Faults that meet in one shard are the ones that find things.
        let favourite = shards[random.gen_range(0..shards.len())];
        for _ in 0..random.gen_range(1..=MOST_FAULTS_AT_ONCE).min(left) {
            let shard = *[favourite, shards[random.gen_range(0..shards.len())]]
                .choose(&mut random)
                .unwrap_or(&favourite);
            let mut fault = FAULTS[random.gen_range(0..FAULTS.len())];
            if matches!(fault, Fault::Kill | Fault::KillAndWipe) {
                // No promise covers a shard that loses all its copies.
                fault = if bereaved.contains(&shard) { Fault::Freeze } else { fault };
                bereaved.push(shard);
            }
            left -= u32::from(inflict(stage, fault, shard, leader, &[], random.r#gen()).await?);
            sleep(failure_timeout.mul_f64(2.0 * random.r#gen::<f64>().powi(2))).await;
        }
        stage.recover().await?;
    }
    Ok(())
}

/// False if the victim is already dead or frozen. One that is `spared` is frozen, not killed.
pub async fn inflict(
    stage: &mut Stage<'_>,
    fault: Fault,
    shard: ShardId,
    leader: ProcessIndex,
    spared: &[ProcessIndex],
    [pick, other]: [usize; 2],
) -> anyhow::Result<bool> {
    stage.refresh().await;
    let (primary, replicas) = (stage.primary(shard)?, stage.replicas(shard)?);
    let replica = replicas[other % replicas.len()];
    let victim = match fault {
        Fault::KillLeader | Fault::IsolateLeader => leader,
        Fault::FreezeCoordinator => stage.coordinators().start + pick % stage.coordinators().len(),
        _ if pick % 3 == 0 => replica,
        _ => primary,
    };
    if stage.is_harmed(victim) {
        return Ok(false);
    }
    match fault {
        Fault::Kill | Fault::KillLeader | Fault::KillAndWipe if spared.contains(&victim) => {
            stage.freeze(victim)
        }
        Fault::Kill | Fault::KillLeader => stage.kill(&[victim]).await,
        Fault::KillAndWipe => {
            stage.kill(&[victim]).await;
            stage.wipe(victim);
        }
        Fault::Freeze | Fault::FreezeCoordinator => stage.freeze(victim),
        Fault::Isolate(direction) => stage.isolate(victim, direction).await?,
        Fault::IsolateLeader => stage.isolate(victim, Direction::Both).await?,
        Fault::Separate if pick % 2 == 0 => stage.separate(primary, replica).await?,
        Fault::Separate => stage.separate(victim, leader).await?,
        Fault::Starve => stage.starve(primary, &[replica]).await?,
        Fault::Switchover => return begin_switchover(stage, shard, other).await,
    }
    Ok(true)
}

/// Does not wait for the outcome, so that the next fault may strike in the middle.
pub async fn begin_switchover(
    stage: &mut Stage<'_>,
    id: ShardId,
    pick: usize,
) -> anyhow::Result<bool> {
    let shard = stage.session.shard(id)?;
    let Some(&successor) = shard.in_sync.get(pick % shard.in_sync.len().max(1)) else {
        return Ok(false);
    };
    let change = shard.change(Change::BeginSwitchover(successor));
    let text = format!("switch over to {}", stage.session.cluster.topology.name(successor.node));
    stage.session.note(Step::Fault, Some(id), text);
    timeout(stage.session.failure_timeout(), stage.session.cluster.commit(change)).await.ok();
    Ok(true)
}
