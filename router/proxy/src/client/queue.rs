//! A client's calls: sending them, hearing of them, and passing their replies on in order.

use std::mem;
use std::time::{Duration, Instant};

use foldhash::HashSet;
use slotwise_wire::command::CommandId;
use slotwise_wire::resp::ErrorCode;
use slotwise_wire::resp::routed::describe_sender;
use slotwise_wire::tracking::Mode;

use super::{AuthState, Client, Session};
use crate::Options;
use crate::call::{Bytes, Call, LinkEvent, LinkKind, State, Target, encode};
use crate::nodes::{CallId, EndpointId, LinkId, ReplyTimeout, Unavailable, Use};
use crate::router::{Router, Stats};
use crate::scripts::each_named;

/// The most requests of one client that are under way.
const WINDOW: usize = 256;
/// The size that a new client's replies are taken to have, so that it starts with a few calls.
pub const FIRST_GUESS: usize = 2 << 20;
/// A request beyond this would hold up a shared link, or break it by exceeding a node's limit.
const LARGEST_SHARED: usize = 1 << 20;
const BRIEF_PATIENCE: Duration = Duration::from_millis(250);
/// For a question that no other node could answer instead, to one that seems well.
const LONGER_PATIENCE: Duration = Duration::from_secs(2);
const ASKING: &[u8] = b"*1\r\n$6\r\nASKING\r\n";

const IN_DOUBT: &[u8] = b"-UNKNOWN The node was lost before it replied, so the outcome is \
    unknown: the command may or may not have run\r\n";

impl Client {
    /// Takes in what a link has to say about one of its calls.
    #[inline]
    pub fn handle_link_event(
        &mut self,
        sequence: u64,
        event: LinkEvent,
        now: Instant,
        options: &Options,
        stats: &mut Stats,
    ) {
        let index = (sequence - self.first) as usize;
        let call = &mut self.calls[index];
        let reply = match event {
            LinkEvent::Reply(reply) if !(call.is_blocked && is_redirection(reply)) => reply,
            LinkEvent::Blocked(request) => {
                self.call_bytes = self.call_bytes + request.len() - call.bytes.len();
                (call.bytes, call.held_since, call.is_blocked) = (request.into(), None, true);
                self.retry.reset();
                return self.waker.wake_by_ref();
            }
            LinkEvent::InDoubt if !(call.is_repeatable || call.is_blocked) => {
                stats.in_doubt += 1;
                tracing::debug!(client = %self.peer, "the node was lost before it answered a write");
                IN_DOUBT
            }
            LinkEvent::Denied(error) => {
                // Its password is no longer good. A client logs in anew when it reconnects.
                let is_barred = ErrorCode::of_reply(error) == Some(ErrorCode::WrongPass)
                    && call.link_kind != LinkKind::Brief;
                self.is_leaving |= is_barred && self.auth == AuthState::Authenticated;
                error
            }
            LinkEvent::Refused { .. } | LinkEvent::Reply(_) | LinkEvent::InDoubt => {
                call.state =
                    State::Held(if let LinkEvent::Refused { ask } = event { ask } else { None });
                call.held_since.get_or_insert(now);
                (self.in_flight, self.held, call.is_blocked) =
                    (self.in_flight - 1, self.held + 1, false);
                return self.waker.wake_by_ref();
            }
        };
        if call.held_since.is_some() {
            self.retry.reset();
        }
        self.in_flight -= 1;
        self.reply_size = reply.len().max(self.reply_size - self.reply_size / 8);
        if self.outstanding() > options.budgets.client {
            self.close_over_budget("--client-buffer", stats);
            return self.answer(index, &[]);
        }
        self.answer(index, reply);
        if index == 0 || self.in_flight == 0 || reply.len() > 4096 {
            self.waker.wake_by_ref();
        }
    }

    /// Gives a call its reply, which goes straight to the output if it is the next one due.
    #[inline]
    pub(super) fn answer(&mut self, index: usize, reply: &[u8]) {
        let call = &mut self.calls[index];
        self.call_bytes -= call.bytes.len();
        if index == 0 && !call.is_part {
            self.output.push(reply);
            self.pop();
        } else {
            self.call_bytes += reply.len();
            (call.bytes, call.state) = (Bytes::from_slice(reply), State::Answered);
        }
    }

    #[inline]
    fn pop(&mut self) -> Option<Call> {
        self.first += 1;
        self.calls.pop_front()
    }
}

/// What a node tells a blocked client when its keys, its slot or its shard go elsewhere.
fn is_redirection(reply: &[u8]) -> bool {
    ErrorCode::of_reply(reply).is_some_and(ErrorCode::is_transient)
}

