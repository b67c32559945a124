//! Whether a command runs on this node: only if every key that it touches is here.

use slotwise_engine::{Db, Error, Outcome};
use slotwise_topology::ShardId;
use slotwise_wire::cluster_cursor;
use slotwise_wire::command::{CommandId, Flags, Group, Spec};
use slotwise_wire::resp::routed::SlotCursor;
use slotwise_wire::slot::Slot;

use super::Cluster;
use super::demand::{Demand, has_unnamed_keys, share_tag};
use crate::migration::{Course, Gate, Presence, Reach};
use crate::refusal::RoutingCode::{self, Ask, ClusterDown, CrossSlot, Moved, TryAgain};
use crate::refusal::{KeyTransfer, Keys, NO_REPLICAS, Refusal};
use crate::session::{Blocked, Caller, Fetch, Session};

const CROSS_SLOT: Refusal = Refusal::Routing(
    CrossSlot,
    Error::fixed("CROSSSLOT Keys in request don't hash to the same slot"),
);
const CROSS_DATABASE: Refusal = Refusal::Routing(
    CrossSlot,
    Error::fixed("CROSSSLOT The request uses databases or channels on different shards"),
);
const TRY_AGAIN: Refusal = Refusal::Routing(
    TryAgain,
    Error::fixed("TRYAGAIN Multiple keys request during rehashing of slot"),
);
const UNCOVERED: Refusal =
    Refusal::Routing(ClusterDown, Error::fixed("CLUSTERDOWN The cluster is down"));
const NOT_SERVED: Refusal =
    Refusal::Routing(ClusterDown, Error::fixed("CLUSTERDOWN Hash slot not served"));

#[derive(Clone, Copy)]
pub struct Command<'a> {
    pub spec: &'static Spec,
    pub argv: &'a [&'a [u8]],
    /// Its own, or for `EXEC` the transaction's.
    pub flags: Flags,
}

/// What the node has.
#[derive(Clone, Copy)]
pub struct Data<'a> {
    pub db: &'a Db,
    /// `None` while it is loading.
    pub replication_id: Option<&'a str>,
}

enum Route {
    AsPrimary,
    AsReplica,
    Hold(Option<Box<KeyTransfer>>),
}

impl Cluster {
    /// To be called before each batch of commands, which spares each of them a look at the clock.
    #[inline]
    pub fn check_lease(&mut self) {
        self.has_lease = self.control.has_lease();
    }

    /// The short way, for the keys of one slot that is simply ours. If false,
    /// [`Cluster::route`] decides.
    #[inline(always)]
    pub fn serves_plainly(
        &self,
        db: &Db,
        session: &mut Session,
        spec: &Spec,
        argv: &[&[u8]],
    ) -> bool {
        let Some(first) = spec.first_key_position(argv).map(|at| argv[at]) else { return false };
        let has_one_key =
            spec.first_key == spec.last_key as u8 && !spec.flags.contains(Flags::MOVABLE_KEYS);
        let is_plain = (has_one_key || self.keeps_to_slot_of(first, db, spec, argv))
            && spec.group != Group::Pubsub
            && self.plain[db.locate(first).slot().index()]
            && self.has_lease
            && session.routing.fetch.is_none();
        session.routing.needs_lease |= is_plain;
        is_plain
    }

    fn keeps_to_slot_of(&self, first: &[u8], db: &Db, spec: &Spec, argv: &[&[u8]]) -> bool {
        let others = spec.key_positions(argv).skip(1).map(|at| argv[at]);
        (db.home(db.selected()).is_some() || share_tag(first, others))
            && !(has_unnamed_keys(spec, argv) && self.holds_slots_that_scripts_cross())
    }

    pub fn route(
        &self,
        data: Data,
        session: &mut Session,
        command: Command,
    ) -> Result<(), Refusal> {
        let Command { spec, argv, flags } = command;
        let by_keys = match spec.id {
            CommandId::Clusterscan => {
                cluster_cursor::parse(argv[1]).map(|it| self.route_cursor(session, it))
            }
            _ => Demand::of(data.db, session, spec, argv, flags).map(|mut demand| {
                demand.may_use_replica |= self.reads_replica_unasked(session, flags);
                self.route_keys(data, &demand)
            }),
        };
        session.routing.fetch.take_if(|fetch| *fetch != Fetch::Running);
        let route = match by_keys {
            Some(route) => route?,
            None if has_unnamed_keys(spec, argv) && self.holds_slots_that_scripts_cross() => {
                Route::Hold(None)
            }
            None if spec.id == CommandId::Multi && self.holds_transaction(session) => {
                return Err(Refusal::WAIT);
            }
            None if !flags.intersects(Flags::WRITE | Flags::MAY_REPLICATE) => return Ok(()),
            None if spec.id == CommandId::Publish => return Ok(()),
            None if self.shard.primary.node != self.me.node => Route::AsReplica,
            None if self.is_serving() => Route::AsPrimary,
            None => Route::Hold(None),
        };
        match route {
            // Refused here, as the refusal itself would otherwise wait for a replica.
            Route::AsPrimary if flags.contains(Flags::WRITE) && self.lacks_replica() => {
                Err(NO_REPLICAS.into())
            }
            Route::AsPrimary => {
                session.routing.needs_lease = true;
                Ok(())
            }
            Route::AsReplica => Ok(()),
            Route::Hold(_) if session.routing.fetch.is_none() && self.is_overdue(session) => {
                let (shard, advice) = (self.shard.id, "`slotwise status` says why");
                let text =
                    format!("CLUSTERDOWN Shard {shard} cannot serve this request now; {advice}");
                Err(Refusal::Routing(ClusterDown, text.into()))
            }
            Route::Hold(transfer) => Err(Refusal::Hold(transfer)),
        }
    }

