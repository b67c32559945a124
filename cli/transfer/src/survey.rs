//! Finds a source's primaries ten times a second, and notes for each how far its stream is and which
//! slots it has.
//!
//! A round looks at every node, and then at every primary again. What was the same at both looks
//! held on all of them at one instant, whatever their clocks say.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use futures_util::future::join_all;
use slotwise_topology::SlotRange;
use slotwise_transport::client::{BlockingClient, Client, Dialer, info_field};
use slotwise_wire::database::Databases;
use slotwise_wire::resp::Frame;
use slotwise_wire::slot::{Slot, SlotSet};
use tokio::runtime::Runtime;
use tokio::task::JoinHandle;
use tokio::time::{sleep, sleep_until, timeout};

use crate::assignments::assignments;
use crate::holding::{Holding, cover, every_slot};
use crate::layout::Layout;
use crate::servers::Location;

pub const INTERVAL: Duration = Duration::from_millis(100);
/// A node that takes longer is left out until it has been connected to again.
const PATIENCE: Duration = Duration::from_millis(500);
const CONNECT_PATIENCE: Duration = Duration::from_secs(5);
const START_PATIENCE: Duration = Duration::from_secs(10);

/// One primary in one round.
#[derive(Clone)]
pub struct Mark {
    pub round: u64,
    /// When the round began and, in Unix milliseconds, when it ended.
    pub began: Instant,
    pub unix_ms: u64,
    /// `None` outside a cluster.
    pub node: Option<String>,
    pub address: String,
    /// `None` if our user may not ask.
    pub stream: Option<Stream>,
    pub holding: Arc<Holding>,
    /// It held the same at both looks.
    pub is_steady: bool,
}

#[derive(Clone)]
pub struct Stream {
    /// The replication id, and the one that it branched from.
    pub history: String,
    pub former_history: String,
    /// At the first look and at the second.
    pub earlier_offset: u64,
    pub offset: u64,
}

pub struct Replica {
    pub node: Option<String>,
    pub address: String,
    pub history: String,
    pub offset: u64,
}

#[derive(Default)]
pub struct Round {
    pub primaries: Vec<Mark>,
    pub replicas: Vec<Replica>,
    /// The slots that any node knows to have an owner.
    pub assigned: SlotSet,
    /// Once a second, if the source is a cluster that has numbered databases.
    pub layout: Option<Layout>,
}

impl Round {
    /// Whether every slot with an owner is accounted for.
    pub fn is_whole(&self) -> bool {
        !self.assigned.is_empty()
            && cover(self.primaries.iter().map(|it| &*it.holding), &self.assigned)
    }

    pub fn is_at_rest(&self) -> bool {
        self.is_whole() && self.primaries.iter().all(|it| it.is_steady && it.holding.is_at_rest())
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Cluster {
        prefers_hostnames: bool,
    },
    Standalone,
    /// A server that lets us do nothing but replicate it.
    Opaque,
}

enum Peer {
    Connecting(JoinHandle<Option<Client>>),
    Connected(Client),
}

pub struct Surveyor {
    source: Location,
    kind: Kind,
    has_layout: bool,
    peers: BTreeMap<String, Peer>,
    /// Those that the cluster has named. Whoever else answers at an address is a stranger.
    members: BTreeSet<String>,
    /// Each node's latest, which marks share while it stays the same.
    holdings: BTreeMap<String, Arc<Holding>>,
    rounds: u64,
    next: Instant,
    runtime: Runtime,
}

/// What one node says.
struct Look {
    /// Its own line comes first.
    lines: Vec<Line>,
    info: Frame,
}

/// One of `CLUSTER NODES`.
struct Line {
    id: String,
    address: String,
    named_address: Option<String>,
    epoch: u64,
    holding: Holding,
}

impl Surveyor {
    pub fn start(source: &Location) -> Result<Surveyor> {
        let mut seed = BlockingClient::connect(&source.address, &source.dialer)?;
        let (mut members, mut peers) = (BTreeSet::new(), BTreeMap::new());
        let kind = match seed.call(&["INFO", "cluster"])? {
            Frame::Error(error) if error.starts_with("NOPERM") => Kind::Opaque,
            Frame::Error(error) => bail!("{} answered INFO with: {error}", source.address),
            info if info_field(&info, "cluster_enabled") != Some(1) => Kind::Standalone,
            _ => {
                let lines = lines_of(&seed.ask(&["CLUSTER", "NODES"])?, &source.address);
                let told = assignments(&source.address, &source.dialer)?;
                let mut names = lines.iter().filter_map(|line| line.named_address.as_ref());
                let prefers_hostnames = names.any(|it| told.iter().any(|told| told.address == *it));
                members.extend(lines.into_iter().map(|line| line.id));
                Kind::Cluster { prefers_hostnames }
            }
        };
        let layout = Layout::parse(&seed.call(&["CLUSTER", "LAYOUT"])?);
        let has_layout = layout.is_some_and(|it| it.databases != Databases::ONLY_FIRST);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        peers.insert(source.address.clone(), connect(&runtime, &source.address, &source.dialer));
        let (source, holdings, next) = (source.clone(), BTreeMap::new(), Instant::now());
        Ok(Surveyor {
            source,
            kind,
            has_layout,
            peers,
            members,
            holdings,
            rounds: 0,
            next,
            runtime,
        })
    }

