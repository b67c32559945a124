//! How a coordinator comes by its log: as a founder, by joining, or by taking over a lost group.

use std::path::Path;

use anyhow::{Context, bail, ensure};
use slotwise_topology::{
    self as topology, Address, ChangeKind, Event, Refusal, Regroup, RegroupStep, Topology,
};
use slotwise_transport::control::{Coordinators, Ledger, LogRecord, unix_ms};

use crate::log_file::LogFile;
use crate::machine::{Coordinator, MemberId};

pub enum Origin {
    /// `peers` is the first group, in the same order on each of its members.
    Founder { peers: Vec<Address>, member: MemberId },
    /// If it has no log yet, it asks the members in `join` to take it in.
    Joiner { address: Address, join: Vec<Address> },
}

impl Origin {
    /// Where the others reach this coordinator.
    pub fn address(&self) -> anyhow::Result<&Address> {
        match self {
            Origin::Joiner { address, .. } => Ok(address),
            Origin::Founder { peers, member } => {
                let own = member.checked_sub(1).and_then(|index| peers.get(index as usize));
                own.with_context(|| format!("--member must be between 1 and {}", peers.len()))
            }
        }
    }

    pub(crate) fn founders(&self) -> &[Address] {
        match self {
            Origin::Founder { peers, .. } => peers,
            Origin::Joiner { .. } => &[],
        }
    }

    pub(crate) async fn open_log(
        &self,
        directory: &Path,
    ) -> anyhow::Result<(LogFile, Vec<LogRecord>)> {
        let first = match self {
            Origin::Founder { peers, member } => {
                Coordinator::first_record(*member, peers.len() as u64)
            }
            Origin::Joiner { .. } if LogFile::exists(directory) => LogRecord::default(),
            Origin::Joiner { address, join } => {
                ensure!(!join.is_empty(), "it has no log; --join names a group to join");
                std::fs::create_dir_all(directory)?;
                let member = ask_to_join(address, join).await.context("cannot join the group")?;
                Coordinator::first_record(member, 0)
            }
        };
        LogFile::open(directory, first)
    }

    /// Refuses a log that another member wrote.
    pub(crate) fn verify(&self, machine: &Coordinator, first: &LogRecord) -> anyhow::Result<()> {
        let (id, group) = (machine.id(), &machine.topology().coordinators);
        let size = first.checkpoint.as_ref().map_or(0, |it| it.voters.len());
        match (self, group.iter().find(|member| member.id == id)) {
            (Origin::Founder { peers, member }, _) => ensure!(
                id == *member && (size == peers.len() || !group.is_empty()),
                "it belongs to member {id} of {size}, not member {member} of {}",
                peers.len()
            ),
            (Origin::Joiner { address, .. }, Some(own)) => {
                ensure!(own.address == *address, "it belongs to coordinator {}", own.address)
            }
            (Origin::Joiner { .. }, None) => ensure!(
                size == 0 || !group.is_empty(),
                "it belongs to a founder, which needs --peers and --member"
            ),
        }
        Ok(())
    }
}

/// Asks for ever higher ids, and learns from each refusal which is free.
async fn ask_to_join(address: &Address, members: &[Address]) -> anyhow::Result<MemberId> {
    let others = members.iter().filter(|&member| member != address).cloned().collect();
    let (coordinators, mut id) = (Coordinators::new(others), 1);
    loop {
        let new = topology::Coordinator { id, address: address.clone(), votes: false };
        let regroup = Regroup { founders: Vec::new(), step: Some(RegroupStep::Add(new)) };
        let verdict = coordinators.propose(0, ChangeKind::Regroup(regroup).into()).await?;
        match verdict.outcome() {
            Ok(()) => return Ok(id),
            Err(Refusal::Outdated) => id = id.max(verdict.topology.last_coordinator()) + 1,
            Err(Refusal::Invalid(reason)) => bail!(reason),
        }
    }
}

/// Writes the log of the one coordinator that a [refounded](Topology::refound) topology names.
pub fn refound(directory: &Path, topology: Topology) -> anyhow::Result<()> {
    ensure!(!LogFile::exists(directory), "it has a log already; name an empty directory");
    let text = "the coordinators lost their majority, and a new group took over".into();
    let events = vec![Event { unix_ms: unix_ms(), kind: "recovered".into(), shard: None, text }];
    LogFile::open(directory, Coordinator::refounding_record(&Ledger { topology, events })).map(drop)
}
