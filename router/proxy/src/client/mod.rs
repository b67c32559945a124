//! A client: its buffers, its calls in order, and all that its commands have set up.

mod connection;
mod queue;
mod resend;
mod subscriptions;

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::rc::Rc;
use std::task::Waker;
use std::time::Instant;

use slotwise_transport::net::Socket;
use slotwise_wire::command::Spec;
use slotwise_wire::resp::{Reply, RequestParser};

pub use subscriptions::{Kind, Subscriptions};

use crate::buffer::Buffer;
use crate::call::{Bytes, Call};
use crate::commands::{Transaction, Watch, Written};
use crate::nodes::Pool;
use crate::router::{Router, Stats};

/// As on a node with default settings.
const LONGEST_ARGUMENT: usize = 512 << 20;

slotmap::new_key_type! { pub struct ClientKey; }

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
    pub reads_replicas: bool,
    /// When its blocking command is to give up.
    pub blocked_until: Option<Instant>,
    pub transaction: Option<Transaction>,
    pub watch: Option<Watch>,
    pub written: Written,
    pub subscriptions: Option<Box<Subscriptions>>,

    pub name: String,
    pub library_name: String,
    pub library_version: String,
    pub last_command: Option<&'static Spec>,
    pub created: Instant,
    pub last_active: Instant,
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
            parser: RequestParser::new(LONGEST_ARGUMENT),
            has_backlog: false,
            has_input_ended: false,
            reply: Reply::default(),
            output: Buffer::default(),
            is_leaving: false,
            is_gone: false,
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
            reads_replicas: false,
            blocked_until: None,
            transaction: None,
            watch: None,
            written: Written::default(),
            subscriptions: None,
            name: String::new(),
            library_name: String::new(),
            library_version: String::new(),
            last_command: None,
            created: now,
            last_active: now,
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

    pub fn buffered(&self) -> usize {
        let queued = self.transaction.as_ref().map_or(0, Transaction::size);
        let subscribed = self.subscriptions.as_ref().map_or(0, |it| it.size());
        let labels = self.name.len() + self.library_name.len() + self.library_version.len();
        self.outstanding() + self.input.len() + queued + subscribed + labels
    }

    /// The latest call whose reply is not in the output yet.
    #[inline]
    pub fn last_call(&self) -> Option<&Call> {
        self.calls.back()
    }

    pub fn is_blocked(&self) -> bool {
        self.calls.front().is_some_and(|call| call.is_blocked)
    }

    /// Closes it without another word.
    pub fn close(&mut self) {
        self.is_gone = true;
        self.waker.wake_by_ref();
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
