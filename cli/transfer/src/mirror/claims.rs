//! Which link has written each slot of the target, and how far. This is also kept in a file, from
//! which an import that is started again goes on.

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError, RwLock, RwLockReadGuard};
use std::time::Instant;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use slotwise_wire::slot::SlotSet;

use super::LiveImport;
use crate::follow::Place;
use crate::holding::{as_ranges, every_slot};
use crate::layout::Layout;
use crate::progress::Progress;
use crate::selection::Existing;
use crate::target::Fingerprints;

const VERSION: u32 = 1;

pub type LinkId = usize;

/// In these slots of the source, the target has what this stream had at this place, or later.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Claim {
    #[serde(with = "as_ranges")]
    pub slots: SlotSet,
    pub place: Option<Place>,
}

#[derive(Serialize, Deserialize)]
struct Record {
    version: u32,
    source: String,
    layouts: [Layout; 2],
    is_standby: bool,
    /// The target was empty when this began.
    owns_target: bool,
    /// It was stopped in good order, so applications may have used the target since.
    is_finished: bool,
    target: Fingerprints,
    claims: BTreeMap<LinkId, Claim>,
}

/// The target and the source as the import finds them.
pub struct Start {
    pub is_empty: bool,
    pub is_standby: bool,
    /// The source's and the target's.
    pub layouts: [Layout; 2],
}

struct State {
    record: Record,
    /// The slots in which the target may have keys that a snapshot lacks.
    written: SlotSet,
    loading: SlotSet,
    /// When all claims were last given up.
    voided: Option<Instant>,
}

pub struct Claims {
    state: Mutex<State>,
    /// Held shared while a link writes, so that a slot changes hands only in between.
    turn: RwLock<()>,
    loaded: Condvar,
    next_link: AtomicUsize,
    /// The file, and how the names of all records about the same target begin.
    file: Option<(PathBuf, String)>,
    has_complained: AtomicBool,
}

pub struct Loading<'a> {
    claims: &'a Claims,
    slots: SlotSet,
}

impl Drop for Loading<'_> {
    fn drop(&mut self) {
        self.claims.state().loading.remove_all(&self.slots);
        self.claims.loaded.notify_all();
    }
}

impl Claims {
    pub fn open(import: &LiveImport, target_identity: &str, start: Start) -> Result<Claims> {
        let (Start { is_empty, is_standby, layouts }, selection) = (start, &import.selection);
        let source = import.source_name.clone();
        let digest = Sha256::digest(format!("{source} {:?} {}", selection.db, selection.into_db));
        let prefix = format!("follow-{target_identity}-");
        let directory = import.state_directory.as_ref().filter(|_| !target_identity.is_empty());
        let file = directory
            .map(|it| (it.join(format!("{prefix}{}.json", hex::encode(&digest[..8]))), prefix));
        // An import that has ended has no part in a target that is empty.
        let is_spent = |path: &PathBuf| is_empty && read(path).is_some_and(|it| it.is_finished);
        rivals(&file).filter(is_spent).for_each(|path| drop(fs::remove_file(path)));
        let earlier = file.as_ref().and_then(|(path, _)| read(path)).filter(|_| !is_empty);
        ensure!(
            is_standby || !earlier.as_ref().is_some_and(|it| it.is_standby),
            "the target was this source's standby, and has been promoted; to overwrite it, make it \
             a standby again"
        );
        let may_go_on = |it: &Record| !it.is_finished || is_standby;
        let owns_target = earlier.as_ref().map_or(is_empty, |it| {
            it.owns_target && (may_go_on(it) || selection.existing == Existing::Replaced)
        });
        let earlier = earlier.filter(|it| may_go_on(it) && it.layouts == layouts);
        let is_swept = owns_target || is_standby || import.is_mirror || earlier.is_some();
        let written = if is_swept && !is_empty { every_slot() } else { SlotSet::default() };
        let (target, claims) = earlier.map(|it| (it.target, it.claims)).unwrap_or_default();
        let next_link = claims.keys().next_back().map_or(0, |last| last + 1).into();
        let record = Record {
            version: VERSION,
            source,
            layouts,
            is_standby,
            owns_target,
            is_finished: false,
            target,
            claims,
        };
        let state = State { record, written, loading: SlotSet::default(), voided: None }.into();
        Ok(Claims {
            state,
            turn: RwLock::default(),
            loaded: Condvar::new(),
            next_link,
            file,
            has_complained: false.into(),
        })
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn new_link(&self) -> LinkId {
        self.next_link.fetch_add(1, Relaxed)
    }

    /// Whether the target has only what we gave it. Two sources may be merged into one.
    pub fn is_sole_writer(&self) -> bool {
        let has_rival = rivals(&self.file).next().is_some();
        self.state().record.owns_target && !has_rival
    }

    /// Gives `link` the claim that an earlier run had on this history.
    pub fn inherit(&self, link: LinkId, history: &str) -> Option<Place> {
        let claims = &mut self.state().record.claims;
        let is_its = |claim: &Claim| claim.place.as_ref().is_some_and(|it| it.history == history);
        let (_, claim) = claims.extract_if(.., |_, claim| is_its(claim)).next()?;
        claims.entry(link).or_insert(claim).place.clone()
    }

    /// Whether a snapshot of these slots would have to be followed by deletions.
    pub fn has_written(&self, slots: &SlotSet) -> bool {
        self.state().written.overlaps(slots)
    }

    /// Takes slots from whichever links have them, for `link` to load a snapshot while it keeps the
    /// result. This waits for any other that is loading some of them.
    pub fn take(&self, link: LinkId, slots: &SlotSet, progress: &Progress) -> Loading<'_> {
        let is_busy = |state: &mut State| state.loading.overlaps(slots);
        let free = self.loaded.wait_while(self.state(), is_busy);
        free.unwrap_or_else(PoisonError::into_inner).loading.add_all(slots);
        let _turn = self.turn.write().unwrap_or_else(PoisonError::into_inner);
        let mut state = self.state();
        state.written.add_all(slots);
        let claims = &mut state.record.claims;
        claims.values_mut().for_each(|claim| claim.slots.remove_all(slots));
        claims.retain(|_, claim| !claim.slots.is_empty());
        claims.insert(link, Claim { slots: slots.clone(), place: None });
        drop(state);
        self.save(false, progress);
        Loading { claims: self, slots: slots.clone() }
    }

