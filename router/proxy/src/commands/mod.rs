//! From a request to its calls, or to a reply of the router's own.

mod blocking;
mod clients;
mod connection;
mod handling;
mod hot_keys;
mod info;
mod keyspace;
mod login;
mod maintenance;
mod merge;
mod scripts;
mod split;
mod tracking;
mod transaction;

use slotwise_wire::colocation::Colocation;
use slotwise_wire::command::{self, CommandId, Flags, Spec};
use slotwise_wire::resp::routed::covers_database;
use slotwise_wire::slot::Slot;
use slotwise_wire::tracking::Tracker;

pub use blocking::{Written, count_down};
pub use transaction::{Transaction, Watch};

use crate::call::{Call, LinkKind, Target, encode};
use crate::client::{AuthState, ReplyMode, Session};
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
    /// The slot of its database, if that is whole.
    pub home: Option<Slot>,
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
        // A shard channel belongs to no database.
        if let Some(home) = self.home.filter(|_| self.spec.has_keys() || covers_database(self.spec))
        {
            return Some((home, true));
        }
        let mut slots = self.spec.key_positions(self.argv).map(|at| Slot::of(self.argv[at]));
        let first = slots.next()?;
        Some((first, slots.all(|slot| slot == first)))
    }
}

impl Session<'_> {
    /// Takes a request, unless it has to wait until all earlier ones have their replies.
    #[inline]
    pub fn dispatch(&mut self, argv: &[&[u8]], bytes: &[u8]) -> bool {
        let (first_call, home) = (self.call_count(), self.home());
        let (spec, outcome) = match command::resolve(argv) {
            Ok(spec) => (
                Some(spec),
                self.admit_and_run(Request { spec, argv, bytes, is_renamed: false, home }),
            ),
            Err(_) if argv.is_empty() => return true,
            Err(error) => (None, self.refuse(error.to_string())),
        };
        let is_taken = outcome.unwrap_or_else(|error| {
            self.client.reply.error(error);
            true
        });
        self.router.stats.commands += u64::from(is_taken);
        self.client.traffic.commands += u64::from(is_taken);
        if is_taken && self.client.reply_mode != ReplyMode::On {
            self.silence(spec, first_call);
        }
        if let Some(tracking) = self.client.tracking.as_mut().filter(|_| is_taken) {
            tracking.tracker.exception &=
                self.client.transaction.is_some() || spec.is_some_and(Tracker::exception_outlasts);
        }
        self.finish_reply();
        is_taken
    }

    /// The slot of the client's database, if that is whole.
    #[inline]
    fn home(&self) -> Option<Slot> {
        self.router.nodes.map.databases.home(self.client.database)
    }

    /// How the keys of the client's database are renamed. Those of a whole one never are.
    #[inline]
    pub fn colocation(&self) -> &Colocation {
        if self.home().is_some() {
            &self.router.no_colocation
        } else {
            &self.router.nodes.colocation
        }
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
        if !self.client.stays_for(spec) {
            return Ok(false);
        }
        if self.client.subscriptions.is_some() {
            self.check_subscriber_command(spec)?;
        }
        match self.colocation().rename(spec, argv) {
            None => self.run(request),
            Some(words) => {
                let argv: Vec<_> = words.iter().map(|word| &word[..]).collect();
                self.run(Request {
                    argv: &argv,
                    bytes: &encode(&argv),
                    is_renamed: true,
                    ..request
                })
            }
        }
    }

    #[inline]
    fn run(&mut self, request: Request) -> Outcome {
        let handling = match handling(request.spec.id) {
            Handling::Database(_) if request.home.is_some() => Handling::Keyed,
            handling => handling,
        };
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
            Handling::Everywhere(reach, merge) => Ok(self.everywhere(reach, request, merge)),
            Handling::Special(handler) | Handling::Database(handler) => handler(self, request),
            Handling::Alone(handler) if self.is_alone() => handler(self, request),
            Handling::Alone(_) => Ok(false),
            Handling::Unavailable => Err(unavailable(request.spec)),
        }
    }

    fn everywhere(&mut self, reach: Reach, request: Request, merge: merge::Merge) -> bool {
        let merge =
            move |session: &mut Session, replies: &[_]| merge(&mut session.client.reply, replies);
        self.is_alone() && self.gather(self.calls_to(reach, request), merge)
    }

    /// Acts if a node lets the client run `harmless`, which needs the same permission.
    fn if_permitted(
        &mut self,
        request: Request,
        harmless: &[&str],
        act: impl FnOnce(&mut Session) + 'static,
    ) -> Outcome {
        let call = Call::new(Target::Any, request.spec, &encode(harmless)).on(LinkKind::Brief);
        Ok(self.gather([Call { is_repeatable: true, ..call }], |session, replies| {
            if !merge::has_failed(&mut session.client.reply, replies) {
                act(session);
            }
        }))
    }

    /// Whether all earlier requests have their replies. Later ones then wait for this one's.
    fn is_alone(&mut self) -> bool {
        self.client.must_drain = true;
        self.client.last_call().is_none()
    }

    #[inline]
    fn keyed_call(&self, request: Request) -> Result<Call, String> {
        let target = match request.slot() {
            None => self.anywhere(),
            Some((slot, is_only)) if is_only || self.router.nodes.map.is_one_shard => {
                Target::Slot(slot)
            }
            Some(_) => return Err(CROSS_SLOT.into()),
        };
        Ok(request.call(target).on(self.link_kind_for(request.spec)))
    }

    /// For a request without keys. A shard that has every slot sees all keys.
    fn anywhere(&self) -> Target {
        if self.router.nodes.map.is_one_shard { Target::Slot(Slot::default()) } else { Target::Any }
    }

    #[inline]
    fn link_kind_for(&self, spec: &Spec) -> LinkKind {
        // What a client reads between WATCH and EXEC has to be current.
        let is_stale_enough = self.client.reads_replicas && self.client.watch.is_none();
        // A cursor means something only to the primary.
        if is_stale_enough && spec.flags.contains(Flags::READONLY) && spec.id != CommandId::Scan {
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
        let (id, colocation) = (request.spec.id, self.colocation().clone());
        self.gather([call], move |session, replies| {
            keyspace::restore_names(&mut session.client.reply, id, &replies[0], &colocation);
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
