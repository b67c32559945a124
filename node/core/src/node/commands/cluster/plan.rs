//! A change of the topology whose arguments have been checked.

use std::time::Duration;

use slotwise_engine::{Error, Outcome};

use crate::node::request::Request;
use crate::node::{Handle, Node};
use crate::platform::Task;

/// How long a client waits for a change of the topology.
const PATIENCE: Duration = Duration::from_secs(30);

const NO_ANSWER: Error =
    Error::fixed("ERR The change has not finished in time and may still happen");

pub type Plan = Result<Work, Error>;

pub enum Work {
    /// Has this status as its reply.
    Done(String),
    /// Has done nothing yet, and is answered with OK.
    Pending(Task<Outcome>),
}

impl Work {
    /// Gives the status. Work that takes too long goes on.
    pub async fn finish(self, node: &Handle) -> Result<String, Error> {
        match self {
            Work::Done(status) => Ok(status),
            Work::Pending(work) => await_outcome(node, work, PATIENCE).await.map(|()| "OK".into()),
        }
    }
}

/// Gives pending work less time than usual.
pub fn hurry(node: &Node, work: Work, limit: Duration) -> Plan {
    let Work::Pending(work) = work else { return Ok(work) };
    later(node, async move |node| await_outcome(node, work, limit.min(PATIENCE)).await)
}

async fn await_outcome(node: &Handle, work: Task<Outcome>, limit: Duration) -> Outcome {
    let outcome = node.runtime().within(limit, node.runtime().detach(work)).await;
    outcome.flatten().unwrap_or(Err(NO_ANSWER))
}

pub fn now(status: impl Into<String>) -> Plan {
    Ok(Work::Done(status.into()))
}

pub fn later(node: &Node, work: impl AsyncFnOnce(&Handle) -> Outcome + 'static) -> Plan {
    let node = Handle::to(node);
    Ok(Work::Pending(Box::pin(async move { work(&node).await })))
}

pub fn require_own_turn(Request { session, spec, .. }: &Request) -> Outcome {
    match session.may_block() {
        true => Ok(()),
        false => Err(format!(
            "ERR '{}' waits for other nodes, so it cannot run in a script, nor in a transaction \
             with other kinds of command",
            spec.name
        )
        .into()),
    }
}
