//! Whether the cluster takes writes and could fail over. `status --check`, the doctor, the
//! coordinators' metrics and the dashboard all ask here, so they cannot disagree.

use slotwise_topology::{Node, Shape, Shard, ShardId, SlotRange};

use crate::overview::{Answer, Overview};
use crate::standing::{CoordinatorStanding, Standing, write_refusal};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// Requests fail or data is at risk.
    Critical,
    Warning,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Code {
    NoLeader,
    CoordinatorDown,
    ShardDown,
    WritesRefused,
    NoReplicaInSync,
    UnownedSlots,
    NodeDown,
    ShapeUnmet,
}

impl Code {
    pub const NAMES: [(Code, &str); 8] = [
        (Code::NoLeader, "no-leader"),
        (Code::CoordinatorDown, "coordinator-down"),
        (Code::ShardDown, "shard-down"),
        (Code::WritesRefused, "writes-refused"),
        (Code::NoReplicaInSync, "no-replica-in-sync"),
        (Code::UnownedSlots, "unowned-slots"),
        (Code::NodeDown, "node-down"),
        (Code::ShapeUnmet, "shape-unmet"),
    ];

    pub fn name(self) -> &'static str {
        Code::NAMES[self as usize].1
    }
}

pub struct Problem {
    pub code: Code,
    pub severity: Severity,
    /// A process's address, a shard, the coordinators or the cluster.
    pub subject: String,
    pub shard: Option<ShardId>,
    /// Whole sentences, which need no subject beside them.
    pub evidence: String,
    pub remedy: String,
}

impl Problem {
    fn new(code: Code, subject: impl ToString, evidence: String, remedy: &str) -> Problem {
        let (subject, remedy) = (subject.to_string(), remedy.into());
        Problem { code, severity: Severity::Critical, subject, shard: None, evidence, remedy }
    }

    fn of_shard(code: Code, shard: &Shard, predicate: &str, remedy: &str) -> Problem {
        let id = shard.id;
        let evidence = format!("Shard {id} {predicate}");
        Problem { shard: Some(id), ..Problem::new(code, format!("shard {id}"), evidence, remedy) }
    }

    fn mild(self) -> Problem {
        Problem { severity: Severity::Warning, ..self }
    }
}

/// A process whose answer is still awaited is taken to be healthy.
pub fn problems(overview: &Overview) -> Vec<Problem> {
    let (topology, mut problems) = (&overview.topology, Vec::new());
    if overview.is_standalone {
        return problems;
    }
    problems.extend(lack_of_leader(overview));
    for shard in topology.shards.iter().filter(|shard| !shard.slots.is_empty()) {
        problems.extend(outage(overview, shard).or_else(|| refusal(overview, shard)));
        problems.extend(lack_of_successor(overview, shard));
    }
    let unowned =
        SlotRange::ALL.count() - topology.shards.iter().map(Shard::slot_count).sum::<u32>();
    if unowned > 0 && overview.knows_topology() {
        problems.push(Problem::new(
            Code::UnownedSlots,
            "cluster",
            format!("{unowned} slots have no owner, so their keys fail."),
            "Form the cluster, or give them to a primary with CLUSTER ADDSLOTSRANGE.",
        ));
    }
    problems.extend(topology.nodes.iter().filter_map(|node| absent_node(overview, node)));
    problems.extend(absent_coordinators(overview).chain(rival_cluster(overview)));
    problems.extend(topology.shape_gap().map(|gap| {
        let wanted = topology.maintained_shape().map_or(0, Shape::node_count);
        let remedy = match topology.nodes.len() < wanted {
            true => "Start the missing nodes, and they are placed; or use `slotwise scale`.",
            false => {
                "If it lasts, `slotwise events` says whether a move was stopped. A member is released \
                 only when the others of its shard are in sync, and one of them may be promoted."
            }
        };
        Problem::new(Code::ShapeUnmet, "cluster", format!("For now {gap}."), remedy).mild()
    }));
    problems
}

