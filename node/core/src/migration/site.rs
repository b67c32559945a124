//! What moving slots needs from a node.

use std::time::Duration;

use slotwise_topology::control::{MoveRequest, Scripts, Time};
use slotwise_topology::{Change, Refusal, ShardId, SlotRange};
use slotwise_wire::slot::{Slot, SlotSet};

use super::{Moves, View};
use crate::failure::Failure;
use crate::offset::Offset;
use crate::refusal::Keys;

/// Which of a node's files must have its data.
#[derive(Clone, Copy, PartialEq)]
pub enum Durably {
    /// The append-only file, if there is one. This is quick.
    InLog,
    /// That, or else a snapshot if the node saves those.
    InAnyFile,
}

/// What a target may do to take more keys.
#[derive(Clone, Copy, PartialEq)]
pub enum Room {
    /// What its policy does for any write.
    MayEvict,
    /// Nothing: this many bytes must be free.
    Free(usize),
}

/// A task's handle on its node.
pub trait Site: Clone + 'static {
    type Store: Store;

    fn with<T>(&self, act: impl FnOnce(&mut Self::Store) -> T) -> T;

    fn look<T>(&self, look: impl FnOnce(View) -> T) -> T;

    fn now(&self) -> Time;

    /// May be called within [`Site::with`].
    fn spawn(&self, task: impl Future<Output = ()> + 'static);

    async fn sleep(&self, duration: Duration);

    /// Lets clients be served.
    async fn pass(&self);

    /// Ends when the topology, the duty, the lease, the moves or a replica's offset has changed,
    /// and otherwise within a tenth of a second.
    async fn changed(&self);

    /// Has the primary of `shard` [`answer`](super::answer) a request. After a claim or a release,
    /// this node knows the topology that the other knew.
    async fn call(&self, shard: ShardId, request: MoveRequest) -> Result<(), Failure>;

    /// With a verdict, this node knows the topology that it came from. After an error the change
    /// may still be committed.
    async fn propose(&self, change: Change) -> Result<Result<(), Refusal>, Failure>;

    async fn persist(&self, durably: Durably) -> Result<(), Failure>;

    /// Tries to put the topology on disk now.
    async fn store_topology(&self);
}

/// A node between two commands. What can take long does one short slice of its work.
pub trait Store {
    /// Keys on their way out.
    type OutgoingKeys;
    /// Commands on their way in.
    type Load;

    fn view(&self) -> View<'_>;

    /// For what routing does not depend on.
    fn moves(&mut self) -> &mut Moves;

    /// Makes a change that decides which slots are held or hidden.
    fn change_moves<T>(&mut self, change: impl FnOnce(&mut Moves) -> T) -> T;

    /// Whether this node may change its data right now.
    fn is_serving(&self) -> bool;

    /// Whether memory, disk and replicas allow more data.
    fn check_room(&mut self, room: Room) -> Result<(), Failure>;

    /// Starts a save soon, if the node keeps snapshots and nothing else holds a copy of its keys.
    fn save_if_alone(&mut self);

    /// Asks the replicas to acknowledge all that was written, and returns its offset.
    fn request_acks(&mut self) -> Offset;

    /// Whether every in-sync replica has `offset`, and has granted a lease that still holds.
    fn is_replicated(&self, offset: Offset) -> bool;

    /// Changes when the data is flushed.
    fn generation(&self) -> u64;

    /// Expired keys that await deletion are included here and in [`Store::keys_in`].
    fn count_in(&self, slots: &SlotSet) -> usize;

    /// An estimate.
    fn memory_of(&self, slots: &[SlotRange]) -> u64;

    /// Of the first database that has any, leaving out those before `from_database`.
    fn keys_in(&self, slot: Slot, from_database: usize, limit: usize) -> Keys;

    fn is_live(&self, database: usize, key: &[u8]) -> bool;

    fn delete(&mut self, keys: &Keys);

    /// Deletes keys of these slots. False once there are none.
    fn purge(&mut self, slots: &SlotSet) -> bool;

    fn scripts(&self) -> Scripts;

    fn learn_scripts(&mut self, scripts: &Scripts);

    fn pack(keys: &Keys) -> Self::OutgoingKeys;

    /// Takes commands that build the keys elsewhere, and says whether they are the last.
    fn write_outgoing(&mut self, outgoing: &mut Self::OutgoingKeys) -> (Vec<u8>, bool);

    fn discard(&mut self, outgoing: Self::OutgoingKeys);

    fn load(database: usize, commands: Vec<u8>) -> Self::Load;

    /// Runs and replicates commands. True while there are more.
    fn apply(&mut self, load: &mut Self::Load) -> Result<bool, Failure>;

    /// Starts copying these slots and noting their changes, or stops.
    fn set_export(&mut self, slots: Option<&SlotSet>);

    /// Copies up to about `limit` bytes. Returns how many keys it has copied in all and how many
    /// bytes now; `None` once everything is copied.
    fn advance_export(&mut self, limit: usize) -> Option<(u64, usize)>;

    /// The bytes of copies and changes that wait.
    fn export_backlog(&mut self) -> usize;

    /// Takes about `limit` of them. Fails if the data was flushed.
    fn take_exported(&mut self, limit: usize) -> Result<Vec<u8>, Failure>;
}
