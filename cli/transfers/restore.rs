//! `slotwise restore`

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, ensure};
use serde_json::json;
use slotwise_admin::cluster::Cluster;
use slotwise_topology::SlotRange;
use slotwise_transfer::archive::{self, Contents, Flush};
use slotwise_transfer::backup::Restoration;
use slotwise_transfer::backup::manifest::Settings;
use slotwise_transfer::{Existing, Progress, Selection};

use super::progress::{Report, remark};
use super::{SelectionOptions, lasting_settings, locate};
use crate::access::Access;
use crate::consent::Consent;
use crate::output::{list, say};

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  slotwise restore backups/monday\n  \
    slotwise restore backups/monday --match 'cart:*' --missing\n  slotwise restore /srv/archive --list\n  \
    slotwise restore /srv/archive --at 2026-03-01T09:30:00+01:00")]
pub struct Arguments {
    /// A directory that `slotwise backup` or `slotwise archive` has written
    #[arg(value_name = "DIR")]
    directory: PathBuf,
    /// Make the cluster equal to this moment of an archive: RFC 3339, or such as '5m ago'
    #[arg(long, value_name = "TIME", value_parser = parse_moment)]
    at: Option<u64>,
    /// Only show what an archive covers, and the flushes in it
    #[arg(long, conflicts_with_all = ["at", "shard", "slots", "pattern", "missing", "settings", "SelectionOptions"])]
    list: bool,
    /// Take only the slots that this shard had
    #[arg(long, value_name = "N", conflicts_with = "slots")]
    shard: Option<u32>,
    /// Take only these slots
    #[arg(long, value_delimiter = ',', value_name = "A-B,...")]
    slots: Vec<SlotRange>,
    /// Take only the keys that match this glob
    #[arg(long = "match", value_name = "PATTERN")]
    pattern: Option<String>,
    /// Take only the keys that the cluster lacks, and change no other
    #[arg(long, conflicts_with = "replace")]
    missing: bool,
    /// Also give the cluster the lasting settings of that time
    #[arg(long)]
    settings: bool,
    #[command(flatten)]
    selection: SelectionOptions,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    access: Access,
}

/// In Unix milliseconds.
fn parse_moment(text: &str) -> Result<u64> {
    let (text, now) = (text.trim().to_uppercase(), SystemTime::now());
    let moment = match text.strip_suffix("AGO") {
        _ if text == "NOW" => Some(now),
        Some(time) => now.checked_sub(humantime::parse_duration(time.to_lowercase().trim())?),
        None => text.parse::<jiff::Timestamp>().ok().map(SystemTime::from),
    };
    let moment = moment.and_then(|it| it.duration_since(UNIX_EPOCH).ok());
    let moment = moment.context(
        "write a time with its zone, as in 2026-03-01T09:30:00Z, or one such as '5m ago'",
    )?;
    Ok(moment.as_millis() as u64)
}

fn time(unix_ms: u64) -> String {
    humantime::format_rfc3339_millis(UNIX_EPOCH + Duration::from_millis(unix_ms)).to_string()
}

