//! Follows the replicas' offsets and the coordinators' events, to tell which writes a failover may
//! have lost. It goes by what happened, since an overloaded machine causes failovers of its own.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::time::Duration;

use anyhow::{Context, ensure};
use futures_util::future::{select_all, try_join_all};
use slotwise_admin::cluster::{Cluster, POLL_INTERVAL};
use slotwise_topology::{Event, Mode, ShardId, SlotRange, Topology};
use slotwise_transport::client::{Client, Dialer};
use slotwise_workload::{Failover, Loss, Time};
use tokio::sync::Mutex;
use tokio::time::{sleep, timeout};

use super::surroundings::{Info, now};

const OFFSET_INTERVAL: Duration = Duration::from_millis(100);
const EVENT_INTERVAL: Duration = Duration::from_secs(1);
const INFO_PATIENCE: Duration = Duration::from_secs(2);
/// Enough to reach back to any failover that has not been noticed yet.
const REMEMBERED_CATCH_UPS: usize = 3000;

pub struct Watcher {
    cluster: Mutex<Cluster>,
    members: BTreeMap<ShardId, Vec<String>>,
    record: RefCell<Record>,
}

#[derive(Default)]
struct Record {
    /// For each shard, when its primary was asked for an offset that all its replicas then reached.
    catch_ups: BTreeMap<ShardId, VecDeque<Range<Time>>>,
    moves: Vec<Move>,
    /// When a shard, or with `None` every shard, was restarted cleanly.
    clean_restarts: Vec<(Option<ShardId>, Range<Time>)>,
    failovers: BTreeMap<(Time, ShardId), Failover>,
}

struct Move {
    slots: SlotRange,
    mode: Mode,
    end: Time,
}

/// Where a primary stood when it was asked.
struct Goal {
    asked: Range<Time>,
    history: String,
    offset: u64,
}

impl Watcher {
    pub fn new(cluster: Cluster) -> Watcher {
        let mut members = BTreeMap::<_, Vec<_>>::new();
        for node in &cluster.topology.nodes {
            members.entry(node.shard).or_default().push(node.address().to_string());
        }
        Watcher { cluster: Mutex::new(cluster), members, record: RefCell::default() }
    }

    /// Returns only if a node has evicted a key, which the drill's data never calls for.
    pub async fn watch(&self) -> anyhow::Error {
        let shards = self.members.iter().map(|(&id, members)| Box::pin(self.follow(id, members)));
        let events = async {
            loop {
                self.read_events().await;
                sleep(EVENT_INTERVAL).await;
            }
        };
        tokio::select! {
            (failure, ..) = select_all(shards) => failure,
            never = events => never,
        }
    }

    pub fn note_move(&self, slots: SlotRange, mode: Mode) {
        self.record.borrow_mut().moves.push(Move { slots, mode, end: Time::MAX });
    }

    pub fn expect_no_loss(&self, shard: Option<ShardId>) {
        self.record.borrow_mut().clean_restarts.push((shard, now()..Time::MAX));
    }

    /// The moves and clean restarts are over.
    pub fn note_recovery(&self) {
        let (Record { moves, clean_restarts, .. }, now) = (&mut *self.record.borrow_mut(), now());
        moves.iter_mut().for_each(|it| it.end = it.end.min(now));
        clean_restarts.iter_mut().for_each(|(_, time)| time.end = time.end.min(now));
    }

    pub fn safe_until(&self) -> Time {
        let record = self.record.borrow();
        let shards = self.members.keys().map(|&shard| record.safe_before(shard, Time::MAX));
        shards.min().unwrap_or_default()
    }

    /// Waits until every replica has all that has been answered so far.
    pub async fn await_safety(&self, patience: Duration) -> anyhow::Result<()> {
        let since = now();
        let safety = async {
            while self.safe_until() < since {
                sleep(POLL_INTERVAL).await;
            }
        };
        timeout(patience, safety).await.ok().context("a replica did not keep up")
    }

    pub async fn failovers(&self) -> Vec<Failover> {
        // Without a leader, those that answer may not know yet what a client has seen.
        while !self.read_events().await {
            sleep(POLL_INTERVAL).await;
        }
        self.record.borrow().failovers.values().cloned().collect()
    }

    pub fn failover_count(&self) -> usize {
        self.record.borrow().failovers.len()
    }

    /// Whether a leader was among those who answered.
    async fn read_events(&self) -> bool {
        let mut cluster = self.cluster.lock().await;
        let states = Vec::from_iter(cluster.survey_coordinators().await.into_iter().flatten());
        for state in &states {
            self.record.borrow_mut().absorb(&state.events, &state.topology);
        }
        states.iter().any(|state| state.leading)
    }

    async fn follow(&self, shard: ShardId, members: &[String]) -> anyhow::Error {
        let (mut connections, mut goal) = (Vec::from_iter(members.iter().map(|_| None)), None);
        loop {
            let start = now();
            let questions = members.iter().zip(&mut connections).map(|(at, it)| inquire(at, it));
            let infos = match try_join_all(questions).await {
                Ok(infos) => infos,
                Err(failure) => return failure,
            };
            if let Some(Goal { asked, .. }) = goal.take_if(|it: &mut Goal| it.is_reached(&infos)) {
                let mut record = self.record.borrow_mut();
                let catch_ups = record.catch_ups.entry(shard).or_default();
                catch_ups.truncate(REMEMBERED_CATCH_UPS);
                catch_ups.push_front(asked);
            }
            if let Some(new) = infos.iter().find_map(|info| Goal::of(info, start..now())) {
                goal = goal.filter(|old| old.history == new.history).or(Some(new));
            }
            sleep(OFFSET_INTERVAL).await;
        }
    }
}

