//! A client's subscriptions, and the connections on which nodes feed them.
//!
//! The client has what it asked for; the feeds are made to match that, whatever nodes come and go.

use std::collections::{BTreeSet, VecDeque};
use std::task::Context;
use std::time::Instant;

use foldhash::{HashMap, HashSet};
use slotwise_topology::Process;
use slotwise_wire::resp::Reply;
use slotwise_wire::resp::routed::{Notice, REFUSED};
use slotwise_wire::slot::Slot;
use smallvec::SmallVec;

use super::Session;
use super::resend::Retry;
use crate::buffer::Buffer;
use crate::call::{Target, encode};
use crate::frames::{elements, is_error, text};
use crate::nodes::{Connection, EndpointId, Fault, Login, Nodes};

/// Roughly what remembering a subscription takes besides its name.
const OVERHEAD: usize = 128;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Channel,
    Pattern,
    ShardChannel,
}

const NOTIFICATION_PREFIXES: [&str; 6] = [
    "__keyspace@",
    "__keyevent@",
    "__subkeyspace@",
    "__subkeyevent@",
    "__subkeyspaceitem@",
    "__subkeyspaceevent@",
];

impl Kind {
    pub const ALL: [Kind; 3] = [Kind::Channel, Kind::Pattern, Kind::ShardChannel];

    fn command(self, subscribes: bool) -> &'static str {
        match subscribes {
            true => ["subscribe", "psubscribe", "ssubscribe"][self as usize],
            false => ["unsubscribe", "punsubscribe", "sunsubscribe"][self as usize],
        }
    }

    fn of_message(word: &[u8]) -> Option<Kind> {
        let words = [&b"message"[..], b"pmessage", b"smessage"];
        words.iter().position(|it| *it == word).map(|at| Kind::ALL[at])
    }

    /// Whether a subscription may bring keyspace notifications, which stay on their nodes.
    fn takes_notifications(self, name: &[u8]) -> bool {
        let literal = name.split(|byte| b"*?[\\".contains(byte)).next().unwrap_or_default();
        let fits = |start: &[u8]| match self {
            Kind::Channel => name.starts_with(start),
            Kind::Pattern => {
                literal.starts_with(start) || (literal != name && start.starts_with(literal))
            }
            Kind::ShardChannel => false,
        };
        NOTIFICATION_PREFIXES.iter().any(|prefix| fits(prefix.as_bytes()))
    }

    /// The nodes to listen to.
    fn sources(self, name: &[u8], nodes: &mut Nodes) -> SmallVec<[EndpointId; 4]> {
        let target =
            if self == Kind::ShardChannel { Target::Slot(Slot::of(name)) } else { Target::PubSub };
        let mut sources: SmallVec<_> = nodes.resolve(target).into_iter().collect();
        if self.takes_notifications(name) {
            let map = &nodes.map;
            // Listening to whoever may take over, we miss nothing when it does.
            let may_take_over = |&id: &_| map.has_new_terms && map.endpoint(id).is_healthy();
            for route in &map.routes {
                sources.push(route.primary);
                sources.extend(route.replicas.iter().copied().filter(may_take_over));
            }
        }
        sources
    }
}

#[derive(Default)]
pub struct Subscriptions {
    /// By kind, as the client knows them.
    names: [BTreeSet<Vec<u8>>; 3],
    size: usize,
    pending: Option<Pending>,
    feeds: HashMap<EndpointId, Feed>,
    /// The revision of the topology that the feeds were made for.
    revision: u64,
    /// The node from which published messages are taken, since every node has them.
    publisher: Option<EndpointId>,
    /// Some subscription lacks its feed.
    is_lacking: bool,
    retry: Retry,
}

/// A request that is confirmed once the nodes have agreed to it.
struct Pending {
    kind: Kind,
    names: Vec<Vec<u8>>,
    since: Instant,
    /// Messages, which may not come before the confirmation.
    early: Buffer,
}

