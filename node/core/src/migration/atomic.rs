//! One attempt at moving slots all at once. The target's copy stays hidden, and the source's stays
//! the true one, until the coordinators commit the attempt.

use std::convert::Infallible;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{join, try_join};

use slotwise_topology::control::batch::Then;
use slotwise_topology::control::reshard_progress::Phase;
use slotwise_topology::control::{Batch, move_request};
use slotwise_topology::{AbortedAttempt, Mode, Reshard, ReshardStep};

use super::jobs::{Pace, enter_phase, note, persevere};
use super::preparation::prepare;
use super::state::Import;
use super::{
    Durably, Hold, PAUSE, Room, Site, Store, apply, ask, await_offset, await_replicas, until,
    when_serving, within,
};
use crate::failure::Failure;
use crate::offset::Offset;
use crate::platform::first_of;

/// How much is copied for one batch. It may carry as much again in changes.
const BATCH_BYTES: usize = 256 << 10;
/// With no more than this left to send, the slots are held.
const CAUGHT_UP_BYTES: usize = 32 << 10;
/// They are held anyway once this many batches have failed to gain on the changes.
const MOST_LOSING_BATCHES: usize = 16;
/// Clients of the slots wait while this much has piled up.
const BACKLOG_LIMIT: usize = 64 << 20;
/// A large value takes memory in steps that a batch does not show, and the next batch needs a buffer.
const GROWTH_SLACK: usize = 2 << 20;
/// How long the slots are held for a target that does not answer.
const HOLD_LIMIT: Duration = Duration::from_secs(2);

/// The source's side. It ends when the attempt is no longer open, and only that releases the slots.
pub(super) async fn attempt<S: Site>(site: &S, job: &Reshard) {
    let is_over = |store: &mut S::Store| !store.view().topology.is_open(job.id, job.attempt);
    let mut hold = None;
    let work = async {
        let throttle = throttle(site, job).map(|never| match never {});
        let outcome = first_of(throttle, send_all(site, job, &mut hold)).await;
        site.with(|store| store.set_export(None));
        conclude(site, job, outcome).await
    };
    first_of(until(site, |store| is_over(store).then_some(())), work.map(|never| match never {}))
        .await;
    site.with(|store| store.set_export(None));
}

async fn conclude(site: &impl Site, job: &Reshard, outcome: Result<(), Failure>) -> Infallible {
    let step = match outcome {
        Ok(()) => ReshardStep::Commit(job.attempt),
        Err(failure) if failure.is_refusal() => ReshardStep::Stop(failure.message().into()),
        Err(failure) => {
            // If a node has died, its failover ends the attempt meanwhile.
            site.sleep(PAUSE).await;
            let reason = failure.message().into();
            ReshardStep::Abort(AbortedAttempt { attempt: job.attempt, reason })
        }
    };
    tracing::debug!("reshard {}, attempt {}: proposing {step:?}", job.id, job.attempt);
    loop {
        if let Err(failure) = site.propose(job.change(step.clone())).await {
            note(site, |progress| progress.obstacle = Some(failure.message().into()));
        }
        site.sleep(PAUSE).await;
    }
}

async fn throttle<S: Site>(site: &S, job: &Reshard) -> Infallible {
    loop {
        let is_congested = |store: &mut S::Store| store.export_backlog() > BACKLOG_LIMIT;
        let hold = |store: &mut S::Store| Hold::new(site, store, job.slots.clone());
        let _hold = until(site, |store| is_congested(store).then(|| hold(store))).await;
        until(site, |store| (!is_congested(store)).then_some(())).await;
    }
}

/// Leaves the slots in `hold` if it gets as far as holding them.
async fn send_all<S: Site>(
    site: &S,
    job: &Reshard,
    hold: &mut Option<Hold<S>>,
) -> Result<(), Failure> {
    persevere(site, async || prepare(site, job.target, job.slots.clone(), None).await).await?;
    site.with(|store| store.set_export(Some(&job.slots.iter().collect())));
    let mut sender = Sender { site, job, sequence: 0 };
    enter_phase(site, Phase::Copying);
    let (mut pace, mut is_copying) = (Pace::new(site, job.id), true);
    while is_copying {
        // The next batch is copied while the target works on this one.
        let (sent, more) = join(sender.send(Then::Continue), copy(site, &mut pace)).await;
        is_copying = sent.map(|()| more)?;
    }
    sender.catch_up().await?;
    enter_phase(site, Phase::Saving);
    sender.send(Then::Save).await?;
    prepare(site, job.target, Vec::new(), None).await?;
    sender.catch_up().await?;

    enter_phase(site, Phase::HandingOver);
    *hold = Some(site.with(|store| Hold::new(site, store, job.slots.clone())));
    while site.with(Store::export_backlog) > BATCH_BYTES {
        within(site, HOLD_LIMIT, sender.send(Then::Continue)).await??;
    }
    // Otherwise a failover here could undo half of a write across slots, and the target keep half.
    let replicated = await_replicas(site, site.look(|view| view.shard.epoch));
    within(site, HOLD_LIMIT, try_join(sender.send(Then::Seal), replicated)).await?.map(drop)
}