/// The answer is empty if there is none.
async fn inquire(address: &str, kept: &mut Option<Client>) -> anyhow::Result<Info> {
    let question = async {
        let mut client = match kept.take() {
            Some(client) => client,
            None => Dialer::of_member().connect(address).await.ok()?,
        };
        let reply = client.ask(&["INFO", "replication", "stats"]).await.ok()?;
        *kept = Some(client);
        Some(Info::of(&reply))
    };
    let info = timeout(INFO_PATIENCE, question).await.ok().flatten().unwrap_or_default();
    let evicted = info.number("evicted_keys").unwrap_or(0);
    ensure!(evicted == 0, "node {address} evicted {evicted} keys below maxmemory");
    Ok(info)
}

impl Goal {
    fn of(info: &Info, asked: Range<Time>) -> Option<Goal> {
        let history = info.text("master_replid").filter(|_| info.text("role") == Some("master"))?;
        Some(Goal { asked, history: history.into(), offset: info.number("master_repl_offset")? })
    }

    fn is_reached(&self, members: &[Info]) -> bool {
        members.iter().all(|info| {
            info.text("master_replid") == Some(&self.history)
                && info.text("master_link_status") != Some("down")
                && info.number("master_repl_offset") >= Some(self.offset)
        })
    }
}

impl Record {
    /// Every member had what the shard had answered by the returned time, before `time` came.
    fn safe_before(&self, shard: ShardId, time: Time) -> Time {
        let mut catch_ups = self.catch_ups.get(&shard).into_iter().flatten();
        catch_ups.find(|asked| asked.end < time).map_or(Time::ZERO, |asked| asked.start)
    }

    fn absorb(&mut self, events: &[Event], topology: &Topology) {
        let mut is_planned = BTreeMap::new();
        for Event { unix_ms, kind, shard, .. } in events {
            let (Some(shard), at) = (*shard, Time::from_millis(*unix_ms)) else { continue };
            match kind.as_str() {
                "failing-over" | "resuming" => _ = is_planned.insert(shard, false),
                "switching-over" => _ = is_planned.insert(shard, true),
                "resumed" => _ = is_planned.remove(&shard),
                "promoted"
                    if is_planned.remove(&shard) == Some(false)
                        && !self.failovers.contains_key(&(at, shard)) =>
                {
                    self.failovers.insert((at, shard), self.failover(shard, at, topology));
                }
                _ => {}
            }
        }
    }

    /// `at` is rounded down to the millisecond.
    fn failover(&self, shard: ShardId, at: Time, topology: &Topology) -> Failover {
        let since = self.safe_before(shard, at);
        let is_clean = |(restarted, time): &(Option<ShardId>, Range<Time>)| {
            restarted.is_none_or(|it| it == shard) && time.contains(&at)
        };
        let loses = !topology.settings.is_replicated() && !self.clean_restarts.iter().any(is_clean);
        let moves = || self.moves.iter().filter(|it| it.end >= since);
        let owned = topology.shard(shard).into_iter().flat_map(|shard| &shard.slots);
        Failover {
            slots: owned.chain(moves().map(|it| &it.slots)).collect(),
            at: at + Duration::from_millis(1),
            loss: if loses { Loss::Unreplicated { since } } else { Loss::Nothing },
            splits_slots: moves().any(|it| it.mode == Mode::Keys),
            tears_values: false,
        }
    }
}

#[cfg(test)]
mod tests {
    use slotwise_topology::Durability;

    use super::*;

    /// The replicas of shard 1 catch up at 5, 8 and 12 s. Its primary changes at 10 s.
    fn losses(record: Record, kinds: &[&str], durability: Durability) -> Vec<Loss> {
        let asked = [12, 8, 5].map(|at| Time::from_secs(at)..Time::from_secs(at));
        let mut record = Record { catch_ups: [(1, asked.into())].into(), ..record };
        let mut topology = Topology::default();
        topology.settings.set_durability(durability);
        let event = |kind: &&str| Event {
            unix_ms: 10_000,
            kind: kind.to_string(),
            shard: Some(1),
            text: String::new(),
        };
        record.absorb(&Vec::from_iter(kinds.iter().map(event)), &topology);
        record.failovers.values().map(|failover| failover.loss).collect()
    }

    #[test]
    fn a_failover_may_lose_what_came_after_the_replicas_last_caught_up() {
        let kinds = ["switching-over", "failing-over", "promoted"];
        let allowed = Loss::Unreplicated { since: Time::from_secs(8) };
        assert_eq!(losses(Record::default(), &kinds, Durability::Async), [allowed]);
        assert_eq!(losses(Record::default(), &kinds, Durability::Replicated), [Loss::Nothing]);
    }

    #[test]
    fn a_switchover_or_a_clean_restart_may_lose_nothing() {
        assert_eq!(
            losses(Record::default(), &["switching-over", "promoted"], Durability::Async),
            []
        );
        let restarts = vec![(Some(1), Time::from_secs(9)..Time::MAX)];
        let record = Record { clean_restarts: restarts, ..Record::default() };
        assert_eq!(
            losses(record, &["failing-over", "promoted"], Durability::Async),
            [Loss::Nothing]
        );
    }
}
