//! What a primary does unasked: the jobs of which its shard is the source, one at a time, and
//! deleting the keys of slots that are not its own.

use std::time::Duration;

use slotwise_topology::control::reshard_progress::Phase;
use slotwise_topology::control::{ReshardProgress, Time};
use slotwise_topology::{Mode, Reshard, ReshardStep, SlotMove, SlotRange};
use slotwise_wire::slot::Slot;

use super::{
    KEYS_PER_TRANSFER, Site, Store, View, assign, atomic, open, start_transfer, when_serving,
};
use crate::failure::Failure;

/// A job is given up when it has not got past an obstacle in this time.
const GIVE_UP_AFTER: Duration = Duration::from_secs(30);
/// Between tries, and between looks at a rate that may be changed.
const INTERVAL: Duration = Duration::from_millis(50);
/// How many slots migrate key by key at once, which spares commits.
const WINDOW: usize = 64;

/// With a rate, to keep to it more closely.
const KEYS_PER_PACED_TRANSFER: usize = 16;

/// Starts whatever is due. To be called after each new topology, and now and then.
pub fn tend<S: Site>(site: &S) {
    site.with(|store| {
        let view = store.view();
        if !view.is_primary() || view.topology.shards.len() < 2 || !store.is_serving() {
            return;
        }
        let is_ready = |job: &&Reshard| {
            let target = view.topology.shard(job.target);
            job.source == view.shard.id && target.is_some_and(|it| it.handover.is_none())
        };
        let job = view.topology.reshards.iter().find(is_ready);
        let job = job.filter(|_| view.moves.progress.is_none()).cloned();
        if !view.moves.is_purging && store.count_in(&view.abandoned()) > 0 {
            store.moves().is_purging = true;
            site.spawn(purge(site.clone()));
        }
        if let Some(job) = job {
            let total_keys = store.count_in(&job.slots.iter().collect()) as u64;
            let progress = ReshardProgress { reshard: job.id, total_keys, ..Default::default() };
            store.moves().progress = Some(progress);
            store.moves().shared.remove(&job.target);
            site.spawn(carry_out(site.clone(), job));
        }
    });
}

/// Coordinators that are recovered from the nodes' files must not give us slots whose keys are gone.
/// So a slot is emptied only once our file says that it has left.
async fn purge<S: Site>(site: S) {
    while site.with(|store| store.is_serving() && store.count_in(&store.view().abandoned()) > 0) {
        let stored = site.look(|view| view.abandoned());
        site.store_topology().await;
        let step = |store: &mut S::Store| {
            let mut slots = store.view().abandoned();
            slots.keep_only(&stored);
            store.is_serving() && store.purge(&slots)
        };
        while site.with(step) {
            site.pass().await;
        }
        site.pass().await;
    }
    site.with(|store| store.change_moves(|moves| moves.is_purging = false));
}

async fn carry_out(site: impl Site, job: Reshard) {
    match job.mode() {
        Mode::Atomic => atomic::attempt(&site, &job).await,
        Mode::Keys => move_by_keys(&site, job.id).await,
    }
    site.with(|store| store.moves().progress = None);
    tend(&site);
}

/// Goes on from whatever state the job is in, until it or our epoch ends.
async fn move_by_keys(site: &impl Site, id: u64) {
    let (epoch, mut pace) = (site.look(|view| view.shard.epoch), Pace::new(site, id));
    let current =
        |view: View| view.topology.reshard(id).filter(|_| view.is_primary_in(epoch)).cloned();
    enter_phase(site, Phase::Copying);
    while let Some(job) = site.look(current) {
        let step = async || match site.look(current) {
            Some(job) => move_window(site, epoch, &job, &mut pace).await,
            None => Ok(()),
        };
        if let Err(failure) = persevere(site, step).await {
            // This mode only rolls forward, so open slots are still tried again.
            if site.look(current).is_some_and(|job| job.stopping.is_none()) {
                site.propose(job.change(ReshardStep::Stop(failure.message().into()))).await.ok();
            }
            site.sleep(INTERVAL).await;
        }
    }
}

