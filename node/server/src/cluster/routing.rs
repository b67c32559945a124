//! Whether a command runs on this node, and whether its reply may leave.

use std::time::Duration;

use slotwise_engine::Error;
use slotwise_topology::ShardId;
use slotwise_wire::command::{CommandId, Flags, Spec};
use slotwise_wire::slot::Slot;
use smallvec::SmallVec;

use super::Cluster;
use super::migration::{Course, Gate, Presence, start_transfer};
use super::site::Here;
use crate::client::{Client, Closing, Suspension};
use crate::clock::Moment;
use crate::dispatch::{NO_REPLICAS, Refusal};
use crate::node::Node;

const CROSS_SLOT: Error = Error::fixed("CROSSSLOT Keys in request don't hash to the same slot");
const TRY_AGAIN: Error = Error::fixed("TRYAGAIN Multiple keys request during rehashing of slot");
const NOT_SERVED: Error = Error::fixed("CLUSTERDOWN Hash slot not served");
/// Most clients cope with a wait better than with an error, so this outlasts a failover.
const SHORTEST_HOLD: Duration = Duration::from_secs(5);

/// What the cluster remembers about a client between its commands and their replies.
#[derive(Default)]
pub struct Passage {
    /// It has a reply coming that only a primary may give.
    needs_lease: bool,
    held_since: Option<Moment>,
}

/// What routing needs to know about a command or a whole transaction.
struct Demand<'a> {
    keys: SmallVec<[&'a [u8]; 8]>,
    /// The keys are shard channels, which stay with the source while their slot moves.
    is_channel: bool,
    may_use_replica: bool,
    is_asking: bool,
    is_migrate: bool,
    is_restore: bool,
}

enum Route {
    AsPrimary,
    AsReplica,
    Hold,
}

impl Cluster {
    pub(super) fn redirection(&self, code: &str, slot: Slot, shard: ShardId) -> Error {
        match self.topology.primary_of(shard) {
            Some(primary) => {
                let (host, port) =
                    (primary.endpoint(self.prefers_hostnames), primary.address().port);
                format!("{code} {slot} {host}:{port}").into()
            }
            None => NOT_SERVED,
        }
    }

    pub(super) fn owns(&self, slot: Slot) -> bool {
        self.shard.owns(slot.number().into())
    }

    fn moved(&self, slot: Slot) -> Error {
        let owner = self.topology.owner(slot.number().into());
        owner.map_or(NOT_SERVED, |owner| self.redirection("MOVED", slot, owner.id))
    }

    /// Notes that a client waits, and says whether it has waited too long.
    fn is_overdue(&self, passage: &mut Passage) -> bool {
        let limit = SHORTEST_HOLD.max(self.topology.settings.failure_timeout() * 3);
        passage.held_since.get_or_insert_with(Moment::now).elapsed() > limit
    }
}

impl Node {
    /// To be called before each batch of commands, which spares each of them a look at the clock.
    #[inline]
    pub(crate) fn check_lease(&mut self) {
        if let Some(cluster) = &mut self.cluster {
            cluster.has_lease = cluster.control.lease.is_valid();
        }
    }

    /// `flags` are the command's, or for `EXEC` the transaction's.
    #[inline]
    pub(crate) fn route(
        &mut self,
        client: &mut Client,
        spec: &Spec,
        argv: &[&[u8]],
        flags: Flags,
    ) -> Result<(), Refusal> {
        let Some(cluster) = &self.cluster else { return Ok(()) };
        let has_one_key = spec.last_key > 0 && spec.first_key == spec.last_key as u8;
        if has_one_key
            && !spec.flags.contains(Flags::MOVABLE_KEYS)
            && cluster.plain[self.db.locate(argv[usize::from(spec.first_key)]).slot().index()]
            && cluster.has_lease
        {
            client.passage.needs_lease = true;
            return Ok(());
        }
        self.route_in_full(client, spec, argv, flags)
    }