    pub fn is_opaque(&self) -> bool {
        self.kind == Kind::Opaque
    }

    /// The next round that finds every shard.
    pub fn whole_round(&mut self) -> Result<Round> {
        let start = Instant::now();
        loop {
            let round = self.round();
            if round.is_whole() {
                return Ok(round);
            } else if start.elapsed() > START_PATIENCE {
                let mut missing = round.assigned;
                round.primaries.iter().for_each(|it| missing.remove_all(&it.holding.owned));
                match SlotRange::merged(missing.iter().map(SlotRange::from))[..] {
                    [] => bail!(
                        "the nodes of {} do not answer, or disagree on who has which slots",
                        self.source.address
                    ),
                    ref slots => bail!("no primary answers for {}", SlotRange::describe(slots)),
                }
            }
        }
    }

    /// Waits until the next is due.
    pub fn round(&mut self) -> Round {
        let Surveyor { runtime, peers, source, kind, next, .. } = self;
        runtime.block_on(async { sleep_until((*next).into()).await });
        let began = Instant::now();
        (*next, self.rounds) = (began + INTERVAL, self.rounds + 1);
        let mut clients = Vec::new();
        for (address, peer) in std::mem::take(peers) {
            match peer {
                Peer::Connected(client) => clients.push((address, client)),
                Peer::Connecting(task) if task.is_finished() => {
                    clients.extend(runtime.block_on(task).ok().flatten().map(|it| (address, it)));
                }
                waiting => drop(peers.insert(address, waiting)),
            }
        }
        let (kind, members) = (*kind, &self.members);
        let looks = runtime.block_on(async {
            let first = join_all(clients.iter_mut().map(|(at, it)| look(it, at, kind, true))).await;
            let again = clients.iter_mut().zip(first).map(async |((address, client), first)| {
                let is_member = |it: &Look| it.id().is_none_or(|id| members.contains(id));
                let first = first.filter(is_member)?;
                let is_followed = !matches!(kind, Kind::Cluster { .. }) || first.is_primary();
                let second = if is_followed {
                    Some(look(client, address, kind, false).await?)
                } else {
                    None
                };
                Some((first, second))
            });
            join_all(again).await
        });
        let informant = clients.iter_mut().zip(&looks).find(|(_, looks)| looks.is_some());
        let layout = match informant.filter(|_| self.has_layout && self.rounds.is_multiple_of(10)) {
            Some(((_, client), _)) => {
                let ask = async { timeout(PATIENCE, client.call(&["CLUSTER", "LAYOUT"])).await };
                match runtime.block_on(ask) {
                    Ok(Ok(reply)) => Layout::parse(&reply),
                    // A late answer would be taken for that of the next question.
                    _ => return Round::default(),
                }
            }
            None => None,
        };
        let mut addresses = BTreeSet::from([source.address.clone()]);
        let mut answers = Vec::new();
        for ((address, client), looks) in clients.into_iter().zip(looks) {
            let Some((first, second)) = looks else { continue };
            for line in &first.lines {
                let name = line.named_address.as_ref();
                let name = name.filter(|_| kind == Kind::Cluster { prefers_hostnames: true });
                addresses.insert(name.unwrap_or(&line.address).clone());
                self.members.insert(line.id.clone());
            }
            peers.insert(address.clone(), Peer::Connected(client));
            answers.push((address, first, second));
        }
        if answers.is_empty() {
            addresses.extend(self.holdings.keys().cloned());
        }
        peers.retain(|address, _| addresses.contains(address));
        for address in addresses {
            peers.entry(address).or_insert_with_key(|it| connect(runtime, it, &source.dialer));
        }
        Round { layout, ..self.conclude(began, answers) }
    }

