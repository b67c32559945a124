//! The clients that work on a list. None ever sends a write twice.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use slotwise_admin::slot_map::completed;
use slotwise_topology::DRILL_CLIENT;
use slotwise_transport::client::{Client, Dialer};
use slotwise_wire::resp::Frame;
use tokio::time::{Interval, MissedTickBehavior, interval, sleep, timeout};

use super::history::{Clock, Kind, Micros, Operation, Outcome};
use super::scout::{ASKING_INTERVAL, Scout};

const CONNECT_PATIENCE: Duration = Duration::from_millis(250);
const REPLY_PATIENCE: Duration = Duration::from_secs(30);
/// After waiting this long, a client starts to ask whether the slot has another owner.
const SUSPICION: Duration = Duration::from_millis(20);
const PINNED_INTERVAL: Duration = Duration::from_millis(20);
/// One operation in this many is a read.
const READ_EVERY: u64 = 4;
/// The errors that mean that a command did not run.
const REFUSALS: [&str; 13] = [
    "MOVED",
    "ASK",
    "TRYAGAIN",
    "CLUSTERDOWN",
    "LOADING",
    "READONLY",
    "MASTERDOWN",
    "NOREPLICAS",
    "OOM",
    "MISCONF",
    "BUSY",
    "NOAUTH",
    "NOPERM",
];

/// Where a list's clients write down what happens.
pub struct Recorder {
    pub key: String,
    pub clock: Clock,
    pub notes: Mutex<Notes>,
}

#[derive(Default)]
pub struct Notes {
    pub operations: Vec<Operation>,
    /// Operations that still wait for their reply.
    pub pending: usize,
    pub last_error: Option<String>,
    /// Nothing more is sent.
    pub closed: bool,
}

impl Recorder {
    pub fn notes(&self) -> MutexGuard<'_, Notes> {
        self.notes.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// How many of the writes that roaming clients have sent since then were acknowledged.
    pub fn written_since(&self, since: Micros) -> usize {
        let notes = self.notes();
        let recent = notes.operations.iter().rev().take_while(|it| it.sent_us >= since);
        recent.filter(|it| !it.pinned && it.written_at().is_some()).count()
    }
}

#[derive(Clone)]
pub struct Worker {
    pub number: u32,
    pub dialer: Dialer,
    pub recorder: Arc<Recorder>,
}

/// Where the next operation goes.
#[derive(Clone)]
struct Target {
    node: Arc<str>,
    asking: bool,
}

enum Advice {
    Stay,
    Go(Target),
    LookAround,
}

impl Worker {
    /// Follows the slot from owner to owner, as quickly as a client can.
    pub async fn roam(self, first: Arc<str>, mut scout: Scout, pause: Duration) {
        let (mut target, mut connection) = (Target { node: first, asking: false }, None);
        let mut pace = pace(pause);
        for kind in kinds().take_while(|_| !self.recorder.notes().closed) {
            pace.tick().await;
            // A task of its own, so that a late reply from a deposed primary is still recorded.
            let attempt = self.clone().attempt(connection.take(), target.clone(), kind, false);
            let attempt = tokio::spawn(attempt);
            let successor = async {
                sleep(SUSPICION).await;
                scout.await_successor(&target.node).await
            };
            let advice;
            (connection, advice) = tokio::select! {
                Ok(outcome) = attempt => outcome,
                node = successor, if !target.asking => (None, Advice::Go(Target { node, asking: false })),
                else => return,
            };
            let next = match advice {
                Advice::Stay => continue,
                Advice::Go(next) => next,
                Advice::LookAround => {
                    let owner = scout.owner(&target.node).await;
                    let node = owner.unwrap_or_else(|| target.node.clone());
                    if node == target.node {
                        sleep(ASKING_INTERVAL).await;
                    }
                    Target { node, asking: false }
                }
            };
            connection.take_if(|_| next.node != target.node);
            target = next;
        }
    }

    /// Keeps trying one node whatever it answers, to catch it serving when it must not.
    pub async fn pester(self, node: Arc<str>) {
        self.stay(node, PINNED_INTERVAL, true).await;
    }