struct Feed {
    /// Speaks RESP3, where messages look different from replies.
    connection: Connection,
    process: Process,
    names: [HashSet<Vec<u8>>; 3],
    /// The requests that await their answers: a kind, a name, and whether it subscribes.
    asked: VecDeque<(Kind, Vec<u8>, bool)>,
    is_refusing: bool,
    /// Whether the next message is a keyspace notification, if the node says so.
    is_notifying: Option<bool>,
}

impl Feed {
    fn open(nodes: &Nodes, id: EndpointId, login: &Login) -> Feed {
        let mut connection = nodes.dial(id, login, None);
        if nodes.map.has_new_terms {
            connection.output.push(&login.terms(&[b"NOTICES"]));
        }
        Feed {
            connection,
            process: nodes.map.endpoint(id).process,
            names: Default::default(),
            asked: VecDeque::new(),
            is_refusing: false,
            is_notifying: nodes.map.has_new_terms.then_some(false),
        }
    }

    fn set(&mut self, kind: Kind, name: &[u8], subscribes: bool) {
        let names = &mut self.names[kind as usize];
        let has_changed = if subscribes { names.insert(name.to_vec()) } else { names.remove(name) };
        if has_changed {
            self.connection.output.push(&encode(&[kind.command(subscribes).as_bytes(), name]));
            self.asked.push_back((kind, name.to_vec(), subscribes));
        }
    }

    /// Passes on messages. Gives `Ok(false)` if a subscription has lapsed, and the node's error if
    /// it forbids one.
    fn poll(
        &mut self,
        cx: &mut Context,
        scratch: &mut [u8],
        login: &Login,
        is_publisher: bool,
        mut deliver: impl FnMut(&[u8]),
    ) -> Result<bool, Fault> {
        let (mut is_whole, mut denial) = (true, None);
        self.connection.receive(cx, scratch, |reply| {
            let mut words = elements(reply).map(|word| text(word).unwrap_or_default());
            let (word, name) = (words.next().unwrap_or_default(), words.next().unwrap_or_default());
            let is_answer = |(kind, asked, subscribes): &mut (Kind, Vec<u8>, bool)| {
                is_error(reply) || (word == kind.command(*subscribes).as_bytes() && asked == name)
            };
            if let Some(kind) = Kind::of_message(word) {
                let channel = if kind == Kind::Pattern { words.next() } else { Some(name) };
                let is_notification = match &mut self.is_notifying {
                    Some(is_notifying) => std::mem::take(is_notifying),
                    None => channel.is_some_and(|channel| channel.starts_with(b"__key")),
                };
                let is_source = is_publisher || is_notification || kind == Kind::ShardChannel;
                if is_source && self.names[kind as usize].contains(name) {
                    deliver(reply);
                }
            } else if Notice::parse(reply) == Some(Notice::Notification) {
                self.is_notifying = Some(true);
            } else if reply == REFUSED {
                self.is_refusing = true;
            } else if let Some((kind, name, subscribes)) = self.asked.pop_front_if(is_answer) {
                if subscribes && is_error(reply) {
                    self.names[kind as usize].remove(&name);
                    is_whole = false;
                    denial = denial.take().or((!self.is_refusing).then(|| reply.to_vec()));
                }
                self.is_refusing = false;
            } else if word == b"sunsubscribe" {
                is_whole &= !self.names[Kind::ShardChannel as usize].remove(name);
            }
        })?;
        if !is_whole {
            self.connection.output.push(&login.fence());
        }
        self.connection.send(cx)?;
        denial.map_or(Ok(is_whole), |error| Err(Fault::Denied(error)))
    }
}

impl Subscriptions {
    pub fn count(&self, kind: Kind) -> usize {
        self.names[kind as usize].len()
    }

    pub fn size(&self) -> usize {
        self.size + self.pending.as_ref().map_or(0, |pending| pending.early.len())
    }

    #[inline]
    pub fn is_pending(&self) -> bool {
        self.pending.is_some()
    }

