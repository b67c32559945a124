//! A node's knowledge of its cluster: which commands run here, and which replies may leave.

mod demand;
mod describe;
mod duty;
mod flushes;
mod replies;
mod routed;
mod routing;
mod scan;
mod sentinel;
mod users;

use std::rc::Rc;
use std::sync::Arc;

use slotwise_topology::{Feature, Process, Shard, Topology, Users};
use slotwise_wire::database::Databases;
use slotwise_wire::slot::Slot;

pub use duty::News;
pub use routed::{greet_router, note_sender, turn_away_paused};
pub use routing::{Command, Data};

use crate::clock::Clock;
use crate::config::{Config, EndpointType};
use crate::member::{Duty, Orders};
use crate::migration::{Moves, View};
use crate::offset::Offset;
use crate::platform::{Control, Moment};
use crate::session::Session;

pub struct Cluster {
    /// The slots that are ours and not moving, so that a lease is all that their commands need.
    plain: Box<[bool; Slot::COUNT]>,
    /// As of the start of the running batch of commands.
    has_lease: bool,
    /// With `durability replicated`, the offset up to which replies may leave.
    safe_offset: Offset,
    me: Process,
    topology: Arc<Topology>,
    /// Ours, as in `topology`.
    shard: Shard,
    duty: Duty,
    /// The serial of the orders that gave us `duty`.
    serial: u64,
    /// The cluster and epoch that the duty is for, unless that is to stand.
    term: Option<(u64, u64)>,

    endpoint_type: EndpointType,
    requires_coverage: bool,
    /// Full coverage is required, and some slot has no primary that is up.
    lacks_coverage: bool,
    /// The topology's, as far as they are applied.
    users: Users,
    control: Rc<dyn Control>,
    clock: Clock,
    moves: Moves,
    /// When the coordinators were last told of a flush.
    last_flush: Option<Moment>,
}

impl Cluster {
    /// It serves no key until it is ordered to.
    pub fn new(control: Rc<dyn Control>, clock: Clock, config: &Config) -> Cluster {
        let Orders { me, topology, .. } = control.orders();
        tracing::info!("this is cluster node {}", me.node);
        Cluster {
            plain: Box::new([false; _]),
            has_lease: false,
            safe_offset: Offset::ZERO,
            shard: topology.shard_of(me.node).cloned().unwrap_or_default(),
            me,
            topology,
            duty: Duty::Stand,
            serial: 0,
            term: None,
            endpoint_type: config.cluster_preferred_endpoint_type,
            requires_coverage: config.cluster_require_full_coverage,
            lacks_coverage: false,
            users: Users::default(),
            control,
            clock,
            moves: Moves::default(),
            last_flush: None,
        }
    }

    /// True if [`Cluster::refresh_slots`] must follow.
    pub fn configure(&mut self, config: &Config) -> bool {
        self.endpoint_type = config.cluster_preferred_endpoint_type;
        let requires_coverage = config.cluster_require_full_coverage;
        std::mem::replace(&mut self.requires_coverage, requires_coverage) != requires_coverage
    }

    pub fn control(&self) -> Rc<dyn Control> {
        self.control.clone()
    }

    pub fn topology(&self) -> &Arc<Topology> {
        &self.topology
    }

    pub fn shard(&self) -> &Shard {
        &self.shard
    }

    pub fn duty(&self) -> &Duty {
        &self.duty
    }

    /// A change to which slots are held or hidden must be followed by [`Cluster::refresh_slots`].
    pub fn moves(&mut self) -> &mut Moves {
        &mut self.moves
    }

    pub fn has_replicas(&self) -> bool {
        self.topology.members(self.shard.id).count() > 1
    }

    /// A node that is alone has nobody to replay its writes.
    #[inline]
    pub fn has_older_members(&self) -> bool {
        !self.topology.has(Feature::NewWrites) && self.topology.nodes.len() > 1
    }

    pub fn has_lease(&self) -> bool {
        self.control.has_lease()
    }

    pub fn owns(&self, slot: Slot) -> bool {
        self.shard.owns(slot.number().into())
    }

    /// Whether a slot is moving key by key, between any two shards.
    fn is_migrating(&self, slot: Slot) -> bool {
        self.topology.migration(slot.number().into()).is_some()
    }

    /// Whether a slot is ours, or on its way here and the session has sent `ASKING`.
    fn is_ours_for(&self, session: &Session, slot: Slot) -> bool {
        self.owns(slot) || (session.asking && self.view().is_importing(slot))
    }

    /// Whether a slot is ours and not migrating, so that all its keys are here.
    pub fn has_settled(&self, slot: Slot) -> bool {
        self.owns(slot) && !self.is_migrating(slot)
    }

    /// Whether a slot is neither changing hands nor part of the way to another shard.
    pub fn is_at_rest(&self, slot: Slot) -> bool {
        !self.moves.is_held(slot) && !self.is_migrating(slot)
    }

    pub fn databases(&self) -> Databases {
        self.topology.databases()
    }

    /// Whether the node may change data unasked. With no replica to confirm it, even an expiry
    /// would keep reads waiting.
    #[inline]
    pub fn may_write(&self) -> bool {
        self.is_leading() && !self.lacks_replica()
    }

    /// For the writes that do not pass routing: those of scripts and of other nodes.
    #[inline]
    pub fn lacks_required_replica(&self) -> bool {
        self.lacks_replica() && self.is_leading()
    }

    pub fn me(&self) -> Process {
        self.me
    }

    pub fn view(&self) -> View<'_> {
        View { me: self.me(), topology: &self.topology, shard: &self.shard, moves: &self.moves }
    }

    pub fn is_primary(&self) -> bool {
        self.shard.primary == self.me()
    }

    #[inline]
    pub fn is_leading(&self) -> bool {
        matches!(self.duty, Duty::Lead { paused: false, .. })
    }

    /// With `durability replicated`, a write needs a replica to confirm it.
    #[inline]
    fn lacks_replica(&self) -> bool {
        self.topology.settings.is_replicated() && self.shard.in_sync.is_empty()
    }

    /// Whether this node may change data and answer for it right now.
    pub fn is_serving(&self) -> bool {
        self.is_leading() && self.control.has_lease()
    }

    /// Why this node neither serves nor could take over.
    pub fn obstacle(&self) -> Option<&'static str> {
        match self.is_primary() {
            true if self.topology.cluster_id == 0 && self.shard.slots.is_empty() => {
                Some("not in a cluster yet")
            }
            true => (!self.is_serving()).then_some("holding requests"),
            false => (!self.shard.trusts(self.me())).then_some("not in sync"),
        }
    }
}
