//! Moving slots, atomically or key by key. `docs/protocols.md` has the rules.
//!
//! The protocol is written as tasks that do no I/O of their own: all that they know and do passes
//! through a [`Site`].

mod atomic;
mod jobs;
mod keys;
mod ownership;
mod preparation;
mod requests;
mod site;
mod state;

use std::time::Duration;

use futures_util::FutureExt;
use slotwise_topology::control::{MoveRequest, move_request};
use slotwise_topology::{Refusal, ShardId, SlotRange, Step};

use crate::failure::Failure;
use crate::offset::Offset;
use crate::platform::first_of;
pub use jobs::tend;
pub use keys::{KEYS_PER_TRANSFER, fetch, start_transfer};
pub use ownership::{assign, open, stabilize};
pub use preparation::await_vacancy;
pub use requests::answer;
pub use site::{Durably, Room, Site, Store};
pub use state::{Course, Gate, Moves, Presence, Reach, View};

/// How long a call from another node waits for this one to be ready for it.
const PATIENCE: Duration = Duration::from_secs(5);
/// Between tries at something that has just failed.
const PAUSE: Duration = Duration::from_millis(20);

/// Sends a request to the primary of `shard`, and gives up when either side changes its primary.
async fn ask(site: &impl Site, shard: ShardId, kind: move_request::Kind) -> Result<(), Failure> {
    let epochs = |view: View| (view.shard.epoch, view.topology.shard(shard).map(|it| it.epoch));
    let (before, cluster_id, revision) =
        site.look(|view| (epochs(view), view.topology.cluster_id, view.topology.revision));
    let epoch = before.1.ok_or_else(|| Failure::refused("the other shard has been removed"))?;
    let change = until(site, |store| (epochs(store.view()) != before).then(|| Err(deposed())));
    first_of(
        change,
        site.call(shard, MoveRequest { cluster_id, revision, epoch, kind: Some(kind) }),
    )
    .await
}

/// Commits a step for our shard. `step` is asked again whenever the shard has changed first, and
/// returns `None` if there is nothing left to do. After any error but a refusal, the step may
/// still be committed.
pub async fn commit<S: Site>(
    site: &S,
    mut step: impl FnMut(&S::Store) -> Result<Option<Step>, Failure>,
) -> Result<(), Failure> {
    let mut change = |store: &mut S::Store| {
        step(store).map(|step| step.map(|step| store.view().shard.change(step)))
    };
    while let Some(change) = site.with(&mut change)? {
        match site.propose(change.into()).await? {
            Ok(()) => break,
            Err(Refusal::Invalid(reason)) => return Err(Failure::refused(reason)),
            Err(Refusal::Outdated) => {}
        }
    }
    Ok(())
}

/// Waits until `look` finds something.
async fn until<S: Site, T>(site: &S, mut look: impl FnMut(&mut S::Store) -> Option<T>) -> T {
    loop {
        if let Some(found) = site.with(&mut look) {
            return found;
        }
        site.changed().await;
    }
}

async fn within<T>(
    site: &impl Site,
    limit: Duration,
    work: impl Future<Output = T>,
) -> Result<T, Failure> {
    let late =
        site.sleep(limit).map(|()| Err(Failure::unavailable("a node was not ready in time")));
    first_of(work.map(Ok), late).await
}

/// Tries `act` until it gives something, at times when this node serves in `epoch`.
async fn when_serving<S: Site, T>(
    site: &S,
    epoch: u64,
    mut act: impl FnMut(&mut S::Store) -> Option<T>,
) -> Result<T, Failure> {
    let turn = until(site, |store| match store.view().is_primary_in(epoch) {
        false => Some(Err(deposed())),
        true if store.is_serving() => act(store).map(Ok),
        true => None,
    });
    within(site, PATIENCE, turn).await?
}

/// Waits until all that we have written so far is on the in-sync replicas.
async fn await_replicas(site: &impl Site, epoch: u64) -> Result<(), Failure> {
    await_offset(site, epoch, site.with(Store::request_acks)).await
}

/// An error means that the epoch has ended first.
async fn await_offset(site: &impl Site, epoch: u64, offset: Offset) -> Result<(), Failure> {
    until(site, |store| match store.view().is_primary_in(epoch) {
        false => Some(Err(deposed())),
        true => store.is_replicated(offset).then_some(Ok(())),
    })
    .await
}

/// Runs another node's commands a slice at a time, for as long as `check` allows.
async fn apply<S: Site>(
    site: &S,
    epoch: u64,
    (database, commands): (usize, Vec<u8>),
    check: impl Fn(&S::Store) -> Result<(), Failure>,
) -> Result<(), Failure> {
    let mut load = S::Store::load(database, commands);
    let mut slice = |store: &mut S::Store| Some(check(store).and_then(|()| store.apply(&mut load)));
    while when_serving(site, epoch, &mut slice).await?? {
        site.pass().await;
    }
    Ok(())
}

/// Keeps the commands of some slots waiting while it lives. Drop it only outside [`Site::with`].
struct Hold<S: Site> {
    site: S,
    serial: u64,
}

impl<S: Site> Hold<S> {
    fn new(site: &S, store: &mut S::Store, slots: Vec<SlotRange>) -> Self {
        Hold { site: site.clone(), serial: store.change_moves(|moves| moves.hold(slots)) }
    }
}

impl<S: Site> Drop for Hold<S> {
    fn drop(&mut self) {
        self.site.with(|store| store.change_moves(|moves| moves.release(self.serial)));
    }
}

fn deposed() -> Failure {
    Failure::unavailable("the shard changed its primary")
}
