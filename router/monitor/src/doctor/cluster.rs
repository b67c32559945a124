//! The cluster's health, and engines that do not answer.

use slotwise_topology::placement;
use slotwise_wire::resp::ErrorCode;

use super::{Finding, Notes};
use crate::health::{Code, Problem, problems};
use crate::observer::PATIENCE;
use crate::overview::{Answer, NodeView, Overview, Trouble};

pub(super) fn of_health(overview: &Overview) -> Vec<Finding> {
    let finding = |problem: Problem| match problem.code {
        Code::NodeDown | Code::CoordinatorDown => Finding { code: "unreachable", ..problem.into() },
        _ => problem.into(),
    };
    problems(overview).into_iter().map(finding).collect()
}

pub(super) fn examine(overview: &Overview, findings: &mut Vec<Finding>) {
    for (shard, place) in placement::crowded_shards(&overview.topology) {
        Notes { subject: format!("shard {shard}"), findings }.warn(
            "one-place",
            format!("All its members are in one {place}."),
            "One failure takes the shard out. Give it a replica elsewhere, and remove one from there.",
        );
    }
    for (node, _) in overview.views().filter(|(_, view)| view.refuses_password) {
        Notes { subject: node.address().to_string(), findings }.alarm(
            "password-refused",
            "It refuses the password that this command was given.".into(),
            "If clients use that password, they fail there. A node's requirepass overrides its \
             password file, and so does a user 'default' that the cluster keeps.",
        );
    }
}

impl From<Problem> for Finding {
    fn from(Problem { code, severity, subject, evidence, remedy, .. }: Problem) -> Finding {
        Finding { code: code.name(), severity, subject, evidence, remedy }
    }
}

/// A node's control thread answers even while a command holds its engine.
pub(super) fn silence(view: &NodeView, notes: &mut Notes) {
    const FIND_THE_COMMAND: &str = "SCRIPT KILL ends a script that has not written. Afterwards \
        SLOWLOG GET names the command. If CLIENT PAUSE is the cause, it ends by itself.";
    match (&view.state, &view.trouble) {
        (Answer::Missing, _) | (_, None) => {}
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