fn listed(items: impl Iterator<Item = impl ToString>) -> String {
    Vec::from_iter(items.map(|item| item.to_string())).join(", ")
}

fn lack_of_leader(overview: &Overview) -> Option<Problem> {
    use CoordinatorStanding::{Asking, Foreign, Leading, Waiting};
    let has = |wanted| overview.coordinators().any(|(_, standing)| standing == wanted);
    if overview.coordinators.is_empty() || has(Leading) || has(Asking) {
        return None;
    }
    let each = listed(overview.coordinators().map(|(at, it)| format!("{at} is {}", it.name())));
    let remedy = match has(Waiting) || has(Foreign) {
        true => {
            "Start any coordinator that is missing. If a majority have lost their directories, \
             run `slotwise recover-coordinators`."
        }
        false => "Bring back a majority of the coordinators, and the network between them.",
    };
    let evidence = format!("No coordinator leads, so nothing can fail over: {each}.");
    Some(Problem::new(Code::NoLeader, "coordinators", evidence, remedy))
}

fn absent_coordinators(overview: &Overview) -> impl Iterator<Item = Problem> {
    overview.coordinators().filter_map(|(address, standing)| {
        let state = match standing {
            CoordinatorStanding::Unreachable => "does not answer",
            CoordinatorStanding::Waiting => "has an empty directory, and waits to join a group",
            CoordinatorStanding::Foreign => "belongs to another cluster than the nodes",
            CoordinatorStanding::CutOff => "answers, but does not hear the leader",
            _ => return None,
        };
        let evidence = format!("The coordinator {address} {state}.");
        let remedy = match standing {
            CoordinatorStanding::Unreachable => {
                "Look at its log, and start it again: failovers need a majority."
            }
            CoordinatorStanding::CutOff => "Mend its network: failovers need a majority.",
            _ => "Its log says what it waits for. Failovers need a majority.",
        };
        Some(Problem::new(Code::CoordinatorDown, "coordinators", evidence, remedy).mild())
    })
}

/// Coordinators that lost their directories while the members were silent may have founded a second
/// cluster from spares.
fn rival_cluster(overview: &Overview) -> Option<Problem> {
    let leads = |(_, standing): &(_, _)| *standing == CoordinatorStanding::Leading;
    let (leader, _) = overview.coordinators().find(leads)?;
    let (_, view) = overview.coordinators.iter().find(|(address, _)| address == leader)?;
    view.given()?.has_foreign_callers.then(|| {
        let evidence = format!("Nodes of another cluster take {leader} for their coordinator.");
        let remedy = "Correct their --coordinators. If these coordinators lost their directories, \
            those nodes have the real data: see `slotwise recover-coordinators`.";
        Problem::new(Code::CoordinatorDown, "coordinators", evidence, remedy)
    })
}

fn absent_node(overview: &Overview, node: &Node) -> Option<Problem> {
    let is_absent = |node| overview.standing(node) == Standing::Unreachable;
    let (address, nodes) = (node.address(), &overview.topology.nodes);
    if overview.standing(node) == Standing::CutOff {
        let evidence = format!("The node {address} answers, but the coordinators do not hear it.");
        return Some(Problem::new(Code::NodeDown, address, evidence, "Mend its network."));
    }
    is_absent(node).then(|| {
        let (evidence, remedy) =
            match nodes.iter().any(|it| it.address() == address && !is_absent(it)) {
                true => (
                    format!("The node {address} has come back with an empty directory."),
                    "It gets its shard's data from another member, if there is one that has it.",
                ),
                false => (
                    format!("The node {address} does not answer."),
                    "Look at its host and its log, and start it again.",
                ),
            };
        Problem::new(Code::NodeDown, address, evidence, remedy)
    })
}

