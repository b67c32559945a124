//! Keeping a cluster equal to a live source: for moving in, and as a standby.

mod apply;
mod claims;
mod copy;
mod idempotent;
mod scan;

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use slotwise_transport::client::{BlockingClient, info_field};

use crate::follow::{Follower, Unreplicable};
use crate::layout::{Layout, is_of_slotwise};
use crate::progress::Progress;
use crate::selection::{Existing, Selection};
use crate::servers::{Location, Servers, Unreachable};
use crate::survey::Surveyor;
use crate::target::Target;
use crate::users;
use apply::Applier;
use claims::Claims;

const CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// After the order to stop, for a copy that gets no further.
const STOP_PATIENCE: Duration = Duration::from_secs(30);
const MAKE_IT_A_MIRROR: &str =
    "--mirror makes the target equal to the source, and deletes its other keys";

pub struct LiveImport {
    pub source: Location,
    /// The same at each start, whichever of its nodes answers.
    pub source_name: String,
    pub target: Location,
    pub selection: Selection,
    /// Delete what the source lacks, even if the target may have keys of its own.
    pub is_mirror: bool,
    /// Use `SCAN` without trying `PSYNC`.
    pub scans: bool,
    /// Where to remember its place.
    pub state_directory: Option<PathBuf>,
}

/// What the links of one import share.
struct Mirror {
    source: Location,
    layout: Layout,
    /// A node that answered lately.
    target: Mutex<Location>,
    selection: Selection,
    is_standby: bool,
    /// RedisJSON computes with narrower floats, so only Slotwise can repeat Slotwise's arithmetic.
    computes_alike: bool,
    /// The user has said that the target is nothing but a copy.
    is_declared: bool,
    claims: Claims,
    progress: Arc<Progress>,
}

impl Mirror {
    fn reach_target(&self) -> Result<Target> {
        let location = self.target.lock().unwrap_or_else(PoisonError::into_inner).clone();
        let mut target = Target::reach(&location, &self.layout)?;
        if self.is_standby {
            target.servers.greet_with(&["REPLCONF", "capa", "slotwise-standby-feed"]);
        }
        Ok(target)
    }

    /// Whether every key of the target is known to have come from this source.
    fn may_delete(&self) -> bool {
        self.is_declared || self.claims.is_sole_writer()
    }
}

impl LiveImport {
    /// Copies the source, and follows it until `stop` is set and the target has caught up.
    pub fn run(&self, stop: &AtomicBool, progress: &Arc<Progress>) -> Result<()> {
        let mut surveyor = Surveyor::start(&self.source)?;
        let mirror = Arc::new(self.prepare(progress)?);
        let mut target = mirror.reach_target()?;
        let first = surveyor.whole_round()?;
        target.inspect()?;
        let mut streams = first.primaries.iter().filter_map(|mark| mark.stream.as_ref());
        ensure!(
            !streams.any(|it| target.has_history(&it.history)),
            "the source is the target itself"
        );
        if !surveyor.is_opaque() {
            bring_extras(&self.source, &mut target, progress)?;
        }
        let followed = (!self.scans).then(|| follow(&mirror, &mut surveyor, &mut target, stop));
        match followed {
            Some(Err(refusal)) if refusal.is::<Unreplicable>() && progress.snapshots.get() == 0 => {
                progress.remark(format!("{refusal:#}; copying by SCAN instead"));
                scan::follow(&mirror, &mut target, stop)
            }
            Some(outcome) => outcome,
            None => scan::follow(&mirror, &mut target, stop),
        }?;
        mirror.claims.save(true, progress);
        Ok(())
    }

    fn prepare(&self, progress: &Arc<Progress>) -> Result<Mirror> {
        let mut source = BlockingClient::connect(&self.source.address, &self.source.dialer)?;
        let layout = Layout::of_source(&mut source)?;
        let is_from_slotwise = is_of_slotwise(&source.call(&["INFO", "server"])?);
        let mut target = Servers::reach(&self.target)?;
        layout.mention_prefixes(target.layout(), progress);
        let is_standby = is_standby(&mut target)?;
        let is_taken = |(_, database): &(String, u64)| self.selection.origin(*database).is_some();
        let is_empty = !target.filled_databases()?.iter().any(is_taken);
        let start = claims::Start {
            is_empty,
            is_standby,
            layouts: [layout.clone(), target.layout().clone()],
        };
        let claims = Claims::open(self, &target.identity()?, start)?;
        let (is_declared, mut selection) = (self.is_mirror || is_standby, self.selection.clone());
        if is_declared || claims.is_sole_writer() {
            selection.existing = Existing::Replaced;
        } else if !is_empty {
            progress.remark(format!(
                "the target has keys already, and none will be deleted; {MAKE_IT_A_MIRROR}"
            ));
        }
        Ok(Mirror {
            source: self.source.clone(),
            layout,
            target: self.target.clone().into(),
            selection,
            is_standby,
            computes_alike: is_from_slotwise && target.is_slotwise()?,
            is_declared,
            claims,
            progress: progress.clone(),
        })
    }
}

