//! A client: its connection's buffers and all that its commands have set up.

mod connection;
mod direct;
mod listener;
mod registry;

use std::net::SocketAddr;
use std::pin::Pin;
use std::rc::Rc;
use std::task::Waker;
use std::time::Duration;

use slotwise_transport::net::Socket;
use slotwise_wire::command::Spec;
use slotwise_wire::resp::{Reply, RequestParser};
use tokio::time::Sleep;

pub use listener::{accept_clients, host_to_bind, listen, listen_for_http};
pub use registry::Clients;

use crate::acl::User;
use crate::blocking::Blocked;
use crate::clock::Moment;
use crate::cluster::{Passage, Routed};
use crate::pubsub::Subscribed;
use crate::replication::{Awaited, Handshake};
use crate::tracking::Tracker;
use crate::transaction::{Transaction, Watched};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ClientId(pub u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Normal,
    /// Receives our replication stream, and no replies.
    Replica,
    /// Brings our primary's stream or the append-only file, whose commands are never refused.
    Replay,
    /// Runs commands for a script or for the node itself.
    Internal,
}

/// Why a client's next command does not run yet.
pub enum Suspension {
    /// The command is still in the input, and is tried again after [`Clients::wake_held`].
    Held,
    Blocked(Blocked),
    /// In `WAIT` or `WAITAOF`.
    Awaiting(Awaited),
    /// Something else will call [`Client::resume_with`].
    Deferred,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Closing {
    No,
    AfterReply,
    Now,
}

/// `CLIENT REPLY`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReplyMode {
    On,
    Off,
    /// Silent for this many more commands, the running one included.
    Skip(u8),
}

pub struct Client {
    pub id: ClientId,
    pub kind: Kind,
    pub socket: Option<Socket>,
    /// The client's address and ours.
    pub addresses: Option<(SocketAddr, SocketAddr)>,
    /// Received, but not yet run.
    pub input: Vec<u8>,
    pub parser: RequestParser,
    /// Whether `input` may start with a whole request.
    pub has_backlog: bool,
    /// Its latest requests were large.
    is_bulky: bool,
    pub reply: Reply,
    /// How much of `reply` has left.
    pub sent: usize,
    pub reply_mode: ReplyMode,
    /// The replication offset at which its latest command ran.
    pub offset: u64,
    /// The replication offset after its latest write.
    pub write_offset: u64,
    pub database: usize,
    /// `None` may do anything: it is the node itself, its primary, or knows the cluster secret.
    pub user: Option<Rc<User>>,
    pub authenticated: bool,
    /// Sent `READONLY`.
    pub reads_replicas: bool,
    /// Sent `ASKING`, which lasts for one command or transaction.
    pub asking: bool,
    pub passage: Passage,
    /// Is a router's connection.
    pub routed: Option<Routed>,
    pub no_touch: bool,
    pub no_evict: bool,
    /// Is inside `EXEC`, where nothing blocks.
    pub in_exec: bool,
    pub monitoring: bool,
    pub suspension: Option<Suspension>,
    /// `CLIENT REPLY` had silenced the command that was last suspended.
    pub waits_silently: bool,
    /// Ends the suspension.
    pub timer: Option<Pin<Box<Sleep>>>,
    pub closing: Closing,
    /// Why a replayed command has failed.
    pub failure: Option<slotwise_engine::Error>,
    pub transaction: Option<Transaction>,
    pub watched: Vec<Watched>,
    pub subscribed: Subscribed,
    pub tracker: Option<Tracker>,
    pub handshake: Handshake,
    pub name: String,
    pub library_name: String,
    pub library_version: String,
    pub last_command: Option<&'static Spec>,
    pub created: Moment,
    pub last_active: Moment,
    pub above_soft_limit_since: Option<Moment>,
    pub waker: Waker,
}

impl Client {
    pub fn new(id: ClientId, kind: Kind) -> Client {
        let now = Moment::now();
        Client {
            id,
            kind,
            socket: None,
            addresses: None,
            input: Vec::new(),
            parser: RequestParser::new(u32::MAX as usize - 64),
            has_backlog: false,
            is_bulky: false,
            reply: Reply::default(),
            sent: 0,
            reply_mode: ReplyMode::On,
            offset: 0,
            write_offset: 0,
            database: 0,
            user: None,
            authenticated: true,
            reads_replicas: false,
            asking: false,
            passage: Passage::default(),
            routed: None,
            no_touch: false,
            no_evict: false,
            in_exec: false,
            monitoring: false,
            suspension: None,
            waits_silently: false,
            timer: None,
            closing: Closing::No,
            failure: None,
            transaction: None,
            watched: Vec::new(),
            subscribed: Subscribed::default(),
            tracker: None,
            handshake: Handshake::default(),
            name: String::new(),
            library_name: String::new(),
            library_version: String::new(),
            last_command: None,
            created: now,
            last_active: now,
            above_soft_limit_since: None,
            waker: Waker::noop().clone(),
        }
    }

    /// A client without a connection, for commands that the node runs itself.
    pub fn internal() -> Client {
        Client::new(ClientId(0), Kind::Internal)
    }

    /// The bytes of output that have not left.
    #[inline]
    pub fn unsent(&self) -> usize {
        self.reply.bytes.len() - self.sent
    }

    #[inline]
    pub fn may_block(&self) -> bool {
        self.kind == Kind::Normal && !self.in_exec
    }

    pub fn is_local(&self) -> bool {
        self.addresses.is_none_or(|(peer, _)| peer.ip().to_canonical().is_loopback())
    }

    pub fn address(&self) -> String {
        self.addresses.map(|(peer, _)| peer.to_string()).unwrap_or_default()
    }

    pub fn suspend(&mut self, suspension: Suspension, timeout: Option<Duration>) {
        self.suspension = Some(suspension);
        self.waits_silently = self.reply_mode != ReplyMode::On;
        self.timer = timeout.map(|timeout| Box::pin(tokio::time::sleep(timeout)));
    }

    /// Lets the client go on with its next command, and sends what has been written to it.
    pub fn resume(&mut self) -> Option<Suspension> {
        self.timer = None;
        self.waker.wake_by_ref();
        self.suspension.take()
    }

    /// Ends a deferred command with the reply that `answer` writes, if the client wants one.
    pub fn resume_with(&mut self, answer: impl FnOnce(&mut Reply)) {
        if !self.waits_silently {
            answer(&mut self.reply);
        }
        self.resume();
    }

    pub fn close(&mut self, closing: Closing) {
        self.closing = self.closing.max(closing);
        self.waker.wake_by_ref();
    }
}
