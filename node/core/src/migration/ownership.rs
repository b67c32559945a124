//! Opening a migration, and ending it one way or the other.
//!
//! Whichever node is asked to end it, the primary that is to own the slots holds them and calls the
//! other, which checks that it is empty and commits. So neither redirects to a node that would
//! redirect back.

use std::time::Duration;

use slotwise_topology::control::move_request;
use slotwise_topology::{
    ChangeKind, Mode, Processes, ReshardOrders, ShardId, SlotMove, SlotRange, Slots, Step, Topology,
};
use slotwise_wire::slot::Slot;

use super::keys::fetch_later_databases;
use super::preparation::prepare;
use super::{
    Durably, Hold, PAUSE, Site, Store, View, ask, await_replicas, await_vacancy, commit, until,
    when_serving, within,
};
use crate::failure::Failure;

const RELEASE_LIMIT: Duration = Duration::from_secs(10);

/// The shard that must give the slots up for `to_shard` to have them alone. They all stand alike.
fn loser(topology: &Topology, SlotMove { slots, to_shard }: &SlotMove) -> Option<ShardId> {
    let slot = slots.first()?.first;
    match (topology.owner(slot).map(|owner| owner.id), topology.migration(slot)) {
        (Some(owner), _) if owner != *to_shard => Some(owner),
        (_, migration) => migration.map(|open| open.target),
    }
}

fn is_owned(topology: &Topology, slot_move: &SlotMove) -> bool {
    slot_move.slots.first().is_none_or(|range| topology.owner(range.first).is_some())
}

fn is_settled(topology: &Topology, slot_move: &SlotMove) -> bool {
    is_owned(topology, slot_move) && loser(topology, slot_move).is_none()
}

fn ends_job(topology: &Topology, SlotMove { slots, .. }: &SlotMove) -> bool {
    let job = slots.first().and_then(|range| topology.reshard_of(range.first));
    job.is_some_and(|job| job.stopping.is_some() || job.slots == *slots)
}

/// On the primary that owns the slots. Does nothing for a `job` that has ended meanwhile.
pub async fn open(site: &impl Site, slot_move: SlotMove, job: Option<u64>) -> Result<(), Failure> {
    let epoch = site.look(|view| view.shard.epoch);
    // An open slot only rolls forward, so this is the last moment to find that it will not fit.
    let bytes = site.with(|store| {
        let job = store.view().topology.reshard(job?)?;
        (!job.allow_eviction()).then(|| store.memory_of(&slot_move.slots))
    });
    prepare(site, slot_move.to_shard, slot_move.slots.clone(), bytes).await?;
    let step = |view: View| match job.is_none_or(|id| view.topology.reshard(id).is_some()) {
        true => step_within(view, epoch, Step::OpenMigration(slot_move.clone())),
        false => Ok(None),
    };
    commit(site, |store| step(store.view())).await
}

/// Makes `to_shard` the only shard concerned with the slots.
pub async fn assign(site: &impl Site, slot_move: SlotMove) -> Result<(), Failure> {
    let (is_settled, ours, epoch) =
        site.look(|view| (is_settled(view.topology, &slot_move), view.shard.id, view.shard.epoch));
    match slot_move.to_shard {
        _ if is_settled => Ok(()),
        winner if winner == ours => claim(site, epoch, slot_move).await,
        winner => ask(site, winner, move_request::Kind::Claim(slot_move)).await,
    }
}

/// Ends any migration of a slot. If keys have moved already, all gather on the side that is asked,
/// which is what `redis-cli --cluster fix` goes on to assume.
pub async fn stabilize(site: &impl Site, slot: Slot) -> Result<(), Failure> {
    if site.with(|store| store.change_moves(|moves| moves.expect(slot, None))).is_some() {
        // The source may have opened the migration a moment ago.
        catch_up(site).await?;
    }
    let slot = slot.number().into();
    let Some(open) = site.look(|view| view.topology.migration(slot).copied()) else {
        return Ok(());
    };
    let to = |to_shard| SlotMove { slots: vec![SlotRange::single(slot)], to_shard };
    let ours = site.look(|view| view.shard.id);
    match assign(site, to(open.source)).await {
        Err(failure) if failure.is_refusal() && [open.source, open.target].contains(&ours) => {
            // A move by keys only rolls forward, so the way back is a move of its own.
            run_job(site, to(open.target), Mode::Keys).await?;
            run_job(site, to(ours), Mode::Atomic).await
        }
        outcome => outcome,
    }
}

/// Learns of every change so far, from the verdict on one that changes nothing.
async fn catch_up(site: &impl Site) -> Result<(), Failure> {
    let change = site.look(|View { shard, .. }| {
        shard.change(Step::SetInSync(Processes { processes: shard.in_sync.clone() }))
    });
    site.propose(change.into()).await.map(drop)
}

