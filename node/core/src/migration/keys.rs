//! Keys on their way from the source of a migration to its target.

use std::mem::take;

use slotwise_topology::control::{Fetch, Shipment, move_request};
use slotwise_topology::{Feature, ShardId};
use slotwise_wire::database::Databases;
use slotwise_wire::slot::Slot;

use super::state::Receipt;
use super::{
    Durably, Hold, PAUSE, Room, Site, Store, View, apply, ask, await_replicas, deposed, until,
    when_serving,
};
use crate::failure::{Failure, FailureKind};
use crate::refusal::Keys;
use crate::session::Fetch as Fetched;

pub const KEYS_PER_TRANSFER: usize = 256;

/// Holds the slot at once, which must not be held yet. The result moves those of `keys` that exist
/// to the slot's target and gives their size; it must be run to its end.
pub fn start_transfer<S: Site>(
    site: &S,
    store: &mut S::Store,
    slot: Slot,
    keys: Keys,
) -> impl Future<Output = Result<usize, Failure>> + use<S> {
    let hold = Hold::new(site, store, vec![slot.into()]);
    // A client may have been sent to the target for an expired key, and have written it there.
    let names = keys.names.iter().filter(|key| store.is_live(keys.database, key));
    let live = Keys { database: keys.database, names: names.cloned().collect() };
    let (epoch, target) = (store.view().shard.epoch, store.view().target_of(slot));
    async move {
        let site = &hold.site;
        let target = target.ok_or_else(|| Failure::refused("the slot is not migrating"))?;
        tracing::debug!("slot {slot}: sending {} keys to shard {target}", live.names.len());
        // Otherwise a failover here could undo half of a write across slots, and the target keep half.
        await_replicas(site, epoch).await?;
        let bytes = deliver(site, &Consignment { epoch, target, slot, keys: live }).await?;
        until(site, |store| match store.view().is_primary_in(epoch) {
            false => Some(Err(deposed())),
            true => store.is_serving().then(|| store.delete(&keys)).map(Ok),
        })
        .await?;
        let replicated = await_replicas(site, epoch).await;
        drop(hold);
        replicated.map(|()| bytes)
    }
}

struct Consignment {
    /// Ours.
    epoch: u64,
    target: ShardId,
    slot: Slot,
    keys: Keys,
}

/// Tries until the target has the keys or has refused them.
async fn deliver<S: Site>(site: &S, consignment: &Consignment) -> Result<usize, Failure> {
    let &Consignment { epoch, slot, .. } = consignment;
    loop {
        let mut outgoing = S::Store::pack(&consignment.keys);
        let shipped = ship(site, consignment, &mut outgoing).await;
        site.with(|store| store.discard(outgoing));
        let Err(failure) = shipped else { return shipped };
        if !failure.is_refusal() {
            // The target may or may not have the keys, so we cannot serve them again.
            site.with(|store| store.moves().doubtful.insert(slot));
        }
        // Also after a refusal, since clients that wait for a key would ask for it again at once.
        site.sleep(PAUSE).await;
        if !site.look(|view| view.is_primary_in(epoch)) {
            return Err(deposed());
        } else if failure.is_refusal() {
            return Err(Failure::refused(format!(
                "Target instance replied with error: {}",
                failure.message()
            )));
        }
    }
}

async fn ship<S: Site>(
    site: &S,
    &Consignment { epoch, target, slot, ref keys }: &Consignment,
    outgoing: &mut <S::Store as Store>::OutgoingKeys,
) -> Result<usize, Failure> {
    let (sequence, mut bytes) = (site.with(|store| store.moves().next_serial()), 0);
    for piece in 0.. {
        let (commands, is_last) = site.with(|store| store.write_outgoing(outgoing));
        bytes += commands.len();
        let (slot, database) = (slot.number().into(), Some(keys.database as u32));
        let keys = keys.names.clone();
        let shipment = Shipment { slot, epoch, sequence, piece, is_last, keys, commands, database };
        ask(site, target, move_request::Kind::Shipment(shipment)).await?;
        if is_last {
            break;
        }
    }
    Ok(bytes)
}

/// The target's side of a transfer.
pub(super) async fn import<S: Site>(
    site: &S,
    epoch: u64,
    mut shipment: Shipment,
) -> Result<(), Failure> {
    let (slot, database) = place(shipment.slot, shipment.database())?;
    let admit = |store: &mut S::Store| {
        (!store.view().moves.is_held(slot)).then(|| admit(store, slot, &shipment))
    };
    let receipt = when_serving(site, epoch, admit).await??;
    let check = |store: &S::Store| {
        let is_latest = store.view().moves.received.get(&slot) == Some(&receipt);
        (is_latest && store.generation() == receipt.generation).then_some(()).ok_or_else(overtaken)
    };
    let stored = match site.with(|store| store.check_room(Room::MayEvict)) {
        Ok(()) => apply(site, epoch, (database, take(&mut shipment.commands)), check).await,
        refused => refused,
    };
    let is_refused = stored.as_ref().is_err_and(Failure::is_refusal);
    if is_refused || (stored.is_ok() && shipment.is_last) {
        let finish = |store: &mut S::Store| {
            check(store)?;
            if is_refused {
                // The source will go on serving these, so no copy may stay behind.
                store.delete(&Keys { database, names: shipment.keys.clone() });
            }
            let receipt = Receipt { awaited: None, ..receipt };
            Ok::<_, Failure>(store.change_moves(|moves| moves.received.insert(slot, receipt)))
        };
        when_serving(site, epoch, |store| Some(finish(store))).await??;
    }
    if shipment.is_last && stored.is_ok() {
        // The source is about to delete the keys. The copies are stored, so this is no refusal.
        let persisted = site.persist(Durably::InLog).await;
        persisted.map_err(|failure| Failure::unavailable(failure.message()))?;
    }
    await_replicas(site, epoch).await.and(stored)
}