    /// Without a lease its commands would be held. If the client gave up then, an answer to `MULTI`
    /// alone would keep it from sending the transaction elsewhere. `MULTI` itself never fails.
    fn holds_transaction(&self, session: &mut Session) -> bool {
        self.is_leading()
            && !self.has_lease
            && session.routed.is_none()
            && session.transaction.is_none()
            && !self.is_overdue(session)
    }

    /// A cursor means something only to a primary.
    fn route_cursor(&self, session: &Session, cursor: SlotCursor) -> Result<Route, Refusal> {
        let (slot, caller) = (cursor.slot, session.caller());
        let is_ours = self.is_ours_for(session, slot);
        let is_replica = self.shard.primary.node != self.me.node;
        if self.moves.is_held(slot) {
            Ok(Route::Hold(None))
        } else if !is_ours || (is_replica && self.shard.handover.is_none()) {
            Err(self.moved(caller, slot))
        } else if !self.is_serving() {
            Ok(Route::Hold(None))
        } else if let Some(target) = self.view().target_of(slot).filter(|_| cursor.is_on_target) {
            Err(self.redirection(caller, Ask, slot, target))
        } else {
            Ok(Route::AsPrimary)
        }
    }

    fn route_keys(&self, data: Data, demand: &Demand) -> Result<Route, Refusal> {
        let (db, &Demand { database, slot, caller, .. }) = (data.db, demand);
        if self.lacks_coverage {
            return Err(UNCOVERED);
        }
        if demand.fetch == Some(Fetch::Running)
            || (demand.has_unnamed_keys && self.holds_slots_that_scripts_cross())
            || demand.databases().any(|database| self.topology.is_closed(database))
        {
            return Ok(Route::Hold(None));
        }
        let slots = || demand.keys.iter().map(|key| demand.slot_of(key));
        if !demand.has_one_slot() {
            if !self.may_cross(slots()) {
                // A spare knows of no database that is whole, so it cannot tell.
                let is_served = self.topology.owner(slot.number().into()).is_some();
                return Err(if is_served { CROSS_SLOT } else { NOT_SERVED });
            }
            if slots().any(|slot| self.moves.is_held(slot)) {
                return Ok(Route::Hold(None));
            }
        }
        if !demand.elsewhere.is_empty() {
            let mut slots = demand.elsewhere.iter().map(|&(_, slot)| slot).chain([slot]);
            if slots.clone().any(|slot| self.moves.is_held(slot)) {
                return Ok(Route::Hold(None));
            } else if !self.owns(slot) {
                return Err(self.moved(caller, slot));
            } else if !slots.all(|slot| self.has_settled(slot)) {
                return Err(CROSS_DATABASE);
            }
        }
        if self.plain[slot.index()] && self.has_lease {
            return Ok(Route::AsPrimary);
        }
        // What MIGRATE brings without an open migration would be lost in a failover.
        let is_asking =
            demand.is_asking || demand.is_migrate || (demand.is_restore && self.is_migrating(slot));
        let gate = match self.view().gate(slot, is_asking) {
            Gate::Hold => return Ok(Route::Hold(None)),
            Gate::Moved => return Err(self.moved(caller, slot)),
            gate => gate,
        };
        let has_copy = || data.replication_id.is_some_and(|id| self.is_copy(id));
        let route = if self.shard.primary.node == self.me().node {
            match self.is_serving() {
                true => Route::AsPrimary,
                false => return Ok(Route::Hold(None)),
            }
        } else if demand.may_use_replica && has_copy() {
            Route::AsReplica
        } else if self.shard.handover.is_some() {
            // We may be about to take over, and the primary that we would name may be dead.
            return Ok(Route::Hold(None));
        } else {
            return Err(self.redirection(
                caller,
                if gate == Gate::Imported { Ask } else { Moved },
                slot,
                self.shard.id,
            ));
        };

        if demand.is_channel || demand.is_migrate {
            return Ok(route);
        }
        let keys = &demand.keys;
        let reach = match keys.iter().all(|key| *key == keys[0]) && !demand.watches_other_keys {
            _ if demand.has_unnamed_keys => Reach::WholeSlot,
            true => Reach::OneKey,
            false => Reach::SeveralKeys,
        };
        let named = || match keys.iter().filter(|key| db.has_key(database, key)).count() {
            0 if !keys.is_empty() => Presence::None,
            present if present < keys.len() => Presence::Some,
            _ => Presence::All,
        };
        let presence = || match reach {
            Reach::WholeSlot if db.total_in_slot(slot) == 0 => Presence::None,
            Reach::WholeSlot => Presence::Some,
            _ => named(),
        };
        let hold_for = |transfer| Ok(Route::Hold(Some(Box::new(transfer))));
        let owned = || Keys { database, names: keys.iter().map(|key| key.to_vec()).collect() };
        match self.view().course(slot, gate, reach, presence) {
            Course::Fetch => match demand.fetch {
                None if reach == Reach::WholeSlot => {
                    hold_for(KeyTransfer::Fetch(slot, Keys::default()))
                }
                None => hold_for(KeyTransfer::Fetch(slot, owned())),
                Some(Fetch::Complete) => Ok(route),
                Some(Fetch::Unconfirmed) if keys.len() == 1 || named() == Presence::All => {
                    Ok(route)
                }
                Some(_) => Err(TRY_AGAIN),
            },
            Course::Run => Ok(route),
            Course::Ask(target) => Err(self.redirection(caller, Ask, slot, target)),
            Course::AskPrimary => Err(self.moved(caller, slot)),
            Course::TryAgain => Err(TRY_AGAIN),
            Course::SendAhead if reach == Reach::WholeSlot => {
                hold_for(KeyTransfer::SendAhead(slot, Keys::default()))
            }
            Course::SendAhead => hold_for(KeyTransfer::SendAhead(slot, owned())),
        }
    }

