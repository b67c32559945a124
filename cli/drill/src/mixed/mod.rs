//! The mixed workload on real processes. `rounds` of moves, saves and faults alternate with
//! comparisons of every node with the model. A `watcher` learns what may have been lost, and `leaks`
//! looks for what grows from one rest to the next.

mod leaks;
mod rounds;
mod surroundings;
mod watcher;

use std::cell::Cell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::Context;
use serde::Serialize;
use slotwise_admin::cluster::{Cluster, POLL_INTERVAL};
use slotwise_admin::local::Child;
use slotwise_transport::client::Dialer;
use slotwise_workload::{Ballast, Depth, Environment, Plan, Shard, Tally, Workload, scan_for};
use tokio::time::{sleep, timeout};

use super::chaos::Chaos;
use super::stage::Stage;
use leaks::Leaks;
use rounds::{Acts, Rounds};
use surroundings::Surroundings;
use watcher::Watcher;

/// Far above what the workload stores. Rewrites also start by themselves.
pub const NODE_OPTIONS: &str = "--appendonly yes --auto-aof-rewrite-min-size 16mb \
    --maxmemory 1gb --maxmemory-policy allkeys-lru";

const GROUPS: usize = 24;
const BUSY_SLOTS: usize = 16;
const DATABASES: usize = 2;
const BALLAST_KEYS_PER_SHARD: usize = 1000;
const BALLAST_VALUE_LEN: usize = 8 << 10;
const SCAN_INTERVAL: Duration = Duration::from_millis(500);
/// A run has about this many rests, unless they would be closer than `SHORTEST_STINT`.
const RESTS: u32 = 24;
const SHORTEST_STINT: Duration = Duration::from_secs(15);

/// What is not part of the cluster, and how to reach it all.
pub struct Cast {
    /// A standalone node, not yet started.
    pub model: Child,
    pub model_address: String,
    pub router: String,
    /// Every client uses the router, instead of a third of them.
    pub routes_all: bool,
    pub dialer: Dialer,
    /// Operations per second on each shard.
    pub rate: u32,
}

#[derive(Clone, Default, Serialize)]
pub struct Summary {
    pub shards: usize,
    pub requests: Tally,
    #[serde(flatten)]
    pub acts: Acts,
    pub unplanned_failovers: usize,
    /// Whole ones through the router, during the rounds.
    pub scans: u64,
    /// Of every node with the model.
    pub comparisons: u64,
    /// How often descriptors, tasks, idle CPU and memory were measured.
    pub rests: usize,
    pub checked_for_leaks: bool,
}

struct Run<'a, 'b> {
    stage: &'a mut Stage<'b>,
    surroundings: Rc<Surroundings>,
    workload: Workload<Surroundings>,
    ballast: Rc<Ballast>,
    router: String,
    rounds: Rounds,
    leaks: Leaks,
    summary: &'a mut Summary,
}

/// `summary` tells how far it came, also if it fails.
pub async fn play(
    stage: &mut Stage<'_>,
    mut cast: Cast,
    chaos: Chaos,
    summary: &mut Summary,
) -> anyhow::Result<()> {
    // A long run must outlast whatever else the machine does meanwhile.
    stage.session.patience *= 4;
    cast.model.start()?;
    let model_listens = async {
        while Dialer::default().connect(&cast.model_address).await.is_err() {
            sleep(POLL_INTERVAL).await;
        }
    };
    let started = timeout(stage.session.patience, model_listens).await.ok();
    started.with_context(|| format!("the model did not start: {}", cast.model.last_log_line()))?;

    let topology = stage.session.cluster.topology.clone();
    let watcher = Watcher::new(Cluster::reach(topology.nodes[0].address()).await?);
    let shards = topology.shards.len();
    let surroundings = Rc::new(Surroundings {
        pause: Duration::from_secs(GROUPS as u64) / (cast.rate * shards as u32),
        dialer: cast.dialer.clone(),
        model: cast.model_address.clone(),
        watcher,
    });
    let ballast = Ballast::new(BALLAST_KEYS_PER_SHARD * shards, BALLAST_VALUE_LEN, BUSY_SLOTS);
    let plan = Plan {
        seed: chaos.seed,
        groups: GROUPS,
        busy_slots: BUSY_SLOTS,
        layout: topology.databases(),
        databases: DATABASES.min(topology.databases().count()),
        nodes: topology.nodes.iter().map(|node| node.address().to_string().into()).collect(),
        router: Some(cast.router.as_str().into()),
        routed_groups: if cast.routes_all { GROUPS } else { GROUPS / 3 },
        replicas: topology.nodes.len() / shards - 1,
        longest_wait: Duration::from_secs(1),
        large_value: 64 << 10,
        ballast: Rc::new(ballast),
        may_fill_memory: false,
    };
    summary.shards = shards;
    let drill = async {
        let (ballast, leaks) = (plan.ballast.clone(), Leaks::new(stage, &cast.router)?);
        let loaded = timeout(stage.session.patience, Workload::new(surroundings.clone(), plan));
        let workload = loaded.await.ok().context("the cluster did not take the first keys")??;
        let rounds = Rounds::new(chaos.seed, ballast.busy_bytes(), leaks.veterans());
        let (surroundings, router) = (surroundings.clone(), cast.router.clone());
        let mut run =
            Run { stage, surroundings, workload, ballast, router, rounds, leaks, summary };
        let outcome = run.perform(chaos).await;
        run.summarize();
        outcome
    };
    let outcome = tokio::select! {
        outcome = drill => outcome,
        failure = surroundings.watcher.watch() => Err(failure),
    };
    cast.model.signal(nix::sys::signal::Signal::SIGKILL);
    cast.model.wait().await;
    outcome
}

