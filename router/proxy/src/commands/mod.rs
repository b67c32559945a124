//! From a request to its calls, or to a reply of the router's own.

mod blocking;
mod clients;
mod connection;
mod handling;
mod info;
mod keyspace;
mod merge;
mod split;
mod transaction;

use std::rc::Rc;

use slotwise_wire::command::{self, CommandId, Flags, Spec};
use slotwise_wire::slot::Slot;

pub use blocking::{Written, count_down};
pub use transaction::{Transaction, Watch};

use crate::call::{Call, LinkKind, Target, encode};
use crate::client::{AuthState, Session};
use handling::{Handling, Reach, handling};

const CROSS_SLOT: &str = "CROSSSLOT Keys in request don't hash to the same slot. This needs all \
    its keys in one slot: give them the same {hash tag}";

/// A request that names a command, with its arity checked.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub spec: &'static Spec,
    pub argv: &'a [&'a [u8]],
    /// As it is to be sent.
    pub bytes: &'a [u8],
    /// Some of its keys are colocated, and have their stored names here.
    pub is_renamed: bool,
}

/// Whether the request was taken. If not, it comes again when all earlier ones have their replies.
/// The error is the reply.
type Outcome = Result<bool, String>;

impl Request<'_> {
    #[inline]
    fn call(&self, target: Target) -> Call {
        Call::new(target, self.spec, self.bytes)
    }

    /// The slot of its first key, and whether the others share it.
    #[inline]
    fn slot(&self) -> Option<(Slot, bool)> {
        let mut slots = self.spec.key_positions(self.argv).map(|at| Slot::of(self.argv[at]));
        let first = slots.next()?;
        Some((first, slots.all(|slot| slot == first)))
    }
}

impl Session<'_> {
    /// Takes a request, unless it has to wait until all earlier ones have their replies.
    #[inline]
    pub fn dispatch(&mut self, argv: &[&[u8]], bytes: &[u8]) -> bool {
        let outcome = match command::resolve(argv) {
            Ok(spec) => self.admit_and_run(Request { spec, argv, bytes, is_renamed: false }),
            Err(_) if argv.is_empty() => return true,
            Err(error) => self.refuse(error.to_string()),
        };
        let is_taken = outcome.unwrap_or_else(|error| {
            self.client.reply.error(error);
            true
        });
        self.router.stats.commands += u64::from(is_taken);
        self.finish_reply();
        is_taken
    }

    /// The outcome of a command that cannot run. That dooms an open transaction.
    fn refuse(&mut self, error: impl Into<String>) -> Outcome {
        self.client.transaction.iter_mut().for_each(Transaction::doom);
        Err(error.into())
    }

    #[inline]
    fn admit_and_run(&mut self, request: Request) -> Outcome {
        let Request { spec, argv, .. } = request;
        self.client.last_command = Some(spec);
        if self.client.auth != AuthState::Authenticated && !spec.flags.contains(Flags::NO_AUTH) {
            return self.require_admission("NOAUTH Authentication required.");
        }
        if self.client.subscriptions.is_some() {
            self.check_subscriber_command(spec)?;
        }
        match self.router.options.colocation.rename(spec, argv) {
            None => self.run(request),
            Some(words) => {
                let argv: Vec<_> = words.iter().map(|word| &word[..]).collect();
                self.run(Request { spec, argv: &argv, bytes: &encode(&argv), is_renamed: true })
            }
        }
    }

    #[inline]
    fn run(&mut self, request: Request) -> Outcome {
        let handling = handling(request.spec.id);
        if self.client.transaction.is_some() && transaction::is_queued(request.spec) {
            return self.queue(request, handling);
        }
        match handling {
            Handling::Keyed => {
                let call = self.keyed_call(request)?;
                Ok(self.forward_restoring_names(request, call))
            }
            Handling::Anywhere => Ok(self.forward(request.call(Target::Any))),
            // A message often announces what the commands before it have done.
            Handling::Publish => {
                let is_next = self.client.last_call().is_none_or(|it| it.target == Target::PubSub);
                Ok(is_next && self.forward(request.call(Target::PubSub)))
            }
            Handling::Everywhere(reach, merge) => {
                let merge = move |session: &mut Session, replies: &[_]| {
                    merge(&mut session.client.reply, replies)
                };
                Ok(self.is_alone() && self.gather(self.calls_to(reach, request), merge))
            }
            Handling::Special(handler) => handler(self, request),
            Handling::Alone(handler) if self.is_alone() => handler(self, request),
            Handling::Alone(_) => Ok(false),
            Handling::Unavailable => Err(unavailable(request.spec)),
        }
    }

    /// Whether all earlier requests have their replies. Later ones then wait for this one's.
    fn is_alone(&mut self) -> bool {
        self.client.must_drain = true;
        self.client.last_call().is_none()
    }

    #[inline]
    fn keyed_call(&self, request: Request) -> Result<Call, String> {
        let target = match request.slot() {
            None => Target::Any,
            Some((slot, is_only)) if is_only || self.router.nodes.map.is_one_shard => {
                Target::Slot(slot)
            }
            Some(_) => return Err(CROSS_SLOT.into()),
        };
        Ok(request.call(target).on(self.link_kind_for(request.spec)))
    }

    #[inline]
    fn link_kind_for(&self, spec: &Spec) -> LinkKind {
        // What a client reads between WATCH and EXEC has to be current.
        let is_stale_enough = self.client.reads_replicas && self.client.watch.is_none();
        if is_stale_enough && spec.flags.contains(Flags::READONLY) {
            LinkKind::Replica
        } else {
            LinkKind::Shared
        }
    }

    #[inline]
    fn forward_restoring_names(&mut self, request: Request, call: Call) -> bool {
        if !request.is_renamed {
            return self.forward(call);
        }
        let id = request.spec.id;
        self.gather([call], move |session, replies| {
            let colocation = &Rc::clone(&session.router.options).colocation;
            keyspace::restore_names(&mut session.client.reply, id, &replies[0], colocation);
        })
    }

    /// On links of their own, since such commands are often slow.
    fn calls_to(&self, reach: Reach, request: Request) -> Vec<Call> {
        let map = &self.router.nodes.map;
        let call = |target| request.call(target).on(LinkKind::Own);
        match reach {
            Reach::Shards => {
                map.routes.iter().map(|route| call(Target::Shard(route.shard))).collect()
            }
            Reach::Nodes => map.members().map(|id| call(Target::Node(id))).collect(),
        }
    }
}

fn unavailable(spec: &Spec) -> String {
    match spec.id {
        // Clients that can do both take this to mean that the server is an ordinary one.
        CommandId::Asking
        | CommandId::ClusterInfo
        | CommandId::ClusterNodes
        | CommandId::ClusterShards
        | CommandId::ClusterSlots => "ERR This instance has cluster support disabled".into(),
        _ => format!("ERR '{}' is not available through a router; send it to a node", spec.name),
    }
}
