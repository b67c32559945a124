//! The clients of a drill: started together, watched, stopped, and their lists read back.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use slotwise_admin::slot_map::Assignment;
use slotwise_topology::DRILL_CLIENT;
use slotwise_transport::client::{Client, Dialer};
use slotwise_wire::resp::Frame;
use slotwise_wire::slot::Slot;
use tokio::time::{sleep, timeout};

use super::client::{Recorder, Worker};
use super::history::{Clock, ListHistory, Micros};
use super::scout::{ASKING_INTERVAL, Scout, fetch_slot_map};

const KEY_PREFIX: &str = "slotwise-drill";
const ROAMING_CLIENTS: u32 = 2;
/// So many writes show that a shard serves.
const PROGRESS: usize = 20;
/// How long the last replies get to arrive.
const GRACE: Duration = Duration::from_secs(2);
const READ_PATIENCE: Duration = Duration::from_secs(5);
const PAGE: usize = 5000;

pub struct Plan {
    /// Any node, or a router.
    pub entry: String,
    pub roaming: Dialer,
    pub pinned: Dialer,
    /// Takes the place of redirections for the roaming clients.
    pub router: Option<Arc<str>>,
    /// Operations per second on each shard.
    pub rate: u32,
}

pub struct Workload {
    pub clock: Clock,
    /// Each list with its shard.
    lists: Vec<(u32, Arc<Recorder>)>,
    nodes: Vec<Arc<str>>,
    dialer: Dialer,
    is_routed: bool,
}

/// What the clients saw, and for how long they ran.
pub struct Recording {
    pub lists: Vec<ListHistory>,
    pub span: Range<Micros>,
}

impl Workload {
    /// `shard_of` numbers the shards; without it they are counted in slot order.
    pub fn start(
        plan: Plan,
        map: Vec<Assignment>,
        shard_of: impl Fn(Slot) -> Option<u32>,
    ) -> Workload {
        let mut nodes: Vec<_> = map.iter().flat_map(|it| it.nodes.clone()).collect();
        nodes.sort();
        nodes.dedup();
        let (clock, run) = (Clock::start(), rand::random::<u32>());
        let (dialer, is_routed) = (plan.roaming, plan.router.is_some());
        let mut workload = Workload { clock, lists: Vec::new(), nodes, dialer, is_routed };
        let mut served = Vec::new();
        for assignment in map {
            let mut keys = (0..).map(|tag: u32| format!("{KEY_PREFIX}:{run:08x}:{{{tag}}}"));
            let Some(key) = keys.find(|key| assignment.covers(Slot::of(key.as_bytes()))) else {
                continue;
            };
            let (slot, primary) = (Slot::of(key.as_bytes()), &assignment.nodes[0]);
            let identity = (shard_of(slot), primary.clone());
            if served.contains(&identity) {
                continue;
            }
            served.push(identity);
            let recorder = Arc::new(Recorder { key, clock, notes: Default::default() });
            let worker = |number, dialer: &Dialer| Worker {
                number,
                dialer: dialer.clone(),
                recorder: Arc::clone(&recorder),
            };
            let pause = Duration::from_secs(ROAMING_CLIENTS.into()) / plan.rate;
            for number in 0..ROAMING_CLIENTS {
                let worker = worker(number, &workload.dialer);
                match plan.router.clone() {
                    Some(router) => tokio::spawn(worker.rely_on(router, pause)),
                    None => tokio::spawn(worker.roam(primary.clone(), workload.scout(slot), pause)),
                };
            }
            for (number, node) in (ROAMING_CLIENTS..).zip(&assignment.nodes) {
                tokio::spawn(worker(number, &plan.pinned).pester(node.clone()));
            }
            workload.lists.push((shard_of(slot).unwrap_or(served.len() as u32), recorder));
        }
        workload
    }

    pub fn shards(&self) -> Vec<u32> {
        self.lists.iter().map(|&(shard, _)| shard).collect()
    }

