//! Routers, copies and the last backup, as `status` and the page show them.

use std::time::Duration;

use serde::Serialize;
use slotwise_transport::control::companion::Kind;
use slotwise_transport::control::{self, unix_ms};

use crate::health::Code;
use crate::overview::Overview;
use crate::standing::Tone;

/// They announce themselves every two seconds.
const GONE_AFTER_MS: u64 = 6000;
/// A copy that is this far behind has stalled.
const FAR_BEHIND_MS: u64 = 5000;

#[derive(Serialize)]
pub struct Companion {
    /// `router`, `archive` or `follower`.
    pub kind: String,
    pub host: String,
    /// A router's address, an archive's directory or a follower's source.
    pub subject: String,
    pub version: String,
    pub is_running: bool,
    /// Of a copy, once it is whole. It goes on rising after the copy has stopped.
    pub lag_ms: Option<u64>,
    pub state: String,
    pub tone: Tone,
    /// The problem that it has, if it is a copy that has stopped or fallen behind.
    #[serde(skip)]
    pub(crate) stall: Option<Code>,
}

#[derive(Serialize)]
pub struct Backup {
    pub unix_ms: u64,
    pub keys: u64,
    pub bytes: u64,
    pub directory: String,
    pub age: String,
}

/// To the largest unit that it has.
fn roughly(milliseconds: u64) -> String {
    let units = [86_400_000, 3_600_000, 60_000, 1000];
    let unit = units.into_iter().find(|&unit| milliseconds >= unit).unwrap_or(1);
    humantime::format_duration(Duration::from_millis(milliseconds / unit * unit)).to_string()
}

impl Companion {
    fn of(heard: &control::Companion, is_standby: bool) -> Companion {
        let is_running = heard.silent_ms() < GONE_AFTER_MS;
        let silence = if is_running { 0 } else { heard.silent_ms() };
        let lag_ms = heard.lag_ms.map(|lag| lag.saturating_add(silence));
        // An import ends at its cut-over, and a standby's follower at the promotion.
        let may_have_ended = heard.kind() == Kind::Follower && !is_standby;
        let (state, tone) = match (heard.kind(), lag_ms) {
            _ if !is_running => (
                format!("silent for {}", roughly(silence)),
                if may_have_ended { Tone::Plain } else { Tone::Bad },
            ),
            (Kind::Router, _) if heard.clients() == 1 => ("1 client".into(), Tone::Good),
            (Kind::Router, _) => (format!("{} clients", heard.clients()), Tone::Good),
            (_, None) => ("making its first copy".into(), Tone::Warn),
            (_, Some(lag)) => (
                format!("{} behind", roughly(lag)),
                if lag < FAR_BEHIND_MS { Tone::Good } else { Tone::Warn },
            ),
        };
        let has_stalled = if is_running { lag_ms >= Some(FAR_BEHIND_MS) } else { !may_have_ended };
        let stall = match heard.kind() {
            Kind::Archive if has_stalled => Some(Code::ArchiveStalled),
            Kind::Follower if has_stalled => Some(Code::FollowerStalled),
            _ => None,
        };
        let control::Companion { host, subject, version, .. } = heard.clone();
        let kind = heard.kind().as_str_name().to_lowercase();
        Companion { kind, host, subject, version, is_running, lag_ms, state, tone, stall }
    }
}

impl Overview {
    /// As the leading coordinator last knew them.
    pub fn companions(&self) -> Vec<Companion> {
        let known = self.companions.iter().filter(|_| self.knows_companions());
        known.map(|heard| Companion::of(heard, self.is_standby())).collect()
    }

    /// Without a leader, nothing is known of them.
    fn knows_companions(&self) -> bool {
        self.companions_heard.is_some_and(|it| it.elapsed().as_millis() < GONE_AFTER_MS.into())
    }

    /// Coordinators forget a dead follower when they restart.
    pub(crate) fn is_standby_without_follower(&self) -> bool {
        let has_follower = self.companions.iter().any(|it| it.kind() == Kind::Follower);
        self.is_standby() && self.knows_companions() && !has_follower
    }

    pub fn last_backup(&self) -> Option<Backup> {
        let slotwise_topology::Backup { unix_ms: taken, keys, bytes, directory } =
            self.topology.last_backup.clone()?;
        let age = roughly(unix_ms().saturating_sub(taken).max(1000));
        Some(Backup { unix_ms: taken, keys, bytes, directory, age })
    }
}

#[test]
fn a_copy_that_has_stopped_or_fallen_behind_has_stalled_unless_its_work_may_be_done() {
    let stall = |kind: Kind, silent_ms, lag_ms, is_standby| {
        let (kind, silent_ms) = (kind.into(), Some(silent_ms));
        let heard = control::Companion { kind, silent_ms, lag_ms, ..Default::default() };
        Companion::of(&heard, is_standby).stall
    };
    assert_eq!(stall(Kind::Archive, 0, None, false), None);
    assert_eq!(stall(Kind::Archive, 0, Some(100), false), None);
    assert_eq!(stall(Kind::Archive, 9000, Some(100), false), Some(Code::ArchiveStalled));
    assert_eq!(stall(Kind::Follower, 0, Some(9000), false), Some(Code::FollowerStalled));
    assert_eq!(stall(Kind::Follower, 9000, Some(100), true), Some(Code::FollowerStalled));
    assert_eq!(stall(Kind::Follower, 9000, Some(100), false), None);
    assert_eq!(stall(Kind::Router, 9000, None, true), None);
}