    /// Records one subscription or its end, and confirms it.
    fn confirm(&mut self, reply: &mut Reply, kind: Kind, subscribes: bool, name: Option<&[u8]>) {
        let names = &mut self.names[kind as usize];
        match name {
            Some(name) if subscribes && names.insert(name.to_vec()) => {
                self.size += name.len() + OVERHEAD
            }
            Some(name) if !subscribes && names.remove(name) => self.size -= name.len() + OVERHEAD,
            _ => {}
        }
        reply.push(3);
        reply.bulk(kind.command(subscribes));
        reply.optional_bulk(name);
        reply.count(match kind {
            Kind::ShardChannel => self.count(kind),
            _ => self.count(Kind::Channel) + self.count(Kind::Pattern),
        });
    }

    fn arrange(&mut self, kind: Kind, name: &[u8], session: &mut Session, login: &Login) {
        let (nodes, pool) = (&mut session.router.nodes, &session.client.pool);
        let sources = kind.sources(name, nodes);
        self.is_lacking |= sources.is_empty();
        if kind != Kind::ShardChannel {
            // The other subscriptions have to follow a change.
            let publisher = sources.first().copied();
            self.is_lacking |= self.publisher.is_some() && self.publisher != publisher;
            self.publisher = publisher;
        }
        for (_, feed) in self.feeds.iter_mut().filter(|(id, _)| !sources.contains(id)) {
            feed.set(kind, name, false);
        }
        for id in sources {
            if !self.feeds.contains_key(&id) && nodes.require_reachable(pool, id).is_err() {
                self.is_lacking = true;
                continue;
            }
            let feed = self.feeds.entry(id).or_insert_with(|| Feed::open(nodes, id, login));
            feed.set(kind, name, true);
        }
    }

    fn arrange_all(&mut self, session: &mut Session, login: &Login) {
        let map = &session.router.nodes.map;
        (self.revision, self.is_lacking) = (map.topology.revision, false);
        self.feeds.retain(|&id, feed| map.endpoint(id).process == feed.process);
        let (names, pending) = (std::mem::take(&mut self.names), self.pending.take());
        let confirmed = Kind::ALL
            .into_iter()
            .zip(&names)
            .flat_map(|(kind, all)| all.iter().map(move |name| (kind, name)));
        let requested = pending.iter().flat_map(|it| it.names.iter().map(|name| (it.kind, name)));
        confirmed
            .chain(requested)
            .for_each(|(kind, name)| self.arrange(kind, name, session, login));
        (self.names, self.pending) = (names, pending);
    }

    /// Returns the error of a node that forbids a subscription.
    fn poll_feeds(
        &mut self,
        session: &mut Session,
        login: &Login,
        cx: &mut Context,
    ) -> Option<Vec<u8>> {
        let (Session { client, router }, mut denial) = (session, None);
        let marker = if client.reply.is_resp3() { b">" } else { b"*" };
        let output = self.pending.as_mut().map_or(&mut client.output, |it| &mut it.early);
        self.feeds.retain(|&id, feed| {
            let deliver =
                |message: &[u8]| [marker, &message[1..]].into_iter().for_each(|it| output.push(it));
            match feed.poll(cx, &mut router.scratch, login, self.publisher == Some(id), deliver) {
                Ok(is_whole) => self.is_lacking |= !is_whole,
                Err(Fault::Denied(error)) if feed.connection.is_open() => denial = Some(error),
                Err(fault) => {
                    router.nodes.note_fault(id, &fault);
                    self.is_lacking = true;
                    if let Fault::Denied(error) = fault {
                        denial = Some(error);
                    }
                    return false;
                }
            }
            feed.names.iter().any(|names| !names.is_empty())
        });
        denial
    }