    /// Leaves finding the owner to a router.
    pub async fn rely_on(self, router: Arc<str>, pause: Duration) {
        self.stay(router, pause, false).await;
    }

    async fn stay(self, node: Arc<str>, pause: Duration, pinned: bool) {
        let (target, mut connection) = (Target { node, asking: false }, None);
        let mut pace = pace(pause);
        for kind in kinds().take_while(|_| !self.recorder.notes().closed) {
            pace.tick().await;
            (connection, _) = self.clone().attempt(connection, target.clone(), kind, pinned).await;
        }
    }

    async fn attempt(
        self,
        connection: Option<Client>,
        Target { node, asking }: Target,
        kind: Kind,
        pinned: bool,
    ) -> (Option<Client>, Advice) {
        // Under a Sentinel name, a former primary would otherwise answer a read from its copy.
        let greeting = [vec!["READWRITE"], vec!["CLIENT", "SETNAME", DRILL_CLIENT]];
        let mut commands = if connection.is_none() { greeting.into() } else { Vec::new() };
        let connection = match connection {
            None => timeout(CONNECT_PATIENCE, self.dialer.connect(&node))
                .await
                .ok()
                .and_then(Result::ok),
            open => open,
        };
        let Some(mut connection) = connection else { return (None, Advice::LookAround) };
        let Some(id) = self.begin(node.clone(), kind, pinned) else { return (None, Advice::Stay) };
        let (key, value) = (self.recorder.key.as_str(), id.to_string());
        let command = match kind {
            Kind::Write => vec!["RPUSH", key, &value],
            Kind::Read => vec!["LLEN", key],
        };
        commands.extend(asking.then(|| vec!["ASKING"]).into_iter().chain([command]));
        let replies = timeout(REPLY_PATIENCE, connection.pipeline(&commands)).await;
        let reply = replies.ok().and_then(|replies| replies.ok()?.pop());
        let advice = self.conclude(id, &node, reply.as_ref());
        (reply.map(|_| connection), advice)
    }

    fn begin(&self, node: Arc<str>, kind: Kind, pinned: bool) -> Option<u64> {
        let mut notes = Some(self.recorder.notes()).filter(|notes| !notes.closed)?;
        let (id, client) = (notes.operations.len() as u64, self.number);
        let (sent_us, outcome) = (self.recorder.clock.now(), Outcome::Unknown);
        notes.operations.push(Operation { id, client, pinned, node, kind, sent_us, outcome });
        notes.pending += 1;
        Some(id)
    }

    fn conclude(&self, id: u64, node: &str, reply: Option<&Frame>) -> Advice {
        let mut notes = self.recorder.notes();
        let (outcome, advice) = match reply {
            Some(&Frame::Integer(length @ 0..)) => {
                let (replied_us, length) = (self.recorder.clock.now(), length as u64);
                (Outcome::Acknowledged { replied_us, length }, Advice::Stay)
            }
            Some(Frame::Error(error)) => {
                let words: Vec<_> = error.split(' ').collect();
                let advice = match words[..] {
                    [code @ ("MOVED" | "ASK"), _, address] => {
                        Advice::Go(Target { node: completed(address, node), asking: code == "ASK" })
                    }
                    _ => {
                        notes.last_error = Some(error.clone());
                        Advice::LookAround
                    }
                };
                let is_refusal = REFUSALS.contains(&words[0]);
                (if is_refusal { Outcome::Refused } else { Outcome::Unknown }, advice)
            }
            _ => (Outcome::Unknown, Advice::LookAround),
        };
        notes.pending -= 1;
        if let Some(operation) = notes.operations.get_mut(id as usize) {
            operation.outcome = outcome;
        }
        advice
    }
}

fn pace(pause: Duration) -> Interval {
    let mut pace = interval(pause);
    pace.set_missed_tick_behavior(MissedTickBehavior::Skip);
    pace
}

fn kinds() -> impl Iterator<Item = Kind> {
    (1..).map(|count| if count % READ_EVERY == 0 { Kind::Read } else { Kind::Write })
}
