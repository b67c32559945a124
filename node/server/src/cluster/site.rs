//! The real node, as [`migration`](super::migration) sees it.

use std::rc::Rc;
use std::time::Duration;

use slotwise_engine::Error;
use slotwise_engine::db::OutgoingKeys;
use slotwise_topology::{Change, Refusal, ShardId, SlotRange};
use slotwise_transport::control::{Errand, Scripts, Time};
use slotwise_wire::slot::{Slot, SlotSet};
use tonic::Status;

use super::changes::{adopt, primary_of};
use super::lease;
use super::migration::{Durably, Moves, Room, Site, Store, View, refusal};
use crate::client::{Client, ClientId, Kind};
use crate::clock::Slice;
use crate::dispatch::Replayer;
use crate::eviction::OUT_OF_MEMORY;
use crate::node::{Node, Shared};

/// About how much one piece of a shipment holds.
const SHIPMENT_BYTES: usize = 256 << 10;

#[derive(Clone)]
pub(crate) struct Here(pub Shared);

impl Site for Here {
    type Store = Node;

    fn with<T>(&self, act: impl FnOnce(&mut Node) -> T) -> T {
        act(&mut self.0.borrow_mut())
    }

    fn now(&self) -> Time {
        lease::now()
    }

    fn spawn(&self, task: impl Future<Output = ()> + 'static) {
        tokio::task::spawn_local(task);
    }

    async fn sleep(&self, duration: Duration) {
        tokio::time::sleep(duration).await;
    }

    async fn pass(&self) {
        tokio::task::yield_now().await;
    }

    async fn changed(&self) {
        let changed = Rc::clone(&self.0.borrow().cluster().changed);
        changed.notified().await;
    }

    async fn call(&self, shard: ShardId, errand: Errand) -> Result<(), Status> {
        let answer = primary_of(&self.0, shard).await?.migrate(errand).await?;
        if let Some(topology) = answer.into_inner().topology {
            adopt(&self.0, topology).await;
        }
        Ok(())
    }

    async fn propose(&self, change: Change) -> Result<Result<(), Refusal>, Status> {
        let control = self.0.borrow().cluster().control.clone();
        let verdict = control.propose(change).await;
        let verdict = verdict.map_err(|error| Status::unavailable(error.to_string()))?;
        let outcome = verdict.outcome();
        adopt(&self.0, verdict.topology).await;
        Ok(outcome)
    }

    async fn persist(&self, durably: Durably) -> Result<(), Status> {
        let mark = self.with(|node| node.mark_for_disk());
        let may_save = durably == Durably::InAnyFile;
        while !self.with(|node| node.hasten_to_disk(mark, may_save)).map_err(status_for)? {
            self.sleep(Duration::from_micros(100)).await;
        }
        Ok(())
    }
}

impl Store for Node {
    type Parcel = OutgoingKeys;
    type Load = Replayer;

