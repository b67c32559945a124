//! A link: a connection that carries calls, and knows whose each reply is.

use std::collections::VecDeque;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};
use std::time::Instant;

use foldhash::HashSet;
use slotwise_wire::resp::ErrorCode;
use slotwise_wire::resp::routed::{BLOCKED, Notice, REFUSED};

use super::{Connection, EndpointId, Fault, LinkId, Nodes, Pool};
use crate::buffer::WRITE_SIZE;
use crate::call::LinkEvent;
use crate::client::{ClientKey, invalidate};
use crate::frames::is_error;
use crate::router::Router;
use crate::scripts::{Scripts, Sha};

/// Names a call. The default one belongs to nobody, so its reply is dropped.
#[derive(Clone, Copy, Default)]
pub struct CallId {
    pub client: ClientKey,
    pub sequence: u64,
}

struct Awaited {
    call_id: CallId,
    /// Replies that come first, and are not passed on.
    preamble: u32,
    /// Where the request ends in all that the link has carried.
    end: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Use {
    /// Holds this place in its pool.
    Shared(usize),
    /// Carries one call, and is then free again.
    Lent,
    /// Stays with one client until that gives it back.
    Kept,
    Free,
    /// Takes no more calls, and closes once it has no reply to wait for or falls silent.
    Retired,
}

pub struct Link {
    connection: Connection,
    pub endpoint: EndpointId,
    pub pool: Rc<Pool>,
    pub usage: Use,
    awaited: VecDeque<Awaited>,
    carried: u64,
    /// How much of that the node may have received.
    offered: u64,
    /// Where the latest fence ends.
    fenced_at: u64,
    /// The next reply is the error of a command that did not run.
    is_refusing: bool,
    /// Why a transaction will be discarded.
    queueing_error: Vec<u8>,
    /// When it last heard something, or began to wait.
    pub quiet_since: Instant,
    pub reply_timeout: ReplyTimeout,
    /// The scripts that its node was handed on it, in this era.
    scripts: (u64, HashSet<Sha>),
    /// Its client may have cached something whose changes only this link reports.
    pub guards_cache: bool,
    /// Its node wants to know whose each command is.
    pub wants_senders: bool,
    /// The one that it has named last.
    sender: Option<Rc<str>>,
    /// It closes once nobody needs it, instead of serving again.
    is_spent: bool,
    has_finished_sending: bool,
    is_abandoned: bool,
    waker: Waker,
}

/// How long a link waits in silence for a reply.
#[derive(Clone, Copy)]
pub enum ReplyTimeout {
    /// The hold timeout.
    Usual,
    /// Running out of this does not count against the node.
    Brief(std::time::Duration),
    Endless,
}

impl Link {
    pub fn new(
        connection: Connection,
        endpoint: EndpointId,
        pool: Rc<Pool>,
        usage: Use,
        now: Instant,
    ) -> Link {
        Link {
            connection,
            endpoint,
            pool,
            usage,
            awaited: VecDeque::new(),
            carried: 0,
            offered: 0,
            fenced_at: 0,
            is_refusing: false,
            queueing_error: Vec::new(),
            quiet_since: now,
            reply_timeout: ReplyTimeout::Usual,
            scripts: Default::default(),
            guards_cache: false,
            wants_senders: false,
            sender: None,
            is_spent: false,
            has_finished_sending: false,
            is_abandoned: false,
            waker: Waker::noop().clone(),
        }
    }

    /// Queues a request, which leaves when the other ready clients have had their turn.
    #[inline]
    pub fn carry(&mut self, call_id: CallId, request: &[u8], preamble: u32, now: Instant) {
        if self.connection.output.is_empty() {
            self.waker.wake_by_ref();
        }
        if self.awaited.is_empty() {
            self.quiet_since = now;
        }
        self.connection.output.push(request);
        self.carried += request.len() as u64;
        self.awaited.push_back(Awaited { call_id, preamble, end: self.carried });
    }

    pub fn unsent(&self) -> usize {
        self.connection.output.len()
    }

    pub fn is_open(&self) -> bool {
        self.connection.is_open()
    }

    pub fn is_idle(&self) -> bool {
        self.awaited.is_empty()
    }

    pub fn id_on_node(&self) -> i64 {
        self.connection.id_on_node
    }

