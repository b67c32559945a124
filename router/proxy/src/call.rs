//! A call: one request to one node, from when it is made until its client has the reply.

use std::time::Instant;

use slotwise_topology::ShardId;
use slotwise_wire::command::{Flags, Spec};
use slotwise_wire::resp::encode_command;
use slotwise_wire::slot::Slot;
use smallvec::SmallVec;

use crate::nodes::{EndpointId, LinkId};

/// Most requests and replies fit without an allocation.
pub type Bytes = SmallVec<[u8; 64]>;

/// Who is to answer, which is looked up anew at each attempt.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Target {
    Slot(Slot),
    Shard(ShardId),
    Node(EndpointId),
    /// Any primary that works.
    Any,
    /// Where this router's clients publish and subscribe.
    PubSub,
}

/// The kind of connection that a call needs. All but the first two are for one call at a time.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LinkKind {
    Shared,
    /// Shared, to a replica if there is one.
    Replica,
    Own,
    /// For a command that may rightly take for ever.
    Blocking,
    /// For a question that should not wait for a node in trouble.
    Brief,
    /// The one that holds the client's watches, for `WATCH`.
    Watch,
    /// The same, for `EXEC`, which fails if that is gone.
    Watched,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum State {
    /// Waits to be sent, to the node named in an `ASK` if there was one.
    Held(Option<EndpointId>),
    Sent(LinkId),
    Answered,
}

pub struct Call {
    /// The request, until the reply takes its place.
    pub bytes: Bytes,
    pub target: Target,
    pub link_kind: LinkKind,
    pub state: State,
    /// Whether running it twice does no harm.
    pub is_repeatable: bool,
    /// Whether its reply is merged with others rather than passed on.
    pub is_part: bool,
    /// It waits on a node for something to happen.
    pub is_blocked: bool,
    /// It names scripts that its node may not know.
    pub names_scripts: bool,
    /// `CLIENT CACHING` came before it.
    pub is_caching_exception: bool,
    /// How many commands in `bytes` come before the one whose reply counts.
    pub preamble: u32,
    pub held_since: Option<Instant>,
}

/// What a link has to say about a call.
pub enum LinkEvent<'a> {
    Reply(&'a [u8]),
    /// It did not run. `ask` is where an `ASK` points.
    Refused {
        ask: Option<EndpointId>,
    },
    /// It waits on the node. This request would take its place elsewhere.
    Blocked(&'a [u8]),
    /// It was sent, and no reply will come.
    InDoubt,
    /// The node would not let the link in, with this error.
    Denied(&'a [u8]),
}

impl Call {
    #[inline]
    pub fn new(target: Target, spec: &Spec, request: &[u8]) -> Call {
        Call {
            bytes: Bytes::from_slice(request),
            target,
            link_kind: LinkKind::Shared,
            state: State::Held(None),
            is_repeatable: is_repeatable(spec),
            is_part: false,
            is_blocked: false,
            names_scripts: false,
            is_caching_exception: false,
            preamble: 0,
            held_since: None,
        }
    }

    pub fn on(self, link_kind: LinkKind) -> Call {
        Call { link_kind, ..self }
    }
}

#[inline]
pub fn is_repeatable(spec: &Spec) -> bool {
    use slotwise_wire::command::CommandId::*;
    let only_asks = || {
        matches!(
            spec.id,
            AclGetuser
                | AclList
                | AclUsers
                | ClientKill
                | ClientList
                | ClientNoEvict
                | ClientUnblock
                | CommandlogGet
                | CommandlogLen
                | HotkeysGet
                | ModuleList
                | ConfigGet
                | SlowlogGet
                | SlowlogLen
        )
    };
    let may_change = Flags::WRITE.union(Flags::MAY_REPLICATE).union(Flags::ADMIN);
    !spec.flags.intersects(may_change) || spec.id == ScriptLoad || only_asks()
}

pub fn encode(argv: &[impl AsRef<[u8]>]) -> Vec<u8> {
    let mut request = Vec::new();
    encode_command(&mut request, argv);
    request
}