    /// Answers the pending request, with `error` if there is one.
    fn conclude(&mut self, session: &mut Session, error: Option<&[u8]>) {
        let Some(Pending { kind, names, early, .. }) = self.pending.take() else { return };
        let reply = &mut session.client.reply;
        reply.raw(error.unwrap_or_default());
        for name in &names {
            if error.is_none() {
                self.confirm(reply, kind, true, Some(name));
            } else if !self.names[kind as usize].contains(name) {
                self.feeds.values_mut().for_each(|feed| feed.set(kind, name, false));
            }
        }
        if self.size > 0 {
            reply.raw(&early);
        }
        session.client.flush_reply();
        session.client.waker.wake_by_ref();
    }

    fn poll(&mut self, session: &mut Session, cx: &mut Context) {
        let login = session.feed_login();
        let revision = session.router.nodes.map.topology.revision;
        if self.revision != revision {
            self.arrange_all(session, &login);
        }
        let mut denial = self.poll_feeds(session, &login, cx);
        while denial.is_none() && self.is_lacking && self.retry.is_due(revision, cx) {
            self.arrange_all(session, &login);
            denial = self.poll_feeds(session, &login, cx);
        }
        let is_settled = !self.is_lacking && self.feeds.values().all(|feed| feed.asked.is_empty());
        let patience = session.router.options.hold_timeout;
        match (&self.pending, denial) {
            // As on a node, a client that loses the right to a subscription is closed.
            (None, Some(_)) => session.client.close(),
            (_, Some(error)) => self.conclude(session, Some(&error)),
            _ if is_settled => {
                self.retry.reset();
                self.conclude(session, None);
            }
            (Some(pending), _) if session.router.nodes.now - pending.since > patience => {
                let error = b"-CLUSTERDOWN No node takes the subscription now; `slotwise status` says why\r\n";
                self.conclude(session, Some(error));
            }
            // Looks at the clock again soon.
            (Some(_), _) => while !self.is_lacking && self.retry.is_due(revision, cx) {},
            (None, _) => {}
        }
    }
}

impl Session<'_> {
    fn feed_login(&self) -> Login {
        Login { is_resp3: true, ..self.client.pool.login.bare() }
    }

    /// SUBSCRIBE channel..., PSUBSCRIBE and SSUBSCRIBE
    pub fn subscribe(&mut self, kind: Kind, names: &[&[u8]]) {
        let (mut all, login) =
            (self.client.subscriptions.take().unwrap_or_default(), self.feed_login());
        names.iter().for_each(|name| all.arrange(kind, name, self, &login));
        let (names, since) =
            (names.iter().map(|name| name.to_vec()).collect(), self.router.nodes.now);
        all.pending = Some(Pending { kind, names, since, early: Buffer::default() });
        self.client.subscriptions = Some(all);
        self.client.waker.wake_by_ref();
    }

    /// UNSUBSCRIBE [channel...], PUNSUBSCRIBE and SUNSUBSCRIBE
    pub fn unsubscribe(&mut self, kind: Kind, names: &[&[u8]]) {
        let (mut all, reply) =
            (self.client.subscriptions.take().unwrap_or_default(), &mut self.client.reply);
        let names: Vec<_> = match names {
            [] => all.names[kind as usize].iter().cloned().collect(),
            _ => names.iter().map(|name| name.to_vec()).collect(),
        };
        if names.is_empty() {
            all.confirm(reply, kind, false, None);
        }
        for name in &names {
            all.confirm(reply, kind, false, Some(name));
            all.feeds.values_mut().for_each(|feed| feed.set(kind, name, false));
        }
        self.client.subscriptions = (all.size > 0).then_some(all);
        self.client.waker.wake_by_ref();
    }

    #[inline]
    pub(super) fn poll_subscriptions(&mut self, cx: &mut Context) {
        let Some(mut all) = self.client.subscriptions.take() else { return };
        all.poll(self, cx);
        self.router.awaiting_topology.insert(self.client.key);
        let is_behind =
            self.client.output.len() + all.size() > self.router.options.budgets.subscriber();
        self.client.subscriptions = (all.size > 0 || all.is_pending()).then_some(all);
        if is_behind {
            self.client.close_over_budget("--client-buffer", &mut self.router.stats);
        }
    }
}
