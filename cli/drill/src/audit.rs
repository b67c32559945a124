//! Compares what a list's clients were told with what it holds in the end.

use std::collections::BTreeMap;
use std::ops::Range;

use super::history::{Kind, ListHistory, Micros, Operation, Outcome};

#[derive(Debug, Default, PartialEq)]
pub struct Audit {
    pub acknowledged: u64,
    /// When each write that is missing was acknowledged.
    pub lost: Vec<Micros>,
    /// Entries of the list that repeat an earlier one. No client sends a write twice.
    pub doubled: u64,
    /// Entries of the list that were refused, or never sent.
    pub phantom: u64,
    pub unknown: u64,
    /// Those of unknown outcome that did run.
    pub unknown_applied: u64,
    pub refused: u64,
    /// The longest time in which clients that follow redirections had no write acknowledged.
    pub outage: Range<Micros>,
    /// For how long a node went on accepting writes after its successor had acknowledged one.
    pub overlap: Option<Micros>,
    pub linearizable: bool,
}

/// `span` is the time for which the clients ran.
pub fn audit(list: &ListHistory, span: Range<Micros>) -> Audit {
    let mut audit = Audit { outage: outage(list, span), ..Audit::default() };
    // Where each write is in the list, counted from 1 as the lengths are.
    let mut places = vec![None; list.operations.len()];
    for (&id, place) in list.stored.iter().zip(1..) {
        let may_have_run =
            |it: &Operation| it.kind == Kind::Write && it.outcome != Outcome::Refused;
        if !list.operations.get(id as usize).is_some_and(may_have_run) {
            audit.phantom += 1;
        } else if places[id as usize].replace(place).is_some() {
            audit.doubled += 1;
        }
    }
    for (write, place) in list.operations.iter().zip(&places) {
        match write.outcome {
            _ if write.kind != Kind::Write => {}
            Outcome::Acknowledged { replied_us, .. } => {
                audit.acknowledged += 1;
                audit.lost.extend(place.is_none().then_some(replied_us));
            }
            Outcome::Unknown => {
                audit.unknown += 1;
                audit.unknown_applied += u64::from(place.is_some());
            }
            Outcome::Refused => audit.refused += u64::from(!write.pinned),
        }
    }
    audit.overlap = overlap(list, &places);
    audit.linearizable = audit.doubled + audit.phantom == 0 && is_in_order(list, &places);
    audit
}

fn outage(list: &ListHistory, span: Range<Micros>) -> Range<Micros> {
    let roaming = list.operations.iter().filter(|operation| !operation.pinned);
    let mut times: Vec<_> =
        roaming.filter_map(Operation::written_at).chain([span.start, span.end]).collect();
    times.sort_unstable();
    let gaps = times.windows(2).map(|pair| pair[0]..pair[1]);
    gaps.max_by_key(|gap| gap.end - gap.start).unwrap_or(span)
}

/// Writes that a node acknowledged and that are lost were a fork of the list. A fork may die with
/// its node, but must not grow once another node has written past the point where it began.
fn overlap(list: &ListHistory, places: &[Option<u64>]) -> Option<Micros> {
    let mut forks: Vec<(u64, &Operation)> = Vec::new();
    let mut growing: BTreeMap<u32, usize> = BTreeMap::new();
    for (operation, place) in list.operations.iter().zip(places) {
        let fork = growing.get(&operation.client).copied();
        let fork = fork.filter(|&fork| forks[fork].1.node == operation.node);
        match (operation.answer(), operation.kind, place, fork) {
            (Some(_), Kind::Read, _, Some(_)) => {}
            (Some(_), Kind::Write, None, Some(fork)) => forks[fork].1 = operation,
            (Some((_, length)), Kind::Write, None, None) => {
                growing.insert(operation.client, forks.len());
                forks.push((length, operation));
            }
            _ => drop(growing.remove(&operation.client)),
        }
    }
    let overlap = |(start, last): (u64, &Operation)| {
        let rivals = list.operations.iter().zip(places);
        let rivals =
            rivals.filter(|(rival, place)| **place >= Some(start) && rival.node != last.node);
        let succeeded_at = rivals.filter_map(|(rival, _)| rival.written_at()).min()?;
        last.sent_us.checked_sub(succeeded_at)
    };
    forks.into_iter().filter_map(overlap).max()
}

