//! Takes a request to the node that has its keys, in one of the ways that real clients do.

use std::collections::BTreeMap;
use std::io;
use std::rc::Rc;
use std::time::Duration;

use fastrand::Rng;
use slotwise_wire::resp::Frame;

use crate::environment::{Address, Connection, Environment};
use crate::keys::Database;
use crate::request::{Command, Form, Outcome, Request, command};

const MOST_REDIRECTIONS: usize = 8;
const FIRST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);
const WAIT_MS: u32 = 100;
/// The errors that mean that a request did not run.
const REFUSALS: [&str; 11] = [
    "MOVED",
    "ASK",
    "TRYAGAIN",
    "CROSSSLOT",
    "CLUSTERDOWN",
    "LOADING",
    "NOREPLICAS",
    "OOM",
    "MISCONF",
    "UNBLOCKED",
    "EXECABORT",
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Style {
    /// Remembers `MOVED`, and sends a transaction in one piece, after one `ASKING` if it must, as
    /// ioredis does.
    Pipelining,
    /// Remembers `MOVED`, and waits for each reply within a transaction. It starts one that meets
    /// `ASK` again where it was, as redis-py does.
    Stepping,
    /// Has one connection, which stays where the last redirection led, as with `redis-cli -c`.
    Wandering,
    /// Knows only the router.
    Routed,
}

#[derive(Clone)]
pub struct Target {
    address: Address,
    is_asked: bool,
}

pub struct Client<E: Environment> {
    environment: Rc<E>,
    database: Database,
    style: Style,
    random: Rng,
    /// Where to begin when it does not know better.
    entries: Vec<Address>,
    owners: BTreeMap<u16, Address>,
    connections: BTreeMap<Address, E::Connection>,
    latest: Option<Address>,
}

impl<E: Environment> Client<E> {
    pub fn new(
        environment: Rc<E>,
        database: Database,
        style: Style,
        random: Rng,
        entries: Vec<Address>,
    ) -> Self {
        let (owners, connections) = Default::default();
        Client { environment, database, style, random, entries, owners, connections, latest: None }
    }

    pub fn style(&self) -> Style {
        self.style
    }

    pub fn disconnect(&mut self) {
        self.connections.clear();
    }

    pub async fn perform(&mut self, request: &Request) -> Outcome {
        let is_transaction = request.form == Form::Transaction;
        self.follow(&request.first_key, &request.on_the_wire(), is_transaction).await.0
    }

    /// Returns where the transaction must go, if the key is now watched there.
    pub async fn watch(&mut self, key: &[u8]) -> Option<Target> {
        let (outcome, target) = self.follow(key, &[vec!["WATCH".into(), key.into()]], false).await;
        matches!(outcome, Outcome::Answered(Frame::Simple(_))).then_some(target)
    }

    pub async fn commit(&mut self, target: &Target, transaction: &Request) -> Outcome {
        match self.send(target, &transaction.commands, true).await {
            Outcome::Answered(Frame::Null) => Outcome::Refused("a watched key has changed".into()),
            outcome => outcome,
        }
    }

    /// Whether so many replicas have the write that was just answered.
    pub async fn confirm(&mut self, replicas: usize) -> bool {
        let Some(address) = self.latest.clone() else { return false };
        let wait = command(&format!("WAIT {replicas} {WAIT_MS}"));
        let replies = self.exchange(&address, &[wait]).await;
        replies.is_some_and(|replies| replies[0].as_integer() >= Some(replicas as i64))
    }

    /// Keeps trying until it has a reply to each of these commands, which must be safe to repeat and
    /// keep to the slot of `key`. They go in one piece, and any that fail there go one by one.
    pub async fn insist(&mut self, key: &[u8], commands: &[Command]) -> Vec<Frame> {
        let (target, mut replies) = (self.guess(key), Vec::with_capacity(commands.len()));
        let mut first_try = self.exchange(&target.address, commands).await.into_iter().flatten();
        for command in commands {
            let is_failure = |it: &Frame| matches!(it, Frame::Error(error) if !is_answer(error));
            let (mut reply, mut pause) =
                (first_try.next().filter(|it| !is_failure(it)), FIRST_PAUSE);
            while reply.is_none() {
                match self.follow(key, std::slice::from_ref(command), false).await.0 {
                    Outcome::Answered(answer) => reply = Some(answer),
                    _ => self.environment.sleep(pause).await,
                }
                pause = LONGEST_PAUSE.min(pause * 2);
            }
            replies.extend(reply);
        }
        replies
    }

    fn guess(&mut self, key: &[u8]) -> Target {
        let known = match self.style {
            Style::Wandering => self.latest.as_ref(),
            _ => self.owners.get(&self.database.slot_of(key).number()),
        };
        let any = || self.entries[self.random.usize(..self.entries.len())].clone();
        Target { address: known.cloned().unwrap_or_else(any), is_asked: false }
    }

    async fn follow(
        &mut self,
        key: &[u8],
        commands: &[Command],
        is_transaction: bool,
    ) -> (Outcome, Target) {
        let (slot, mut target) = (self.database.slot_of(key).number(), self.guess(key));
        let mut outcome = Outcome::Refused("no node can be reached".into());
        for _ in 0..MOST_REDIRECTIONS {
            if !self.connect(&target.address).await {
                self.owners.remove(&slot);
                self.environment.sleep(FIRST_PAUSE).await;
                target = self.guess(key);
                continue;
            }
            outcome = self.send(&target, commands, is_transaction).await;
            let Outcome::Refused(reason) = &outcome else {
                if !target.is_asked {
                    self.owners.insert(slot, target.address.clone());
                }
                break;
            };
            match Vec::from_iter(reason.split(' '))[..] {
                _ if self.style == Style::Routed => break,
                ["ASK", ..] if self.style == Style::Stepping && is_transaction => {
                    self.environment.sleep(FIRST_PAUSE).await;
                }
                [code @ ("ASK" | "MOVED"), _, address] => {
                    target = Target { address: address.into(), is_asked: code == "ASK" };
                }
                _ => {
                    self.owners.remove(&slot);
                    self.latest = None;
                    break;
                }
            }
        }
        (outcome, target)
    }

    async fn connect(&mut self, address: &Address) -> bool {
        self.latest = None;
        if !self.connections.contains_key(address) {
            if self.style == Style::Wandering {
                self.disconnect();
            }
            let Ok(connection) = connect_in(&*self.environment, address, self.database).await
            else {
                return false;
            };
            self.connections.insert(address.clone(), connection);
        }
        self.latest = Some(address.clone());
        true
    }

    async fn send(
        &mut self,
        target: &Target,
        commands: &[Command],
        is_transaction: bool,
    ) -> Outcome {
        let mut all = Vec::from_iter(target.is_asked.then(|| command("ASKING")));
        all.extend(is_transaction.then(|| command("MULTI")));
        all.extend_from_slice(commands);
        all.extend(is_transaction.then(|| command("EXEC")));
        let steps = is_transaction && matches!(self.style, Style::Stepping | Style::Wandering);
        let mut replies = Vec::new();
        for part in all.chunks(if steps { 1 } else { all.len() }) {
            let Some(more) = self.exchange(&target.address, part).await else {
                return Outcome::InDoubt;
            };
            replies.extend(more);
        }
        outcome_of(replies)
    }

    async fn exchange(&mut self, address: &Address, commands: &[Command]) -> Option<Vec<Frame>> {
        let replies = self.connections.get_mut(address)?.exchange(commands).await.ok();
        if replies.is_none() {
            self.connections.remove(address);
        }
        replies
    }
}

pub async fn connect_in<E: Environment>(
    environment: &E,
    address: &str,
    database: Database,
) -> io::Result<E::Connection> {
    let mut connection = environment.connect(address).await?;
    if database.number != 0 {
        let select = command(&format!("SELECT {}", database.number));
        if let [Frame::Error(error)] = &connection.exchange(&[select]).await?[..] {
            return Err(io::Error::other(error.clone()));
        }
    }
    Ok(connection)
}

fn code(error: &str) -> &str {
    error.split(' ').next().unwrap_or_default()
}

/// Whether the error comes from running the command, as `WRONGTYPE` does.
pub fn is_answer(error: &str) -> bool {
    code(error) != "UNKNOWN" && !REFUSALS.contains(&code(error))
}

/// The last reply tells the outcome, and for a transaction the first error tells the reason.
fn outcome_of(mut replies: Vec<Frame>) -> Outcome {
    match replies.pop() {
        Some(Frame::Error(error)) if REFUSALS.contains(&code(&error)) => {
            Outcome::Refused(match replies.into_iter().find(|it| matches!(it, Frame::Error(_))) {
                Some(Frame::Error(first)) => first,
                _ => {
                    error.trim_start_matches("EXECABORT Transaction discarded because of: ").into()
                }
            })
        }
        Some(Frame::Error(error)) if !is_answer(&error) => Outcome::InDoubt,
        Some(reply) => Outcome::Answered(reply),
        None => Outcome::InDoubt,
    }
}