/// Finishes the job's open slots, or else opens more.
async fn move_window<S: Site>(
    site: &S,
    epoch: u64,
    job: &Reshard,
    pace: &mut Pace<'_, S>,
) -> Result<(), Failure> {
    let window = |slots: &[Slot]| SlotMove {
        slots: SlotRange::merged(slots.iter().map(|&slot| slot.into())),
        to_shard: job.target,
    };
    let open_slots: Vec<_> = site.look(|view| {
        let open = view.topology.migrations.iter().map(|open| open.slot);
        open.filter(|&slot| SlotRange::any_contains(&job.slots, slot))
            .filter_map(Slot::new)
            .collect()
    });
    if open_slots.is_empty() {
        let next: Vec<_> = SlotRange::each(&job.slots).take(WINDOW).collect();
        return open(site, window(&next), Some(job.id)).await;
    }
    for &slot in &open_slots {
        while drain_some(site, epoch, slot, pace).await? {}
    }
    assign(site, window(&open_slots)).await
}

/// False once the slot is empty, or no longer migrating.
async fn drain_some<S: Site>(
    site: &S,
    epoch: u64,
    slot: Slot,
    pace: &mut Pace<'_, S>,
) -> Result<bool, Failure> {
    while pace.allowance(1).await == 0 {}
    let limit = if pace.rate().is_some() { KEYS_PER_PACED_TRANSFER } else { KEYS_PER_TRANSFER };
    let start = |store: &mut S::Store| {
        let is_free = !store.view().moves.is_held(slot);
        let keys = is_free.then(|| store.keys_in(slot, 0, limit))?;
        let is_due = !keys.names.is_empty() && store.view().target_of(slot).is_some();
        Some(is_due.then(|| (keys.names.len() as u64, start_transfer(site, store, slot, keys))))
    };
    let Some((count, transfer)) = when_serving(site, epoch, start).await? else { return Ok(false) };
    pace.spend(transfer.await?);
    note(site, |progress| progress.keys += count);
    // Those who have waited for the slot go before the next transfer.
    site.pass().await;
    Ok(true)
}

/// Repeats `step` while it fails for a reason that may pass. Any error is final.
pub(super) async fn persevere(
    site: &impl Site,
    mut step: impl AsyncFnMut() -> Result<(), Failure>,
) -> Result<(), Failure> {
    let mut since = None;
    loop {
        let outcome = step().await;
        note(site, |it| {
            it.obstacle = outcome.as_ref().err().map(|failure| failure.message().into())
        });
        match outcome {
            Err(failure) if !failure.is_refusal() => {
                if site.now() >= *since.get_or_insert(site.now()) + GIVE_UP_AFTER {
                    return Err(Failure::refused(failure.message()));
                }
                tracing::debug!("a move will try again: {}", failure.message());
                site.sleep(INTERVAL).await;
            }
            outcome => return outcome,
        }
    }
}

pub(super) fn enter_phase(site: &impl Site, phase: Phase) {
    note(site, |progress| {
        tracing::debug!("reshard {}: {phase:?}, after {} keys", progress.reshard, progress.keys);
        progress.set_phase(phase);
    });
}

pub(super) fn note(site: &impl Site, note: impl FnOnce(&mut ReshardProgress)) {
    site.with(|store| store.moves().progress.as_mut().map(note));
}

/// Keeps a job to its rate, which an operator may change meanwhile.
pub(super) struct Pace<'a, S> {
    site: &'a S,
    reshard: u64,
    /// The bytes that could be sent at `at`; negative after sending too many.
    credit: f64,
    at: Time,
}

impl<'a, S: Site> Pace<'a, S> {
    pub fn new(site: &'a S, reshard: u64) -> Self {
        Pace { site, reshard, credit: 0.0, at: site.now() }
    }

    /// A job that is stopping has no limit, so that it ends soon.
    fn rate(&self) -> Option<u64> {
        self.site.look(|view| {
            view.topology
                .reshard(self.reshard)
                .filter(|job| job.stopping.is_none())?
                .bytes_per_second
        })
    }

    /// How many of `wanted` bytes may be sent now. If none may, it first waits a little.
    pub async fn allowance(&mut self, wanted: usize) -> usize {
        let now = self.site.now();
        let elapsed = now.saturating_sub(std::mem::replace(&mut self.at, now));
        let Some(rate) = self.rate().map(|rate| rate as f64) else {
            self.credit = 0.0;
            return wanted;
        };
        self.credit = (self.credit + rate * elapsed.as_secs_f64()).min(rate / 10.0);
        if self.credit > 0.0 {
            return wanted.min(self.credit.ceil() as usize);
        }
        let debt = (-self.credit / rate).clamp(0.001, INTERVAL.as_secs_f64());
        self.site.sleep(Duration::from_secs_f64(debt)).await;
        0
    }

    pub fn spend(&mut self, bytes: usize) {
        self.credit -= bytes as f64;
        note(self.site, |progress| progress.bytes += bytes as u64);
    }
}
