//! Finds the clients that were slow to follow a change of primary, by comparing the old primary's
//! last roster with its successor's.

use std::collections::BTreeMap;
use std::time::Duration;

use slotwise_topology::control::{ClientName, Roster, STRAGGLER_PATIENCE, Time};
use slotwise_topology::{Remark, ShardId};

/// A steady client pauses for half of this at most.
const SLOW: Duration = Duration::from_secs(1);
/// A finding that is older than this was an earlier leader's to record.
const STALE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Stragglers {
    /// Each shard's latest.
    rosters: BTreeMap<ShardId, Roster>,
    watches: BTreeMap<ShardId, Watch>,
}

struct Watch {
    /// The clients that kept the old primary busy, and how long each took to reach the new one.
    expected: BTreeMap<ClientName, Option<Duration>>,
    ends: Time,
}

impl Stragglers {
    pub fn handle_roster(&mut self, now: Time, shard: ShardId, roster: &Roster) {
        let known = self.rosters.entry(shard).or_default();
        if roster.epoch < known.epoch {
            return;
        }
        let earlier = std::mem::replace(known, roster.clone());
        if roster.epoch > earlier.epoch {
            let steady =
                earlier.clients.into_iter().filter(|it| it.is_steady && !it.client.is_drill());
            let expected = steady.map(|it| (it.client, None)).collect();
            self.watches.insert(shard, Watch { expected, ends: now + STRAGGLER_PATIENCE });
        }
        let Some(Watch { expected, ends }) = self.watches.get_mut(&shard) else { return };
        for attendance in &roster.clients {
            if let Some(delay) = expected.get_mut(&attendance.client) {
                *delay = Some(Duration::from_millis(attendance.after_ms));
            }
        }
        if roster.is_partial {
            expected.retain(|_, delay| delay.is_some());
        }
        if expected.values().all(Option::is_some) {
            *ends = now.min(*ends);
        }
    }

    /// What is to be recorded now. Each finding is given once.
    pub fn take_findings(&mut self, now: Time) -> Vec<Remark> {
        let ended = self.watches.extract_if(.., |_, watch| watch.ends <= now);
        let fresh = ended.filter(|(_, watch)| now < watch.ends + STALE);
        fresh.filter_map(|(shard, watch)| Some(Remark { shard, text: watch.verdict()? })).collect()
    }
}

impl Watch {
    /// The slowest first, since a long text is cut.
    fn verdict(self) -> Option<String> {
        let mut slow = Vec::from_iter(self.expected);
        slow.retain(|(_, delay)| delay.is_none_or(|delay| delay > SLOW));
        slow.sort_by_key(|(_, delay)| std::cmp::Reverse(delay.unwrap_or(Duration::MAX)));
        let describe = |(client, delay): &(ClientName, Option<Duration>)| match delay {
            Some(delay) => {
                format!("{client} reached the new primary after {:.1} s", delay.as_secs_f64())
            }
            None => format!(
                "{client} had not reached the new primary after {} s",
                STRAGGLER_PATIENCE.as_secs()
            ),
        };
        (!slow.is_empty()).then(|| Vec::from_iter(slow.iter().map(describe)).join("; "))
    }
}

#[cfg(test)]
mod tests {
    use slotwise_topology::control::Attendance;

    use super::*;

    fn roster(epoch: u64, clients: &[(&str, bool, u64)]) -> Roster {
        let attendance = |&(library, is_steady, after_ms): &(&str, bool, u64)| {
            let client =
                ClientName { library: library.into(), host: "h".into(), ..ClientName::default() };
            Attendance { client, is_steady, after_ms }
        };
        Roster { epoch, clients: clients.iter().map(attendance).collect(), is_partial: false }
    }

    fn after_failover(arrivals: &[(&str, bool, u64)]) -> Stragglers {
        let mut stragglers = Stragglers::default();
        let before = [("quick", true, 0), ("slow", true, 0), ("idle", false, 0)];
        stragglers.handle_roster(Time::ZERO, 1, &roster(1, &before));
        stragglers.handle_roster(Time::ZERO, 1, &roster(2, arrivals));
        // The old primary thaws.
        stragglers.handle_roster(Time::ZERO, 1, &roster(1, &before));
        stragglers
    }

    #[test]
    fn only_clients_that_were_busy_before_are_named_and_only_once() {
        let arrivals = [("quick", false, 20), ("slow", false, 5600), ("new", false, 7000)];
        let mut stragglers = after_failover(&arrivals);
        let text = "slow at h reached the new primary after 5.6 s".into();
        assert_eq!(stragglers.take_findings(Time::ZERO), [Remark { shard: 1, text }]);
        assert_eq!(stragglers.take_findings(STRAGGLER_PATIENCE), []);
    }

    #[test]
    fn a_client_that_never_comes_is_named_after_a_while() {
        let mut stragglers = after_failover(&[("quick", false, 20)]);
        assert_eq!(stragglers.take_findings(STRAGGLER_PATIENCE / 2), []);
        let findings = stragglers.take_findings(STRAGGLER_PATIENCE);
        assert_eq!(findings[0].text, "slow at h had not reached the new primary after 10 s");
        // A coordinator that begins to lead later leaves it be.
        assert_eq!(after_failover(&[]).take_findings(2 * STRAGGLER_PATIENCE), []);
    }
}