    fn conclude(&mut self, began: Instant, answers: Vec<(String, Look, Option<Look>)>) -> Round {
        let (mut primaries, mut replicas) = (Vec::<(u64, Mark)>::new(), Vec::new());
        let (mut assigned, unix_ms) = (SlotSet::default(), crate::unix_ms());
        for (address, first, second) in answers {
            first.lines.iter().for_each(|line| assigned.add_all(&line.holding.owned));
            let node = first.id().cloned();
            let Some(second) = second else {
                let is_linked = first.field("master_link_status").as_deref() == Some("up");
                let place = first.place().filter(|_| is_linked);
                replicas.extend(place.map(|(history, offset)| Replica {
                    node,
                    address,
                    history,
                    offset,
                }));
                continue;
            };
            // The address that we were given may be another name for a node that we know.
            if primaries.iter().any(|(_, known)| known.node == node) {
                continue;
            }
            let holding = self.holdings.entry(address.clone()).or_default();
            if **holding != second.holding() {
                *holding = Arc::new(second.holding());
            }
            let places = first.place().zip(second.place()).filter(|(one, other)| one.0 == other.0);
            let stream = places.map(|((_, earlier_offset), (history, offset))| Stream {
                former_history: second.field("master_replid2").unwrap_or_default(),
                history,
                earlier_offset,
                offset,
            });
            if stream.is_some() || self.kind == Kind::Opaque || second.place().is_none() {
                let (round, holding) = (self.rounds, holding.clone());
                let is_steady = first.holding() == *holding;
                let mark =
                    Mark { round, began, unix_ms, node, address, stream, holding, is_steady };
                primaries.push((second.lines.first().map_or(0, |line| line.epoch), mark));
            }
        }
        if !matches!(self.kind, Kind::Cluster { .. }) {
            assigned = every_slot();
        }
        // A primary that has been replaced may not know it yet.
        let is_deposed = |(epoch, mark): &(u64, Mark)| {
            let owned = &mark.holding.owned;
            let has_all =
                |(later, it): &(u64, Mark)| later > epoch && it.holding.owned.includes(owned);
            !owned.is_empty() && primaries.iter().any(has_all)
        };
        let primaries = primaries.iter().filter(|it| !is_deposed(it)).map(|(_, it)| it.clone());
        let mut primaries = Vec::from_iter(primaries);
        primaries.sort_by_key(|mark| mark.holding.owned.iter().next());
        Round { primaries, replicas, assigned, layout: None }
    }
}

fn connect(runtime: &Runtime, address: &str, dialer: &Dialer) -> Peer {
    let (address, dialer) = (address.to_owned(), dialer.clone());
    Peer::Connecting(runtime.spawn(async move {
        let attempt = async {
            let mut client = dialer.connect(&address).await.ok()?;
            // A frozen process still accepts connections.
            client.call(&["PING"]).await.ok().map(|_| client)
        };
        let client = timeout(CONNECT_PATIENCE, attempt).await.ok().flatten();
        if client.is_none() {
            sleep(INTERVAL).await;
        }
        client
    }))
}

/// The slots are asked for before the first offset and after the second.
async fn look(client: &mut Client, address: &str, kind: Kind, is_first: bool) -> Option<Look> {
    let (info, nodes): (&[_], &[_]) = (&["INFO", "replication"], &["CLUSTER", "NODES"]);
    let questions = match kind {
        Kind::Opaque => vec![&["PING"][..]],
        Kind::Standalone => vec![info],
        _ if is_first => vec![nodes, info, &["CLUSTER", "MYSHARDID"]],
        _ => vec![info, nodes, &["CLUSTER", "MYSHARDID"]],
    };
    let mut replies = timeout(PATIENCE, client.pipeline(&questions)).await.ok()?.ok()?;
    let Kind::Cluster { .. } = kind else {
        let info = replies.pop().filter(|it| kind == Kind::Opaque || it.as_bytes().is_some())?;
        return Some(Look { lines: Vec::new(), info });
    };
    let mut lines = lines_of(&replies[usize::from(!is_first)], address);
    lines.first_mut()?.holding.shard = replies[2].as_str().and_then(shard_in).map(|it| it.1);
    let look = Look { lines, info: replies.swap_remove(usize::from(is_first)) };
    look.place().map(|_| look)
}

/// The cluster and the shard in Slotwise's answer to `CLUSTER MYSHARDID`. Redis's is random.
pub fn shard_in(id: &str) -> Option<(&str, u32)> {
    let (cluster, shard) = id.split_at_checked(16)?;
    Some((cluster, u32::from_str_radix(shard, 16).ok()?))
}

impl Look {
    fn id(&self) -> Option<&String> {
        self.lines.first().map(|line| &line.id)
    }

