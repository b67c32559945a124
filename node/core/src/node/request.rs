//! What a command's handler is given.

use slotwise_engine::db::Mode;
use slotwise_engine::{Args, Outcome};
use slotwise_wire::command::{self, CommandId, Spec};

use super::Node;
use crate::scripting::ScriptRun;
use crate::session::Session;
use crate::tracking::Tracked;

/// Who wants a command run.
#[derive(Clone, Copy)]
pub enum Origin<'a> {
    Client,
    /// A step of a transaction, which was routed as a whole.
    Exec,
    Script(&'a ScriptRun<'a>),
    /// A blocked command, whose key has changed.
    Woken,
    /// It has already run on another node, or before a restart.
    Replay,
    Node,
    /// The node, for keys that have gone to another shard. That is no news to any subscriber.
    Move,
}

/// The circumstances in which a command runs.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub origin: Origin<'a>,
    pub mode: Mode,
    pub tracked: Option<Tracked>,
    /// Memory was over its limit, with nothing to evict, when the top-level command was admitted.
    pub is_out_of_memory: bool,
}

impl<'a> Context<'a> {
    #[inline]
    pub fn new(origin: Origin<'a>, mode: Mode) -> Context<'a> {
        Context { origin, mode, tracked: None, is_out_of_memory: false }
    }
}

/// A command that needs more than the keyspace. Its reply goes to `session.reply`.
pub struct Request<'a> {
    pub node: &'a mut Node,
    pub session: &'a mut Session,
    pub spec: &'static Spec,
    /// What follows the name and any subcommand.
    pub args: Args<'a>,
    pub context: Context<'a>,
}

pub type NodeHandler = fn(&mut Request) -> Outcome;

#[derive(Clone, Copy)]
pub enum Handler {
    Engine(slotwise_engine::Handler),
    Node(NodeHandler),
}

/// The commands' code, which the node calls without knowing it.
pub struct Handlers(Box<[Option<Handler>; CommandId::COUNT]>);

impl Handlers {
    pub fn new(of_node: fn(&Spec) -> Option<NodeHandler>) -> Handlers {
        let mut table = Box::new([None; _]);
        for spec in command::all() {
            let of_engine = || slotwise_engine::commands::handler(spec.id).map(Handler::Engine);
            table[spec.id as usize] = of_node(spec).map(Handler::Node).or_else(of_engine);
        }
        Handlers(table)
    }

    #[inline]
    pub fn of(&self, spec: &Spec) -> Option<Handler> {
        self.0[spec.id as usize]
    }
}
