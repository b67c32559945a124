//! Processes that do not answer, and shards that could not fail over.

use slotwise_topology::{Shard, SlotRange};
use slotwise_wire::resp::ErrorCode;

use super::{Finding, Notes};
use crate::observer::PATIENCE;
use crate::overview::{Answer, NodeView, Overview, Trouble};

pub(super) fn examine(overview: &Overview, findings: &mut Vec<Finding>) {
    for shard in &overview.topology.shards {
        redundancy(
            overview,
            shard,
            &mut Notes { subject: format!("shard {}", shard.id), findings },
        );
    }
    coordinators(overview, &mut Notes { subject: "coordinators".into(), findings });
    let owned: u32 = overview.topology.shards.iter().map(Shard::slot_count).sum();
    if !overview.topology.shards.is_empty() && owned < SlotRange::ALL.count() {
        Notes { subject: "cluster".into(), findings }.alarm(
            "unowned-slots",
            format!("{} slots have no owner, so their keys fail.", SlotRange::ALL.count() - owned),
            "Give them to a primary with CLUSTER ADDSLOTSRANGE.",
        );
    }
}

fn redundancy(overview: &Overview, shard: &Shard, notes: &mut Notes) {
    if !shard.in_sync.is_empty() || shard.slots.is_empty() {
        return;
    }
    let replicas = overview.topology.members(shard.id).filter(|it| it.id() != shard.primary.node);
    let replicas: Vec<_> = replicas.map(|node| node.address().to_string()).collect();
    let primary = overview.topology.name(shard.primary.node);
    if replicas.is_empty() {
        notes.warn(
            "no-replica-in-sync",
            format!("{primary} has no replica, so it cannot fail over."),
            "Add a replica on another host, with `slotwise add-node`.",
        );
    } else {
        notes.alarm(
            "no-replica-in-sync",
            format!("{primary} cannot fail over. Not in sync: {}.", replicas.join(", ")),
            "Start the replica or mend its network, and it catches up by itself. \
             `slotwise events` says why it left.",
        );
    }
}

fn coordinators(overview: &Overview, notes: &mut Notes) {
    let missing = overview.coordinators.iter().filter(|(_, answer)| *answer == Answer::Missing);
    let missing: Vec<_> = missing.map(|(address, _)| address.to_string()).collect();
    let silent = match &missing[..] {
        [] => "All answer.".into(),
        some => format!("No answer from {}.", some.join(", ")),
    };
    if overview.has_no_leader() {
        notes.alarm(
            "no-leader",
            format!("No coordinator leads, so nothing can fail over. {silent}"),
            "Bring back a majority of the coordinators, and the network between them.",
        );
    } else if !missing.is_empty() {
        notes.warn("unreachable", silent, "Start it again: failovers need a majority.");
    }
}

/// A node's control thread answers even while a command holds its engine.
pub(super) fn silence(view: &NodeView, notes: &mut Notes) {
    const FIND_THE_COMMAND: &str = "SCRIPT KILL ends a script that has not written. Afterwards \
        SLOWLOG GET names the command. If CLIENT PAUSE is the cause, it ends by itself.";
    match (&view.state, &view.trouble) {
        (Answer::Missing, _) => notes.alarm(
            "unreachable",
            "The node does not answer.".into(),
            "Look at its host and its log, and start it again.",
        ),
        (_, None) => {}
        (_, Some(Trouble::Silent)) => notes.alarm(
            "blocked-engine",
            format!("It has answered no command for {} s.", PATIENCE.as_secs()),
            FIND_THE_COMMAND,
        ),
        (_, Some(Trouble::Failed(error))) if ErrorCode::of(error) == ErrorCode::Busy => {
            notes.alarm("blocked-engine", "A script is holding it.".into(), FIND_THE_COMMAND);
        }
        (_, Some(Trouble::Failed(error))) if ErrorCode::of(error) == ErrorCode::TooManyClients => {
            notes.alarm(
                "connection-storm",
                "It has reached maxclients, and refuses new connections.".into(),
                super::load::POOL_CONNECTIONS,
            )
        }
        (_, Some(Trouble::Failed(error))) => notes.warn(
            "unreachable",
            format!("Its client port cannot be read: {}.", error.escape_debug()),
            "Check that its announced address can be reached from here, with these credentials.",
        ),
    }
}