impl Run<'_, '_> {
    async fn perform(&mut self, Chaos { duration, faults, .. }: Chaos) -> anyhow::Result<()> {
        let (start, mut rested) = (Instant::now(), Instant::now());
        let stint =
            if faults.is_some() { SHORTEST_STINT } else { SHORTEST_STINT.max(duration / RESTS) };
        self.surroundings.watcher.await_safety(self.stage.session.patience).await?;
        while start.elapsed() < duration && faults.is_none_or(|it| self.stage.session.faults() < it)
        {
            self.round().await?;
            let rests = rested.elapsed() > stint;
            self.compare(if rests { Depth::WithBallast } else { Depth::Groups }).await?;
            if rests {
                self.workload.disconnect();
                self.leaks.measure().await?;
                rested = Instant::now();
            }
        }
        self.leaks.judge()?;

        // What is on the disks must be right too.
        self.surroundings.watcher.expect_no_loss(None);
        self.stage.stop_all().await?;
        self.stage.recover().await?;
        self.compare(Depth::WithBallast).await.context("after a restart of every process")
    }

    async fn round(&mut self) -> anyhow::Result<()> {
        let Run { stage, surroundings, workload, ballast, router, rounds, summary, .. } = self;
        let (is_over, patience) = (Cell::new(false), stage.session.patience);
        let scans = async {
            while !is_over.get() {
                if let Ok(mut connection) = surroundings.connect(router).await {
                    summary.scans += u64::from(scan_for(ballast, &mut connection).await?);
                }
                sleep(SCAN_INTERVAL).await;
            }
            Ok(())
        };
        let acts = async {
            rounds.play(stage, &surroundings.watcher).await?;
            is_over.set(true);
            sleep(patience).await;
            anyhow::bail!("clients got no answer for {} s from a whole cluster", patience.as_secs())
        };
        tokio::select! {
            outcome = async { tokio::try_join!(workload.run(&is_over), scans) } => outcome.map(drop),
            failure = acts => failure,
        }
    }

    async fn compare(&mut self, depth: Depth) -> anyhow::Result<()> {
        let (topology, patience) =
            (&self.stage.session.cluster.topology, self.stage.session.patience);
        let shard = |shard: &slotwise_topology::Shard| Shard {
            slots: shard.slots.iter().collect(),
            members: topology.members(shard.id).map(|it| it.address().to_string().into()).collect(),
        };
        let shards = Vec::from_iter(topology.shards.iter().map(shard));
        let comparison = timeout(patience * 2, self.workload.compare(&shards, depth, patience / 4));
        comparison.await.ok().context("the keys could not be read from a whole cluster")??;
        self.summary.comparisons += 1;
        Ok(())
    }

    fn summarize(&mut self) {
        self.summary.requests = self.workload.tally();
        self.summary.acts = self.rounds.acts();
        self.summary.unplanned_failovers = self.surroundings.watcher.failover_count();
        self.summary.rests = self.leaks.rests();
        self.summary.checked_for_leaks = self.leaks.can_judge();
    }
}
