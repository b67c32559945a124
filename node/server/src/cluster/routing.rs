//! Whether a command runs on this node, and whether its reply may leave.

use std::time::Duration;

use slotwise_engine::Error;
use slotwise_topology::ShardId;
use slotwise_wire::command::{CommandId, Flags, Group, Spec};
use slotwise_wire::slot::Slot;
use smallvec::SmallVec;

use super::Cluster;
use super::migration::{
    self, Course, Fetched, Gate, KEYS_PER_TRANSFER, Presence, Reach, Store, start_transfer,
};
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
    /// For the held command: `Some(None)` while the source is being asked for its keys.
    fetch: Option<Option<Fetched>>,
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
    /// It may touch keys that it does not name.
    has_unnamed_keys: bool,
    fetch: Option<Option<Fetched>>,
}

enum Route {
    AsPrimary,
    AsReplica,
    Hold,
    /// Hold it, and ask the source for these keys of this slot.
    Fetch(Slot, Vec<Vec<u8>>),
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
            && client.passage.fetch.is_none()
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
        let by_keys = Demand::of(client, spec, argv, flags).map(|demand| self.route_keys(&demand));
        client.passage.fetch.take_if(|fetch| fetch.is_some());
        let route = match by_keys {
            Some(route) => route?,
            None if has_unnamed_keys(spec, argv)
                && self.cluster().holds_slots_that_scripts_cross() =>
            {
                Route::Hold
            }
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
            Route::Fetch(slot, keys) => {
                let (site, id) = (Here(self.shared()), client.id);
                client.passage.fetch = Some(None);
                tokio::task::spawn_local(async move {
                    let fetched = migration::fetch(&site, slot, keys).await;
                    let clients = &mut site.0.borrow_mut().clients;
                    clients.deliver(id, move |client| client.passage.fetch = Some(Some(fetched)));
                    clients.wake_held();
                });
                return Err(Refusal::Hold);
            }
            Route::Hold
                if client.passage.fetch.is_none()
                    && self.cluster().is_overdue(&mut client.passage) =>
            {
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
        if demand.fetch == Some(None)
            || (demand.has_unnamed_keys && cluster.holds_slots_that_scripts_cross())
        {
            return Ok(Route::Hold);
        }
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
        let reach = match keys.iter().all(|key| *key == keys[0]) {
            _ if demand.has_unnamed_keys => Reach::WholeSlot,
            true => Reach::OneKey,
            false => Reach::SeveralKeys,
        };
        let named = || match keys.iter().filter(|key| self.db.peek(key).is_some()).count() {
            0 => Presence::None,
            present if present < keys.len() => Presence::Some,
            _ => Presence::All,
        };
        let presence = || match reach {
            Reach::WholeSlot if self.db.count_in_slot(slot) == 0 => Presence::None,
            Reach::WholeSlot => Presence::Some,
            _ => named(),
        };
        let owned = || keys.iter().map(|key| key.to_vec()).collect();
        match cluster.view().course(slot, gate, reach, presence) {
            Course::Fetch => match demand.fetch.flatten() {
                None if reach == Reach::WholeSlot => Ok(Route::Fetch(slot, Vec::new())),
                None => Ok(Route::Fetch(slot, owned())),
                Some(Fetched::All) => Ok(route),
                Some(Fetched::Unconfirmed) if keys.len() == 1 || named() == Presence::All => {
                    Ok(route)
                }
                Some(_) => Err(TRY_AGAIN),
            },
            Course::Run => Ok(route),
            Course::Ask(target) => Err(cluster.redirection("ASK", slot, target)),
            Course::AskPrimary => Err(cluster.moved(slot)),
            Course::TryAgain => Err(TRY_AGAIN),
            Course::SendAhead => {
                let keys = match reach {
                    Reach::WholeSlot => self.keys_in(slot, KEYS_PER_TRANSFER),
                    _ => owned(),
                };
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
        declared: Option<&[u8]>,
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
            // Only the slot by which it was routed has been fetched whole.
            return client.asking
                && cluster.view().is_importing(slot)
                && declared.map(Slot::of) == Some(slot);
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

    /// Routes a blocked command again. Any keys that it needed from a source are here already.
    pub(crate) fn route_woken(
        &mut self,
        client: &mut Client,
        spec: &Spec,
        argv: &[&[u8]],
        was_asking: bool,
    ) -> Result<(), Refusal> {
        self.check_lease();
        (client.asking, client.passage.fetch) = (was_asking, Some(Some(Fetched::All)));
        let routed = self.route(client, spec, argv, spec.flags);
        client.passage.fetch = None;
        routed
    }

    /// Whether a watched key may have changed on another node.
    pub(crate) fn is_away(&self, key: &[u8]) -> bool {
        let Some(cluster) = &self.cluster else { return false };
        let slot = Slot::of(key);
        match cluster.owns(slot) {
            true => cluster.view().target_of(slot).is_some() && self.db.peek(key).is_none(),
            false => !cluster.view().is_importing(slot),
        }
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
            client.passage = Passage { needs_lease, held_since: None, ..client.passage };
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
            let (cluster, argv) = (node.cluster(), blocked.argv());
            let slots = || blocked.spec.key_positions(&argv).map(|at| Slot::of(argv[at]));
            let slot = slots().next()?;
            if is_deposed || !(cluster.owns(slot) || cluster.view().is_importing(slot)) {
                return Some(cluster.moved(slot));
            }
            (slots().any(|other| other != slot) && !cluster.may_cross(slots()))
                .then_some(CROSS_SLOT)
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
        let (mut is_channel, mut unnamed) = (!spec.has_keys(), has_unnamed_keys(spec, argv));
        for (spec, words) in client
            .transaction
            .iter()
            .filter(|_| spec.id == CommandId::Exec)
            .flat_map(|it| &it.commands)
        {
            let argv: SmallVec<[&[u8]; 8]> = words.iter().map(Vec::as_slice).collect();
            keys.extend(spec.key_positions(&argv).map(|at| argv[at]));
            is_channel &= !spec.has_keys();
            unnamed |= has_unnamed_keys(spec, &argv);
        }
        let is_subscription = matches!(spec.id, CommandId::Ssubscribe | CommandId::Sunsubscribe);
        let only_reads = !flags.contains(Flags::WRITE) && spec.id != CommandId::Spublish;
        (!keys.is_empty()).then_some(Demand {
            keys,
            is_channel,
            may_use_replica: is_subscription || (client.reads_replicas && only_reads),
            is_asking: client.asking,
            has_unnamed_keys: unnamed,
            fetch: client.passage.fetch,
            is_restore: spec.flags.contains(Flags::ASKING),
            is_migrate: spec.id == CommandId::Migrate,
        })
    }
}

fn has_unnamed_keys(spec: &Spec, argv: &[&[u8]]) -> bool {
    match spec.id {
        CommandId::Sort | CommandId::SortRo => argv[2..].iter().any(|word| word.contains(&b'*')),
        _ => spec.group == Group::Scripting && spec.has_keys(),
    }
}