pub fn run(arguments: Arguments) -> Result<()> {
    let Arguments { directory, at, shard, slots, pattern, missing, consent, access, .. } =
        arguments;
    if arguments.list {
        return show_contents(&directory, access.json);
    }
    ensure!(
        at.is_some() || !archive::is_archive(&directory),
        "{} is an archive, so say which moment with --at; --list shows what it covers",
        directory.display()
    );
    let mut options = arguments.selection;
    // Going back in time deletes, which must not befall a database that nobody has named.
    options.into_db = options.into_db.or(options.db.filter(|_| at.is_some()));
    if let (Some(database @ 1..), None) = (options.db, options.into_db) {
        eprintln!(
            "slotwise: the keys of database {database} go into database 0; --into-db chooses another"
        );
    }
    let place = options.into_db.map(|it| format!(" in database {it}")).unwrap_or_default();
    let mut selection = Selection::from(options);
    selection.slots = (!slots.is_empty()).then(|| slots.iter().collect());
    selection.pattern = pattern.map(String::into_bytes);
    let is_exact = at.is_some() && !missing;
    if missing || is_exact {
        selection.existing = if missing { Existing::Kept } else { Existing::Replaced };
    }
    let restoration = Restoration { target: locate(&access.cluster)?, selection, shard, is_exact };
    let report = Report::new("Restored", access.json, Progress::new(remark));
    let scratch =
        at.map(|_| tempfile::tempdir()).transpose().context("cannot make a temporary directory")?;
    if let Some((at, scratch)) = at.zip(scratch.as_ref()) {
        let replay = Report::new("Replayed", access.json, Progress::new(remark));
        let moment = replay
            .during(|progress| archive::snapshots_at(&directory, at, scratch.path(), progress))?;
        let risk = format!(
            "what was written to these keys{place} since {} is undone, and later keys are deleted",
            time(moment)
        );
        consent.obtain(is_exact.then_some(risk))?;
    }
    let directory = scratch.as_ref().map_or(&*directory, |it| it.path());
    let manifest = report.during(|progress| restoration.run(directory, progress))?;
    bring_settings(&access, manifest.source.settings, arguments.settings)?;
    report.sum_up(json!({ "time": manifest.time }));
    if let Some(time) = manifest.time.filter(|_| !access.json) {
        say(format!("The data is of {time}."));
    }
    Ok(())
}

fn bring_settings(access: &Access, mut settings: Settings, is_wanted: bool) -> Result<()> {
    // The cluster that was backed up may have been a standby, and this one is to take writes.
    settings.remove("standby");
    let present =
        if settings.is_empty() { Settings::new() } else { lasting_settings(&access.cluster) };
    settings.retain(|name, value| present.get(name) != Some(value));
    if !is_wanted && !settings.is_empty() && !present.is_empty() {
        let names = list(settings.keys().map(|name| name.escape_debug()), ", ");
        eprintln!(
            "slotwise: these settings differ and stay as they are, without --settings: {names}"
        );
    }
    if !is_wanted || settings.is_empty() {
        return Ok(());
    }
    let edits = Vec::from_iter(settings.into_iter().map(|(name, value)| (name, Some(value))));
    crate::block_on(async {
        crate::config::change(&mut Cluster::reach_leader(&access.cluster).await?, &edits).await
    })
    .context("the keys are restored, but the settings are not")
}

fn show_contents(directory: &Path, as_json: bool) -> Result<()> {
    let Contents { cluster, spans, flushes } = archive::contents(directory)?;
    if as_json {
        let spans = spans
            .iter()
            .map(|span| json!({ "from": time(*span.start()), "to": time(*span.end()) }));
        let flushes = flushes.iter().map(|Flush { command, unix_ms, before }| {
            json!({ "command": command, "time": time(*unix_ms), "before": before.map(time) })
        });
        say(
            json!({ "cluster": cluster, "spans": Vec::from_iter(spans), "flushes": Vec::from_iter(flushes) }),
        );
        return Ok(());
    }
    if spans.is_empty() {
        say("The archive covers no moment yet.");
    }
    for (index, span) in spans.iter().enumerate() {
        if let Some(earlier) = spans[..index].last() {
            say(format!("GAP of {:.1} s", (span.start() - earlier.end()) as f64 / 1000.0));
        }
        say(format!("Covers {} to {}", time(*span.start()), time(*span.end())));
    }
    for Flush { command, unix_ms, before } in flushes {
        let advice =
            before.map(|it| format!("; just before it is --at {}", time(it))).unwrap_or_default();
        say(format!("{} by {}{advice}", command.escape_debug(), time(unix_ms)));
    }
    Ok(())
}

#[test]
fn a_moment_may_have_any_zone_but_needs_one() {
    assert_eq!(parse_moment("1970-01-01t01:00:01.5+01:00").unwrap(), 1500);
    assert_eq!(parse_moment("1970-01-01 00:00:02Z").unwrap(), 2000);
    assert!(parse_moment("5m ago").unwrap() < parse_moment("now").unwrap() - 299_000);
    assert!(parse_moment("2026-03-01T09:30:00").is_err() && parse_moment("900y ago").is_err());
}
