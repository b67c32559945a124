//! A client with `CLIENT TRACKING` on.
//!
//! It has a link of its own to each primary that it uses, which carries all its calls, and the nodes
//! do the tracking. When such a link ends, or its node stops being a primary, the client is told
//! that everything may have changed.

use std::collections::VecDeque;
use std::rc::Rc;
use std::task::Context;

use slotwise_wire::colocation::Colocation;
use slotwise_wire::resp::Reply;
use slotwise_wire::tracking::{Mode, Tracker, write_broken_redirection, write_invalidation};

use super::resend::Retry;
use super::{Client, ClientKey, Clients, Session};
use crate::Options;
use crate::call::{Call, LinkKind, State, Target, encode};
use crate::nodes::{Nodes, Pool, Tracked};
use crate::router::Stats;

pub struct Tracking {
    pub tracker: Tracker,
    /// The client that has the id in `tracker.redirect`.
    pub recipient: Option<ClientKey>,
    /// The client has been told that tracking is on.
    pub is_confirmed: bool,
    pub pool: Rc<Pool>,
    /// Of the keys in its database.
    colocation: Colocation,
    /// Invalidations that must not overtake a reply, each with the sequence number of that call.
    delayed: VecDeque<(u64, Vec<u8>)>,
    delayed_bytes: usize,
    retry: Retry,
}

impl Tracking {
    pub fn size(&self) -> usize {
        let prefixes = self.pool.tracking.as_ref().map_or(0, |it| it.request.len());
        self.delayed_bytes + 2 * prefixes
    }

    /// Whether a call is about keys, and so goes on the client's own links.
    pub fn carries(&self, call: &Call) -> bool {
        match call.target {
            Target::Slot(_) | Target::Any => call.link_kind != LinkKind::Brief,
            Target::Shard(_) => call.link_kind == LinkKind::Shared,
            Target::Node(_) | Target::PubSub => false,
        }
    }
}

/// What a node is asked, where redirecting is left to the router and keys have their stored names.
fn request(tracker: &Tracker, colocation: &Colocation) -> Vec<u8> {
    let mut prefixes = tracker.prefixes.clone();
    for colocated in colocation.prefixes() {
        let plain = tracker.prefixes.iter().filter_map(|prefix| match prefix {
            _ if prefix.starts_with(colocated) => Some(&prefix[..]),
            _ => colocated.starts_with(prefix).then_some(colocated),
        });
        prefixes.extend(plain.map(|plain| [b"{", colocated, b"}", plain].concat()));
    }
    prefixes.sort();
    prefixes.dedup_by(|longer, shorter| longer.starts_with(shorter));
    let mut words: Vec<&[u8]> = vec![b"CLIENT", b"TRACKING", b"ON"];
    match tracker.mode {
        Mode::Default => {}
        Mode::OptIn => words.push(b"OPTIN"),
        Mode::OptOut => words.push(b"OPTOUT"),
        Mode::Broadcast => words.push(b"BCAST"),
    }
    words.extend(tracker.no_loop.then_some(&b"NOLOOP"[..]));
    words.extend(prefixes.iter().flat_map(|prefix| [&b"PREFIX"[..], prefix]));
    encode(&words)
}

/// Tells a client that a key has changed or, with `None`, that any may have.
pub fn invalidate(
    clients: &mut Clients,
    id: ClientKey,
    key: Option<&[u8]>,
    options: &Options,
    stats: &mut Stats,
) {
    let Some(Some(client)) = clients.get(id) else { return };
    let Some(tracking) = &client.tracking else { return };
    let key = key.map(|key| tracking.colocation.restore(key));
    let (redirect, recipient) = (tracking.tracker.redirect, tracking.recipient);
    let recipient = recipient.filter(|&it| clients.contains_key(it));
    let Some(Some(client)) = clients.get_mut(recipient.unwrap_or(id)) else { return };
    let mut push = Reply::new(client.reply.protocol);
    match redirect {
        Some(gone) if recipient.is_none() => write_broken_redirection(&mut push, gone),
        _ => {
            write_invalidation(&mut push, redirect.is_some() && client.subscriptions.is_some(), key)
        }
    }
    client.push_invalidation(push.bytes);
    if client.buffered() > options.budgets.client {
        client.close_over_budget("--client-buffer", stats);
    }
}