fn is_standby(target: &mut Servers) -> Result<bool> {
    let replies = target.call_all(&["CONFIG", "GET", "standby"])?;
    Ok(replies
        .iter()
        .any(|(_, it)| it.as_array().and_then(|it| it.get(1)?.as_str()) == Some("yes")))
}

fn bring_extras(source: &Location, target: &mut Target, progress: &Progress) -> Result<()> {
    let mut source = Servers::reach(source)?;
    users::bring(&users::list(&mut source, progress)?, target, progress)?;
    let info = source.call_any(0, &["INFO"])?;
    let scripts = info_field(&info, "number_of_cached_scripts").unwrap_or(0u64);
    if scripts > 0 && !is_of_slotwise(&info) {
        progress.remark(format!(
            "Redis 7 and later give their loaded scripts ({scripts}) to nobody. Clients load them \
             again on NOSCRIPT; for any that do not, run SCRIPT LOAD"
        ));
    }
    Ok(())
}

fn follow(
    mirror: &Arc<Mirror>,
    surveyor: &mut Surveyor,
    target: &mut Target,
    stop: &AtomicBool,
) -> Result<()> {
    let (progress, shared) = (&mirror.progress, mirror.clone());
    let mut follower = Follower::new(&mirror.source.dialer, progress, move || {
        Ok(Box::new(Applier::new(shared.clone())?))
    });
    let (mut checked, mut stopped, mut advanced) = (None::<Instant>, None, (0, Instant::now()));
    let mut has_reached = false;
    loop {
        let is_stopping = stop.load(Relaxed);
        let stopped = is_stopping.then(|| *stopped.get_or_insert_with(Instant::now));
        let round = surveyor.round();
        ensure!(
            round.layout.as_ref().is_none_or(|it| *it == mirror.layout),
            "the source has changed a database's kind or its colocated prefixes; start again"
        );
        let reached = follower.advance(&round)?;
        // The place is stored before "in sync" is said.
        let is_due = checked.is_none_or(|at| at.elapsed() > CHECK_INTERVAL)
            || reached.is_some() && !std::mem::replace(&mut has_reached, true);
        let is_done = is_stopping && reached >= stopped;
        let is_sound = !(is_due || is_done) || check(mirror, target)?;
        checked = if is_due { Some(Instant::now()) } else { checked };
        let synced = reached.filter(|&at| is_sound && mirror.claims.stand_at(at));
        synced.into_iter().for_each(|since| progress.note_synced(since));
        let work = progress.bytes.get() + progress.changes.get();
        if work != advanced.0 || !is_stopping {
            advanced = (work, Instant::now());
        }
        if is_done && synced.is_some() {
            return Ok(());
        } else if advanced.1.elapsed() > STOP_PATIENCE {
            bail!(
                "part of the source cannot be followed just now, so the target lacks its latest data"
            );
        }
    }
}

/// Looks for what the streams do not show. False if the target does not answer.
fn check(mirror: &Mirror, target: &mut Target) -> Result<bool> {
    let fingerprints = match target.inspect() {
        Err(error) if error.is::<Unreachable>() => return Ok(false),
        outcome => outcome?,
    };
    if mirror.is_standby && !is_standby(&mut target.servers).unwrap_or(true) {
        bail!("the target has been promoted, and takes no more from the source");
    }
    let address = target.servers.primaries().swap_remove(0);
    mirror.target.lock().unwrap_or_else(PoisonError::into_inner).address = address;
    if mirror.claims.note_target(fingerprints) {
        mirror.progress.remark(
            "the target may have lost keys: it has failed over, restarted, been flushed or had its \
             statistics reset; copying afresh",
        );
    }
    mirror.claims.save(false, &mirror.progress);
    Ok(true)
}
