//! The moments that a generation can give back.

use std::collections::HashSet;
use std::ops::ControlFlow;
use std::path::Path;
use std::rc::Rc;

use anyhow::{Context, Result};
use slotwise_wire::database::Databases;

use super::chain::{Chain, Point};
use crate::backup::manifest::ShardFile;
use crate::holding::{Holding, cover, every_slot};
use crate::progress::Progress;
use crate::replay::Replayed;
use crate::snapshot;

/// One round's points.
#[derive(Clone)]
pub struct Moment {
    pub unix_ms: u64,
    parts: Vec<Part>,
}

#[derive(Clone)]
struct Part {
    chain: Rc<Chain>,
    point: Point,
    holding: Rc<Holding>,
}

/// Visits the rounds in order, until `visit` has seen enough.
pub fn walk(generation: &Path, mut visit: impl FnMut(Moment) -> ControlFlow<()>) -> Result<()> {
    let open = |chain: Chain| Ok((chain.points()?.peekable(), Rc::new(chain), Rc::default()));
    let chains = Chain::all_in(generation).and_then(|it| it.into_iter().map(open).collect());
    // The archiver may have removed it meanwhile.
    if chains.is_err() && !generation.exists() {
        return Ok(());
    }
    let mut chains: Vec<_> =
        chains.with_context(|| format!("cannot read {}", generation.display()))?;
    while let Some(round) =
        chains.iter_mut().filter_map(|(points, ..)| Some(points.peek()?.round)).min()
    {
        let parts = chains.iter_mut().filter_map(|(points, chain, holding)| {
            let mut point = points.next_if(|point| point.round == round)?;
            point.holding.take().into_iter().for_each(|new| *holding = Rc::new(new));
            Some(Part { chain: Rc::clone(chain), point, holding: Rc::clone(holding) })
        });
        let parts = Vec::from_iter(parts);
        if visit(Moment { unix_ms: parts[0].point.unix_ms, parts }).is_break() {
            break;
        }
    }
    Ok(())
}

/// The last whole moment that is not after `unix_ms`.
pub fn latest(generation: &Path, unix_ms: u64) -> Result<Option<Moment>> {
    let mut latest = None;
    walk(generation, |moment| {
        if moment.unix_ms > unix_ms {
            return ControlFlow::Break(());
        }
        latest = Some(moment).filter(Moment::is_whole).or(latest.take());
        ControlFlow::Continue(())
    })?;
    Ok(latest)
}

impl Moment {
    /// Whether every key was in one of its chains.
    pub fn is_whole(&self) -> bool {
        self.parts.iter().all(|part| !part.point.is_torn)
            && cover(self.parts.iter().map(|part| &*part.holding), &every_slot())
    }

    /// One that came just before it.
    pub fn flush(&self) -> Option<&str> {
        self.parts.iter().find_map(|part| part.point.flush.as_deref())
    }

    /// Writes a snapshot of each shard. No key is in two of them.
    pub fn write_snapshots(
        &self,
        directory: &Path,
        databases: Databases,
        progress: &Progress,
    ) -> Result<Vec<ShardFile>> {
        let mut parts = Vec::from_iter(self.parts.iter());
        parts.retain(|it| !it.holding.owned.is_empty() || !it.holding.importing.is_empty());
        parts.sort_by_key(|part| part.holding.owned.iter().next());
        let slot_of = |database: u64, key: &[u8]| databases.slot_of(database as usize, key);
        let (mut replays, mut unsent) = (Vec::new(), HashSet::new());
        for Part { chain, point, holding } in &parts {
            let commands = tempfile::NamedTempFile::new()?;
            chain.copy_commands(point, &commands)?;
            let replayed = Replayed::of_parts(&[&chain.snapshot(), commands.path()]);
            let replayed = replayed
                .with_context(|| format!("cannot replay {}", chain.snapshot().display()))?;
            progress.bytes.add(point.length);
            // While the source of a move has a key, that is the true one.
            if !holding.migrating.is_empty() {
                snapshot::for_each_key(&replayed.snapshot(), |database, key| {
                    let is_leaving = holding.migrating.contains(slot_of(database, key));
                    unsent.extend(is_leaving.then(|| (database, key.to_vec())));
                })?;
            }
            replays.push(replayed);
        }
        let write = |(index, (Part { holding, .. }, replayed)): (usize, (&Part, Replayed))| {
            let path = directory.join(ShardFile::name(index));
            let summary = snapshot::filter(&replayed.snapshot(), &path, |database, key| {
                let slot = slot_of(database, key);
                holding.owned.contains(slot)
                    || (holding.importing.contains(slot)
                        && !unsent.contains(&(database, key.to_vec())))
            });
            let summary = summary.with_context(|| format!("cannot write {}", path.display()))?;
            ShardFile::describe(&path, index, holding, summary)
        };
        parts.into_iter().zip(replays).enumerate().map(write).collect()
    }
}
