//! The report in words and tables, for the terminal and the page.

use super::{Moment, Report, ShardReport, Subject};

pub const TIMELINE_COLUMNS: [&str; 4] = ["TIME", "SHARD", "STEP", "DETAIL"];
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
        format!("Drill {}: {}", self.subject.scenario, self.setting())
    }

    pub fn timeline_rows(&self) -> Vec<[String; 4]> {
        self.timeline.iter().map(Moment::row).collect()
    }

    pub fn shard_rows(&self) -> Vec<[String; 8]> {
        self.shards.iter().map(ShardReport::row).collect()
    }

    pub(super) fn setting(&self) -> String {
        let Subject { cluster, seed, replicas, durability, failure_timeout_ms, .. } = &self.subject;
        let parts = [
            cluster.clone(),
            Some(format!("shards {}", self.shards.len())),
            replicas.map(|count| format!("replicas {count}")),
            durability.as_ref().map(|durability| format!("durability {durability}")),
            failure_timeout_ms.map(|ms| format!("failure timeout {ms} ms")),
            self.subject.router.then(|| "through a router".into()),
            seed.map(|seed| format!("seed {seed}")),
        ];
        Vec::from_iter(parts.into_iter().flatten()).join(", ")
    }

    pub fn verdict(&self) -> String {
        let (lost, acknowledged) = (self.writes.lost, self.writes.acknowledged);
        match lost {
            _ if !self.passed => format!("Failed: {}.", self.broken.join("; ")),
            _ if self.subject.scenario == "observe" => {
                format!("{lost} of {acknowledged} acknowledged writes were lost.")
            }
            0 => {
                format!("Every promise held. None of {acknowledged} acknowledged writes was lost.")
            }
            _ => format!(
                "Every promise held. {lost} of {acknowledged} acknowledged writes had not reached a \
                 replica and were lost, which --durability replicated prevents."
            ),
        }
    }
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