    /// Whether it stays with one client.
    pub fn may_watch(&self) -> bool {
        self.usage == Use::Kept || (self.pool.tracking.is_some() && self.usage != Use::Retired)
    }

    pub fn ask_for_notices(&mut self, now: Instant) {
        if self.usage != Use::Retired {
            self.carry(CallId::default(), &self.pool.login.terms(&[b"NOTICES"]), 0, now);
        }
    }

    /// Tells the node whose the next commands are, unless it knows.
    pub fn name_sender(&mut self, sender: &Rc<str>, now: Instant) {
        if self.sender.as_ref() != Some(sender) {
            self.sender = Some(Rc::clone(sender));
            let terms = self.pool.login.terms(&[b"SENDER", sender.as_bytes()]);
            self.carry(CallId::default(), &terms, 0, now);
        }
    }

    /// Hands the node a script, unless it is known to have it and `insists` is false.
    pub fn teach(&mut self, scripts: &mut Scripts, sha: Sha, insists: bool, now: Instant) {
        if self.scripts.0 != scripts.era() {
            self.scripts = (scripts.era(), HashSet::default());
        }
        if let Some(source) = scripts.source(&sha)
            && (self.scripts.1.insert(sha) || insists)
        {
            self.carry(CallId::default(), &self.pool.login.terms(&[b"SCRIPT", source]), 0, now);
        }
    }

    pub fn is_spent(&self) -> bool {
        self.is_spent
    }

    pub fn spend(&mut self) {
        self.is_spent = true;
        self.waker.wake_by_ref();
    }

    /// Has the node drop the command that is blocked on it, unless that has its reply. Unlike
    /// `CLIENT UNBLOCK`, this takes no permission.
    pub fn finish_sending(&mut self) {
        self.has_finished_sending = true;
        self.spend();
    }

    /// Has its task close it.
    pub fn abandon(&mut self) {
        self.is_abandoned = true;
        self.waker.wake_by_ref();
    }

    fn send(&mut self, cx: &mut Context) -> Result<(), Fault> {
        if self.has_finished_sending {
            self.connection.send_end(cx);
            return Ok(());
        }
        let outcome = self.connection.send(cx);
        if self.connection.is_open() {
            // Part of a write that is still pending may have left, if it is encrypted.
            let pending = if outcome.is_ok() { WRITE_SIZE } else { 0 };
            let kept = self.unsent().saturating_sub(pending);
            self.offered = self.offered.max(self.carried - kept as u64);
        }
        outcome
    }
}

impl Router {
    pub fn poll_link(&mut self, id: LinkId, cx: &mut Context) -> Poll<()> {
        self.nodes.now = Instant::now();
        let Err(fault) = self.take_link_turn(id, cx) else { return Poll::Pending };
        let link = self.nodes.remove(id, &fault);
        tracing::debug!(
            node = %self.nodes.map.endpoint(link.endpoint).address,
            unanswered = link.awaited.len(),
            "a link has ended: {fault}"
        );
        if let Some(tracked) = &link.pool.tracking {
            if link.guards_cache || (tracked.is_broadcast && link.is_open()) {
                invalidate(
                    &mut self.clients,
                    tracked.client.get(),
                    None,
                    &self.options,
                    &mut self.stats,
                );
            }
            // It may need another link. If it is denied one, it must not go on trusting its cache.
            if let Some(Some(client)) = self.clients.get_mut(tracked.client.get()) {
                client.is_leaving |= tracked.is_broadcast
                    && matches!(fault, Fault::Denied(_))
                    && link.awaited.iter().all(|it| it.call_id.client != client.key)
                    && client.tracking.as_ref().is_some_and(|tracking| tracking.is_confirmed);
                client.waker.wake_by_ref();
            }
        }
        for Awaited { call_id, end, .. } in link.awaited {
            let event = match &fault {
                Fault::Denied(error) => LinkEvent::Denied(error),
                _ if end <= link.offered => LinkEvent::InDoubt,
                _ => LinkEvent::Refused { ask: None },
            };
            if let Some(Some(client)) = self.clients.get_mut(call_id.client) {
                client.handle_link_event(
                    call_id.sequence,
                    event,
                    self.nodes.now,
                    &self.options,
                    &mut self.stats,
                );
            }
        }
        Poll::Ready(())
    }