fn outage(overview: &Overview, shard: &Shard) -> Option<Problem> {
    use Standing::{Asking, Busy, Holding, InSync, Loading, RefusingWrites, Serving, Unreachable};
    let members = || overview.topology.members(shard.id);
    let has = |wanted: &[Standing]| members().any(|it| wanted.contains(&overview.standing(it)));
    if has(&[Serving, RefusingWrites, Busy, Asking]) {
        return None;
    }
    let absent = members().filter(|it| matches!(overview.standing(it), Unreachable | Loading));
    let (absent, id) = (listed(absent.map(Node::address)), shard.id);
    let is_lost_primary =
        |it: &Node| it.id() == shard.primary.node && overview.standing(it) == Unreachable;
    let is_stranded = shard.failover().is_some() || !has(&[Holding, InSync]);
    let (predicate, remedy) = match !absent.is_empty() && is_stranded {
        true => (
            format!("has no primary and waits for {absent}, which may hold its newest data."),
            format!(
                "Bring that back, or `slotwise failover --shard {id} --force` goes on without."
            ),
        ),
        false if members().any(is_lost_primary) => (
            "has lost its primary, and waits for a replica to be promoted.".into(),
            "If it lasts, see that a coordinator leads, and that the replica may be promoted."
                .into(),
        ),
        false => (
            "holds requests: it is changing its primary, or that lacks a lease.".into(),
            "If it lasts, see to the coordinators, and to the links to its replicas.".into(),
        ),
    };
    Some(Problem::of_shard(Code::ShardDown, shard, &predicate, &remedy))
}

fn refusal(overview: &Overview, shard: &Shard) -> Option<Problem> {
    let Answer::Given(state) = &overview.nodes.get(&shard.primary.node)?.state else { return None };
    let error = write_refusal(shard, state)?;
    let remedy = match error.split(' ').next() {
        Some("BUSY") => {
            "SCRIPT KILL ends a script that has not written. Afterwards SLOWLOG GET names the command."
        }
        Some("NOREPLICAS") => {
            "Bring a replica back, or lower `durability` or `min-replicas-to-write`."
        }
        Some("PAUSED") => "The pause ends by itself, or with CLIENT UNPAUSE.",
        Some("OOM") => "Raise maxmemory, delete keys, add shards, or choose a policy that evicts.",
        _ => "Mend its disk, or hand the shard to a replica with `slotwise failover`.",
    };
    let (primary, error) =
        (overview.topology.name(shard.primary.node), error.trim_end_matches('.'));
    let predicate =
        format!("refuses writes on {primary}: {}.", error.replace(char::is_control, " "));
    Some(Problem::of_shard(Code::WritesRefused, shard, &predicate, remedy))
}

fn lack_of_successor(overview: &Overview, shard: &Shard) -> Option<Problem> {
    let replicas =
        || overview.topology.members(shard.id).filter(|it| it.id() != shard.primary.node);
    let is_in_sync = |node: &&Node| match overview.standing(node) {
        Standing::Asking => shard.in_sync.contains(&node.process()),
        standing => matches!(standing, Standing::InSync | Standing::Serving),
    };
    let problem = |predicate: String, remedy| {
        Some(Problem::of_shard(Code::NoReplicaInSync, shard, &predicate, remedy))
    };
    let primary = overview.topology.name(shard.primary.node);
    let in_sync = listed(replicas().filter(is_in_sync).map(Node::address));
    if replicas().filter(is_in_sync).any(|node| node.identity.may_be_promoted()) {
        None
    } else if replicas().next().is_none() {
        let remedy = "Add a replica on another host, with `slotwise add-node` or `slotwise scale`.";
        problem(format!("has no replica, so {primary} cannot fail over."), remedy)
            .map(Problem::mild)
    } else if in_sync.is_empty() {
        let behind = listed(replicas().map(Node::address));
        problem(
            format!("has no replica in sync, so it cannot fail over. Not in sync: {behind}."),
            "Start the replica or mend its network, and it catches up by itself. \
             `slotwise events` says why it left.",
        )
    } else {
        problem(
            format!("cannot fail over, since its replicas in sync may not be promoted: {in_sync}."),
            "Give one a replica-priority above 0 and cluster-replica-no-failover no.",
        )
    }
}