impl Session<'_> {
    /// Whether the client's next request may be taken now.
    #[inline]
    pub(super) fn may_take(&mut self) -> bool {
        if self.router.drain.is_some_and(|drain| self.has_had_its_time(drain)) {
            return false;
        }
        let (client, router) = (&mut *self.client, &*self.router);
        if client.is_leaving || client.subscriptions.as_ref().is_some_and(|it| it.is_pending()) {
            return false;
        }
        let budget =
            if router.is_short_of_memory() { 0 } else { router.options.budgets.forwarding() };
        if client.calls.is_empty() {
            client.must_drain = false;
            return client.output.len() <= budget;
        }
        !client.must_drain
            && client.held == 0
            && (client.generation == router.nodes.generation || client.in_flight == 0)
            && client.calls.len() < WINDOW
            && client.outstanding() + client.in_flight * client.reply_size <= budget
    }

    /// Makes a call whose reply is the client's. False if it has to go alone, and cannot yet.
    #[inline]
    pub fn forward(&mut self, mut call: Call) -> bool {
        if !self.make_way(std::slice::from_mut(&mut call)) {
            return false;
        }
        self.enqueue(call);
        true
    }

    /// How many calls await their turn to be passed on.
    #[inline]
    pub fn call_count(&self) -> usize {
        self.client.calls.len()
    }

    /// Makes calls from whose replies `merge` writes the client's. False as for [`Self::forward`].
    pub fn gather(
        &mut self,
        calls: impl IntoIterator<Item = Call>,
        merge: impl FnOnce(&mut Session, &[Bytes]) + 'static,
    ) -> bool {
        let mut calls: Vec<_> = calls.into_iter().collect();
        if calls.is_empty() {
            let cause = self.router.obstacle().unwrap_or("The router knows of no shard yet".into());
            self.client.reply.error(format!("CLUSTERDOWN {cause}"));
        } else if self.make_way(&mut calls) {
            self.client.merges.push_back((calls.len(), Box::new(merge)));
            calls.into_iter().for_each(|call| self.enqueue(Call { is_part: true, ..call }));
        } else {
            return false;
        }
        true
    }

    /// Calls keep their order only on shared links, so the others neither follow nor lead any.
    #[inline]
    fn make_way(&mut self, calls: &mut [Call]) -> bool {
        for call in calls {
            match call.link_kind {
                LinkKind::Shared | LinkKind::Replica if call.bytes.len() <= LARGEST_SHARED => {
                    continue;
                }
                LinkKind::Shared | LinkKind::Replica => call.link_kind = LinkKind::Own,
                _ => {}
            }
            self.client.must_drain = true;
        }
        !self.client.must_drain || self.client.calls.is_empty()
    }

    #[inline]
    fn enqueue(&mut self, mut call: Call) {
        if let Some(tracking) = &self.client.tracking {
            call.is_caching_exception = tracking.tracker.exception && tracking.carries(&call);
        }
        self.client.call_bytes += call.bytes.len();
        self.client.calls.push_back(call);
        self.client.held += 1;
        self.send(self.client.calls.len() - 1);
    }

    /// Puts what has been written to [`Client::reply`] in its place.
    #[inline]
    pub fn finish_reply(&mut self) {
        let client = &mut *self.client;
        if client.reply.bytes.is_empty() {
            return;
        }
        if client.calls.is_empty() {
            return client.flush_reply();
        }
        let call =
            Call::new(Target::Any, CommandId::Ping.spec(), &mem::take(&mut client.reply.bytes));
        client.call_bytes += call.bytes.len();
        client.calls.push_back(Call { state: State::Answered, ..call });
    }

    pub(super) fn pass_on_replies(&mut self) {
        while let Some(call) =
            self.client.calls.front_mut().filter(|call| call.state == State::Answered)
        {
            if !call.is_part {
                self.client.call_bytes -= call.bytes.len();
                self.client.output.push(&call.bytes);
                self.client.pop();
                self.client.release_invalidations();
                continue;
            }
            self.client.parts.push(mem::take(&mut call.bytes));
            self.client.pop();
            let collected = self.client.parts.len();
            if let Some((_, merge)) =
                self.client.merges.pop_front_if(|(count, _)| *count == collected)
            {
                let parts = mem::take(&mut self.client.parts);
                self.client.call_bytes -= parts.iter().map(Bytes::len).sum::<usize>();
                merge(self, &parts);
                self.client.flush_reply();
            }
            self.client.release_invalidations();
        }
        if self.client.calls.is_empty() && self.client.calls.capacity() > WINDOW {
            self.client.calls.shrink_to(0);
        }
    }

    /// Sends a held call if it can. It stays in its place whatever happens.
    #[inline]
    pub(super) fn send(&mut self, index: usize) {
        let State::Held(ask) = self.client.calls[index].state else { return };
        let id = match self.link_for(index, ask) {
            Ok(id) => id,
            Err(unavailable) => return self.hold(index, unavailable),
        };
        let call = &self.client.calls[index];
        if call.names_scripts
            | call.is_caching_exception
            | self.router.nodes.links[id].wants_senders
        {
            self.send_preface(index, id);
        }
        let (client, nodes) = (&mut *self.client, &mut self.router.nodes);
        let (call, link) = (&mut client.calls[index], &mut nodes.links[id]);
        if ask.is_some() {
            link.carry(CallId::default(), ASKING, 0, nodes.now);
        }
        let call_id = CallId { client: client.key, sequence: client.first + index as u64 };
        link.carry(call_id, &call.bytes, call.preamble, nodes.now);
        call.state = State::Sent(id);
        if !call.is_repeatable {
            client.written.note(nodes.map.endpoint(link.endpoint).shard, nodes.map.topology.epoch);
        }
        (client.held, client.in_flight) = (client.held - 1, client.in_flight + 1);
        client.generation = nodes.generation;
        client.must_drain |= link.unsent() > self.router.options.budgets.node;
    }

    /// Sends what the node has to know for a call.
    fn send_preface(&mut self, index: usize, id: LinkId) {
        let (client, Router { nodes, scripts, .. }) = (&mut *self.client, &mut *self.router);
        let (call, link) = (&client.calls[index], &mut nodes.links[id]);
        if link.wants_senders {
            let describe = || {
                describe_sender(&client.peer.to_string(), &client.name, &client.library_name).into()
            };
            link.name_sender(client.sender.get_or_insert_with(describe), nodes.now);
        }
        if call.names_scripts && nodes.map.has_new_terms {
            // A client cannot make up for a `NOSCRIPT` in a transaction, of which the rest has run.
            let (is_transaction, mut handed) = (call.preamble > 0, HashSet::default());
            each_named(&call.bytes, |sha| {
                link.teach(scripts, sha, is_transaction && handed.insert(sha), nodes.now)
            });
        }
        if let Some(tracking) = client.tracking.as_ref().filter(|_| call.is_caching_exception) {
            let word = if tracking.tracker.mode == Mode::OptIn { "YES" } else { "NO" };
            link.carry(CallId::default(), &encode(&["CLIENT", "CACHING", word]), 0, nodes.now);
        }
    }

    /// The one link to a node on which it tracks keys for the client.
    pub fn tracked_link(
        &mut self,
        endpoint: EndpointId,
        link_kind: LinkKind,
    ) -> Result<LinkId, Unavailable> {
        let (client, nodes) = (&*self.client, &mut self.router.nodes);
        let tracking = client.tracking.as_ref().ok_or(Unavailable::ForLong)?;
        let id = nodes.shared_link(&tracking.pool, endpoint, false)?;
        let link = &mut nodes.links[id];
        link.guards_cache |= tracking.is_confirmed;
        link.reply_timeout = if link_kind == LinkKind::Blocking {
            ReplyTimeout::Endless
        } else {
            ReplyTimeout::Usual
        };
        Ok(id)
    }

    #[inline]
    fn link_for(&mut self, index: usize, ask: Option<EndpointId>) -> Result<LinkId, Unavailable> {
        let (client, nodes) = (&*self.client, &mut self.router.nodes);
        let Call { target, link_kind, held_since, .. } = client.calls[index];
        let endpoint = ask.map_or_else(|| nodes.resolve(target), Ok)?;
        let reply_timeout = match (link_kind, target) {
            (LinkKind::Watch | LinkKind::Watched, _) => {
                return self.watch_link(endpoint, link_kind);
            }
            _ if client.tracking.as_ref().is_some_and(|it| it.carries(&client.calls[index])) => {
                return self.tracked_link(endpoint, link_kind);
            }
            (LinkKind::Replica, Target::Slot(slot)) if held_since.is_none() => {
                let replicas = nodes.map.owner(slot).map_or(&[][..], |route| &route.replicas);
                let chosen = replicas.get(client.id as usize % replicas.len().max(1)).copied();
                let replica = chosen.and_then(|id| nodes.shared_link(&client.pool, id, true).ok());
                return replica
                    .map_or_else(|| nodes.shared_link(&client.pool, endpoint, false), Ok);
            }
            (LinkKind::Shared | LinkKind::Replica, _) => {
                return nodes.shared_link(&client.pool, endpoint, false);
            }
            (LinkKind::Own, _) => ReplyTimeout::Usual,
            (LinkKind::Blocking, _) => ReplyTimeout::Endless,
            (LinkKind::Brief, Target::Shard(_) | Target::Node(_))
                if nodes.map.endpoint(endpoint).is_healthy() =>
            {
                ReplyTimeout::Brief(LONGER_PATIENCE)
            }
            (LinkKind::Brief, _) => {
                let waited = held_since.map_or(Duration::ZERO, |since| nodes.now - since);
                ReplyTimeout::Brief(BRIEF_PATIENCE + waited)
            }
        };
        let pool = client.candidate.as_ref().unwrap_or(&client.pool);
        let id = nodes.own_link(pool, endpoint, Use::Lent)?;
        nodes.links[id].reply_timeout = reply_timeout;
        Ok(id)
    }
}

impl Client {
    pub(super) fn flush_reply(&mut self) {
        self.output.push(&self.reply.bytes);
        self.reply.bytes.clear();
        self.reply.bytes.shrink_to(1024);
    }
}
