//! A workload on a Slotwise cluster, with the record of what was done to it.

use std::ops::Range;
use std::time::Duration;

use anyhow::Context;
use slotwise_admin::cluster::{Cluster, POLL_INTERVAL};
use slotwise_admin::slot_map::Assignment;
use slotwise_admin::{failover, formation};
use slotwise_topology::{Shard, ShardId};
use slotwise_wire::slot::Slot;
use tokio::time::{sleep, timeout};

use super::application::Application;
use super::cue;
use super::history::Micros;
use super::report::Evidence;
use super::timeline::{Chronicle, Entry, Step};
use super::workload::{Plan, Workload};

/// With ten failure timeouts on top, what a healthy cluster never needs.
const PATIENCE: Duration = Duration::from_secs(30);

pub struct Session {
    pub cluster: Cluster,
    pub workload: Workload,
    /// The times in which asynchronous replication allows a shard to lose what it acknowledges.
    pub at_risk: Vec<(ShardId, Range<Micros>)>,
    pub patience: Duration,
    pub application: Option<Application>,
    /// Each fault waits for Enter.
    pub is_stepped: bool,
    acts: Vec<Entry>,
    chronicle: Chronicle,
    earlier_events: usize,
}

impl Session {
    pub async fn start(cluster: Cluster, plan: Plan) -> anyhow::Result<Session> {
        let map = plan.slot_map().await?;
        Ok(Session::with_lists_on(map, cluster, plan).await)
    }

    /// Each shard of `map` gets a list, and clients that write to it.
    pub async fn with_lists_on(map: Vec<Assignment>, mut cluster: Cluster, plan: Plan) -> Session {
        let mut chronicle = Chronicle::default();
        chronicle.absorb(cluster.events().await.unwrap_or_default());
        let owner = |slot: Slot| cluster.topology.owner(slot.number().into());
        let workload = Workload::start(plan, map, |slot| owner(slot).map(|shard| shard.id));
        let (at_risk, acts, earlier_events) = (Vec::new(), Vec::new(), chronicle.len());
        let patience = PATIENCE + 10 * cluster.topology.settings.failure_timeout();
        let (application, is_stepped) = (None, false);
        Session {
            cluster,
            workload,
            at_risk,
            patience,
            application,
            is_stepped,
            acts,
            chronicle,
            earlier_events,
        }
    }

    pub fn failure_timeout(&self) -> Duration {
        self.cluster.topology.settings.failure_timeout()
    }

    pub fn faults(&self) -> u32 {
        self.acts.iter().filter(|entry| entry.step == Step::Fault).count() as u32
    }

    pub fn shard(&self, id: ShardId) -> anyhow::Result<&Shard> {
        self.cluster.topology.shard(id).with_context(|| format!("shard {id} has disappeared"))
    }

    /// To be called before each fault, or each round of them. `fault` completes "Press Enter to".
    pub async fn cue(&mut self, fault: &str) -> anyhow::Result<()> {
        if self.is_stepped {
            cue::await_enter(fault).await?;
        }
        if self.faults() == 0 {
            self.application.iter().for_each(Application::forget_errors);
        }
        Ok(())
    }

    /// Gives the application its time to follow the changes of primary so far.
    pub async fn await_application(&mut self) {
        let Some(mut application) = self.application.take() else { return };
        application.await_followers(&self.timeline().await, &self.workload.clock).await;
        self.application = Some(application);
    }

    async fn timeline(&mut self) -> Vec<Entry> {
        self.chronicle.absorb(self.cluster.events().await.unwrap_or_default());
        let events = self.chronicle.entries(self.earlier_events, &self.workload.clock);
        self.acts.iter().cloned().chain(events).collect()
    }

    /// Puts an act on the timeline. Call it just before the act.
    pub fn note(&mut self, step: Step, shard: Option<ShardId>, text: String) {
        self.acts.push(Entry { at: self.workload.clock.now(), step, shard, text });
    }

    /// Waits for the topology to show something about a shard; `failure` says what if it does not.
    pub async fn await_shard(
        &mut self,
        id: ShardId,
        failure: &str,
        condition: impl Fn(&Shard) -> bool,
    ) -> anyhow::Result<()> {
        let (patience, cluster) = (self.patience, &mut self.cluster);
        let watch = async {
            while !cluster.topology.shard(id).is_some_and(&condition) {
                sleep(POLL_INTERVAL).await;
                cluster.survey_coordinators().await;
            }
        };
        let outcome = timeout(patience, watch).await.ok();
        outcome.with_context(|| format!("shard {id} {failure} within {} s", patience.as_secs()))
    }

    pub async fn await_progress(&self, shards: &[ShardId]) -> anyhow::Result<()> {
        self.workload.await_progress(shards, self.patience).await
    }

    /// Waits until every replica is in sync, all nodes agree on the topology and every shard serves.
    pub async fn settle(&mut self) -> anyhow::Result<()> {
        let patience = self.patience;
        let ready = timeout(patience, formation::await_ready(&mut self.cluster)).await.ok();
        self.chronicle.absorb(self.cluster.events().await.unwrap_or_default());
        ready
            .with_context(|| format!("the cluster was not whole after {} s", patience.as_secs()))?;
        self.await_progress(&self.workload.shards()).await
    }

    /// Hands each shard to a replica and back.
    pub async fn switch_every_shard(&mut self) -> anyhow::Result<()> {
        for id in self.workload.shards() {
            let shard = self.shard(id)?;
            let Some(replica) = shard.in_sync.first().map(|process| process.node) else {
                self.note(
                    Step::Note,
                    Some(id),
                    "no replica is in sync, so it is left alone".into(),
                );
                continue;
            };
            for successor in [replica, shard.primary.node] {
                let is_in_sync =
                    |shard: &Shard| shard.in_sync.iter().any(|it| it.node == successor);
                self.await_shard(id, "did not get its replica in sync", is_in_sync).await?;
                let text = format!("switch over to {}", self.cluster.topology.name(successor));
                self.cue(&text).await?;
                self.note(Step::Fault, Some(id), text);
                failover::hand_over(&mut self.cluster, id, Some(successor), false).await?;
                self.await_progress(&[id]).await?;
                self.await_application().await;
            }
        }
        Ok(())
    }

    /// `outcome` is that of the scenario, whose failure is a broken promise too.
    pub async fn finish(mut self, outcome: anyhow::Result<()>) -> Evidence {
        let (timeline, mut failures) = (self.timeline().await, Vec::new());
        let patience = if outcome.is_ok() { self.patience } else { PATIENCE / 6 };
        let clock = self.workload.clock;
        failures.extend(outcome.err());
        let mut evidence = Evidence::of(self.workload, patience).await;
        if let Some(application) = self.application {
            let (clients, outcome) = application.finish(&timeline, &clock).await;
            evidence.clients = Some(clients);
            failures.extend(outcome.err());
        }
        evidence.failures.splice(..0, failures.iter().map(|error| format!("{error:#}")));
        evidence.timeline.extend(timeline);
        Evidence { at_risk: Some(self.at_risk), ..evidence }
    }
}
