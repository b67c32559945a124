//! What each part of the node remembers about one session.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::rc::Rc;

use slotwise_engine::Wait;
use slotwise_topology::Process;
use slotwise_wire::colocation::Colocation;
use slotwise_wire::command::Spec;

use crate::offset::Offset;
use crate::platform::Moment;

/// Why a client's next command does not run yet.
pub enum Suspension {
    /// The command is still in the input, and is tried again after `Sessions::wake_held`.
    Held,
    Blocked(Blocked),
    /// In `WAIT` or `WAITAOF`.
    Awaiting(Awaited),
    /// Something else will call `Session::resume_with`.
    Deferred,
    /// An earlier command is on its way back.
    Detour,
}

/// `CLIENT REPLY`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReplyMode {
    On,
    Off,
    /// Silent for this many more commands, the running one included.
    Skip(u8),
}

/// Decides which of a node's addresses a session is sent to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Caller {
    Ipv4,
    Ipv6,
    Router,
}

/// A blocked command.
pub struct Blocked {
    pub caller: Caller,
    pub spec: &'static Spec,
    pub words: Vec<Vec<u8>>,
    pub database: usize,
    pub wait: Wait,
    pub was_asking: bool,
    /// The keys that it reads are to be remembered for its cache.
    pub is_tracked: bool,
}

impl Blocked {
    pub fn argv(&self) -> Vec<&[u8]> {
        self.words.iter().map(Vec::as_slice).collect()
    }
}

/// What `WAIT` or `WAITAOF` waits for.
#[derive(Clone, Copy)]
pub struct Awaited {
    pub offset: Offset,
    pub replicas: i64,
    /// For `WAITAOF`: whether this node's own file counts too.
    pub on_disk: Option<bool>,
}

/// What a client has said with `REPLCONF` before asking for the stream.
#[derive(Clone, Default)]
pub struct Handshake {
    pub ip: Option<String>,
    pub port: u16,
    /// Which process of a cluster it is.
    pub process: Option<Process>,
    /// Understands a snapshot that ends in a marker.
    pub takes_marker: bool,
    /// Understands commands between the pieces of a snapshot.
    pub takes_interleaving: bool,
    /// Wants a snapshot and no commands.
    pub snapshot_only: bool,
    /// Wants that snapshot without the keys.
    pub functions_only: bool,
    /// Copies the data elsewhere, and is no replica that could take over.
    pub is_observer: bool,
    /// May write to a standby, and to nothing else.
    pub feeds_standby: bool,
}

/// What the cluster remembers between a session's commands and their replies.
#[derive(Default)]
pub struct Routing {
    /// It has a reply coming that only a primary may give.
    pub needs_lease: bool,
    pub held_since: Option<Moment>,
    /// For the held command.
    pub fetch: Option<Fetch>,
}

/// How far the target of a migration is in asking the source for a command's keys.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fetch {
    Running,
    /// The source has none of them, and it creates no key in a migrating slot.
    Complete,
    /// The source is too old to say, or is not migrating the slot.
    Unconfirmed,
    Failed,
}

/// A router's connection.
#[derive(Default)]
pub struct Routed {
    /// Checksums of the keys of the commands that were turned away. A collision costs a resend.
    pub refused: BTreeSet<u16>,
    /// One of them may be overtaken by no command at all.
    pub refuses_all: bool,
    /// How its scripts are to rename the keys that they make up.
    pub colocation: Colocation,
    /// It has said `NOTICES`.
    pub takes_notices: bool,
}

/// What a connection has carried.
#[derive(Default)]
pub struct Traffic {
    pub commands: u64,
    pub reads: u64,
    pub bytes_in: u64,
    pub bytes_out: u64,
}

impl Traffic {
    #[inline]
    pub fn note_input(&mut self, received: &[u8]) {
        self.reads += u64::from(!received.is_empty());
        self.bytes_in += received.len() as u64;
    }
}

/// The keys that a session watches.
#[derive(Default)]
pub struct Watch {
    pub keys: Vec<Watched>,
    /// Shared, since a key may change while its watcher is running.
    pub is_disturbed: Rc<Cell<bool>>,
}

pub struct Watched {
    pub database: usize,
    pub key: Vec<u8>,
    pub existed: bool,
}

/// What is subscribed to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Topic {
    Channel,
    Pattern,
    ShardChannel,
}

impl Topic {
    const ALL: [Topic; 3] = [Topic::Channel, Topic::Pattern, Topic::ShardChannel];
}

/// One client's subscriptions.
#[derive(Default)]
pub struct Subscribed {
    names: [BTreeSet<Vec<u8>>; 3],
    total: usize,
}

impl Subscribed {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.total == 0
    }

    pub fn count(&self, topic: Topic) -> usize {
        self.names[topic as usize].len()
    }

    pub fn iter(&self) -> impl Iterator<Item = (Topic, &Vec<u8>)> {
        Topic::ALL
            .into_iter()
            .flat_map(|topic| self.names[topic as usize].iter().map(move |name| (topic, name)))
    }

    pub fn set(&mut self, topic: Topic, name: &[u8], is_subscribed: bool) {
        let names = &mut self.names[topic as usize];
        match is_subscribed {
            true => self.total += usize::from(names.insert(name.to_vec())),
            false => self.total -= usize::from(names.remove(name)),
        }
    }
}
