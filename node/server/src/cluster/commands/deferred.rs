//! Commands that answer only when other processes have done their part. Other clients are served
//! meanwhile.

use std::pin::Pin;
use std::time::Duration;

use slotwise_engine::{Args, Error, Outcome};
use slotwise_wire::command::Spec;
use slotwise_wire::resp::Reply;
use tokio::task::{JoinHandle, spawn_local};
use tokio::time::timeout;

use super::planner;
use crate::acl::Context;
use crate::client::{Client, Suspension};
use crate::dispatch::Request;
use crate::node::{Node, Shared};

/// How long a client waits for a change of the topology.
const PATIENCE: Duration = Duration::from_secs(30);
const NO_ANSWER: Error =
    Error::fixed("ERR The change has not finished in time and may still happen");

/// A command whose arguments have been checked.
pub type Plan = Result<Work, Error>;

pub enum Work {
    /// Has this status as its reply.
    Done(String),
    /// Has done nothing yet, and is answered with OK.
    Pending(Pin<Box<dyn Future<Output = Outcome>>>),
}

pub fn now(status: impl Into<String>) -> Plan {
    Ok(Work::Done(status.into()))
}

pub fn later(node: &Node, work: impl AsyncFnOnce(&Shared) -> Outcome + 'static) -> Plan {
    let node = node.shared();
    Ok(Work::Pending(Box::pin(async move { work(&node).await })))
}

pub fn carry_out(request: &mut Request) -> Outcome {
    match planner(request.spec.id).ok_or(Error::SYNTAX)?(request)? {
        Work::Done(status) => request.client.reply.simple(status),
        Work::Pending(work) => {
            require_own_turn(request)?;
            reply_later(request, spawn_local(work), PATIENCE, NO_ANSWER);
        }
    }
    Ok(())
}

pub fn require_own_turn(Request { client, spec, .. }: &Request) -> Outcome {
    match client.may_block() {
        true => Ok(()),
        false => Err(format!(
            "ERR '{}' waits for other nodes, so it cannot run in a script, nor in a transaction \
             with other kinds of command",
            spec.name
        )
        .into()),
    }
}

/// The task goes on even if the client leaves or gets `late`.
pub fn reply_later(
    request: &mut Request,
    task: JoinHandle<Outcome>,
    patience: Duration,
    late: Error,
) {
    let status = async move { finish(task, patience, late).await.map(|()| "OK".into()) };
    request.node.answer_later(request.client, async move { (None, vec![status.await]) });
}

async fn finish(task: JoinHandle<Outcome>, patience: Duration, late: Error) -> Outcome {
    timeout(patience, task).await.ok().and_then(Result::ok).unwrap_or(Err(late))
}

type Queued = (&'static Spec, Vec<Vec<u8>>);

impl Node {
    pub(crate) fn changes_topology_only(&self, transaction: &[Queued]) -> bool {
        self.cluster.is_some()
            && !transaction.is_empty()
            && transaction.iter().all(|(spec, _)| planner(spec.id).is_some())
    }

    /// Runs such a transaction, as `redis-cli --cluster fix` sends it. Each command is a commit of
    /// its own, so other clients can see the steps between.
    pub(crate) fn change_in_turn(&mut self, client: &mut Client, transaction: Vec<Queued>) {
        let authorize = |(spec, words): Queued| {
            let argv: Vec<_> = words.iter().map(Vec::as_slice).collect();
            self.authorize(client, spec, &argv, Context::Exec).map(|()| (spec, words))
        };
        let commands: Vec<_> = transaction.into_iter().map(authorize).collect();
        let (node, mut caller) = (self.shared(), Client::internal());
        caller.user.clone_from(&client.user);
        self.answer_later(client, async move {
            let mut statuses = Vec::new();
            for command in commands {
                let plan = command.and_then(|it| node.borrow_mut().plan(&mut caller, &it));
                statuses.push(match plan {
                    Ok(Work::Done(status)) => Ok(status),
                    Ok(Work::Pending(work)) => {
                        finish(spawn_local(work), PATIENCE, NO_ANSWER).await.map(|()| "OK".into())
                    }
                    Err(error) => Err(error),
                });
            }
            (Some(statuses.len()), statuses)
        });
    }

    fn plan(&mut self, client: &mut Client, (spec, words): &Queued) -> Plan {
        let argv: Vec<_> = words.iter().map(Vec::as_slice).collect();
        let args = Args::new(&argv, 2);
        planner(spec.id).ok_or(Error::SYNTAX)?(&mut Request { node: self, client, spec, args })
    }

    /// `answer` gives statuses and errors, and the length of the array if they go in one.
    fn answer_later(
        &self,
        client: &mut Client,
        answer: impl Future<Output = (Option<usize>, Vec<Result<String, Error>>)> + 'static,
    ) {
        let (node, id) = (self.shared(), client.id);
        client.suspend(Suspension::Deferred, None);
        spawn_local(async move {
            let ((length, statuses), mut reply) = (answer.await, Reply::default());
            let mut node = node.borrow_mut();
            length.into_iter().for_each(|length| reply.array(length));
            for status in statuses {
                match status {
                    Ok(status) => reply.simple(status),
                    Err(error) => {
                        node.stats.count_error(error.text());
                        reply.error(error.text());
                    }
                }
            }
            node.clients.deliver(id, move |client| {
                client.resume_with(|output| output.raw(&reply.bytes));
            });
        });
    }
}