    fn view(&self) -> View<'_> {
        self.cluster().view()
    }

    fn moves(&mut self) -> &mut Moves {
        &mut self.cluster_mut().moves
    }

    fn change_moves<T>(&mut self, change: impl FnOnce(&mut Moves) -> T) -> T {
        let outcome = change(self.moves());
        self.refresh_slots();
        self.cluster_changed();
        outcome
    }

    fn is_serving(&self) -> bool {
        self.cluster().is_serving() && self.may_write_unasked()
    }

    fn check_room(&mut self, room: Room) -> Result<(), Status> {
        self.tick();
        self.persistence.check_disk(&self.config).map_err(status_for)?;
        match room {
            Room::MayEvict => {
                self.make_room().then_some(()).ok_or_else(|| status_for(OUT_OF_MEMORY))
            }
            Room::Free(bytes) => {
                while !self.has_room_for(bytes) && self.db.reclaim() {}
                let (shard, limit) = (self.cluster().shard.id, self.config.maxmemory);
                self.has_room_for(bytes).then_some(()).ok_or_else(|| {
                    refusal(format!(
                        "OOM: the keys do not fit in the maxmemory of shard {shard}, {limit} bytes"
                    ))
                })
            }
        }
    }

    fn save_if_alone(&mut self) {
        let is_alone = self.cluster().shard.in_sync.is_empty() && self.persistence.aof.is_none();
        self.persistence.saves.wanted |= is_alone
            && !self.config.save.is_empty()
            && self.db.changes() > self.persistence.saved_changes;
        self.work.notify_one();
    }

    fn memory_of(&self, slots: &[SlotRange]) -> u64 {
        SlotRange::each(slots).map(|slot| Node::memory_of(self, slot, 32)).sum()
    }

    fn publish(&mut self) -> u64 {
        self.settle();
        let offset = self.offset();
        if self.cluster().is_leading() && self.replicated_offset() < Some(offset) {
            self.request_acks();
        }
        self.publish_journal();
        offset
    }

    fn is_replicated(&self, offset: u64) -> bool {
        self.replicated_offset() >= Some(offset) && self.cluster().control.lease.is_valid()
    }

    fn generation(&self) -> u64 {
        self.db.generation()
    }

    fn count_in(&self, slots: &SlotSet) -> usize {
        self.db.count_in_slots(slots)
    }

    fn keys_in(&self, slot: Slot, limit: usize) -> Vec<Vec<u8>> {
        self.db.keys_in_slot(slot).take(limit).map(|stored| stored.key().to_vec()).collect()
    }

    fn is_live(&self, key: &[u8]) -> bool {
        self.db.peek(key).is_some()
    }

    fn delete(&mut self, keys: &[Vec<u8>]) {
        let words = [&b"UNLINK"[..]].into_iter().chain(keys.iter().map(Vec::as_slice));
        // It fails only if there are no keys.
        self.run_internal(0, &words.collect::<Vec<_>>()).ok();
        self.settle();
        self.work.notify_one();
    }

    fn purge(&mut self, slots: &SlotSet) -> bool {
        let has_more = Slice::start().repeat(|| self.db.purge(slots));
        self.settle();
        self.publish_journal();
        self.work.notify_one();
        has_more
    }

    fn scripts(&self) -> Scripts {
        let scripts = self.scripting.scripts.borrow().pinned().map(Vec::from).collect();
        let libraries = self.scripting.libraries.borrow();
        Scripts { scripts, libraries: libraries.iter().map(|it| it.source.to_vec()).collect() }
    }

    fn learn_scripts(&mut self, Scripts { scripts, libraries }: &Scripts) {
        let scripts = scripts.iter().map(|body| [b"SCRIPT", &b"LOAD"[..], body]);
        for command in scripts.chain(libraries.iter().map(|code| [b"FUNCTION", &b"LOAD"[..], code]))
        {
            // A library that this shard already has, in whatever version, stays as it is.
            self.run_internal(0, &command).ok();
        }
    }

    fn pack(keys: &[Vec<u8>]) -> OutgoingKeys {
        OutgoingKeys::of(keys.iter().cloned())
    }

    fn unpack(&mut self, parcel: &mut OutgoingKeys) -> (Vec<u8>, bool) {
        let mut commands = Vec::new();
        Slice::start().repeat(|| {
            self.db.write_outgoing(parcel, &mut commands);
            !parcel.is_empty() && commands.len() < SHIPMENT_BYTES
        });
        (commands, parcel.is_empty())
    }

    fn discard(&mut self, parcel: OutgoingKeys) {
        self.db.discard_outgoing(parcel);
    }

    fn load(commands: Vec<u8>) -> Replayer {
        let mut replayer = Replayer::default();
        *replayer.input() = commands;
        replayer
    }

    fn apply(&mut self, load: &mut Replayer) -> Result<bool, Status> {
        let replayed = load.run(self, &mut Client::new(ClientId(0), Kind::Replay));
        let (has_more, fault) = (replayed.has_more, replayed.damage.or(replayed.failure));
        self.publish_journal();
        let is_cut = !has_more && !load.unapplied().is_empty();
        match fault.or_else(|| is_cut.then(|| "a command is cut short".into())) {
            Some(fault) => Err(refusal(format!("a key cannot be stored: {fault}"))),
            None => Ok(has_more),
        }
    }

    fn set_export(&mut self, slots: Option<&SlotSet>) {
        self.publish_journal();
        match slots {
            Some(slots) => self.db.begin_export(slots),
            None => self.db.end_export(),
        }
        self.refresh_role();
        self.work.notify_one();
    }

    fn advance_export(&mut self, limit: usize) -> Option<(u64, usize)> {
        self.settle();
        self.publish_journal();
        let (mut bytes, mut is_done) = (0, false);
        Slice::start().repeat(|| {
            let copied = self.db.advance_export();
            (bytes, is_done) = (bytes + copied.unwrap_or(0), copied.is_none());
            !is_done && bytes < limit
        });
        (!is_done || bytes > 0).then_some((self.db.exported_keys(), bytes))
    }

    fn export_backlog(&mut self) -> usize {
        self.settle();
        self.publish_journal();
        self.db.export_backlog()
    }

    fn take_exported(&mut self, limit: usize) -> Result<Vec<u8>, Status> {
        self.export_backlog();
        let taken = self.db.export_is_sound().then(|| self.db.take_exported(limit));
        taken.ok_or_else(|| Status::aborted("the source was flushed"))
    }
}

pub(super) fn reply_for(status: Status) -> Error {
    format!("ERR {}", status.message()).into()
}

fn status_for(error: Error) -> Status {
    refusal(error.text().trim_start_matches("ERR "))
}
