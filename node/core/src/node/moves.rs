//! The node as [`migration`] sees it, and as other nodes do.

use std::time::Duration;

use slotwise_engine::db::OutgoingKeys;
use slotwise_topology::control::weighing::Measure;
use slotwise_topology::control::{
    MoveRequest, Publication, Scripts, Time, Weighing, Weights, move_request,
};
use slotwise_topology::{Change, Refusal, ShardId, SlotRange, Topology};
use slotwise_wire::slot::{Slot, SlotSet};

use super::request::Origin;
use super::{Handle, Node};
use crate::failure::Failure;
use crate::migration::{self, Durably, KEYS_PER_TRANSFER, Moves, Room, Site, Store, View};
use crate::observation::slot_meter::memory_of;
use crate::offset::Offset;
use crate::pubsub::Scope;
use crate::refusal::{KeyTransfer, Keys, OUT_OF_MEMORY};
use crate::replay::Replayer;
use crate::session::{Fetch, Kind, Session};

/// About how much one piece of a shipment holds.
const SHIPMENT_BYTES: usize = 256 << 10;

/// A slot with more keys has its memory estimated from this many.
const SAMPLED_KEYS: usize = 256;

const LONGEST_WATCH: Duration = Duration::from_secs(600);

impl Handle {
    /// Does what another primary asks. If slots have changed hands, the topology says so.
    pub async fn answer(&self, request: MoveRequest) -> Result<Option<Topology>, Failure> {
        use move_request::Kind::{Claim, Release};
        let moves_slots = matches!(request.kind, Some(Claim(_) | Release(_)));
        migration::answer(self, request).await?;
        Ok(moves_slots.then(|| self.look(|view| view.topology.clone())))
    }

    /// Gives this node's subscribers what was published on another.
    pub fn deliver(&self, messages: &[Publication]) {
        self.with(|node| {
            for Publication { channel, payload } in messages {
                node.subscriptions.publish(&mut node.sessions, Scope::Global, channel, payload);
            }
        });
    }

    /// Measures each of the shard's slots, for rebalancing.
    pub async fn weigh(&self, weighing: Weighing) -> Weights {
        let mut nanos = vec![0; Slot::COUNT];
        if weighing.measure() == Measure::Nanoseconds {
            let before = self.with(|node| node.slot_meter.watch(1));
            self.sleep(LONGEST_WATCH.min(Duration::from_millis(weighing.watch_ms.into()))).await;
            let after = self.with(|node| node.slot_meter.watch(-1));
            nanos = after
                .iter()
                .zip(before)
                .map(|(after, before)| after.saturating_sub(before))
                .collect();
        }
        let (mut of_slots, owned) =
            (vec![0; Slot::COUNT], self.look(|view| view.shard.slots.clone()));
        let mut slots = SlotRange::each(&owned);
        let mut weigh_next = |node: &Node| {
            let weigh = |slot: Slot| {
                of_slots[slot.index()] = match weighing.measure() {
                    Measure::Keys => node.db.total_in_slot(slot) as u64,
                    Measure::Bytes => memory_of(&node.db, slot, SAMPLED_KEYS),
                    Measure::Nanoseconds => nanos[slot.index()],
                }
            };
            slots.next().map(weigh).is_some()
        };
        while self.inspect(|node| node.clock.slice().repeat(|| weigh_next(node))) {
            self.pass().await;
        }
        Weights { of_slots }
    }

    /// Returns once the node routes by `topology` or a later one.
    pub(super) async fn adopt(&self, topology: Topology) {
        let Topology { cluster_id, revision, .. } = topology;
        let (control, me) = self.inspect(|node| (node.cluster().control(), node.cluster().me()));
        let is_adopted = |node: &Node| {
            let ours = node.cluster().topology();
            let is_known = match ours.cluster_id == cluster_id {
                true => ours.revision >= revision,
                // Unless we are about to join, the node has moved on to another life.
                false => ours.cluster_id != 0,
            };
            is_known || node.cluster().me() != me
        };
        if !self.inspect(is_adopted) {
            control.learn(topology).await;
            self.until(|node| is_adopted(node).then_some(())).await;
        }
    }
}