    fn field(&self, name: &str) -> Option<String> {
        info_field(&self.info, name)
    }

    fn is_primary(&self) -> bool {
        self.field("role").as_deref() == Some("master")
    }

    fn place(&self) -> Option<(String, u64)> {
        self.field("master_replid").zip(info_field(&self.info, "master_repl_offset"))
    }

    fn holding(&self) -> Holding {
        self.lines.first().map_or_else(Holding::everything, |line| line.holding.clone())
    }
}

/// Empty unless the `informant` names itself, and then that comes first.
fn lines_of(reply: &Frame, informant: &str) -> Vec<Line> {
    let is_own = |text: &&str| text.split(' ').nth(2).is_some_and(|it| it.contains("myself"));
    let all = || reply.as_str().unwrap_or_default().lines();
    let Some(own) = all().find(is_own) else { return Vec::new() };
    let others = all().filter(|text| !is_own(text));
    [own].into_iter().chain(others).filter_map(|text| parse_line(text, informant)).collect()
}

fn parse_line(text: &str, informant: &str) -> Option<Line> {
    let words = Vec::from_iter(text.split_whitespace());
    let [id, endpoint, _flags, _primary, _, _, epoch, _link, slots @ ..] = &words[..] else {
        return None;
    };
    let (address, rest) = endpoint.split_once('@').unwrap_or((endpoint, ""));
    let (host, port) = address.rsplit_once(':')?;
    let host = if host.is_empty() { informant.rsplit_once(':')?.0 } else { host };
    let name = rest.split(',').nth(1).filter(|name| !name.is_empty());
    let mut holding = Holding::default();
    for word in slots {
        let open =
            |arrow| Slot::new(word.strip_prefix('[')?.split_once(arrow)?.0.parse::<u16>().ok()?);
        match (open("->-"), open("-<-")) {
            (Some(slot), _) => holding.migrating.insert(slot, slot),
            (_, Some(slot)) => holding.importing.insert(slot, slot),
            _ => holding.owned.add_all(&word.parse::<SlotRange>().ok().iter().collect()),
        }
    }
    let (address, named_address) =
        (format!("{host}:{port}"), name.map(|it| format!("{it}:{port}")));
    Some(Line { id: (*id).into(), address, named_address, epoch: epoch.parse().ok()?, holding })
}