    pub(super) fn redirection(
        &self,
        caller: Caller,
        code: RoutingCode,
        slot: Slot,
        shard: ShardId,
    ) -> Refusal {
        let Some(primary) = self.topology.primary_of(shard) else { return NOT_SERVED };
        let (host, port) = self.endpoint(primary, caller);
        let word = if code == Ask { "ASK" } else { "MOVED" };
        Refusal::Routing(code, format!("{word} {slot} {host}:{port}").into())
    }

    fn moved(&self, caller: Caller, slot: Slot) -> Refusal {
        let owner = self.topology.owner(slot.number().into());
        owner.map_or(NOT_SERVED, |owner| self.redirection(caller, Moved, slot, owner.id))
    }

    /// Whether a script may touch these keys of `slot`.
    #[inline]
    pub fn serves_script<'a>(
        &self,
        db: &Db,
        session: &Session,
        slot: Slot,
        routed_slot: Option<Slot>,
        mut keys: impl Iterator<Item = &'a [u8]>,
    ) -> bool {
        if self.plain[slot.index()] {
            return true;
        }
        if self.moves.is_held(slot) || self.topology.is_closed(db.selected()) {
            return false;
        }
        if !self.owns(slot) {
            // Only the slot by which it was routed has been fetched whole.
            return session.asking && self.view().is_importing(slot) && routed_slot == Some(slot);
        }
        // While the slot moves, a key that is not here may be on the target.
        !self.is_migrating(slot)
            || keys.all(|key| !self.moves.is_doubtful(slot) && db.peek(key).is_some())
    }

    /// Whether a key may change on another node.
    pub fn is_away(&self, db: &Db, database: usize, key: &[u8]) -> bool {
        let slot = db.slot_in(database, key);
        match self.owns(slot) {
            true => self.view().target_of(slot).is_some() && !db.has_key(database, key),
            false => !self.view().is_importing(slot),
        }
    }

    /// Whether `MOVE` or `COPY` may take a key from one slot to another in another database.
    pub fn admit_transfer(&self, slots: [Slot; 2], to: usize) -> Outcome {
        let is_calm = |&slot: &Slot| self.has_settled(slot) && !self.moves.is_held(slot);
        if slots.iter().all(is_calm) && !self.topology.is_closed(to) {
            Ok(())
        } else if slots.iter().all(|&slot| self.owns(slot) || self.view().is_importing(slot)) {
            Err("TRYAGAIN The key or its place in the other database is moving".into())
        } else {
            Err(Error::new(format_args!(
                "ERR In database {to} the key would be on another shard. Use DUMP and RESTORE"
            )))
        }
    }

    /// The error for a blocked command that can no longer be served here.
    pub fn redirect_blocked(&self, blocked: &Blocked, is_deposed: bool) -> Option<Error> {
        let argv = blocked.argv();
        let slot_of = |key| self.databases().slot_of(blocked.database, key);
        let slots = || blocked.spec.key_positions(&argv).map(|at| slot_of(argv[at]));
        let slot = slots().next()?;
        if is_deposed || !(self.owns(slot) || self.view().is_importing(slot)) {
            return self.moved(blocked.caller, slot).into_error();
        }
        let is_split = slots().any(|other| other != slot) && !self.may_cross(slots());
        is_split.then_some(CROSS_SLOT)?.into_error()
    }
}