impl Node {
    /// Sets going what a held command waits for.
    pub(super) fn transfer_keys(&mut self, session: &mut Session, transfer: KeyTransfer) {
        let (node, id) = (Handle::to(self), session.id);
        match transfer {
            KeyTransfer::SendAhead(slot, keys) => {
                let keys = if keys.names.is_empty() {
                    self.keys_in(slot, 0, KEYS_PER_TRANSFER)
                } else {
                    keys
                };
                let transfer = migration::start_transfer(&node, self, slot, keys);
                node.spawn(async { drop(transfer.await) });
            }
            KeyTransfer::Fetch(slot, keys) => {
                session.routing.fetch = Some(Fetch::Running);
                node.clone().spawn(async move {
                    let fetched = migration::fetch(&node, slot, keys).await;
                    node.with(|node| {
                        node.sessions
                            .deliver(id, move |session| session.routing.fetch = Some(fetched));
                        node.sessions.wake_held();
                    });
                });
            }
        }
    }
}

impl Site for Handle {
    type Store = Node;

    fn with<T>(&self, act: impl FnOnce(&mut Node) -> T) -> T {
        Handle::with(self, act)
    }

    fn look<T>(&self, look: impl FnOnce(View) -> T) -> T {
        self.inspect(|node| look(node.view()))
    }

    fn now(&self) -> Time {
        Time::from_nanos(self.runtime().now().0)
    }

    fn spawn(&self, task: impl Future<Output = ()> + 'static) {
        self.runtime().spawn(Box::pin(task));
    }

    async fn sleep(&self, duration: Duration) {
        self.runtime().sleep(duration).await;
    }

    async fn pass(&self) {
        self.runtime().pass().await;
    }

    async fn changed(&self) {
        self.change().await;
    }

    async fn store_topology(&self) {
        if let Err(failure) = self.inspect(|node| node.cluster().control()).save().await {
            tracing::warn!("cannot write the node's state file: {}", failure.message());
        }
    }

    async fn call(&self, shard: ShardId, request: MoveRequest) -> Result<(), Failure> {
        let call = self.inspect(|node| {
            let primary = node.cluster().topology().primary_of(shard)?;
            Some(node.cluster().control().call(primary.address(), request))
        });
        if let Some(topology) = call.ok_or_else(|| Failure::unavailable("no such shard"))?.await? {
            self.adopt(topology).await;
        }
        Ok(())
    }

    async fn propose(&self, change: Change) -> Result<Result<(), Refusal>, Failure> {
        let verdict = self.inspect(|node| node.cluster().control()).propose(change).await?;
        let outcome = verdict.outcome();
        self.adopt(verdict.topology).await;
        Ok(outcome)
    }

    async fn persist(&self, durably: Durably) -> Result<(), Failure> {
        let (mark, may_save) = (self.inspect(Node::mark), durably == Durably::InAnyFile);
        while !self.with(|node| node.hasten_to_disk(mark, may_save))? {
            self.sleep(Duration::from_micros(if may_save { 1000 } else { 100 })).await;
        }
        Ok(())
    }
}

impl Store for Node {
    type OutgoingKeys = (usize, OutgoingKeys);
    type Load = (Replayer, usize);

