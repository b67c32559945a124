//! A client: its buffers, its calls in order, and all that its commands have set up.

mod connection;
mod farewell;
mod limits;
mod moving;
mod queue;
mod resend;
mod silence;
mod subscriptions;
mod tracking;

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::os::fd::AsRawFd;
use std::rc::Rc;
use std::task::Waker;
use std::time::Instant;

use slotwise_transport::net::Socket;
use slotwise_wire::command::Spec;
use slotwise_wire::resp::maintenance::Subscription;
use slotwise_wire::resp::{Reply, RequestParser};

pub use silence::ReplyMode;
pub use subscriptions::{Kind, Subscriptions};
pub use tracking::{Tracking, invalidate};

use self::farewell::Farewell;
use crate::buffer::Buffer;
use crate::call::{Bytes, Call, LinkKind, State};
use crate::commands::{Transaction, Watch, Written};
use crate::nodes::{LinkId, Pool};
use crate::router::{Router, Stats};

slotmap::new_key_type! { pub struct ClientKey; }

/// A client is out of its place during its own turn.
pub type Clients = slotmap::SlotMap<ClientKey, Option<Box<Client>>>;

/// A client during its turn.
pub struct Session<'a> {
    pub client: &'a mut Client,
    pub router: &'a mut Router,
}

/// Makes one reply, in [`Client::reply`], of the replies to several calls.
type Merge = Box<dyn FnOnce(&mut Session, &[Bytes])>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum AuthState {
    /// No node has been asked about it yet.
    Unknown,
    /// It needs to log in.
    Unauthenticated,
    Authenticated,
}

/// What a client's connection has carried.
#[derive(Default)]
pub struct Traffic {
    pub commands: u64,
    pub bytes_in: u64,
    pub bytes_out: u64,
}

pub struct Client {
    pub key: ClientKey,
    pub id: u64,
    pub peer: SocketAddr,
    socket: Socket,
    pub waker: Waker,

    /// Received, but not yet taken.
    input: Buffer,
    parser: RequestParser,
    /// Whether `input` may start with a whole request.
    has_backlog: bool,
    has_input_ended: bool,
    /// A reply of the router's own, while it is being written.
    pub reply: Reply,
    pub output: Buffer,
    /// Takes no more requests, and closes after its outstanding replies.
    pub is_leaving: bool,
    is_gone: bool,
    farewell: Farewell,
    /// Its `CLIENT MAINT_NOTIFICATIONS ON`, for as long as its connection can be swapped.
    pub movable: Option<Subscription>,
    /// Its share of [`Router::buffered`].
    pub counted: usize,

    /// Every call whose reply is not in `output` yet, in the order of the requests.
    calls: VecDeque<Call>,
    /// The sequence number of the first of them.
    first: u64,
    call_bytes: usize,
    in_flight: usize,
    held: usize,
    /// The [`Nodes::generation`](crate::nodes::Nodes::generation) of those in flight.
    generation: u64,
    /// Takes no more requests until `calls` is empty.
    pub must_drain: bool,
    /// A recent maximum, from which the size of the replies still to come is guessed.
    reply_size: usize,
    /// The number of parts and the merge for each such request in `calls`.
    merges: VecDeque<(usize, Merge)>,
    parts: Vec<Bytes>,
    retry: resend::Retry,

    pub pool: Rc<Pool>,
    /// The pool of the login that is being checked.
    pub candidate: Option<Rc<Pool>>,
    pub auth: AuthState,
    /// That of its next request. In a transaction it may not be its pool's.
    pub database: usize,
    pub reads_replicas: bool,
    pub reply_mode: ReplyMode,
    pub no_evict: bool,
    pub tracking: Option<Box<Tracking>>,
    /// When its blocking command is to give up.
    pub blocked_until: Option<Instant>,
    pub transaction: Option<Transaction>,
    pub watch: Option<Watch>,
    pub written: Written,
    pub subscriptions: Option<Box<Subscriptions>>,

    pub name: String,
    pub library_name: String,
    pub library_version: String,
    /// How the nodes' `HOTKEYS` name it, once one has asked.
    pub sender: Option<Rc<str>>,
    /// Sent `CLIENT CAPA redirect`.
    pub takes_redirect: bool,
    pub traffic: Traffic,
    pub last_command: Option<&'static Spec>,
    pub created: Instant,
    pub last_active: Instant,
    limits: limits::State,
}

