//! The model engine as the code that moves slots sees it. A command is a key and its new value.

use slotwise_server::cluster::migration::{Moves, Store, View};
use slotwise_transport::control::Scripts;
use slotwise_wire::slot::{Slot, SlotSet};
use tonic::Status;

use super::engine::{Engine, Export, Write};
use super::keys::Key;

const COMMAND_BYTES: usize = 5;

pub fn command(key: Key, value: Option<Write>) -> Vec<u8> {
    [&[key.0][..], &value.unwrap_or(0).to_le_bytes()].concat()
}

impl Engine {
    fn stored(&self, is_meant: impl Fn(Slot) -> bool) -> impl Iterator<Item = Key> {
        Key::all().filter(move |&key| is_meant(key.slot()) && self.data.get(key).is_some())
    }
}

impl Store for Engine {
    type Parcel = Vec<Key>;
    type Load = Vec<u8>;

    fn view(&self) -> View<'_> {
        let (me, topology) = (self.orders.me, &self.orders.topology);
        View { me, topology, shard: &self.shard, moves: &self.moves }
    }

    fn moves(&mut self) -> &mut Moves {
        &mut self.moves
    }

    fn change_moves<T>(&mut self, change: impl FnOnce(&mut Moves) -> T) -> T {
        self.is_stirred = true;
        change(&mut self.moves)
    }

    fn is_serving(&self) -> bool {
        let lacks_replica =
            self.orders.topology.settings.is_replicated() && self.shard.in_sync.is_empty();
        self.takes_writes() && !lacks_replica
    }

    fn save_if_alone(&mut self) {}

    fn memory_of(&self, _: &[slotwise_topology::SlotRange]) -> u64 {
        0
    }

    fn check_room(&mut self, _: slotwise_server::cluster::migration::Room) -> Result<(), Status> {
        Ok(())
    }

    fn publish(&mut self) -> u64 {
        self.data.writes.len() as u64
    }

    fn is_replicated(&self, offset: u64) -> bool {
        let replicated = self.replicated_offset().unwrap_or(self.data.writes.len());
        self.leads() && self.has_lease && replicated as u64 >= offset
    }

    fn generation(&self) -> u64 {
        0
    }

    fn count_in(&self, slots: &SlotSet) -> usize {
        self.stored(|slot| slots.contains(slot)).count()
    }

    fn keys_in(&self, slot: Slot, _: usize) -> Vec<Vec<u8>> {
        // One at a time, so that a slot is often on both sides.
        self.stored(|other| other == slot).take(1).map(|key| key.name().into()).collect()
    }

    fn is_live(&self, key: &[u8]) -> bool {
        self.data.get(Key::named(key)).is_some()
    }

    fn delete(&mut self, keys: &[Vec<u8>]) {
        keys.iter().for_each(|key| self.set(Key::named(key), None));
    }

    fn purge(&mut self, slots: &SlotSet) -> bool {
        let next = self.stored(|slot| slots.contains(slot)).next();
        next.map(|key| self.set(key, None)).is_some()
    }

    fn scripts(&self) -> Scripts {
        Scripts::default()
    }

    fn learn_scripts(&mut self, _: &Scripts) {}

    fn pack(keys: &[Vec<u8>]) -> Vec<Key> {
        keys.iter().map(|key| Key::named(key)).collect()
    }

    fn unpack(&mut self, parcel: &mut Vec<Key>) -> (Vec<u8>, bool) {
        let piece = parcel.pop().map(|key| command(key, self.data.get(key)));
        (piece.unwrap_or_default(), parcel.is_empty())
    }

    fn discard(&mut self, _: Vec<Key>) {}

    fn load(commands: Vec<u8>) -> Vec<u8> {
        commands
    }

    fn apply(&mut self, load: &mut Vec<u8>) -> Result<bool, Status> {
        if let Some(&[key, value @ ..]) = load.first_chunk::<COMMAND_BYTES>() {
            self.set(Key(key), Some(Write::from_le_bytes(value)).filter(|&value| value > 0));
            load.drain(..COMMAND_BYTES);
        }
        Ok(!load.is_empty())
    }

    fn set_export(&mut self, slots: Option<&SlotSet>) {
        self.export = slots.map(|slots| Export {
            waiting: Key::all().filter(|key| slots.contains(key.slot())).collect(),
            ..Export::default()
        });
    }

    /// Each key fills a batch.
    fn advance_export(&mut self, limit: usize) -> Option<(u64, usize)> {
        let export = self.export.as_mut()?;
        let key = export.waiting.pop()?;
        export.done.push(key);
        if let Some(value) = self.data.get(key) {
            export.output.extend(command(key, Some(value)));
        }
        Some((export.done.len() as u64, limit))
    }

    fn export_backlog(&mut self) -> usize {
        self.export.as_ref().map_or(0, |export| export.output.len())
    }

    fn take_exported(&mut self, _: usize) -> Result<Vec<u8>, Status> {
        Ok(self.export.as_mut().map(|it| std::mem::take(&mut it.output)).unwrap_or_default())
    }
}