async fn run_job<S: Site>(site: &S, slot_move: SlotMove, mode: Mode) -> Result<(), Failure> {
    let moves = vec![slot_move.clone()];
    let orders =
        ReshardOrders { moves, mode: mode.into(), bytes_per_second: None, allow_eviction: None };
    let verdict = site.propose(ChangeKind::BeginReshards(orders).into()).await?;
    verdict.map_err(|reason| Failure::refused(reason.to_string()))?;
    let outcome = |store: &mut S::Store| {
        let topology = store.view().topology;
        let is_over = slot_move.slots.iter().all(|it| topology.reshard_of(it.first).is_none());
        is_over.then(|| is_settled(topology, &slot_move))
    };
    match until(site, outcome).await {
        true => Ok(()),
        false => Err(Failure::refused(
            "the slot's keys could not be gathered; `slotwise events` says why",
        )),
    }
}

/// On the primary that is to own the slots.
pub(super) async fn claim(
    site: &impl Site,
    epoch: u64,
    slot_move: SlotMove,
) -> Result<(), Failure> {
    let slots = || SlotRange::each(&slot_move.slots);
    // A migration is opened only once its target has made way.
    if !site.look(|view| slots().all(|slot| view.is_arriving(slot))) {
        await_vacancy(site, epoch, &slot_move.slots).await?;
    }
    let outcome = take_over(site, epoch, slot_move.clone()).await;
    // Few slots have keys in later databases, so the source is asked for them only if it refuses.
    if outcome.as_ref().is_err_and(Failure::is_refusal)
        && fetch_later_databases(site, slots()).await?
    {
        return take_over(site, epoch, slot_move).await;
    }
    outcome
}

async fn take_over(site: &impl Site, epoch: u64, slot_move: SlotMove) -> Result<(), Failure> {
    // The source has deleted these keys, so a snapshot from before must not be all that there is.
    match site.look(|view| ends_job(view.topology, &slot_move)) {
        true => site.persist(Durably::InAnyFile).await?,
        false => site.with(Store::save_if_alone),
    }
    let _hold = hold(site, epoch, &slot_move.slots).await?;
    let add = |view: View| match is_owned(view.topology, &slot_move) {
        true => Ok(None),
        false => {
            step_within(view, epoch, Step::AddSlots(Slots { ranges: slot_move.slots.clone() }))
        }
    };
    commit(site, |store| add(store.view())).await?;
    match site.look(|view| loser(view.topology, &slot_move)) {
        Some(loser) => {
            within(site, RELEASE_LIMIT, ask(site, loser, move_request::Kind::Release(slot_move)))
                .await?
        }
        None => Ok(()),
    }
}

/// On the primary that gives the slots up. Once it has proposed, it takes no key of them until it
/// knows the outcome.
pub(super) async fn release<S: Site>(
    site: &S,
    epoch: u64,
    slot_move: SlotMove,
) -> Result<(), Failure> {
    // Asked anew for each proposal: while we wait for an answer, the slots may leave and come back.
    let step = |store: &S::Store| {
        let has_keys = |&slot: &Slot| !store.keys_in(slot, 0, 1).names.is_empty();
        if is_settled(store.view().topology, &slot_move) {
            Ok(None)
        } else if let Some(slot) = SlotRange::each(&slot_move.slots).find(has_keys) {
            Err(Failure::refused(format!(
                "Can't assign hashslot {slot} to a different node while I still hold keys for this hash slot."
            )))
        } else {
            step_within(store.view(), epoch, Step::YieldSlots(slot_move.clone()))
        }
    };
    // Refuses before it waits for the slots: a transfer that holds them would wait for the caller.
    when_serving(site, epoch, |store| Some(step(store))).await??;
    let _hold = hold(site, epoch, &slot_move.slots).await?;
    if site.with(|store| step(store))?.is_none() {
        return Ok(());
    }
    prepare(site, slot_move.to_shard, Vec::new(), None).await?;
    await_replicas(site, epoch).await?;
    loop {
        match commit(site, step).await {
            Err(failure) if !failure.is_refusal() => site.sleep(PAUSE).await,
            outcome => return outcome,
        }
    }
}

fn step_within(view: View, epoch: u64, step: Step) -> Result<Option<Step>, Failure> {
    match view.is_primary_in(epoch) {
        true => Ok(Some(step)),
        false => Err(Failure::refused("the shard changed its primary")),
    }
}

async fn hold<S: Site>(site: &S, epoch: u64, slots: &[SlotRange]) -> Result<Hold<S>, Failure> {
    let take = |store: &mut S::Store| {
        (!store.view().moves.holds_any(slots)).then(|| Hold::new(site, store, slots.into()))
    };
    when_serving(site, epoch, take).await
}
