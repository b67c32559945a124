//! What comes before any slot: scripts and functions go ahead, and the target makes way.

use std::hash::{DefaultHasher, Hash, Hasher};

use slotwise_topology::control::{Preparation, move_request};
use slotwise_topology::{ShardId, SlotRange};

use super::{Room, Site, Store, ask, await_replicas, when_serving};
use crate::failure::Failure;

/// Readies the primary of `shard` for `slots`. With none, it is only called if it lacks scripts.
pub(super) async fn prepare(
    site: &impl Site,
    shard: ShardId,
    slots: Vec<SlotRange>,
    bytes: Option<u64>,
) -> Result<(), Failure> {
    let (scripts, stamp) = site.with(|store| {
        let (scripts, mut digest) = (store.scripts(), DefaultHasher::new());
        (&scripts.scripts, &scripts.libraries).hash(&mut digest);
        let epoch = store.view().topology.shard(shard).map_or(0, |shard| shard.epoch);
        let stamp = (epoch, digest.finish());
        let is_news = store.moves().shared.get(&shard) != Some(&stamp);
        (Some(scripts).filter(|scripts| is_news && *scripts != Default::default()), stamp)
    });
    if scripts.is_some() || !slots.is_empty() {
        ask(site, shard, move_request::Kind::Prepare(Preparation { slots, scripts, bytes }))
            .await?;
        site.with(|store| store.moves().shared.insert(shard, stamp));
    }
    Ok(())
}

pub(super) async fn answer(
    site: &impl Site,
    epoch: u64,
    Preparation { slots, scripts, bytes }: Preparation,
) -> Result<(), Failure> {
    if let Some(scripts) = scripts {
        let learn = |store: &mut _| {
            Store::learn_scripts(store, &scripts);
            Some(())
        };
        when_serving(site, epoch, learn).await?;
    }
    await_vacancy(site, epoch, &slots).await?;
    // The estimate leaves out the tables, and the buffers of the transfer.
    let needed = bytes.map(|bytes| Room::Free(bytes.saturating_add(bytes / 2) as usize));
    needed.map_or(Ok(()), |room| site.with(|store| store.check_room(room)))
}

/// Waits until neither this primary nor its replicas have keys left from an earlier stay of
/// `slots`, which would come back to life.
pub async fn await_vacancy(
    site: &impl Site,
    epoch: u64,
    slots: &[SlotRange],
) -> Result<(), Failure> {
    let is_vacant = |store: &mut _| {
        let mut left = Store::view(store).abandoned();
        left.keep_only(&slots.iter().collect());
        (Store::count_in(store, &left) == 0).then_some(())
    };
    when_serving(site, epoch, is_vacant).await?;
    await_replicas(site, epoch).await
}