fn admit(store: &mut impl Store, slot: Slot, shipment: &Shipment) -> Result<Receipt, Failure> {
    let (view, generation) = (store.view(), store.generation());
    let migration = view.topology.migration(shipment.slot).filter(|it| it.target == view.shard.id);
    let source = migration.and_then(|open| view.topology.shard(open.source));
    let source = source.ok_or_else(|| Failure::refused("the slot is not being imported"))?;
    let (stamp, last) = ((shipment.epoch, shipment.sequence), view.moves.received.get(&slot));
    let is_next = match shipment.piece {
        0 => {
            last.is_none_or(|last| last.stamp < stamp)
                && view.moves.outdated.get(&shipment.epoch) < Some(&shipment.sequence)
        }
        piece => last == Some(&Receipt { stamp, awaited: Some(piece), generation }),
    };
    if source.epoch != shipment.epoch || !is_next {
        return Err(overtaken());
    }
    let (databases, database) = (view.topology.databases(), shipment.database() as usize);
    if shipment.keys.iter().any(|key| databases.slot_of(database, key) != slot) {
        return Err(Failure::refused("a key belongs to another slot"));
    }
    let receipt = Receipt { stamp, awaited: Some(shipment.piece.saturating_add(1)), generation };
    store.change_moves(|moves| moves.received.insert(slot, receipt));
    Ok(receipt)
}

fn place(slot: u32, database: u32) -> Result<(Slot, usize), Failure> {
    let database = Some(database as usize).filter(|&database| database < Databases::LIMIT);
    let place = Slot::new(slot).zip(database);
    place.ok_or_else(|| Failure::refused("there is no such slot or database"))
}

fn overtaken() -> Failure {
    Failure::aborted("something has come between the pieces of a shipment")
}

/// On the target: has the source send `keys`, or with none the whole slot.
pub async fn fetch(site: &impl Site, slot: Slot, keys: Keys) -> Fetched {
    let slot = slot.number().into();
    let Some(source) = site.look(|view| view.topology.owner(slot).map(|it| it.id)) else {
        return Fetched::Complete;
    };
    let fetch = Fetch { slot, database: Some(keys.database as u32), keys: keys.names };
    match ask(site, source, move_request::Kind::Fetch(fetch)).await {
        Ok(()) => Fetched::Complete,
        Err(failure) if failure.kind() == FailureKind::Unimplemented => Fetched::Unconfirmed,
        Err(_) => Fetched::Failed,
    }
}

/// On the target of a migration that a tool such as `redis-cli` runs, which knows only database 0.
/// False if none of the slots is in such a migration.
pub(super) async fn fetch_later_databases(
    site: &impl Site,
    slots: impl Iterator<Item = Slot>,
) -> Result<bool, Failure> {
    let source_of = |view: View, slot: Slot| {
        let number = slot.number().into();
        // We may not have heard yet that the source has opened the migration.
        let is_due = view.is_importing(slot)
            && view.topology.has(Feature::Databases)
            && view.topology.reshard_of(number).is_none();
        view.topology.owner(number).filter(|_| is_due).map(|owner| owner.id)
    };
    let mut has_fetched = false;
    for slot in slots {
        let Some(source) = site.look(|view| source_of(view, slot)) else { continue };
        let fetch = Fetch { slot: slot.number().into(), keys: Vec::new(), database: Some(1) };
        match ask(site, source, move_request::Kind::Fetch(fetch)).await {
            Err(failure) if failure.kind() != FailureKind::Unimplemented => return Err(failure),
            _ => has_fetched = true,
        }
    }
    Ok(has_fetched)
}

/// The source's side of [`fetch`].
pub(super) async fn send_fetched<S: Site>(
    site: &S,
    epoch: u64,
    fetch: Fetch,
) -> Result<(), Failure> {
    let (slot, database) = place(fetch.slot, fetch.database())?;
    let start = |store: &mut S::Store| {
        if store.view().moves.is_held(slot) {
            return None;
        }
        if !store.view().shard.owns(fetch.slot) {
            return Some(Ok(None));
        }
        if store.view().target_of(slot).is_none() {
            return Some(Err(Failure::unimplemented("the slot is not migrating")));
        }
        let databases = store.view().topology.databases();
        let is_here = |key: &&Vec<u8>| {
            databases.slot_of(database, key) == slot && store.is_live(database, key)
        };
        let keys = match &fetch.keys[..] {
            [] => store.keys_in(slot, database, KEYS_PER_TRANSFER),
            names => Keys { database, names: names.iter().filter(is_here).cloned().collect() },
        };
        Some(Ok((!keys.names.is_empty()).then(|| start_transfer(site, store, slot, keys))))
    };
    while let Some(transfer) = when_serving(site, epoch, start).await?? {
        transfer.await?;
        site.pass().await;
    }
    Ok(())
}
