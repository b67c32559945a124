//! The verdict on a drill, as text, JSON or a page.

mod chart;
mod page;
mod text;
mod verdict;

use std::ops::Range;
use std::path::PathBuf;
use std::time::Duration;

use serde::Serialize;

use super::application::ClientReport;
use super::audit::{Audit, audit};
use super::history::{ListHistory, Micros};
use super::mixed::Summary;
use super::network;
use super::timeline::{Entry, Step, changes_of_writer};
use super::workload::{Recording, Workload};
pub use text::{CLIENT_COLUMNS, MIXED_COLUMNS, SHARD_COLUMNS, TIMELINE_COLUMNS};
pub use verdict::Outcome;

/// All that a drill leaves behind.
#[derive(Default)]
pub struct Evidence {
    pub lists: Vec<ListHistory>,
    pub span: Range<Micros>,
    pub timeline: Vec<Entry>,
    /// When each shard was allowed to lose writes. `None` if we do not know what was promised.
    pub at_risk: Option<Vec<(u32, Range<Micros>)>>,
    /// What the cluster failed to do while the drill ran.
    pub failures: Vec<String>,
    /// In the place of lists, for the mixed workload.
    pub(crate) mixed: Option<Summary>,
    /// Those of a user's application, if there was one.
    pub(crate) clients: Option<Vec<ClientReport>>,
}

impl Evidence {
    pub(crate) async fn of(workload: Workload, patience: Duration) -> Evidence {
        match workload.finish(patience).await {
            Ok(Recording { lists, span }) => {
                let timeline = lists.iter().flat_map(changes_of_writer).collect();
                Evidence { lists, span, timeline, ..Evidence::default() }
            }
            Err(error) => Evidence { failures: vec![format!("{error:#}")], ..Evidence::default() },
        }
    }

    /// Times are shown from the first fault, if the drill knows of one.
    fn origin(&self) -> Micros {
        let faults = self.timeline.iter().filter(|entry| entry.step == Step::Fault);
        faults.map(|entry| entry.at).min().unwrap_or(0)
    }
}

/// What was drilled. The settings are those of a throwaway cluster.
#[derive(Default, Serialize)]
pub struct Subject {
    pub scenario: String,
    pub description: String,
    /// In RFC 3339.
    pub began: String,
    /// Of the program that ran the drill.
    pub version: &'static str,
    pub cluster: Option<String>,
    pub seed: Option<u64>,
    pub replicas: Option<u16>,
    pub durability: Option<String>,
    pub failure_timeout_ms: Option<u64>,
    pub fast_failover: Option<bool>,
    /// Without their secrets.
    pub node_options: Vec<String>,
    /// The command of `--run`.
    pub application: Option<String>,
    pub network: Option<network::Kind>,
    pub router: bool,
    /// The longest that the application, or without one the workload, may go without a primary.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub within_ms: Option<f64>,
}

#[derive(Serialize)]
pub struct Report {
    #[serde(flatten)]
    subject: Subject,
    pub passed: bool,
    /// The promises that were broken.
    pub broken: Vec<String>,
    faults: usize,
    /// Whether it is known what the cluster promises.
    #[serde(skip)]
    is_judged: bool,
    writes: Writes,
    shards: Vec<ShardReport>,
    timeline: Vec<Moment>,
    #[serde(skip_serializing_if = "Option::is_none")]
    mixed: Option<Summary>,
    #[serde(skip_serializing_if = "Option::is_none")]
    clients: Option<Vec<ClientReport>>,
    /// Kept after a failure.
    pub logs: Option<PathBuf>,
}

#[derive(Default, Serialize)]
struct Writes {
    acknowledged: u64,
    lost: u64,
    doubled: u64,
    unknown: u64,
    unknown_applied: u64,
    refused: u64,
}

#[derive(Serialize)]
struct ShardReport {
    shard: u32,
    outage_ms: f64,
    outage_from_ms: f64,
    writes: Writes,
    overlap_ms: Option<f64>,
    linearizable: bool,
    /// When each write that was lost had been acknowledged, in order.
    #[serde(skip)]
    lost_at: Vec<Micros>,
}

#[derive(Serialize)]
struct Moment {
    at_ms: f64,
    step: Step,
    shard: Option<u32>,
    text: String,
}

fn milliseconds(from: Micros, to: Micros) -> f64 {
    ((to as f64 - from as f64) / 100.0).round() / 10.0 + 0.0
}