    /// The slots that `link` may write while it keeps the guard.
    pub fn turn_of(&self, link: LinkId) -> (SlotSet, RwLockReadGuard<'_, ()>) {
        let turn = self.turn.read().unwrap_or_else(PoisonError::into_inner);
        (self.slots_of(link), turn)
    }

    pub fn slots_of(&self, link: LinkId) -> SlotSet {
        self.state().record.claims.get(&link).map(|it| it.slots.clone()).unwrap_or_default()
    }

    pub fn amend(&self, link: LinkId, change: impl FnOnce(&mut Claim)) {
        if let Some(claim) = self.state().record.claims.get_mut(&link) {
            change(claim);
        }
    }

    /// True if one of the target's primaries may have lost something. No claim outlasts that.
    pub fn note_target(&self, fingerprints: Fingerprints) -> bool {
        let mut state = self.state();
        let has_changed = !state.record.target.is_subset(&fingerprints);
        state.record.target = fingerprints;
        if has_changed {
            (state.record.claims, state.voided) = (BTreeMap::new(), Some(Instant::now()));
        }
        has_changed
    }

    /// Whether what the links had at that moment still counts.
    pub fn stand_at(&self, moment: Instant) -> bool {
        self.state().voided.is_none_or(|voided| voided < moment)
    }

    pub fn save(&self, is_finished: bool, progress: &Progress) {
        let Some((path, _)) = &self.file else { return };
        let record = &mut self.state().record;
        record.is_finished = is_finished;
        if let Err(error) = write(path, record) {
            // A stale place would be worse than none.
            fs::remove_file(path).ok();
            if !self.has_complained.swap(true, Relaxed) {
                let path = path.display();
                progress.remark(format!(
                    "cannot remember the place in {path}: {error}; see --state-dir"
                ));
            }
        }
    }
}

/// The records of other imports into the same target.
fn rivals(file: &Option<(PathBuf, String)>) -> impl Iterator<Item = PathBuf> {
    file.iter().flat_map(|(own, prefix)| {
        let files =
            own.parent().and_then(|it| fs::read_dir(it).ok()).into_iter().flatten().flatten();
        let files = files.filter(move |it| it.file_name().to_string_lossy().starts_with(prefix));
        files.map(|it| it.path()).filter(move |path| path != own)
    })
}

/// One that cannot be read only costs a new copy.
fn read(path: &Path) -> Option<Record> {
    serde_json::from_slice(&fs::read(path).ok()?).ok().filter(|it: &Record| it.version == VERSION)
}

fn write(path: &Path, record: &Record) -> Result<()> {
    let directory = path.parent().unwrap_or(path);
    fs::create_dir_all(directory)?;
    let mut file = tempfile::NamedTempFile::new_in(directory)?;
    file.write_all(&serde_json::to_vec(record)?)?;
    file.as_file().sync_data()?;
    Ok(file.persist(path).map(drop)?)
}