    fn view(&self) -> View<'_> {
        self.cluster().view()
    }

    fn moves(&mut self) -> &mut Moves {
        self.cluster_mut().moves()
    }

    fn change_moves<T>(&mut self, change: impl FnOnce(&mut Moves) -> T) -> T {
        let outcome = change(self.moves());
        self.refresh_slots();
        self.let_all_look_again();
        outcome
    }

    fn is_serving(&self) -> bool {
        self.cluster().is_serving() && self.may_write_unasked()
    }

    fn check_room(&mut self, room: Room) -> Result<(), Failure> {
        self.check_disk()?;
        match room {
            Room::MayEvict => self.make_room().then_some(()).ok_or_else(|| OUT_OF_MEMORY.into()),
            Room::Free(bytes) => {
                while !self.has_room_for(bytes) && self.db.reclaim() {}
                let (shard, limit) = (self.cluster().shard().id, self.config.maxmemory);
                self.has_room_for(bytes).then_some(()).ok_or_else(|| {
                    Failure::refused(format!(
                        "OOM: the keys do not fit in the maxmemory of shard {shard}, {limit} bytes"
                    ))
                })
            }
        }
    }

    fn save_if_alone(&mut self) {
        let is_alone = self.cluster().shard().in_sync.is_empty() && !self.aof.is_on();
        if is_alone && !self.config.save.is_empty() && !self.saves.has(self.db.changes()) {
            self.saves.want();
            self.work.wake();
        }
    }

    fn memory_of(&self, slots: &[SlotRange]) -> u64 {
        SlotRange::each(slots).map(|slot| memory_of(&self.db, slot, 32)).sum()
    }

    fn request_acks(&mut self) -> Offset {
        let offset = self.replication.offset();
        if self.cluster().is_leading()
            && self.cluster().replicated_offset(&self.replication) < Some(offset)
        {
            Node::request_acks(self);
        }

        offset
    }

    fn is_replicated(&self, offset: Offset) -> bool {
        self.cluster().replicated_offset(&self.replication) >= Some(offset)
            && self.cluster().has_lease()
    }

    fn generation(&self) -> u64 {
        self.db.generation()
    }

    fn count_in(&self, slots: &SlotSet) -> usize {
        self.db.count_in_slots(slots)
    }

    fn keys_in(&self, slot: Slot, from_database: usize, limit: usize) -> Keys {
        let mut filled = self.db.databases_in_slot(slot).map(|(database, _)| database);
        let Some(database) = filled.find(|&database| database >= from_database) else {
            return Keys::default();
        };
        let keys = self.db.keys_in_slot(database, slot).take(limit);
        Keys { database, names: keys.map(|stored| stored.key().to_vec()).collect() }
    }

    fn is_live(&self, database: usize, key: &[u8]) -> bool {
        self.db.has_key(database, key)
    }

    fn delete(&mut self, keys: &Keys) {
        let words = [&b"UNLINK"[..]].into_iter().chain(keys.names.iter().map(Vec::as_slice));
        // It fails only if there are no keys.
        self.run_as(Origin::Move, keys.database, &words.collect::<Vec<_>>()).ok();
        self.work.wake();
    }

    fn purge(&mut self, slots: &SlotSet) -> bool {
        let has_more = self.clock.slice().repeat(|| self.db.purge(slots));

        self.work.wake();
        has_more
    }

    fn scripts(&self) -> Scripts {
        self.scripting.sources()
    }

    fn learn_scripts(&mut self, Scripts { scripts, libraries }: &Scripts) {
        let scripts = scripts.iter().map(|body| [b"SCRIPT", &b"LOAD"[..], body]);
        for command in scripts.chain(libraries.iter().map(|code| [b"FUNCTION", &b"LOAD"[..], code]))
        {
            // A library that this shard already has, in whatever version, stays as it is.
            self.run_own(0, &command).ok();
        }
    }

    fn pack(keys: &Keys) -> Self::OutgoingKeys {
        (keys.database, OutgoingKeys::of(keys.names.iter().cloned()))
    }

    fn write_outgoing(&mut self, (database, outgoing): &mut Self::OutgoingKeys) -> (Vec<u8>, bool) {
        let mut commands = Vec::new();
        self.clock.slice().repeat(|| {
            self.db.within(*database, |db| db.write_outgoing(outgoing, &mut commands));
            !outgoing.is_empty() && commands.len() < SHIPMENT_BYTES
        });
        (commands, outgoing.is_empty())
    }

    fn discard(&mut self, (_, outgoing): Self::OutgoingKeys) {
        self.db.discard_outgoing(outgoing);
    }

    fn load(database: usize, commands: Vec<u8>) -> Self::Load {
        let mut replayer = Replayer::default();
        *replayer.input() = commands;
        (replayer, database)
    }

    fn apply(&mut self, (load, database): &mut Self::Load) -> Result<bool, Failure> {
        let mut session = Session::internal(Kind::Replay);
        session.database = *database;
        let replayed = load.run(self, &mut session);
        *database = session.database;
        let (has_more, fault) = (replayed.has_more, replayed.damage.or(replayed.failure));

        let is_cut = !has_more && !load.unapplied().is_empty();
        match fault.or_else(|| is_cut.then(|| "a command is cut short".into())) {
            Some(fault) => Err(Failure::refused(format!("a key cannot be stored: {fault}"))),
            None => Ok(has_more),
        }
    }

    fn set_export(&mut self, slots: Option<&SlotSet>) {
        match slots {
            Some(slots) => self.db.begin_export(slots),
            None => self.db.end_export(),
        }

        self.work.wake();
    }

    fn advance_export(&mut self, limit: usize) -> Option<(u64, usize)> {
        let (mut bytes, mut is_done) = (0, false);
        self.clock.slice().repeat(|| {
            let copied = self.db.advance_export();
            (bytes, is_done) = (bytes + copied.unwrap_or(0), copied.is_none());
            !is_done && bytes < limit
        });
        (!is_done || bytes > 0).then_some((self.db.exported_keys(), bytes))
    }

    fn export_backlog(&mut self) -> usize {
        self.db.export_backlog()
    }

    fn take_exported(&mut self, limit: usize) -> Result<Vec<u8>, Failure> {
        let taken = self.db.export_is_sound().then(|| self.db.take_exported(limit));
        taken.ok_or_else(|| Failure::aborted("the source was flushed"))
    }
}
