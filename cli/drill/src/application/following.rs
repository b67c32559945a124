//! How soon each client went from an old primary to its successor.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use slotwise_topology::ShardId;
use slotwise_topology::control::ClientName;

use super::advice::advice;
use super::watch::{Record, Term, UnixMicros};
use crate::history::Clock;
use crate::timeline::{Entry, Step};

/// A client that was silent for longer before a fault is not expected after it.
const LATELY: u64 = 2_000_000;
/// A client that follows this soon after the promotion needs no advice.
const PROMPT: u64 = 500_000;
/// Events are dated by the end of their millisecond, and by another process.
const SLACK: u64 = 3000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Departure {
    /// While the fault lasted.
    ByItself,
    /// Only once the old primary was back, and could redirect it.
    AfterHeal,
    Never,
}

/// The worst of each, if there were several changes of primary.
#[derive(Clone, Debug, Serialize)]
pub struct ClientReport {
    #[serde(skip)]
    pub label: String,
    pub library: String,
    pub version: String,
    pub name: String,
    /// Of shards that it was using.
    pub changes_of_primary: usize,
    /// From the fault to its first write to the new primary, or its first command if it only reads.
    /// `None` if that never came, or no change concerned it.
    pub followed_ms: Option<f64>,
    pub left_old_primary: Option<Departure>,
    pub redirections: u64,
    pub errors: BTreeMap<String, u64>,
    pub advice: Option<String>,
}

struct Change {
    shard: ShardId,
    fault: UnixMicros,
    promotion: UnixMicros,
    heal: Option<UnixMicros>,
}

fn changes(timeline: &[Entry], clock: &Clock) -> Vec<Change> {
    let of = |step| timeline.iter().filter(move |entry| entry.step == step);
    let change = |promotion: &Entry| {
        let faults = || of(Step::Fault).filter(|fault| fault.at <= promotion.at);
        // One that came after the previous heal, and to this very shard if there is such a one.
        let healed =
            of(Step::Heal).map(|it| it.at).filter(|&at| faults().any(|it| it.at > at)).max();
        let is_own = |it: &&Entry| it.shard == promotion.shard && Some(it.at) > healed;
        let fault =
            faults().filter(is_own).map(|it| it.at).max().or(faults().map(|it| it.at).max())?;
        let heal = of(Step::Heal).map(|it| it.at).filter(|&at| at > promotion.at).min();
        Some(Change {
            shard: promotion.shard?,
            fault: clock.unix_micros(fault),
            promotion: clock.unix_micros(promotion.at) - SLACK,
            heal: heal.map(|at| clock.unix_micros(at)),
        })
    };
    of(Step::Promotion).filter_map(change).collect()
}

impl Change {
    /// `None` unless the client was using the old primary, and `Some(None)` until it has followed.
    fn arrival(&self, terms: &[&Term]) -> Option<Option<UnixMicros>> {
        let here = || terms.iter().filter(|term| term.shard == self.shard);
        let before = || here().filter(|term| term.first_command < self.promotion);
        let after = here().filter(|term| term.first_command >= self.promotion);
        let is_late = |time: UnixMicros| time + LATELY >= self.fault;
        if before().any(|term| term.last_write.is_some_and(is_late)) {
            Some(after.filter_map(|term| term.first_write).min())
        } else {
            let is_user = before().any(|term| is_late(term.last_command));
            is_user.then(|| after.map(|term| term.first_command).min())
        }
    }
}

fn terms_by_client(record: &Record) -> BTreeMap<&ClientName, Vec<&Term>> {
    let mut clients = BTreeMap::<_, Vec<_>>::new();
    record.terms.iter().for_each(|term| clients.entry(&term.client).or_default().push(term));
    clients
}

pub fn busiest_shard(record: &Record) -> Option<ShardId> {
    let latest = record.terms.iter().map(|term| term.last_command).max()?;
    let mut shards = BTreeMap::<ShardId, (usize, usize)>::new();
    // Half of the warm-up, so that what an application does only at its start does not count.
    let is_late = |time: UnixMicros| usize::from(time + 750_000 >= latest);
    for term in &record.terms {
        let (writers, users) = shards.entry(term.shard).or_default();
        *writers += term.last_write.map_or(0, is_late);
        *users += is_late(term.last_command);
    }
    shards.into_iter().max_by_key(|&(shard, counts)| (counts, Reverse(shard))).map(|it| it.0)
}