    /// Reads before it writes, so that as little as possible is sent to a node that has just died.
    fn take_link_turn(&mut self, id: LinkId, cx: &mut Context) -> Result<(), Fault> {
        let Router { nodes, clients, options, stats, scratch, .. } = self;
        let Nodes { links, map, now, limits, .. } = nodes;
        let link = &mut links[id];
        if link.is_abandoned {
            return Err(Fault::Closed);
        }
        link.waker.clone_from(cx.waker());
        let (was_open, mut needs_fence, mut needs_topology) = (link.is_open(), false, false);
        let has_heard = link.connection.receive(cx, scratch, |reply| {
            if reply[0] == b'>'
                && let Some(notice) = Notice::parse(reply)
            {
                match (notice, &link.pool.tracking) {
                    (Notice::Limits(stated), _) => *limits = stated,
                    (Notice::WantsSenders(is_on), _) => {
                        (link.wants_senders, link.sender) = (is_on, None)
                    }
                    (Notice::Invalidation(key), Some(tracked)) => {
                        invalidate(clients, tracked.client.get(), key, options, stats)
                    }
                    _ => {}
                }
                return;
            }
            let Some(awaited) = link.awaited.front_mut() else { return };
            let (call_id, abort);
            let event = if reply[0] == b'>' {
                call_id = awaited.call_id;
                link.is_refusing = reply == REFUSED;
                let Some(request) = reply.strip_prefix(BLOCKED) else { return };
                LinkEvent::Blocked(request)
            } else if awaited.preamble > 0 {
                awaited.preamble -= 1;
                if is_error(reply) && link.queueing_error.is_empty() {
                    link.queueing_error = reply[1..].to_vec();
                }
                return;
            } else {
                let end = awaited.end;
                call_id = awaited.call_id;
                link.awaited.pop_front();
                if is_error(reply) {
                    let cause = std::mem::take(&mut link.queueing_error);
                    if std::mem::take(&mut link.is_refusing) {
                        let ask = map.asked(reply);
                        tracing::debug!(
                            node = %map.endpoint(link.endpoint).address,
                            "a request will be sent again: {}",
                            reply[1..].trim_ascii_end().escape_ascii()
                        );
                        needs_fence |= end > link.fenced_at;
                        needs_topology |= ask.is_none();
                        LinkEvent::Refused { ask }
                    } else if !cause.is_empty()
                        && ErrorCode::of_reply(reply) == Some(ErrorCode::ExecAbort)
                    {
                        abort =
                            [b"-EXECABORT Transaction discarded because of: ", &cause[..]].concat();
                        LinkEvent::Reply(&abort)
                    } else {
                        if reply.starts_with(b"-NOSCRIPT") {
                            link.scripts.1.clear();
                        }
                        LinkEvent::Reply(reply)
                    }
                } else {
                    link.queueing_error.clear();
                    LinkEvent::Reply(reply)
                }
            };
            if let Some(Some(client)) = clients.get_mut(call_id.client) {
                client.handle_link_event(call_id.sequence, event, *now, options, stats);
            }
        })?;
        let (endpoint, usage) = (link.endpoint, link.usage);
        if has_heard {
            link.quiet_since = *now;
        }
        if has_heard || link.is_open() != was_open {
            map.endpoints[endpoint as usize].failing_since = None;
        }
        // Changes before now went unreported.
        if link.is_open() != was_open
            && let Some(tracked) = link.pool.tracking.as_ref().filter(|it| it.is_broadcast)
            && let Some(Some(client)) = clients.get(tracked.client.get())
            && client.tracking.as_ref().is_some_and(|tracking| tracking.is_confirmed)
        {
            invalidate(clients, tracked.client.get(), None, options, stats);
        }
        if needs_fence {
            link.carry(CallId::default(), &link.pool.login.fence(), 0, *now);
            link.fenced_at = link.carried;
        }
        link.send(cx)?;
        match usage {
            // Calls from before the fence may yet turn out to be refused; none may overtake them.
            Use::Shared(_) if needs_fence => nodes.generation += 1,
            Use::Shared(_) | Use::Lent | Use::Free if link.is_spent && link.is_idle() => {
                return Err(Fault::Closed);
            }
            Use::Lent if link.is_idle() => nodes.free(id),
            Use::Retired if link.is_idle() && link.is_open() => return Err(Fault::Closed),
            _ => {}
        }
        if needs_topology {
            nodes.refresh_topology(endpoint);
        }
        Ok(())
    }
}
