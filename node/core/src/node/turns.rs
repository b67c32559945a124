//! A connection's turn: run a batch of its requests, and let the replies leave when they may.

use std::mem;
use std::rc::Rc;
use std::task::Waker;

use slotwise_engine::Error;
pub use slotwise_engine::db::PREFETCH_BATCH;
use slotwise_wire::resp::{Argv, Outlined, Parsed, ProtocolError, is_http};

use super::entrance::Dispatched;
use super::{Handle, Node, detours};
use crate::batch::{Batch, Prepared, Served};
use crate::cluster::Cluster;
use crate::observation::command_log::Excess;
use crate::platform::{Endpoints, Outlet};
use crate::session::{Closing, Kind, Session, SessionId, Suspension};

/// The most that one turn reads, so that other connections get theirs.
const READ_SIZE: usize = 32 * 1024;
/// The same for a client whose requests average more than `BULKY` bytes, and so are few.
const BULKY_READ_SIZE: usize = 256 * 1024;
const BULKY: u64 = 512;
/// A buffer that has grown beyond this is given up once it is empty.
const KEPT_CAPACITY: usize = 1 << 20;
/// The most unrun input and unread output of a client that has yet to authenticate.
const UNAUTHENTICATED_BUFFERS: usize = 1 << 20;
/// The most input that one turn runs, however much has piled up behind a suspended client.
const TURN: usize = 256 * 1024;
/// The output after which a turn ends. It leaves while it is still in the cache, and in bursts that
/// TCP does not stop to pace.
const TURN_OUTPUT: usize = 64 * 1024;
/// Longer replies are worth sending while they are still in the cache.
const SHORT: usize = 4096;
/// What a router's link may hold beyond the limit for one client.
const SHARED_INPUT: usize = 16 << 20;
const PROTECTED: &str = "DENIED This node is in protected mode: it has no password, so it serves \
    only its own machine. Start it with --requirepass, or with --protected-mode no on a network \
    that you trust.";

/// What a connection has received since its last turn.
pub enum Input<'a> {
    Nothing,
    /// With any requests at their start that have been parsed already.
    Bytes(&'a [u8], Outlined<'a>),
    /// The peer has stopped sending.
    Ended,
}

/// When the replies to a turn's requests leave, if nothing holds them.
#[derive(Clone, Copy, PartialEq)]
pub enum Replies {
    AtOnce,
    /// A write to a socket displaces the commands' code from the processor's caches. So among
    /// many short turns, it is quicker for all commands to run first.
    InNextTurn,
}

/// What a connection is to do after a turn.
#[derive(Clone, Copy)]
pub struct Turn {
    pub next: Next,
    /// The most that it may read for its next turn.
    pub read_size: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Next {
    /// Nothing until it is woken, or can read.
    Wait,
    /// Another turn without input, after the other connections have had theirs.
    Again,
    /// The session is gone.
    Close,
}

impl Turn {
    const fn without_input(next: Next) -> Turn {
        Turn { next, read_size: 0 }
    }
}

impl Handle {
    /// Lets the cache misses overlap of up to [`PREFETCH_BATCH`] connections that are about to take
    /// turns with these inputs. It expects them to be in the database that was used last.
    pub fn prefetch<'a>(&self, inputs: impl Iterator<Item = (&'a [u8], Outlined<'a>)>) {
        self.inspect(|node| Served::prefetch_firsts(&node.db, inputs));
    }

    /// `waker` is woken when the session needs another turn.
    #[inline]
    pub fn take_turn(&self, id: SessionId, waker: &Waker, input: Input, replies: Replies) -> Turn {
        self.for_connection(|node| {
            let Some(mut session) = node.sessions.check_out(id) else {
                return Turn::without_input(Next::Close);
            };
            session.waker.clone_from(waker);
            let turn = node.serve(&mut session, input, replies);
            match turn.next {
                Next::Close => node.remove_session(session),
                _ => node.sessions.check_in(session),
            }
            if node.client_memory.is_limited() {
                node.client_memory.heed(node.platform.system.used_memory(), &mut node.sessions);
            }
            turn
        })
    }
}

