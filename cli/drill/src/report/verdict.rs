//! Whether a drill is a pass, and what it cost, for someone who was not there.

use super::{Report, Summary};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outcome {
    Passed,
    /// Writes were lost, as the cluster's durability allows.
    PassedWithLosses,
    Failed,
    /// The cluster was only observed, and what it promises is not known.
    Measured,
    MeasuredLosses,
}

const ASYNC_LOSS: &str = "Asynchronous replication allows that when a primary fails, and \
    --durability replicated prevents it.";

impl Report {
    pub fn outcome(&self) -> Outcome {
        let lost = self.mixed.as_ref().map_or(self.writes.lost, |it| it.requests.allowed_losses);
        match (self.passed, self.is_judged || self.mixed.is_some(), lost > 0) {
            (false, ..) => Outcome::Failed,
            (_, true, false) => Outcome::Passed,
            (_, true, true) => Outcome::PassedWithLosses,
            (_, false, false) => Outcome::Measured,
            (_, false, true) => Outcome::MeasuredLosses,
        }
    }

    pub fn verdict(&self) -> String {
        let headline = match self.outcome() {
            Outcome::Passed => "Passed.".into(),
            Outcome::PassedWithLosses => "Passed, with lost writes.".into(),
            Outcome::Failed => format!("Failed: {}.", self.broken.join("; ")),
            Outcome::Measured => "Measured only, so neither a pass nor a failure.".into(),
            Outcome::MeasuredLosses => "Writes were lost. The drill only measured.".into(),
        };
        let cost = match &self.mixed {
            Some(summary) => self.passed.then(|| mixed_cost(summary)),
            None => self.cost(),
        };
        let slowness = (self.passed
            && self.subject.within_ms.is_none()
            && !self.advice().is_empty())
        .then(|| "The application was slow to follow; --within makes that a failure.".into());
        Vec::from_iter([Some(headline), cost, slowness].into_iter().flatten()).join(" ")
    }

    /// `None` if the workload never ran.
    fn cost(&self) -> Option<String> {
        let worst = self.shards.iter().max_by(|a, b| a.outage_ms.total_cmp(&b.outage_ms))?;
        let (lost, acknowledged) = (self.writes.lost, self.writes.acknowledged);
        let losses = match lost {
            0 => format!("None of the drill's {acknowledged} acknowledged writes was lost."),
            _ if self.outcome() == Outcome::PassedWithLosses => format!(
                "{lost} of {acknowledged} acknowledged writes had not reached a replica or a disk, \
                 and were lost. {ASYNC_LOSS}"
            ),
            _ => format!("{lost} of {acknowledged} acknowledged writes were lost."),
        };
        let (outage, shard) = (worst.outage_ms, worst.shard);
        Some(format!("The longest wait for a write was on shard {shard}: {outage} ms. {losses}"))
    }
}

fn mixed_cost(summary: &Summary) -> String {
    let losses = match summary.requests.allowed_losses {
        0 => "No write was lost.".into(),
        count => format!(
            "{count} times a failover lost writes that had not reached a replica. {ASYNC_LOSS}"
        ),
    };
    let leaks = match summary.checked_for_leaks {
        true => "Nothing leaked.",
        false => "The run was too short to look for leaks.",
    };
    format!("{losses} {leaks}")
}

#[test]
fn lost_writes_are_never_shown_as_a_clean_pass() {
    let mut report = Report::new(Default::default(), &Default::default());
    report.writes.lost = 282;
    assert_eq!(report.outcome(), Outcome::MeasuredLosses);
    report.is_judged = true;
    assert_eq!(report.verdict(), "Passed, with lost writes.");
}
