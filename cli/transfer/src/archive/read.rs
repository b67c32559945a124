//! What an archive covers, and getting one moment out of it.

use std::ops::{ControlFlow, RangeInclusive};
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Result, bail};

use super::generation::Generation;
use super::{generations, read_marker, timeline};
use crate::backup::manifest::Manifest;
use crate::progress::Progress;

/// A restore gives the data of at most this long before the moment asked for. Moments are a tenth of
/// a second apart, except during a failover.
const BOUND_MS: u64 = 3000;

/// Times are in Unix milliseconds.
#[derive(Default)]
pub struct Contents {
    pub cluster: Option<String>,
    /// Between two of them lies a gap.
    pub spans: Vec<RangeInclusive<u64>>,
    pub flushes: Vec<Flush>,
}

pub struct Flush {
    pub command: String,
    /// It had run by then.
    pub unix_ms: u64,
    /// The last moment without it.
    pub before: Option<u64>,
}

pub fn contents(directory: &Path) -> Result<Contents> {
    let cluster = read_marker(directory)?.cluster;
    let (mut spans, mut flushes) = (Vec::new(), Vec::<Flush>::new());
    for (_, generation) in generations(directory)? {
        let mut before = None;
        timeline::walk(&generation, |moment| {
            let unix_ms = moment.unix_ms;
            flushes.extend(moment.flush().map(|it| Flush { command: it.into(), unix_ms, before }));
            if moment.is_whole() {
                extend(&mut spans, unix_ms..=unix_ms);
                before = Some(unix_ms);
            }
            ControlFlow::Continue(())
        })?;
    }
    // Each shard has its own, and generations overlap.
    flushes.sort_by_key(|flush| flush.unix_ms);
    flushes
        .dedup_by(|next, kept| next.command == kept.command && next.unix_ms < kept.unix_ms + 1000);
    spans.sort_by_key(|span| *span.start());
    let mut merged = Vec::new();
    spans.into_iter().for_each(|span| extend(&mut merged, span));
    Ok(Contents { cluster, spans: merged, flushes })
}

fn extend(spans: &mut Vec<RangeInclusive<u64>>, next: RangeInclusive<u64>) {
    match spans.last_mut() {
        Some(last) if (*last.start()..=last.end() + BOUND_MS).contains(next.start()) => {
            *last = *last.start()..=*next.end().max(last.end())
        }
        _ => spans.push(next),
    }
}

/// Writes a backup of that moment into `into`, and returns the time that its data is really of.
pub fn snapshots_at(
    directory: &Path,
    unix_ms: u64,
    into: &Path,
    progress: &Progress,
) -> Result<u64> {
    read_marker(directory)?;
    let mut best = None::<(timeline::Moment, _)>;
    // A later one may have only just begun.
    for (_, generation) in generations(directory)?.into_iter().rev().filter(|it| it.0 <= unix_ms) {
        if let Some(moment) = timeline::latest(&generation, unix_ms)? {
            best = Some((moment, generation));
            break;
        }
    }
    let Some((moment, generation)) = best.take_if(|(it, _)| unix_ms - it.unix_ms <= BOUND_MS)
    else {
        let time = |ms| humantime::format_rfc3339_millis(UNIX_EPOCH + Duration::from_millis(ms));
        let earlier =
            best.map(|(it, _)| format!(" The last moment before it is {}.", time(it.unix_ms)));
        bail!(
            "the archive does not cover {}.{} `--list` shows what it does",
            time(unix_ms),
            earlier.unwrap_or_default()
        );
    };
    let description = Generation::describe(&generation)?;
    let files = moment.write_snapshots(into, description.layout.databases, progress)?;
    Manifest::new(description, moment.unix_ms, files).write(into)?;
    Ok(moment.unix_ms)
}