    /// The slot of the list that began on `shard`.
    pub fn slot(&self, shard: u32) -> Option<u32> {
        let (_, recorder) = self.lists.iter().find(|list| list.0 == shard)?;
        Some(Slot::of(recorder.key.as_bytes()).number().into())
    }

    /// Waits until each of `shards` has acknowledged some writes that were sent from now on.
    pub async fn await_progress(&self, shards: &[u32], patience: Duration) -> anyhow::Result<()> {
        let since = self.clock.now();
        for (shard, recorder) in self.lists.iter().filter(|(shard, _)| shards.contains(shard)) {
            recorder.notes().last_error = None;
            let progress = async {
                while recorder.written_since(since) < PROGRESS {
                    sleep(ASKING_INTERVAL).await;
                }
            };
            if timeout(patience, progress).await.is_err() {
                let error = recorder.notes().last_error.take();
                let reason = error.map(|it| format!(": {}", it.escape_debug())).unwrap_or_default();
                bail!("shard {shard} took no writes for {} s{reason}", patience.as_secs());
            }
        }
        Ok(())
    }

    /// Stops the clients, then reads and deletes their lists.
    pub async fn finish(self, patience: Duration) -> anyhow::Result<Recording> {
        self.lists.iter().for_each(|(_, recorder)| recorder.notes().closed = true);
        let span = 0..self.clock.now();
        let last_replies = async {
            while self.lists.iter().any(|(_, recorder)| recorder.notes().pending > 0) {
                sleep(ASKING_INTERVAL).await;
            }
        };
        timeout(GRACE, last_replies).await.ok();
        let mut lists = Vec::new();
        for (shard, recorder) in &self.lists {
            let operations = std::mem::take(&mut recorder.notes().operations);
            lists.push(ListHistory {
                shard: *shard,
                key: recorder.key.clone(),
                routed: self.is_routed,
                operations,
                stored: vec![],
            });
        }
        for ListHistory { shard, key, stored, .. } in &mut lists {
            *stored = timeout(patience, self.collect(key)).await.ok().with_context(|| {
                format!(
                    "shard {shard} does not serve, so the key {key} cannot be checked or deleted"
                )
            })?;
        }
        Ok(Recording { lists, span })
    }

    fn scout(&self, slot: Slot) -> Scout {
        Scout::new(self.dialer.clone(), self.nodes.clone(), slot)
    }

    async fn collect(&self, key: &str) -> Vec<u64> {
        let mut scout = self.scout(Slot::of(key.as_bytes()));
        loop {
            let attempt = async {
                let mut client = self.dialer.connect(&scout.owner("").await?).await.ok()?;
                client.call(&["CLIENT", "SETNAME", DRILL_CLIENT]).await.ok()?;
                Some((read_list(&mut client, key).await?, client))
            };
            if let Some((stored, mut client)) = attempt.await {
                timeout(READ_PATIENCE, client.call(&["UNLINK", key])).await.ok();
                return stored;
            }
            sleep(ASKING_INTERVAL).await;
        }
    }
}

impl Plan {
    pub async fn slot_map(&self) -> anyhow::Result<Vec<Assignment>> {
        fetch_slot_map(&self.roaming, &self.entry).await
    }
}

async fn read_list(client: &mut Client, key: &str) -> Option<Vec<u64>> {
    // What is no number is no write of ours either.
    let id = |entry: &Frame| entry.as_str().and_then(|it| it.parse().ok()).unwrap_or(u64::MAX);
    let mut stored = Vec::new();
    loop {
        let [first, last] = [0, PAGE - 1].map(|offset| (stored.len() + offset).to_string());
        let page = timeout(READ_PATIENCE, client.ask(&["LRANGE", key, &first, &last])).await;
        let Frame::Array(page) = page.ok()?.ok()? else { return None };
        stored.extend(page.iter().map(id));
        if page.len() < PAGE {
            return Some(stored);
        }
    }
}
