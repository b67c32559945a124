//! Checking two clusters or servers key by key.
//!
//! One may follow the other, so a key that differs is read again until it agrees or the time is up.

mod contents;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde::Serialize;

use crate::layout::Naming;
use crate::progress::Progress;
use crate::servers::{Location, Servers};
use contents::Contents;

const KEYS_AT_ONCE: usize = 200;
/// So many keys wait to be read again before the walk waits for them.
const MOST_SUSPECTS: usize = 50_000;
const MOST_LISTED: usize = 100;
const MOST_WALKS: usize = 10;
const RECHECK_PAUSE: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    OnlyHere,
    OnlyThere,
    Type,
    Value,
    /// Two JSON documents differ only in the last digits of floats.
    Digits,
    Deadline,
}

pub struct Difference {
    pub database: u64,
    pub key: Vec<u8>,
    pub kind: Kind,
}

#[derive(Default)]
pub struct Outcome {
    /// The keys of the first side.
    pub keys: u64,
    pub different: u64,
    /// Keys that kept changing on both sides, and were never seen to agree.
    pub changing: u64,
    /// The first few.
    pub differences: Vec<Difference>,
}

pub struct Comparison {
    pub here: Location,
    pub there: Location,
    /// The only database to compare, by its number on each side.
    pub databases: Option<[u64; 2]>,
    /// How long a key has to come to agree.
    pub patience: Duration,
}

/// What one side was seen to hold.
#[derive(Default)]
struct Sightings {
    latest: Vec<Contents>,
    /// When it last changed.
    changed: Option<Instant>,
}

impl Sightings {
    const KEPT: usize = 32;

    fn add(&mut self, contents: Contents) {
        if self.latest.last().is_none_or(|last| !last.matches(&contents)) {
            self.changed = (!self.latest.is_empty()).then(Instant::now);
            self.latest.push(contents);
            self.latest.drain(..self.latest.len().saturating_sub(Self::KEPT));
        }
    }
}

/// By database and by their names on both sides.
type Suspects = BTreeMap<(u64, [Vec<u8>; 2]), [Sightings; 2]>;

struct Run<'a> {
    sides: [Servers; 2],
    databases: Option<[u64; 2]>,
    patience: Duration,
    suspects: Suspects,
    outcome: Outcome,
    progress: &'a Progress,
}

impl Comparison {
    pub fn run(&self, progress: &Progress) -> Result<Outcome> {
        for walk in 0..MOST_WALKS {
            progress.keys.reset();
            let sides = [Servers::reach(&self.here)?, Servers::reach(&self.there)?];
            if walk == 0 {
                sides[1].layout().mention_prefixes(sides[0].layout(), progress);
            }
            let (suspects, outcome) = Default::default();
            let Comparison { databases, patience, .. } = *self;
            let mut run = Run { sides, databases, patience, suspects, outcome, progress };
            if run.walk(0, &self.here)? && run.walk(1, &self.there)? {
                run.settle()?;
                return Ok(run.outcome);
            }
        }
        anyhow::bail!(
            "slots or shards keep changing hands, so keys could be missed; try again later"
        )
    }
}

