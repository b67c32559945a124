//! The report in words and tables, for the terminal and the page.

use std::collections::BTreeMap;

use super::{Moment, Report, ShardReport, Subject, Summary};
use crate::application::{ClientReport, Departure};

pub const TIMELINE_COLUMNS: [&str; 4] = ["TIME", "SHARD", "STEP", "DETAIL"];
pub const CLIENT_COLUMNS: [&str; 5] =
    ["CLIENT", "FOLLOWED AFTER", "LEFT OLD PRIMARY", "REDIRECTIONS", "ERROR REPLIES"];
pub const MIXED_COLUMNS: [&str; 2] = ["WHAT", "COUNT"];
/// The timeline of the mixed workload is shown only after a failure, and only its end.
const LAST_MOMENTS: usize = 40;
pub const SHARD_COLUMNS: [&str; 8] = [
    "SHARD",
    "OUTAGE",
    "ACKNOWLEDGED",
    "LOST",
    "DOUBLED",
    "UNKNOWN",
    "TWO WRITERS",
    "LINEARIZABLE",
];

impl Report {
    pub fn title(&self) -> String {
        format!("Drill {}: {}\n{}", self.subject.scenario, self.setting(), self.provenance())
    }

    pub(super) fn provenance(&self) -> String {
        let Subject { description, began, version, cluster, application, .. } = &self.subject;
        let place = if cluster.is_some() { "running" } else { "throwaway" };
        let beside = application.as_ref().map_or(String::new(), |it| format!(", beside `{it}`"));
        format!("{description}. Run at {began} by Slotwise {version} on a {place} cluster{beside}.")
    }

    pub fn timeline_rows(&self) -> Vec<[String; 4]> {
        let hidden = match self.mixed {
            None => 0,
            Some(_) if self.passed => self.timeline.len(),
            Some(_) => self.timeline.len().saturating_sub(LAST_MOMENTS),
        };
        self.timeline[hidden..].iter().map(Moment::row).collect()
    }

    /// `None` unless the workload was the mixed one.
    pub fn mixed_rows(&self) -> Option<Vec<[String; 2]>> {
        let summary @ Summary { requests, acts, .. } = self.mixed.as_ref()?;
        let rows = [
            ("requests answered", requests.answered),
            ("  transactions", requests.transactions),
            ("  scripts", requests.scripts),
            ("  blocking", requests.blocking),
            ("  across slots", requests.across_slots),
            ("  through the router", requests.routed),
            ("  confirmed by WAIT", requests.confirmed_by_wait),
            ("requests refused", requests.refused),
            ("requests of unknown outcome", requests.unknown),
            ("detours after a failover", requests.detours),
            ("rounds", acts.rounds),
            ("  near maxmemory", acts.rounds_near_maxmemory),
            ("faults and planned changes", self.faults as u64),
            ("unplanned failovers", summary.unplanned_failovers as u64),
            ("atomic moves", acts.atomic_moves),
            ("moves key by key", acts.moves_by_key),
            ("saves", acts.saves),
            ("rewrites", acts.rewrites),
            ("replicas started afresh", acts.full_syncs),
            ("scans through the router", summary.scans),
            ("comparisons of every node", summary.comparisons),
        ];
        Some(rows.map(|(what, count)| [what.into(), count.to_string()]).into())
    }

    pub fn shard_rows(&self) -> Vec<[String; 8]> {
        self.shards.iter().map(ShardReport::row).collect()
    }

    /// Those of a user's application.
    pub fn client_rows(&self) -> Vec<[String; 5]> {
        self.clients.iter().flatten().map(client_row).collect()
    }

    /// A paragraph for each kind of client that was slow.
    pub fn advice(&self) -> Vec<String> {
        let mut labels = BTreeMap::<&str, Vec<&str>>::new();
        for client in self.clients.iter().flatten() {
            client.advice.iter().for_each(|it| labels.entry(it).or_default().push(&client.label));
        }
        labels.iter().map(|(advice, labels)| format!("{}: {advice}", labels.join(", "))).collect()
    }

    pub(super) fn setting(&self) -> String {
        let Subject { cluster, seed, replicas, durability, failure_timeout_ms, .. } = &self.subject;
        let parts = [
            cluster.clone(),
            self.mixed.as_ref().map(|_| "mixed workload".into()),
            Some(format!(
                "shards {}",
                self.mixed.as_ref().map_or(self.shards.len(), |it| it.shards)
            )),
            replicas.map(|count| format!("replicas {count}")),
            durability.as_ref().map(|durability| format!("durability {durability}")),
            failure_timeout_ms.map(|ms| format!("failure timeout {ms} ms")),
            (self.subject.fast_failover == Some(false)).then(|| "no fast failover".into()),
            Some(self.subject.node_options.join(" ")).filter(|options| !options.is_empty()),
            self.subject.within_ms.map(|ms| format!("limit {ms} ms")),
            self.subject.router.then(|| "through a router".into()),
            seed.map(|seed| format!("seed {seed}")),
        ];
        Vec::from_iter(parts.into_iter().flatten()).join(", ")
    }
}

fn client_row(client: &ClientReport) -> [String; 5] {
    let (followed, left) = match (client.left_old_primary, client.followed_ms) {
        (None, _) => ("its primaries stayed".into(), "-"),
        (Some(Departure::Never), _) | (_, None) => ("never".into(), "no"),
        (Some(Departure::ByItself), Some(ms)) => (format!("{ms:.1} ms"), "yes"),
        (Some(Departure::AfterHeal), Some(ms)) => (format!("{ms:.1} ms"), "only after the heal"),
    };
    let errors =
        Vec::from_iter(client.errors.iter().map(|(code, count)| format!("{count} {code}")));
    let errors = if errors.is_empty() { "0".into() } else { errors.join(", ") };
    [client.label.clone(), followed, left.into(), client.redirections.to_string(), errors]
}

impl Moment {
    fn row(&self) -> [String; 4] {
        let shard = self.shard.map(|shard| shard.to_string()).unwrap_or_default();
        [format!("{:>8.1} ms", self.at_ms), shard, self.step.label().into(), self.text.clone()]
    }
}

impl ShardReport {
    fn row(&self) -> [String; 8] {
        let writes = &self.writes;
        [
            self.shard.to_string(),
            format!("{:.1} ms", self.outage_ms),
            writes.acknowledged.to_string(),
            writes.lost.to_string(),
            writes.doubled.to_string(),
            match writes.unknown {
                0 => "0".into(),
                unknown => format!("{unknown} ({} ran)", writes.unknown_applied),
            },
            self.overlap_ms.map_or("never".into(), |ms| format!("for {ms:.1} ms")),
            if self.linearizable { "yes" } else { "no" }.into(),
        ]
    }
}