/// Copies enough for one batch, or what the rate allows. False once all is copied.
async fn copy<S: Site>(site: &S, pace: &mut Pace<'_, S>) -> bool {
    // Changes may be waiting for the end of the slot, and must not pile up for the rate's sake.
    let is_pressed = site.with(Store::export_backlog) > BACKLOG_LIMIT / 2;
    let mut allowance = if is_pressed { BATCH_BYTES } else { pace.allowance(BATCH_BYTES).await };
    while allowance > 0 {
        let Some((keys, bytes)) = site.with(|store| store.advance_export(allowance)) else {
            return false;
        };
        note(site, |progress| progress.keys = keys);
        pace.spend(bytes);
        allowance = allowance.saturating_sub(bytes);
        site.pass().await;
    }
    true
}

struct Sender<'a, S> {
    site: &'a S,
    job: &'a Reshard,
    sequence: u64,
}

impl<S: Site> Sender<'_, S> {
    async fn send(&mut self, then: Then) -> Result<(), Failure> {
        let commands = self.site.with(|store| store.take_exported(2 * BATCH_BYTES))?;
        let &Reshard { id: reshard, attempt, target, .. } = self.job;
        let batch =
            Batch { reshard, attempt, sequence: self.sequence, commands, then: then.into() };
        self.sequence += 1;
        ask(self.site, target, move_request::Kind::Batch(batch)).await
    }

    async fn catch_up(&mut self) -> Result<(), Failure> {
        let (mut least, mut losing) = (usize::MAX, 0);
        loop {
            self.send(Then::Continue).await?;
            let backlog = self.site.with(Store::export_backlog);
            losing += usize::from(backlog >= least);
            least = least.min(backlog);
            if backlog <= CAUGHT_UP_BYTES || losing == MOST_LOSING_BATCHES {
                return Ok(());
            }
        }
    }
}

/// The target's side.
pub(super) async fn receive<S: Site>(
    site: &S,
    epoch: u64,
    mut batch: Batch,
) -> Result<(), Failure> {
    let (commands, then) = (std::mem::take(&mut batch.commands), batch.then());
    let earlier =
        when_serving(site, epoch, |store| Some(admit(store, &batch, commands.len()))).await??;
    let check = |store: &S::Store| match store.view().moves.imports.get(&batch.reshard) {
        Some(import) if import.generation != store.generation() => {
            Err(Failure::aborted("the target was flushed"))
        }
        Some(import) if import.attempt == batch.attempt => Ok(()),
        _ => Err(ended()),
    };
    apply(site, epoch, (0, commands), check).await?;
    match then {
        Then::Continue => {
            // The replicas may be one batch behind, so that all work at once.
            site.with(Store::request_acks);
            return await_offset(site, epoch, earlier).await;
        }
        Then::Save => site.persist(Durably::InAnyFile).await?,
        Then::Seal => {
            let seal = |import: &mut Import| import.is_sealed |= import.attempt == batch.attempt;
            site.with(|store| {
                store.change_moves(|it| it.imports.get_mut(&batch.reshard).map(seal))
            });
            site.persist(Durably::InLog).await?;
        }
    }
    await_replicas(site, epoch).await?;
    site.with(|store| check(store))
}

/// Returns the offset before the batch.
fn admit(store: &mut impl Store, batch: &Batch, bytes: usize) -> Result<Offset, Failure> {
    let (view, &Batch { reshard, attempt, sequence, .. }) = (store.view(), batch);
    let is_meant = |job: &&Reshard| {
        (job.attempt, job.target, job.mode()) == (attempt, view.shard.id, Mode::Atomic)
    };
    let job = view.topology.reshard(reshard).filter(is_meant).ok_or_else(ended)?;
    let slack = if bytes > BATCH_BYTES / 2 { GROWTH_SLACK } else { 0 };
    // Stored, the smallest members take about twice the bytes of their commands.
    let room = if job.allow_eviction() { Room::MayEvict } else { Room::Free(2 * bytes + slack) };
    let slots = job.slots.clone();
    if !view.moves.imports.contains_key(&reshard) {
        if sequence > 0 || store.count_in(&slots.iter().collect()) > 0 {
            return Err(Failure::aborted("the target was not prepared"));
        }
        let generation = store.generation();
        let import = Import { attempt, slots, next_sequence: 0, generation, is_sealed: false };
        store.change_moves(|moves| moves.imports.insert(reshard, import));
    }
    let import = store.moves().imports.get_mut(&reshard).filter(|it| it.next_sequence == sequence);
    import.ok_or_else(|| Failure::aborted("a batch came out of turn"))?.next_sequence += 1;
    store.check_room(room)?;
    Ok(store.request_acks())
}

fn ended() -> Failure {
    Failure::aborted("the attempt has ended")
}
