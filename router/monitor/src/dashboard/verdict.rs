//! The problems of [`health`](crate::health) as one headline, and as a word for each shard.

use serde::Serialize;
use slotwise_topology::Shard;

use crate::health::{Code, Problem, Severity};
use crate::overview::Overview;
use crate::standing::{CoordinatorStanding, Standing, Tone};

#[derive(Serialize)]
pub struct Verdict {
    tone: Tone,
    text: String,
}

impl From<Severity> for Tone {
    fn from(severity: Severity) -> Tone {
        if severity == Severity::Critical { Tone::Bad } else { Tone::Warn }
    }
}

/// What fails requests comes first, and a cause before the problems that follow from it.
pub fn urgency(problem: &Problem) -> impl Ord + use<> {
    use Code::*;
    let order = [CannotTell, ShardDown, UnownedSlots, WritesRefused, NoLeader, NodeDown];
    (problem.severity, order.iter().position(|&code| code == problem.code).unwrap_or(order.len()))
}

impl Verdict {
    fn new(tone: Tone, text: impl Into<String>) -> Verdict {
        Verdict { tone, text: text.into() }
    }

    /// `problems` are in the order of their [`urgency`].
    pub fn of_cluster(overview: &Overview, problems: &[Problem]) -> Verdict {
        let topology = &overview.topology;
        let is_asking = topology.nodes.iter().any(|it| overview.standing(it) == Standing::Asking)
            || overview.coordinators().any(|(_, it)| it == CoordinatorStanding::Asking);
        let Some(worst) = problems.first() else {
            return match (is_asking || !overview.knows_topology(), topology.is_moving_slots()) {
                (true, _) => Verdict::new(Tone::Plain, "Looking"),
                (_, true) => Verdict::new(Tone::Good, "Serving while slots move"),
                _ => Verdict::new(Tone::Good, "All shards serving"),
            };
        };
        let subject = &worst.subject;
        let alike = problems.iter().filter(|it| it.code == worst.code).count();
        let counted =
            |one: String, many: &str| if alike > 1 { format!("{alike} {many}") } else { one };
        let shards = |one, many| counted(format!("{subject} {one}"), &format!("shards {many}"));
        let (may_fail_requests, mut text) = match worst.code {
            Code::CannotTell => {
                (true, "this coordinator reaches no other member, so it cannot tell".into())
            }
            Code::ShardDown => (true, shards("is down", "are down")),
            Code::WritesRefused => (true, shards("refuses writes", "refuse writes")),
            Code::UnownedSlots => (true, "some slots have no owner".into()),
            Code::NoLeader => (false, "no coordinator leads, so nothing can fail over".into()),
            Code::NoReplicaInSync => (false, shards("cannot fail over", "cannot fail over")),
            Code::NodeDown => (false, counted(format!("{subject} is down"), "nodes are down")),
            Code::CoordinatorDown => {
                (false, counted("a coordinator is missing".into(), "coordinators are missing"))
            }
            Code::ShapeUnmet => (false, "the cluster lacks its shape".into()),
            Code::ArchiveStalled => {
                (false, counted("an archive has stalled".into(), "archives have stalled"))
            }
            Code::FollowerStalled => {
                (false, counted("a follower has stalled".into(), "followers have stalled"))
            }
        };
        match may_fail_requests || is_asking || !overview.knows_topology() {
            true => text.get_mut(..1).into_iter().for_each(str::make_ascii_uppercase),
            false => text.insert_str(0, "Serving, but "),
        }
        Verdict::new(worst.severity.into(), text)
    }

    pub fn of_shard(overview: &Overview, shard: &Shard, problems: &[Problem]) -> Verdict {
        let primary = overview.topology.primary_of(shard.id);
        let standing = primary.map_or(Standing::Unreachable, |node| overview.standing(node));
        match standing {
            _ if overview.isolated_host().is_some() => Verdict::new(Tone::Plain, "unknown"),
            _ if shard.switchover().is_some() => Verdict::new(Tone::Warn, "switching over"),
            _ if shard.failover().is_some() => Verdict::new(Tone::Bad, "failing over"),
            _ if has(problems, shard, Code::ShardDown) => Verdict::new(Tone::Bad, "down"),
            standing => Verdict::new(standing.tone(), standing.name()),
        }
    }
}

pub fn has(problems: &[Problem], shard: &Shard, code: Code) -> bool {
    problems.iter().any(|problem| (problem.code, problem.shard) == (code, Some(shard.id)))
}