    fn route_in_full(
        &mut self,
        client: &mut Client,
        spec: &Spec,
        argv: &[&[u8]],
        flags: Flags,
    ) -> Result<(), Refusal> {
        let route = match Demand::of(client, spec, argv, flags) {
            Some(demand) => self.route_keys(&demand)?,
            None if !flags.intersects(Flags::WRITE | Flags::MAY_REPLICATE) => return Ok(()),
            None if spec.id == CommandId::Publish => return Ok(()),
            None if self.cluster().shard.primary.node != self.cluster().me().node => {
                Route::AsReplica
            }
            None if self.cluster().is_serving() => Route::AsPrimary,
            None => Route::Hold,
        };
        match route {
            // Refused here, as the refusal itself would otherwise wait for a replica.
            Route::AsPrimary if flags.contains(Flags::WRITE) && self.cluster().lacks_replica() => {
                return Err(NO_REPLICAS.into());
            }
            Route::AsPrimary => client.passage.needs_lease = true,
            Route::AsReplica => {}
            Route::Hold if self.cluster().is_overdue(&mut client.passage) => {
                let shard = self.cluster().shard.id;
                let advice = "`slotwise status` says why";
                return Err(format!(
                    "CLUSTERDOWN Shard {shard} cannot serve this request now; {advice}"
                )
                .into());
            }
            Route::Hold => return Err(Refusal::Hold),
        }
        Ok(())
    }

    fn route_keys(&mut self, demand: &Demand) -> Result<Route, Error> {
        let (cluster, slot) = (self.cluster(), self.db.locate(demand.keys[0]).slot());
        if demand.keys[1..].iter().any(|key| Slot::of(key) != slot) {
            let slots = || demand.keys.iter().map(|key| Slot::of(key));
            if !cluster.may_cross(slots()) {
                return Err(CROSS_SLOT);
            }
            if slots().any(|slot| cluster.moves.is_held(slot)) {
                return Ok(Route::Hold);
            }
        }
        if cluster.plain[slot.index()] && cluster.has_lease {
            return Ok(Route::AsPrimary);
        }
        // What MIGRATE brings without an open migration would be lost in a failover.
        let is_asking = demand.is_asking
            || demand.is_migrate
            || (demand.is_restore && cluster.topology.migration(slot.number().into()).is_some());
        let gate = match cluster.view().gate(slot, is_asking) {
            Gate::Hold => return Ok(Route::Hold),
            Gate::Moved => return Err(cluster.moved(slot)),
            gate => gate,
        };
        let has_copy = || self.position().is_some_and(|position| position.epoch > 0);
        let route = if cluster.shard.primary.node == cluster.me().node {
            match cluster.is_serving() {
                true => Route::AsPrimary,
                false => return Ok(Route::Hold),
            }
        } else if demand.may_use_replica && has_copy() {
            Route::AsReplica
        } else if cluster.shard.handover.is_some() {
            // We may be about to take over, and the primary that we would name may be dead.
            return Ok(Route::Hold);
        } else {
            return Err(cluster.redirection(
                if gate == Gate::Imported { "ASK" } else { "MOVED" },
                slot,
                cluster.shard.id,
            ));
        };

        if demand.is_channel || demand.is_migrate {
            return Ok(route);
        }
        let keys = &demand.keys;
        let presence = || match keys.iter().filter(|key| self.db.peek(key).is_some()).count() {
            0 => Presence::None { is_single: keys.iter().all(|key| *key == keys[0]) },
            present if present < keys.len() => Presence::Some,
            _ => Presence::All,
        };
        match cluster.view().course(slot, gate, presence) {
            Course::Run => Ok(route),
            Course::Ask(target) => Err(cluster.redirection("ASK", slot, target)),
            Course::AskPrimary => Err(cluster.moved(slot)),
            Course::TryAgain => Err(TRY_AGAIN),
            Course::SendAhead => {
                let keys = keys.iter().map(|key| key.to_vec()).collect();
                tokio::task::spawn_local(start_transfer(&Here(self.shared()), self, slot, keys));
                Ok(Route::Hold)
            }
        }
    }