impl Run<'_> {
    /// The second side's walk only looks for keys that the first lacks.
    fn walk(&mut self, side: usize, location: &Location) -> Result<bool> {
        let naming = Naming::between(self.sides[side].layout(), self.sides[1 - side].layout())?;
        Servers::reach(location)?.walk(|_, database, keys| {
            let numbers = self.databases.unwrap_or([database; 2]);
            let (route, database, is_chosen) =
                ((numbers[side], numbers[1 - side]), numbers[0], numbers[side] == database);
            if !is_chosen {
                return Ok(());
            }
            let pair = |key: &Vec<u8>| {
                let mut names = [key.clone(), naming.key(route, key).into_owned()];
                names.rotate_left(side);
                names
            };
            let mut pairs = Vec::from_iter(keys.iter().map(pair));
            if side == 0 {
                self.outcome.keys += pairs.len() as u64;
                self.progress.keys.add(pairs.len() as u64);
            } else {
                let mut are_here =
                    self.sides[0].have(database, pairs.iter().map(|it| &it[0][..]))?.into_iter();
                // The first walk has paired such a name with another key of this side.
                let has_namesake =
                    |[here, there]: &[Vec<u8>; 2]| *naming.key_at_source(route, here) != **there;
                pairs.retain(|pair| are_here.next() == Some(false) || has_namesake(pair));
            }
            pairs.chunks(KEYS_AT_ONCE).try_for_each(|pairs| self.check(database, pairs))?;
            if self.suspects.len() >= MOST_SUSPECTS { self.settle() } else { Ok(()) }
        })
    }

    /// A key agrees if one side has had what the other has now.
    fn check(&mut self, database: u64, pairs: &[[Vec<u8>; 2]]) -> Result<()> {
        let [here, there] = [0, 1].map(|side| {
            let names = Vec::from_iter(pairs.iter().map(|pair| &pair[side][..]));
            let database = self.databases.map_or(database, |numbers| numbers[side]);
            contents::read(&mut self.sides[side], database, &names)
        });
        for (names, (here, there)) in pairs.iter().zip(here?.into_iter().zip(there?)) {
            let place = (database, names.clone());
            let mut sightings = self.suspects.remove(&place).unwrap_or_default();
            let had = |side: usize, now: &Contents| {
                sightings[side].latest.iter().any(|it| it.matches(now))
            };
            let has_moved_on =
                |side: usize, now: &Contents| !sightings[side].latest.is_empty() && !had(side, now);
            // Only a side that has changed shows that it is following.
            let agrees = here.contents.matches(&there.contents)
                || (had(0, &there.contents) && has_moved_on(1, &there.contents))
                || (had(1, &here.contents) && has_moved_on(0, &here.contents));
            if !agrees {
                sightings[0].add(here.with_rounded_digest());
                sightings[1].add(there.with_rounded_digest());
                self.suspects.insert(place, sightings);
            }
        }
        Ok(())
    }

    fn settle(&mut self) -> Result<()> {
        let start = Instant::now();
        while !self.suspects.is_empty() && start.elapsed() < self.patience {
            std::thread::sleep(RECHECK_PAUSE);
            let places = Vec::from_iter(self.suspects.keys().cloned());
            for places in places.chunk_by(|one, other| one.0 == other.0) {
                let pairs = Vec::from_iter(places.iter().map(|(_, names)| names.clone()));
                pairs.chunks(KEYS_AT_ONCE).try_for_each(|pairs| self.check(places[0].0, pairs))?;
            }
        }
        for ((database, [key, _]), sides) in std::mem::take(&mut self.suspects) {
            let is_busy =
                |side: &Sightings| side.changed.is_some_and(|at| at >= start + self.patience / 2);
            let [Some(here), Some(there)] = [&sides[0], &sides[1]].map(|side| side.latest.last())
            else {
                continue;
            };
            if sides.iter().all(is_busy) {
                self.outcome.changing += 1;
                continue;
            }
            self.outcome.different += 1;
            if self.outcome.differences.len() < MOST_LISTED {
                self.outcome.differences.push(Difference {
                    database,
                    key,
                    kind: kind_of(here, there),
                });
            }
        }
        Ok(())
    }
}

fn kind_of(here: &Contents, there: &Contents) -> Kind {
    match (here.exists(), there.exists()) {
        (true, false) => Kind::OnlyHere,
        (false, true) => Kind::OnlyThere,
        _ if here.kind != there.kind => Kind::Type,
        _ if here.digest == there.digest => Kind::Deadline,
        _ if here.rounded_digest.is_some() && here.rounded_digest == there.rounded_digest => {
            Kind::Digits
        }
        _ => Kind::Value,
    }
}