impl Client {
    pub fn new(
        key: ClientKey,
        id: u64,
        socket: Socket,
        peer: SocketAddr,
        pool: Rc<Pool>,
    ) -> Client {
        let now = Instant::now();
        Client {
            key,
            id,
            peer,
            socket,
            waker: Waker::noop().clone(),
            input: Buffer::default(),
            parser: RequestParser::new(0),
            has_backlog: false,
            has_input_ended: false,
            reply: Reply::default(),
            output: Buffer::default(),
            is_leaving: false,
            is_gone: false,
            farewell: Farewell::NotYet,
            movable: None,
            counted: 0,
            calls: VecDeque::new(),
            first: 0,
            call_bytes: 0,
            in_flight: 0,
            held: 0,
            generation: 0,
            must_drain: false,
            reply_size: queue::FIRST_GUESS,
            merges: VecDeque::new(),
            parts: Vec::new(),
            retry: resend::Retry::default(),
            pool,
            candidate: None,
            auth: AuthState::Unknown,
            database: 0,
            reads_replicas: false,
            reply_mode: ReplyMode::On,
            no_evict: false,
            tracking: None,
            blocked_until: None,
            transaction: None,
            watch: None,
            written: Written::default(),
            subscriptions: None,
            name: String::new(),
            library_name: String::new(),
            library_version: String::new(),
            sender: None,
            takes_redirect: false,
            traffic: Traffic::default(),
            last_command: None,
            created: now,
            last_active: now,
            limits: limits::State::default(),
        }
    }

    /// The bytes of its requests under way and of its unread replies.
    #[inline]
    pub fn outstanding(&self) -> usize {
        self.call_bytes + self.output.len()
    }

    pub fn unparsed(&self) -> usize {
        self.input.len()
    }

    pub fn spare_input(&self) -> usize {
        self.input.spare()
    }

    pub fn buffered(&self) -> usize {
        let queued = self.transaction.as_ref().map_or(0, Transaction::size);
        let subscribed = self.subscriptions.as_ref().map_or(0, |it| it.size());
        let labels = self.name.len() + self.library_name.len() + self.library_version.len();
        self.outstanding()
            + self.input.len()
            + queued
            + subscribed
            + labels
            + self.tracking.as_ref().map_or(0, |it| it.size())
    }

    pub fn local_address(&self) -> String {
        self.socket.tcp().and_then(|it| it.local_addr()).map_or(String::new(), |it| it.to_string())
    }

    pub fn descriptor(&self) -> i32 {
        self.socket.tcp().map_or(-1, AsRawFd::as_raw_fd)
    }

    /// The latest call whose reply is not in the output yet.
    #[inline]
    pub fn last_call(&self) -> Option<&Call> {
        self.calls.back()
    }

    pub fn is_blocked(&self) -> bool {
        self.calls.front().is_some_and(|call| call.is_blocked)
    }

    /// The links on which a command of its waits, or is about to.
    pub fn blocking_links(&self) -> impl Iterator<Item = LinkId> {
        self.calls.iter().filter_map(|call| match (call.link_kind, call.state) {
            (LinkKind::Blocking, State::Sent(link)) => Some(link),
            _ => None,
        })
    }

    /// Closes it without another word.
    pub fn close(&mut self) {
        self.is_gone = true;
        self.waker.wake_by_ref();
    }

    /// For when the keys of its database have other slots now, which would strand what it has
    /// under way.
    pub fn close_if_bound_to_slots(&mut self) {
        let has_state = self.transaction.is_some() || self.watch.is_some();
        if has_state || self.tracking.is_some() || !self.calls.is_empty() {
            self.close();
        }
    }

    /// Closes it for having exceeded the budget that `option` sets.
    #[cold]
    pub fn close_over_budget(&mut self, option: &str, stats: &mut Stats) {
        if !self.is_gone {
            let (client, bytes) = (self.peer, self.buffered());
            tracing::warn!(%client, bytes, "closing a client to stay within {option}");
            stats.over_budget += 1;
            self.close();
        }
    }
}
