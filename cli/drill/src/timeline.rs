//! What happened when: the drill's own acts, the coordinators' events, and what the clients saw.

use serde::Serialize;
use slotwise_topology::Event;

use super::history::{Clock, ListHistory, Micros};

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Step {
    Fault,
    Detection,
    Handover,
    Fencing,
    Promotion,
    FirstWrite,
    Heal,
    OutOfSync,
    InSync,
    Note,
}

impl Step {
    pub fn label(self) -> &'static str {
        match self {
            Step::Fault => "fault",
            Step::Detection => "detection",
            Step::Handover => "handover",
            Step::Fencing => "last write",
            Step::Promotion => "promotion",
            Step::FirstWrite => "first write",
            Step::Heal => "heal",
            Step::OutOfSync => "out of sync",
            Step::InSync => "in sync",
            Step::Note => "note",
        }
    }
}

#[derive(Clone)]
pub struct Entry {
    pub at: Micros,
    pub step: Step,
    pub shard: Option<u32>,
    pub text: String,
}

/// Keeps the coordinators' events of the drill's time, which they may forget before it ends.
#[derive(Default)]
pub struct Chronicle(Vec<Event>);

impl Chronicle {
    /// What was there before the drill must be absorbed first, and is left out later.
    pub fn absorb(&mut self, events: Vec<Event>) {
        let recent = &self.0[self.0.len().saturating_sub(2 * events.len())..];
        let news: Vec<_> = events.into_iter().filter(|event| !recent.contains(event)).collect();
        self.0.extend(news);
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn entries(&self, skip: usize, clock: &Clock) -> impl Iterator<Item = Entry> {
        self.0.iter().skip(skip).cloned().map(|Event { unix_ms, kind, shard, text }| {
            let step = match kind.as_str() {
                "failing-over" => Step::Detection,
                "switching-over" => Step::Handover,
                "promoted" | "resumed" => Step::Promotion,
                "out-of-sync" => Step::OutOfSync,
                // As version 0.1 has it.
                "in-sync" if text.contains("fell out") => Step::OutOfSync,
                "in-sync" => Step::InSync,
                _ => Step::Note,
            };
            Entry { at: clock.at_unix_ms(unix_ms).unwrap_or(0), step, shard, text }
        })
    }
}

/// The last write of each primary, which is when it was fenced, and the first of the next.
pub fn changes_of_writer(list: &ListHistory) -> Vec<Entry> {
    let direct = list.operations.iter().filter(|it| it.pinned || !list.routed);
    let mut writes = direct.filter_map(|it| Some((it.written_at()?, it)));
    let Some((mut last_at, mut last)) = writes.next() else { return Vec::new() };
    let mut entries = Vec::new();
    for (at, write) in writes {
        if write.node != last.node {
            // A reply may be delayed by the fault, so it is dated by its request if it came later.
            let fenced_at = if last_at < at { last_at } else { last.sent_us };
            let entry = |at, step, text| Entry { at, step, shard: Some(list.shard), text };
            entries.push(entry(
                fenced_at,
                Step::Fencing,
                format!("{} acknowledged its last write", last.node),
            ));
            entries.push(entry(
                at,
                Step::FirstWrite,
                format!("{} acknowledged its first write", write.node),
            ));
        }
        (last_at, last) = (at, write);
    }
    entries
}