/// The list and the lengths leave only one order in which the operations can have run. The history
/// is linearizable if none in that order was answered before an earlier one was sent.
fn is_in_order(list: &ListHistory, places: &[Option<u64>]) -> bool {
    let mut order = Vec::new();
    for (operation, &place) in list.operations.iter().zip(places) {
        let (rank, replied) = match (operation.kind, operation.answer(), place) {
            (_, None, None) => continue,
            (_, None, Some(place)) => (2 * place, Micros::MAX),
            (Kind::Write, Some((at, length)), _) if place == Some(length) => (2 * length, at),
            (Kind::Read, Some((at, length)), _) if length <= list.stored.len() as u64 => {
                (2 * length + 1, at)
            }
            _ => return false,
        };
        order.push((rank, operation.sent_us, replied));
    }
    order.sort_unstable();
    let mut latest_sent = 0;
    order.into_iter().all(|(_, sent, replied)| {
        latest_sent = latest_sent.max(sent);
        replied >= latest_sent
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each step is `NODE w|r LENGTH|?|-`, from that node's own client, and ends before the next.
    fn audited(steps: &str, stored: &[u64]) -> Audit {
        let operation = |(step, id): (&str, u64)| {
            let [node, kind, answer] = step.split(' ').collect::<Vec<_>>()[..] else { panic!() };
            let sent_us = 10 * id;
            let outcome = match answer {
                "?" => Outcome::Unknown,
                "-" => Outcome::Refused,
                n => Outcome::Acknowledged { replied_us: sent_us + 5, length: n.parse().unwrap() },
            };
            let (client, kind) =
                (node.as_bytes()[0].into(), if kind == "w" { Kind::Write } else { Kind::Read });
            Operation { id, client, pinned: false, node: node.into(), kind, sent_us, outcome }
        };
        let operations: Vec<_> = steps.split(", ").zip(0..).map(operation).collect();
        let span = 0..10 * operations.len() as u64;
        audit(&ListHistory { operations, stored: stored.into(), ..ListHistory::default() }, span)
    }

    #[test]
    fn a_write_of_unknown_outcome_may_run_late_or_never() {
        let audit = audited("a w 1, a w ?, a w ?, b w -, b w 2, b r 3", &[0, 4, 1]);
        let expected = Audit {
            acknowledged: 2,
            unknown: 2,
            unknown_applied: 1,
            refused: 1,
            outage: 5..45,
            linearizable: true,
            ..Audit::default()
        };
        assert_eq!(audit, expected);
    }

    #[test]
    fn a_tail_that_dies_with_its_primary_is_lost_but_no_overlap() {
        let audit = audited("a w 1, a w 2, a w 3, b w 2, a w -, a w 3", &[0, 3, 5]);
        assert_eq!((audit.lost, audit.overlap, audit.linearizable), (vec![15, 25], None, false));
    }

    #[test]
    fn a_primary_that_writes_after_its_successor_overlaps_even_if_it_is_ahead() {
        let audit = audited("a w 1, a w 2, a w 3, b w 2, a r 3, a w 4", &[0, 3]);
        assert_eq!(audit.overlap, Some(15));
    }

    #[test]
    fn a_stale_read_or_one_of_a_write_that_vanished_is_not_linearizable() {
        assert!(!audited("a w 1, b w 2, a r 1", &[0, 1]).linearizable);
        assert!(!audited("a w 1, a w ?, a r 2", &[0]).linearizable);
        assert!(!audited("a w 2, a w 1", &[1, 0]).linearizable);
    }

    #[test]
    fn repeated_refused_and_foreign_entries_are_counted() {
        let audit = audited("a w 1, a w -", &[0, 0, 1, 99]);
        assert_eq!((audit.doubled, audit.phantom, audit.linearizable), (1, 2, false));
    }
}