impl Report {
    pub fn new(subject: Subject, evidence: &Evidence) -> Report {
        let (origin, mut broken) = (evidence.origin(), evidence.failures.clone());
        let (mut writes, mut shards) = (Writes::default(), Vec::new());
        for list in &evidence.lists {
            let audit = audit(list, evidence.span.clone());
            if let Some(at_risk) = &evidence.at_risk {
                let own = at_risk.iter().filter(|(shard, _)| *shard == list.shard);
                let promises = broken_promises(&audit, &Vec::from_iter(own.map(|(_, time)| time)));
                broken.extend(promises.map(|what| format!("shard {} {what}", list.shard)));
            }
            writes.add(&audit);
            let mut shard = ShardReport {
                shard: list.shard,
                outage_ms: milliseconds(audit.outage.start, audit.outage.end),
                outage_from_ms: milliseconds(origin, audit.outage.start),
                writes: Writes::default(),
                overlap_ms: audit.overlap.map(|overlap| milliseconds(0, overlap)),
                linearizable: audit.linearizable,
                lost_at: audit.lost.clone(),
            };
            shard.lost_at.sort_unstable();
            shard.writes.add(&audit);
            shards.push(shard);
        }
        if let Some(limit) = subject.within_ms {
            broken.extend(missed_limits(limit, evidence.clients.as_deref(), &shards));
        }
        let mut entries: Vec<_> = evidence.timeline.iter().collect();
        entries.sort_by_key(|entry| entry.at);
        let moment = |&&Entry { at, step, shard, ref text }: &&Entry| Moment {
            at_ms: milliseconds(origin, at),
            step,
            shard,
            text: text.clone(),
        };
        let timeline = entries.iter().map(moment).collect();
        let faults = entries.iter().filter(|entry| entry.step == Step::Fault).count();
        Report {
            subject,
            passed: broken.is_empty(),
            broken,
            faults,
            is_judged: evidence.at_risk.is_some(),
            writes,
            shards,
            timeline,
            mixed: evidence.mixed.clone(),
            clients: evidence.clients.clone(),
            logs: None,
        }
    }
}

impl Writes {
    fn add(&mut self, audit: &Audit) {
        self.acknowledged += audit.acknowledged;
        self.lost += audit.lost.len() as u64;
        self.doubled += audit.doubled;
        self.unknown += audit.unknown;
        self.unknown_applied += audit.unknown_applied;
        self.refused += audit.refused;
    }
}

fn missed_limits(
    limit: f64,
    clients: Option<&[ClientReport]>,
    shards: &[ShardReport],
) -> Vec<String> {
    let Some(clients) = clients else {
        let late = shards.iter().filter(|shard| shard.outage_ms > limit);
        let describe = |it: &ShardReport| {
            format!("shard {} was out for {} ms, more than {limit} ms", it.shard, it.outage_ms)
        };
        return late.map(describe).collect();
    };
    let concerned = Vec::from_iter(clients.iter().filter(|client| client.changes_of_primary > 0));
    if concerned.is_empty() {
        return vec!["--within had nothing to measure, as no client's primary changed".into()];
    }
    let miss = |ClientReport { label, followed_ms, .. }: &ClientReport| match *followed_ms {
        None => Some(format!("{label} never reached the new primary")),
        Some(ms) => (ms > limit).then(|| format!("{label} took {ms} ms, more than {limit} ms")),
    };
    concerned.into_iter().filter_map(miss).collect()
}

fn broken_promises(
    audit: &Audit,
    at_risk: &[&Range<Micros>],
) -> impl Iterator<Item = String> + use<> {
    let &Audit { doubled, phantom, overlap, linearizable, .. } = audit;
    let lost = audit.lost.iter().filter(|at| !at_risk.iter().any(|time| time.contains(at))).count();
    [
        (lost > 0).then(|| format!("lost {lost} acknowledged writes that it had to keep")),
        (doubled > 0).then(|| format!("applied {doubled} writes twice")),
        (phantom > 0).then(|| format!("applied {phantom} writes that it had refused")),
        overlap.map(|time| format!("had two writers for {} ms", milliseconds(0, time))),
        (!linearizable && at_risk.is_empty())
            .then(|| "gave answers that are not linearizable".into()),
    ]
    .into_iter()
    .flatten()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_loss_is_excused_only_while_an_unplanned_fault_lasts() {
        let audit = Audit { lost: vec![10, 20, 30], ..Audit::default() };
        assert_eq!(broken_promises(&audit, &[&(5..35)]).count(), 0);
        let broken: Vec<_> = broken_promises(&audit, &[&(15..35)]).collect();
        assert_eq!(broken, ["lost 1 acknowledged writes that it had to keep"]);
        assert_eq!(broken_promises(&audit, &[]).count(), 2);
    }

    #[test]
    fn two_writers_are_never_excused() {
        let audit = Audit { overlap: Some(1500), ..Audit::default() };
        let broken: Vec<_> = broken_promises(&audit, &[&(0..9999)]).collect();
        assert_eq!(broken, ["had two writers for 1.5 ms"]);
    }
}