/// Whether a client has yet to follow a change whose fault is still in place, or is the last.
pub fn awaits_someone(record: &Record, timeline: &[Entry], clock: &Clock) -> bool {
    let changes = changes(timeline, clock);
    let last_heal = changes.last().and_then(|change| change.heal);
    let mut open = changes.iter().filter(|change| change.heal == last_heal);
    let clients = terms_by_client(record);
    open.any(|change| clients.values().any(|terms| change.arrival(terms) == Some(None)))
}

pub fn reports(record: &Record, timeline: &[Entry], clock: &Clock) -> Vec<ClientReport> {
    let changes = changes(timeline, clock);
    let report = |(client, terms): (&ClientName, Vec<&Term>)| {
        let arrivals =
            Vec::from_iter(changes.iter().filter_map(|it| Some((it, it.arrival(&terms)?))));
        let longest_since = |start: fn(&Change) -> UnixMicros| {
            let delays =
                arrivals.iter().map(|&(change, at)| Some(at?.saturating_sub(start(change))));
            delays.collect::<Option<Vec<_>>>()?.into_iter().max()
        };
        let departure = |&(change, at): &(&Change, Option<UnixMicros>)| match at {
            None => Departure::Never,
            Some(at) if change.heal.is_some_and(|heal| at > heal) => Departure::AfterHeal,
            Some(_) => Departure::ByItself,
        };
        let mut errors = record.errors.get(client).cloned().unwrap_or_default();
        let redirections = ["MOVED", "ASK"].iter().filter_map(|&code| errors.remove(code)).sum();
        let is_slow =
            !arrivals.is_empty() && longest_since(|it| it.promotion).is_none_or(|it| it > PROMPT);
        let shards = BTreeSet::from_iter(terms.iter().map(|term| term.shard)).len();
        ClientReport {
            label: client.label(),
            library: client.library.clone(),
            version: client.version.clone(),
            name: client.name.clone(),
            changes_of_primary: arrivals.len(),
            followed_ms: longest_since(|it| it.fault).map(|micros| (micros / 100) as f64 / 10.0),
            left_old_primary: arrivals.iter().map(departure).max(),
            redirections,
            advice: is_slow.then(|| advice(client, shards, &errors)),
            errors,
        }
    };
    terms_by_client(record).into_iter().map(report).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_client_is_timed_from_the_fault_by_what_it_did_before() {
        let (clock, second) = (Clock::start(), 1_000_000);
        let timeline = [(5, Step::Fault), (6, Step::Promotion), (16, Step::Heal)]
            .map(|(at, step)| Entry { at: at * second, step, shard: Some(1), text: String::new() });
        let time = |seconds: u64| clock.unix_micros(seconds * second);
        let term = |name: &str, shard, [first, last]: [u64; 2], first_write: Option<u64>| Term {
            client: ClientName { name: name.into(), ..ClientName::default() },
            shard,
            first_command: time(first),
            last_command: time(last),
            first_write: first_write.map(time),
            last_write: first_write.and(Some(time(last))),
        };
        let terms = vec![
            term("elsewhere", 2, [0, 20], Some(0)),
            term("idle", 1, [0, 1], Some(0)),
            term("late", 1, [0, 5], Some(0)),
            term("late", 1, [17, 20], Some(17)),
            term("reader", 1, [0, 5], None),
            term("reader", 1, [6, 20], None),
            term("stuck", 1, [0, 5], Some(0)),
            term("writer", 1, [0, 5], Some(0)),
            term("writer", 1, [6, 20], Some(8)),
        ];
        let record = Record { terms, ..Record::default() };
        let reports = reports(&record, &timeline, &clock);
        let summary =
            |it: &ClientReport| (it.followed_ms, it.left_old_primary, it.advice.is_some());
        assert_eq!(
            Vec::from_iter(reports.iter().map(summary)),
            [
                (None, None, false),
                (None, None, false),
                (Some(12_000.0), Some(Departure::AfterHeal), true),
                (Some(1000.0), Some(Departure::ByItself), false),
                (None, Some(Departure::Never), true),
                (Some(3000.0), Some(Departure::ByItself), true),
            ]
        );
        assert!(awaits_someone(&record, &timeline, &clock));
    }
}