impl Client {
    /// A value that the client reads after its invalidation would stay in the cache for good.
    fn push_invalidation(&mut self, push: Vec<u8>) {
        let has_value = |call: &Call| call.state == State::Answered;
        let is_blocking = self.calls.front().is_some_and(|it| it.link_kind == LinkKind::Blocking);
        let latest = self.calls.iter().rposition(has_value);
        let is_merging = !self.parts.is_empty() && !is_blocking;
        match (&mut self.tracking, latest.or(is_merging.then_some(0))) {
            (Some(tracking), Some(index)) => {
                tracking.delayed_bytes += push.len();
                tracking.delayed.push_back((self.first + index as u64, push));
            }
            _ => self.output.push(&push),
        }
        self.waker.wake_by_ref();
    }

    /// Lets the invalidations go whose replies have gone.
    #[inline]
    pub(super) fn release_invalidations(&mut self) {
        let Some(tracking) = &mut self.tracking else { return };
        let is_blocking = self.calls.front().is_some_and(|it| it.link_kind == LinkKind::Blocking);
        let is_due = |(sequence, _): &mut (u64, _)| {
            *sequence < self.first && (self.parts.is_empty() || is_blocking)
        };
        while let Some((_, push)) = tracking.delayed.pop_front_if(is_due) {
            tracking.delayed_bytes -= push.len();
            self.output.push(&push);
        }
    }
}

impl Session<'_> {
    /// Makes the client's links match `tracker` and its login. No call may be under way.
    pub fn track(&mut self, tracker: Tracker, recipient: Option<ClientKey>) {
        let colocation = self.colocation().clone();
        let (request, login) = (request(&tracker, &colocation), &self.client.pool.login);
        let fits = |old: &&Tracking| {
            old.pool.login == *login && old.pool.tracking.iter().all(|it| it.request == request)
        };
        let pool = match self.client.tracking.as_deref().filter(fits) {
            Some(old) => Rc::clone(&old.pool),
            None => {
                let (client, is_broadcast) =
                    (self.client.key.into(), tracker.mode == Mode::Broadcast);
                let pool =
                    Pool::new(login.clone(), Some(Tracked { client, request, is_broadcast }));
                self.close_tracked_links();
                Rc::new(pool)
            }
        };
        self.client.tracking = Some(Box::new(Tracking {
            tracker,
            recipient,
            is_confirmed: self.client.tracking.is_some(),
            pool,
            colocation,
            delayed: VecDeque::new(),
            delayed_bytes: 0,
            retry: Retry::default(),
        }));
    }

    pub fn stop_tracking(&mut self) {
        self.close_tracked_links();
        let Some(tracking) = self.client.tracking.take() else { return };
        tracking.pool.tracking.iter().for_each(|it| it.client.set(ClientKey::default()));
    }

    fn close_tracked_links(&mut self) {
        let links = self.client.tracking.iter().flat_map(|it| it.pool.shared_links());
        links.for_each(|link| self.router.nodes.close(link));
    }

    /// Keeps a link to every primary for a client that is to hear of keys that it never read.
    #[inline]
    pub(super) fn keep_broadcasts_coming(&mut self, cx: &mut Context) {
        let Session { client, router } = self;
        let Some(tracking) = &mut client.tracking else { return };
        if tracking.tracker.mode != Mode::Broadcast {
            return;
        }
        router.awaiting_topology.insert(client.key);
        let (nodes, pool) = (&mut router.nodes, &tracking.pool);
        let lacking = |nodes: &Nodes| -> Vec<_> {
            let primaries = nodes.map.routes.iter().map(|route| route.primary);
            primaries.filter(|&id| !pool.has_link_to(id)).collect()
        };
        while !lacking(nodes).is_empty() && tracking.retry.is_due(nodes.map.topology.revision, cx) {
            for id in lacking(nodes) {
                nodes.shared_link(pool, id, false).ok();
            }
        }
    }
}
