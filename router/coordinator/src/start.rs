//! How a coordinator comes by its log: as a founder, by joining, or by taking over a lost group.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use slotwise_topology::{
    self as topology, Address, ChangeKind, Event, Refusal, Regroup, RegroupStep, Topology,
};
use slotwise_transport::control::{
    CoordinatorState, Coordinators, Ledger, LogRecord, describe_coordinator, unix_ms,
};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use crate::founding::{Course, choose_course};
use crate::log_file::LogFile;
use crate::machine::{Coordinator, MemberId};
use crate::presence::Presence;

const ASK_INTERVAL: Duration = Duration::from_millis(20);
const ASK_PATIENCE: Duration = Duration::from_secs(1);
/// A running node calls more often than this, so by then we know if a cluster exists.
const CALLERS_HEARD: Duration = Duration::from_millis(200);
/// A shorter wait is not worth a line in the log.
const A_WHILE: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct Origin {
    /// Where the others reach this coordinator.
    pub address: Address,
    /// The first group, in the same order on each of its members. Empty for one that is added later.
    pub founders: Vec<Address>,
    /// Further members that it may ask to take it in.
    pub contacts: Vec<Address>,
}

impl Origin {
    /// The id that it has if it founds the group.
    fn founder_id(&self) -> Option<MemberId> {
        (1..).zip(&self.founders).find_map(|(id, it)| (*it == self.address).then_some(id))
    }

    fn others(&self) -> Vec<Address> {
        let all = self.founders.iter().chain(&self.contacts);
        all.filter(|&it| *it != self.address).cloned().collect()
    }

    /// With an empty directory, this waits for the other founders or for a group to join.
    pub(crate) async fn open_log(
        &self,
        directory: &Path,
        presence: &Presence,
    ) -> anyhow::Result<(LogFile, Vec<LogRecord>)> {
        std::fs::create_dir_all(directory)?;
        let first = match self.founder_id() {
            _ if LogFile::exists(directory) => LogRecord::default(),
            Some(id) => self.found_or_join(id, directory, presence).await,
            None => {
                ensure!(!self.others().is_empty(), "it has no log; --join names a group to join");
                self.join(0).await.context("cannot join the group")?
            }
        };
        LogFile::open(directory, first)
    }

    async fn found_or_join(&self, id: MemberId, directory: &Path, own: &Presence) -> LogRecord {
        let (start, mut complaint) = (Instant::now(), String::new());
        // `recover-coordinators` may write a log meanwhile.
        while !LogFile::exists(directory) {
            let reason = match choose_course(&own.while_waiting(), &ask(self.others()).await) {
                Course::Found => return Coordinator::first_record(id, self.founders.len() as u64),
                Course::Join(cluster_id) => match self.join(cluster_id).await {
                    Ok(first) => return first,
                    Err(error) => format!("a group exists, but cannot take this one in: {error}"),
                },
                Course::Wait(reason) => reason,
                Course::BeWilling => {
                    own.set_willing(start.elapsed() >= CALLERS_HEARD);
                    complaint.clone()
                }
            };
            if start.elapsed() > A_WHILE && reason != complaint {
                tracing::warn!("the directory is empty, and this coordinator waits: {reason}");
                complaint = reason;
            }
            sleep(ASK_INTERVAL.max(start.elapsed().min(A_WHILE) / 10)).await;
        }
        LogRecord::default()
    }

    /// Asks for ever higher ids, and learns from each refusal which is free.
    async fn join(&self, cluster_id: u64) -> anyhow::Result<LogRecord> {
        let (coordinators, mut id) = (Coordinators::new(self.others()), 1);
        loop {
            let new = topology::Coordinator { id, address: self.address.clone(), votes: false };
            let regroup = Regroup { founders: Vec::new(), step: Some(RegroupStep::Add(new)) };
            let change = ChangeKind::Regroup(regroup).into();
            let verdict = coordinators.propose(cluster_id, change).await?;
            match verdict.outcome() {
                Ok(()) => return Ok(Coordinator::first_record(id, 0)),
                Err(Refusal::Outdated) => id = id.max(verdict.topology.last_coordinator()) + 1,
                Err(Refusal::Invalid(reason)) => bail!(reason),
            }
        }
    }

    /// Refuses a log that another member wrote. Returns the first group as far as the log relies on
    /// it: peers that were added to the list later have to join.
    pub(crate) fn verify(
        &self,
        machine: &Coordinator,
        first: &LogRecord,
    ) -> anyhow::Result<Vec<Address>> {
        let (id, group) = (machine.id(), &machine.topology().coordinators);
        let size = first.checkpoint.as_ref().map_or(0, |it| it.voters.len());
        let is_in_first_group = group.is_empty() && size > 0;
        match (self.founder_id(), group.iter().find(|member| member.id == id)) {
            (Some(ours), _) if is_in_first_group => ensure!(
                id == ours && size <= self.founders.len(),
                "it belongs to member {id} of {size}, not member {ours} of {}",
                self.founders.len()
            ),
            (None, _) if is_in_first_group => {
                bail!("it belongs to a founder, which needs --peers and --member")
            }
            (ours, Some(own)) => ensure!(
                own.address == self.address || ours == Some(id),
                "it belongs to coordinator {}",
                own.address
            ),
            (_, None) => {}
        }
        Ok(if is_in_first_group { &self.founders[..size] } else { &self.founders }.to_vec())
    }
}

async fn ask(peers: Vec<Address>) -> Vec<(Address, Option<CoordinatorState>)> {
    let ask_one = |peer: Address| async move {
        let state = describe_coordinator(&peer, ASK_PATIENCE).await.ok();
        (peer, state)
    };
    let mut answers = peers.into_iter().map(ask_one).collect::<JoinSet<_>>().join_all().await;
    answers.sort_by_key(|(peer, _)| peer.to_string());
    answers
}

/// Writes the log of the one coordinator that a [refounded](Topology::refound) topology names.
pub fn refound(directory: &Path, topology: Topology) -> anyhow::Result<()> {
    ensure!(!LogFile::exists(directory), "it has a log already; name an empty directory");
    let text = "the coordinators lost their majority, and a new group took over".into();
    let events = vec![Event { unix_ms: unix_ms(), kind: "recovered".into(), shard: None, text }];
    LogFile::open(directory, Coordinator::refounding_record(&Ledger { topology, events })).map(drop)
}
