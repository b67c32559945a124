//! Whether the cluster takes writes, could fail over and keeps its copies current. `status`, the
//! doctor, the coordinators' metrics and the dashboard all ask here, so they cannot disagree.

use slotwise_topology::{Address, Node, Shape, Shard, ShardId, SlotRange};

use crate::companions::Companion;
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
    ArchiveStalled,
    FollowerStalled,
    CannotTell,
}

impl Code {
    pub const NAMES: [(Code, &str); 11] = [
        (Code::NoLeader, "no-leader"),
        (Code::CoordinatorDown, "coordinator-down"),
        (Code::ShardDown, "shard-down"),
        (Code::WritesRefused, "writes-refused"),
        (Code::NoReplicaInSync, "no-replica-in-sync"),
        (Code::UnownedSlots, "unowned-slots"),
        (Code::NodeDown, "node-down"),
        (Code::ShapeUnmet, "shape-unmet"),
        (Code::ArchiveStalled, "archive-stalled"),
        (Code::FollowerStalled, "follower-stalled"),
        (Code::CannotTell, "cannot-tell"),
    ];

    pub fn name(self) -> &'static str {
        Code::NAMES[self as usize].1
    }

    /// Such a problem leaves the cluster itself whole.
    pub fn is_of_copy(self) -> bool {
        matches!(self, Code::ArchiveStalled | Code::FollowerStalled)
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
    if let Some(own) = overview.isolated_host() {
        return isolation(own).into();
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
    problems.extend(overview.companions().iter().filter_map(stalled_copy));
    if overview.is_standby_without_follower() {
        let evidence = "This cluster is a standby, but no follower is known to feed it.".into();
        let remedy = "Start `slotwise import --follow`, or promote this standby.";
        problems.push(Problem::new(Code::FollowerStalled, "standby", evidence, remedy).mild());
    }
    problems
}

/// To a coordinator that reaches nobody, a cluster that is well looks the same as a dead one. The
/// lack of a leader is still reported, so that an alert fires if no other coordinator knows better.
fn isolation(own: &Address) -> [Problem; 2] {
    let remedy = "Ask another coordinator, or run `slotwise status` on another host. If the \
                  cluster is well there, mend this coordinator's network.";
    let evidence =
        format!("The coordinator {own} reaches no other member, so it cannot tell how they are.");
    let no_leader = format!("The coordinator {own} hears no leader.");
    [
        Problem::new(Code::CannotTell, own, evidence, remedy),
        Problem::new(
            Code::NoLeader,
            "coordinators",
            no_leader,
            "If none leads, bring back a majority of them.",
        ),
    ]
}

fn stalled_copy(copy: &Companion) -> Option<Problem> {
    let (code, state) = (copy.stall?, &copy.state);
    let (subject, host) = (copy.subject.escape_debug(), copy.host.escape_debug());
    let (name, loss) = match code {
        Code::ArchiveStalled => ("archive in", "the latest changes could not be restored"),
        _ => ("follower of", "this cluster may lack the source's latest changes"),
    };
    let evidence = format!("The {name} {subject}, on {host}, is {state}, so {loss}.");
    let remedy = match code {
        _ if copy.is_running => {
            "Its output says what it waits for. Look at its source, its network and its disk."
        }
        Code::ArchiveStalled => {
            "Start `slotwise archive` again. If it was stopped for good, this ends after a day."
        }
        _ => "Start `slotwise import --follow` again, or promote this standby.",
    };
    Some(Problem::new(code, subject, evidence, remedy).mild())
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

#[cfg(test)]
mod tests {
    use std::time::{Duration, Instant};

    use slotwise_transport::control::companion::Kind;
    use slotwise_transport::control::{self, CoordinatorState};

    use super::*;

    /// One node and three coordinators, of which only the first answers.
    fn seen_by_first(state: CoordinatorState) -> Overview {
        let group = [7101, 7102, 7103].map(|port| Address::new("host", port).unwrap());
        let mut overview = Overview::new(&group, Default::default());
        overview.topology.nodes.push(Node::default());
        overview.topology.shards.push(Shard { slots: vec![SlotRange::ALL], ..Shard::default() });
        overview.note_node(Node::default().id(), None);
        overview.note_coordinator(&group[0], Some(&state));
        group[1..].iter().for_each(|address| overview.note_coordinator(address, None));
        Overview { host: Some(group[0].clone()), ..overview }
    }

    fn codes(overview: &Overview) -> Vec<Code> {
        problems(overview).iter().map(|problem| problem.code).collect()
    }

    #[test]
    fn a_coordinator_that_reaches_nobody_calls_nobody_down() {
        let overview = seen_by_first(CoordinatorState::default());
        assert_eq!(codes(&overview), [Code::CannotTell, Code::NoLeader]);
        let from_outside = codes(&Overview { host: None, ..overview });
        assert!(from_outside.contains(&Code::ShardDown) && from_outside.contains(&Code::NodeDown));
        let leader = seen_by_first(CoordinatorState { leading: true, ..Default::default() });
        assert!(codes(&leader).contains(&Code::ShardDown));
    }

    #[test]
    fn a_dead_archive_is_a_problem_that_names_it_in_plain_text() {
        let archive = control::Companion {
            kind: Kind::Archive.into(),
            subject: "/srv/\x1b[2J".into(),
            silent_ms: Some(60_000),
            ..Default::default()
        };
        let state =
            CoordinatorState { leading: true, companions: vec![archive], ..Default::default() };
        let mut overview = seen_by_first(state);
        // So that the list does not age, however slowly this runs.
        overview.companions_heard = Some(Instant::now() + Duration::from_secs(3600));
        let problem = problems(&overview).pop().unwrap();
        assert_eq!((problem.code, &*problem.subject), (Code::ArchiveStalled, r"/srv/\u{1b}[2J"));
    }
}
