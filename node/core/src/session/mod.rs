//! A session: all that a client's commands have set up, and the replies that have yet to leave.

mod activity;
mod describe;
mod modes;
mod output;
mod registry;
mod steered;
mod transaction;

use std::future::poll_fn;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};

use slotwise_engine::Error;
use slotwise_wire::command::Spec;
use slotwise_wire::resp::routed::BLOCKED;
use slotwise_wire::resp::{Reply, RequestParser};
use slotwise_wire::tracking::Tracker;

pub use activity::Activity;
pub use modes::{
    Awaited, Blocked, Caller, Fetch, Handshake, ReplyMode, Routed, Routing, Subscribed, Suspension,
    Topic, Traffic, Watch, Watched,
};
pub use registry::Sessions;
pub use steered::{Detour, Stage, Steered};
pub use transaction::{Queued, Transaction, is_queued};

use crate::config::{LONGEST_ARGUMENT, Permission};
use crate::offset::Offset;
use crate::platform::{Endpoints, Moment, Outlet, Task};
use crate::user::User;

/// A client's commands wait while this much of its output does.
const OUTPUT_BACKLOG: usize = 32 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SessionId(pub u64);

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

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Closing {
    No,
    AfterReply,
    Now,
}

pub struct Session {
    pub id: SessionId,
    pub kind: Kind,
    outlet: Option<Rc<dyn Outlet>>,
    pub endpoints: Option<Endpoints>,
    /// The Unix socket that it came by.
    pub socket_path: Option<Box<str>>,
    /// Received, but not yet run.
    pub input: Vec<u8>,
    pub parser: RequestParser,
    /// Whether `input` may start with a whole request.
    pub has_backlog: bool,
    /// Its latest requests were large.
    pub is_bulky: bool,
    pub reply: Reply,
    /// How much of `reply` has left.
    sent: usize,
    pub reply_mode: ReplyMode,
    /// The replication offset at which its latest command ran.
    pub offset: Offset,
    /// The replication offset after its latest write.
    pub write_offset: Offset,
    pub database: usize,
    /// `None` may do anything: it is the node itself, its primary, or knows the cluster secret.
    pub user: Option<Rc<User>>,
    pub authenticated: bool,
    /// Sent `READONLY`.
    pub reads_replicas: bool,
    /// It has sent `READWRITE`, and so is redirected even where Sentinel clients are not.
    pub wants_redirection: bool,
    /// Sent `ASKING`, which lasts for one command or transaction.
    pub asking: bool,
    pub routing: Routing,
    pub steered: Steered,
    pub detour: Option<Box<Detour>>,
    /// Its client's, once that has been looked up by its names.
    pub activity: Option<Rc<Activity>>,
    /// How `HOTKEYS` names its client, once that has been needed or a router has said.
    pub sender: Option<Rc<[u8]>>,
    pub traffic: Traffic,
    /// Sent `CLIENT CAPA redirect`.
    pub takes_redirect: bool,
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
    timer: Option<Task>,
    pub closing: Closing,
    /// Why a replayed command has failed.
    pub failure: Option<Error>,
    pub transaction: Option<Transaction>,
    pub watch: Option<Watch>,
    pub subscribed: Subscribed,
    pub tracker: Option<Tracker>,
    pub handshake: Handshake,
    pub name: String,
    pub library_name: String,
    pub library_version: String,
    pub last_command: Option<&'static Spec>,
    pub created: Moment,
    pub last_active: Moment,
    above_soft_limit_since: Option<Moment>,
    pub waker: Waker,
}

impl Session {
    pub fn new(id: SessionId, kind: Kind, now: Moment) -> Session {
        Session {
            id,
            kind,
            outlet: None,
            endpoints: None,
            socket_path: None,
            input: Vec::new(),
            parser: RequestParser::new(LONGEST_ARGUMENT),
            has_backlog: false,
            is_bulky: false,
            reply: Reply::default(),
            sent: 0,
            reply_mode: ReplyMode::On,
            offset: Offset::ZERO,
            write_offset: Offset::ZERO,
            database: 0,
            user: None,
            authenticated: true,
            reads_replicas: false,
            wants_redirection: false,
            asking: false,
            routing: Routing::default(),
            steered: Steered::default(),
            detour: None,
            activity: None,
            sender: None,
            traffic: Traffic::default(),
            takes_redirect: false,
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
            watch: None,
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

    /// A session without a connection, for commands that the node runs itself.
    pub fn internal(kind: Kind) -> Session {
        Session::new(SessionId(0), kind, Moment::default())
    }

    #[inline]
    pub fn may_block(&self) -> bool {
        self.kind == Kind::Normal && !self.in_exec
    }

    #[inline]
    pub fn is_runnable(&self) -> bool {
        self.suspension.is_none()
            && self.closing == Closing::No
            && (self.unsent() < OUTPUT_BACKLOG || self.kind != Kind::Normal)
    }

    /// Whether it is a router's, and that router applies the limits on clients itself.
    #[inline]
    pub fn takes_notices(&self) -> bool {
        self.routed.as_ref().is_some_and(|routed| routed.takes_notices)
    }

    pub fn is_blocked(&self) -> bool {
        matches!(self.suspension, Some(Suspension::Blocked(_) | Suspension::Awaiting(_)))
    }

    /// To be called when it has said more about itself.
    pub fn reintroduce(&mut self) {
        (self.activity, self.steered.attended) = (None, 0);
        // A router's `HELLO` is not about the client that it has named.
        if self.routed.is_none() {
            self.sender = None;
        }
    }

    pub fn is_local(&self) -> bool {
        self.endpoints.is_none_or(|it| it.peer.ip().to_canonical().is_loopback())
    }

    pub fn has_permission(&self, permission: Permission) -> bool {
        permission == Permission::Anybody || (permission == Permission::Local && self.is_local())
    }

    /// `timer` ends the suspension, if nothing else has.
    pub fn suspend(&mut self, suspension: Suspension, timer: Option<Task>) {
        (self.suspension, self.timer) = (Some(suspension), timer);
        self.waits_silently = self.reply_mode != ReplyMode::On;
    }

    /// The session is woken to start it.
    pub fn set_timer(&mut self, timer: Option<Task>) {
        self.timer = timer;
        self.waker.wake_by_ref();
    }

    pub fn has_timer(&self) -> bool {
        self.timer.is_some()
    }

    /// If not, the session is woken when it is.
    #[inline]
    pub fn is_timed_out(&mut self) -> bool {
        let Some(timer) = &mut self.timer else { return false };
        let is_over = timer.as_mut().poll(&mut Context::from_waker(&self.waker)).is_ready();
        if is_over {
            // A future that has ended must not be polled again.
            self.timer = Some(Box::pin(poll_fn(|_| Poll::Ready(()))));
        }
        is_over
    }

    /// A router takes a waiting command off its shared connection.
    pub fn tell_router_of_wait(&mut self, argv: &[impl AsRef<[u8]>]) {
        if self.routed.is_some() {
            self.reply.raw(BLOCKED);
            self.reply.bulks(argv);
        }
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