    /// Whether a script may touch `slot`, and these keys of it that it did not declare.
    #[inline]
    pub(crate) fn serves_script<'a>(
        &self,
        client: &Client,
        slot: Slot,
        mut undeclared: impl Iterator<Item = &'a [u8]>,
    ) -> bool {
        let Some(cluster) = self.cluster.as_ref().filter(|cluster| !cluster.plain[slot.index()])
        else {
            return true;
        };
        if cluster.moves.is_held(slot) {
            return false;
        }
        if !cluster.owns(slot) {
            return client.asking && cluster.view().is_importing(slot);
        }
        // While the slot moves, a key that is not here may be on the target.
        cluster.topology.migration(slot.number().into()).is_none()
            || undeclared.all(|key| !cluster.moves.is_doubtful(slot) && self.db.peek(key).is_some())
    }

    /// For the writes that do not pass routing: those of scripts and of other nodes.
    #[inline]
    pub(crate) fn lacks_required_replica(&self) -> bool {
        self.cluster.as_ref().is_some_and(|cluster| cluster.lacks_replica() && cluster.is_leading())
    }

    /// The gate that every reply passes on its way out.
    #[inline]
    pub(crate) fn cluster_allows_reply(&self, client: &mut Client) -> bool {
        let Some(cluster) = &self.cluster else { return true };
        let is_safe =
            || !cluster.topology.settings.is_replicated() || client.offset <= cluster.safe_offset;
        if !client.passage.needs_lease || (cluster.control.lease.is_valid() && is_safe()) {
            let needs_lease = client.passage.needs_lease
                && matches!(client.suspension, Some(Suspension::Blocked(_)));
            client.passage = Passage { needs_lease, held_since: None };
            return true;
        }
        if cluster.is_overdue(&mut client.passage) {
            // The command has run, so neither its reply nor an error would be true.
            client.close(Closing::Now);
        }
        false
    }

    /// Their commands have run, but nobody can say whether the effects will last.
    pub(super) fn close_unanswered_clients(&mut self) {
        for client in self
            .clients
            .iter_mut()
            .filter(|client| client.passage.needs_lease && client.unsent() > 0)
        {
            client.close(Closing::Now);
        }
    }

    /// The one routine for losing a slot or the shard: each client that waits gets one answer.
    pub(super) fn redirect_waiting_clients(&mut self, is_deposed: bool) {
        if is_deposed {
            self.clients.iter_mut().for_each(|client| client.passage.needs_lease = false);
        }
        self.interrupt_blocked(|node, _, blocked| {
            let slot = Slot::of(blocked.wait.keys.first()?);
            let cluster = node.cluster();
            (is_deposed || !(cluster.owns(slot) || cluster.view().is_importing(slot)))
                .then(|| cluster.moved(slot))
        });
        let kept = if is_deposed { Vec::new() } else { self.cluster().shard.slots.clone() };
        self.drop_shard_channels(|channel| {
            let slot = Slot::of(channel).number().into();
            !kept.iter().any(|range| range.contains(slot))
        });
    }
}

impl<'a> Demand<'a> {
    /// `None` for a command without keys.
    fn of(client: &'a Client, spec: &Spec, argv: &[&'a [u8]], flags: Flags) -> Option<Self> {
        let mut keys: SmallVec<_> = spec.key_positions(argv).map(|at| argv[at]).collect();
        let mut is_channel = !spec.has_keys();
        for (spec, words) in client
            .transaction
            .iter()
            .filter(|_| spec.id == CommandId::Exec)
            .flat_map(|it| &it.commands)
        {
            let argv: SmallVec<[&[u8]; 8]> = words.iter().map(Vec::as_slice).collect();
            keys.extend(spec.key_positions(&argv).map(|at| argv[at]));
            is_channel &= !spec.has_keys();
        }
        let is_subscription = matches!(spec.id, CommandId::Ssubscribe | CommandId::Sunsubscribe);
        let only_reads = !flags.contains(Flags::WRITE) && spec.id != CommandId::Spublish;
        (!keys.is_empty()).then_some(Demand {
            keys,
            is_channel,
            may_use_replica: is_subscription || (client.reads_replicas && only_reads),
            is_asking: client.asking,
            is_restore: spec.flags.contains(Flags::ASKING),
            is_migrate: spec.id == CommandId::Migrate,
        })
    }
}