impl Node {
    /// Starts a session for a new connection, or gives the error with which it is to be closed.
    pub fn connect(
        &mut self,
        endpoints: Endpoints,
        outlet: Rc<dyn Outlet>,
    ) -> Result<SessionId, &'static str> {
        let mut session = self.sessions.open(Kind::Normal, Some(endpoints), Some(outlet));
        if endpoints.peer == Endpoints::UNIX {
            session.socket_path = Some(self.config.unixsocket.as_str().into());
        }
        self.acl.sign_out(&mut session);
        let is_exposed = self.config.protected_mode && session.authenticated && !session.is_local();
        if self.sessions.len() >= self.config.maxclients || is_exposed {
            self.stats.connections_rejected += 1;
            return Err(if is_exposed { PROTECTED } else { "ERR max number of clients reached" });
        }
        self.stats.connections_received += 1;
        let id = session.id;
        self.sessions.check_in(session);
        Ok(id)
    }

    /// Signs a new connection in as the first of these names that is a user who is switched on.
    pub fn sign_in_by_certificate(&mut self, id: SessionId, names: &[Vec<u8>]) {
        if let Some(session) = self.sessions.get_mut(id) {
            self.acl.sign_in_as_any(session, names);
        }
    }

    /// Forgets a checked-out session and everything that refers to it.
    pub(super) fn remove_session(&mut self, mut session: Box<Session>) {
        self.end_suspension(&mut session);
        self.reset_session(&mut session);
        self.replication.forget_session(session.id);
        if session.kind == Kind::Replica {
            self.heed_replicas();
        }
        self.sessions.remove(session);
        self.publish();
    }

    /// Ends a session's transaction, watches, subscriptions, tracking and monitoring.
    pub(super) fn reset_session(&mut self, session: &mut Session) {
        session.transaction = None;
        self.watchers.unwatch(session);
        self.subscriptions.unsubscribe_from_all(session);
        self.tracking.stop(session);
        self.monitors.remove(session);
    }

    fn serve(&mut self, session: &mut Session, input: Input, replies: Replies) -> Turn {
        if session.is_timed_out() {
            self.answer_timer(session);
        }
        let (received, outlined) = match input {
            Input::Bytes(bytes, outlined) => (bytes, outlined),
            Input::Nothing => Default::default(),
            Input::Ended => {
                // The command that is away cannot come back, so those behind it need not wait.
                if matches!(session.suspension, Some(Suspension::Detour)) {
                    session.resume();
                    self.run_input(session, &[], Outlined::default());
                }
                end_input(session);
                Default::default()
            }
        };
        self.stats.input_bytes += received.len() as u64;
        session.traffic.note_input(received);
        if session.closing == Closing::Now {
            return Turn::without_input(Next::Close);
        }
        // New requests alone leave the writes of other connections to be published with their own.
        if (received.is_empty() || session.unsent() > 0) && !self.release_replies(session) {
            session.input.extend_from_slice(received);
            session.has_backlog |= !received.is_empty();
            return Turn::without_input(Next::Wait);
        }
        let can_go_on = |session: &Session| session.has_backlog && session.is_runnable();
        if can_go_on(session) || (!received.is_empty() && session.closing == Closing::No) {
            self.sessions.trade_reply_buffer(session);
            self.run_input(session, received, outlined);
            // The other ready connections go first, so that one write and one fsync serve all.
            if self.has_unpublished()
                || (replies == Replies::InNextTurn && session.unsent() <= SHORT)
            {
                return Turn::without_input(Next::Again);
            }
            if !self.release_replies(session) {
                return Turn::without_input(Next::Wait);
            }
            self.sessions.trade_reply_buffer(session);
        }
        let has_more = can_go_on(session) || session.is_timed_out();
        match session.closing {
            Closing::No if has_more => Turn::without_input(Next::Again),
            // A router's requests wait in the router while one of them is held.
            Closing::No
                if session.has_backlog && session.input.len() > TURN && session.takes_notices() =>
            {
                Turn::without_input(Next::Wait)
            }
            Closing::No => Turn {
                next: Next::Wait,
                read_size: if session.is_bulky { BULKY_READ_SIZE } else { READ_SIZE },
            },
            Closing::AfterReply if session.unsent() > 0 => Turn::without_input(Next::Wait),
            Closing::AfterReply | Closing::Now => Turn::without_input(Next::Close),
        }
    }

    /// Writes what the outlet takes. False if the output may not leave yet.
    #[inline(always)]
    fn release_replies(&mut self, session: &mut Session) -> bool {
        self.publish();
        self.sessions.close_if_overflowed(session);
        if session.unsent() == 0 {
            return true;
        }
        if session.kind == Kind::Normal && !self.may_reply(session) {
            self.sessions.hold(session.id);
            return false;
        }
        self.sessions.send(session);
        if session.kind == Kind::Replica && !self.snapshots.is_empty() {
            // A full sync may be waiting for room.
            self.work.wake();
        }
        true
    }

    /// Replies wait for the disk, the lease and the replicas.
    #[inline]
    fn may_reply(&self, session: &mut Session) -> bool {
        self.aof.may_acknowledge(session.write_offset, self.config.appendfsync)
            && self.cluster.as_ref().is_none_or(|cluster| cluster.allows_reply(session))
    }

    /// Whether a session could use input beside a busy script.
    pub fn takes_input(&self, id: SessionId) -> bool {
        self.sessions
            .get(id)
            .is_some_and(|session| session.kind == Kind::Normal && session.is_runnable())
    }

    /// A turn beside a busy script. What it leaves undone is for the connection's next turn.
    pub fn take_direct_turn(&mut self, id: SessionId, input: Input) -> Next {
        self.publish();
        let Some(mut session) = self.sessions.check_out(id) else { return Next::Wait };
        match input {
            Input::Nothing => {}
            Input::Bytes(received, outlined) => {
                self.stats.input_bytes += received.len() as u64;
                session.traffic.note_input(received);
                self.run_input(&mut session, received, outlined);
                session.waker.wake_by_ref();
            }
            // The next read finds the end again.
            Input::Ended if session.has_backlog => {
                self.run_input(&mut session, &[], Outlined::default())
            }
            Input::Ended => end_input(&mut session),
        }
        let is_client = session.kind == Kind::Normal;
        let has_replies = is_client && session.unsent() > 0;
        if has_replies && session.closing != Closing::Now && self.may_reply(&mut session) {
            self.sessions.send_now(&mut session);
        }
        // Otherwise those that come and go would fill `maxclients`, and keep `SCRIPT KILL` out.
        let is_over = match session.closing {
            Closing::No => false,
            Closing::AfterReply => session.unsent() == 0,
            Closing::Now => true,
        };
        if is_client && is_over {
            self.remove_session(session);
            return Next::Close;
        }
        if session.closing != Closing::No {
            session.waker.wake_by_ref();
        }
        self.sessions.check_in(session);
        Next::Wait
    }

    /// Runs earlier input and then `received`, and keeps what is left over.
    fn run_input(&mut self, session: &mut Session, received: &[u8], outlined: Outlined) {
        if self.acl.must_authenticate(session)
            && session.input.len() + session.unsent() > UNAUTHENTICATED_BUFFERS
        {
            tracing::warn!(
                client = session.address(),
                "closing a client that sends on without a password"
            );
            return self.sessions.close_for_output(session);
        }
        let (before, written) = (self.stats.commands_processed, session.write_offset);
        let first_reply = session.reply.bytes.len();
        if session.detour.is_some() {
            session.input.extend_from_slice(received);
            if detours::advance(self, session) {
                self.run_backlog(session, &[]);
            }
        } else if self.cluster.is_some()
            && self.steering.concerns(session)
            && detours::redirect(self, session, received)
        {
            // It has been answered.
        } else if session.input.is_empty() {
            let used = self.run_requests(session, received, outlined);
            session.input.extend_from_slice(&received[used..]);
        } else {
            self.run_backlog(session, received);
        }
        if self.cluster.is_some() {
            let now = self.clock.now();
            if self.steering.concerns(session) {
                self.steering.attend(session, first_reply, now);
            }
            if session.routing.needs_lease {
                let has_written = session.write_offset != written;
                self.clients.activity_of(session).note_commands(now, has_written);
            }
        }
        if !received.is_empty() {
            let commands = self.stats.commands_processed.saturating_sub(before);
            session.is_bulky =
                session.is_runnable() && received.len() as u64 > BULKY * (commands + 1);
        }
        let queued = session.transaction.as_ref().map_or(0, |transaction| transaction.size());
        let allowance = if session.takes_notices() { SHARED_INPUT } else { 0 };
        let limit = self.config.client_query_buffer_limit.saturating_add(allowance);
        if session.input.len() + queued > limit {
            tracing::warn!(
                client = session.address(),
                limit,
                "closing a client that sent too much at once"
            );
            self.stats.input_limit_disconnections += 1;
            (session.input, session.transaction) = Default::default();
            // It would be taken for the reply to a command that is still waiting.
            if session.suspension.is_none() {
                self.reply_error(
                    session,
                    &"ERR The request is larger than client-query-buffer-limit".into(),
                );
            }
            session.close(Closing::AfterReply);
        }
    }

    fn run_backlog(&mut self, session: &mut Session, received: &[u8]) {
        let mut input = mem::take(&mut session.input);
        input.extend_from_slice(received);
        let used = self.run_requests(session, &input, Outlined::default());
        input.drain(..used);
        if !input.is_empty() || input.capacity() <= KEPT_CAPACITY {
            session.input = input;
        }
    }

    /// Runs the whole requests at the start of `input`, and returns the bytes that they took.
    pub(super) fn run_requests(
        &mut self,
        session: &mut Session,
        input: &[u8],
        mut outlined: Outlined,
    ) -> usize {
        session.parser.max_bulk = self.config.proto_max_bulk_len;
        let (mut argv, mut batch, mut used) = (Argv::new(), Batch::new(), 0);
        session.has_backlog = true;
        // What is left of the input is moved after each turn, so turns grow with it.
        let share = input.len() / 16;
        let enough = session.reply.bytes.len() + TURN_OUTPUT.max(share);
        self.sessions.bound_reply(session, enough);
        while session.is_runnable() && used < TURN.max(share) {
            let mut mode = self.mode_for(session);
            self.db.enter(mode);
            session.parser.is_unauthenticated = self.acl.must_authenticate(session);
            if session.parser.is_unauthenticated {
                outlined = Outlined::default();
            }
            let stop = self.served.prepare(
                &self.db,
                (&mut session.parser, &mut outlined),
                input,
                used,
                &mut argv,
                &mut batch,
            );
            session.last_active = self.clock.tick();
            self.cluster.iter_mut().for_each(Cluster::check_lease);
            for request in &batch {
                if !(session.is_runnable()
                    && session.reply.bytes.len() < enough
                    && self.dispatch(&mut mode, session, &argv[request.words.clone()], request)
                        == Dispatched::Answered)
                {
                    session.parser.rewind();
                    return used;
                }
                let size = (request.end - mem::replace(&mut used, request.end)) as u64;
                if size >= Excess::RequestBytes.threshold(&self.config)
                    && let Some(spec) = request.spec
                {
                    let command = (spec, &argv[request.words.clone()]);
                    self.log_excess(session, command, Excess::RequestBytes, size);
                }
            }
            match stop {
                Ok(Parsed::Request { .. }) => {}
                Ok(Parsed::Incomplete) => {
                    session.has_backlog = false;
                    break;
                }
                _ if !session.is_runnable() => break,
                Ok(Parsed::Inline { len, words }) => {
                    if self.run_inline(session, &words, len) == Dispatched::Answered {
                        used += len;
                    }
                }
                // The batch may have included the password, and with that the limits change.
                Err(_) if !batch.is_empty() => {}
                Err(error) => self.refuse_frame(session, error),
            }
        }
        used
    }

    #[cold]
    fn run_inline(&mut self, session: &mut Session, words: &[Vec<u8>], size: usize) -> Dispatched {
        let argv: Vec<_> = words.iter().map(Vec::as_slice).collect();
        if is_http(&argv) {
            tracing::warn!(client = session.address(), "closing a connection that speaks HTTP");
            session.close(Closing::Now);
            return Dispatched::Answered;
        }
        let spec = self.served.resolve(&argv).ok();
        let request = Prepared { words: 0..0, end: 0, spec, first_key: None };
        let dispatched = self.dispatch(&mut self.mode_for(session), session, &argv, &request);
        if let Some(spec) = spec.filter(|_| dispatched == Dispatched::Answered) {
            self.log_excess(session, (spec, &argv), Excess::RequestBytes, size as u64);
        }
        dispatched
    }

    #[cold]
    fn refuse_frame(&mut self, session: &mut Session, error: ProtocolError) {
        self.reply_error(session, &Error::new(format_args!("ERR {error}")));
        session.close(Closing::AfterReply);
    }
}

/// A peer that has only stopped sending still gets the replies that are ready.
fn end_input(session: &mut Session) {
    session.close(if session.suspension.is_some() { Closing::Now } else { Closing::AfterReply });
}
