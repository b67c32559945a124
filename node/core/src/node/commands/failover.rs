//! FAILOVER: a standalone primary hands its role to a replica without losing a write.

use std::time::Duration;

use slotwise_engine::{Error, Outcome};

use crate::node::Handle;
use crate::node::request::Request;
use crate::pause::Reason;
use crate::replication::ReplicaAddress;

/// FAILOVER [TO host port [FORCE]] [TIMEOUT milliseconds] | ABORT
pub fn failover(Request { node, session, args, .. }: &mut Request) -> Outcome {
    if node.config.cluster_enabled {
        return Err(
            "ERR FAILOVER not allowed in cluster mode. Use CLUSTER FAILOVER command instead."
                .into(),
        );
    }
    if args.len() == 1 && args.accept("ABORT") {
        if !node.replication.is_failing_over() {
            return Err("ERR No failover in progress.".into());
        }
        node.end_failover(false);
        session.reply.ok();
        return Ok(());
    }
    let (mut target, mut timeout, mut force) = (None, None, false);
    while let Some(word) = args.keyword() {
        match &*word {
            b"TO" if target.is_none() => {
                target = Some((args.text()?.into_owned(), args.at_least(0, Error::NOT_INTEGER)?))
            }
            b"TIMEOUT" if timeout.is_none() => {
                timeout = Some(args.at_least(1, "ERR FAILOVER timeout must be greater than 0")?)
            }
            b"FORCE" if !force => force = true,
            _ => return Err(Error::SYNTAX),
        }
    }
    let replication = &node.replication;
    let is_target = |(address, _)| target.as_ref().is_none_or(|target| *target == address);
    let obstacles = [
        (replication.is_failing_over(), "FAILOVER already in progress."),
        (!replication.is_primary(), "FAILOVER is not valid when server is a replica."),
        (replication.replica_count() == 0, "FAILOVER requires connected replicas."),
        (
            force && (timeout.is_none() || target.is_none()),
            "FAILOVER with force option requires both a timeout and target HOST and IP.",
        ),
        (
            !replication.successors().any(is_target),
            "FAILOVER target HOST and PORT is not a replica.",
        ),
    ];
    if let Some((_, obstacle)) = obstacles.iter().find(|(applies, _)| *applies) {
        return Err(format!("ERR {obstacle}").into());
    }
    node.pause.begin(Reason::Failover);
    let task = node.platform.runtime.spawn_abortable(hand_over(
        Handle::to(node),
        target,
        timeout.map(Duration::from_millis),
        force,
    ));
    node.replication.begin_failover(task);
    session.reply.ok();
    Ok(())
}

async fn hand_over(
    node: Handle,
    target: Option<ReplicaAddress>,
    timeout: Option<Duration>,
    force: bool,
) {
    let is_ready =
        |(address, has_all): &(_, bool)| *has_all && target.as_ref().is_none_or(|it| it == address);
    let caught_up = node.until(|node| Some(node.replication.successors().find(is_ready)?.0));
    let successor = match timeout {
        Some(timeout) => node.runtime().within(timeout, caught_up).await,
        None => Some(caught_up.await),
    };
    node.with(|node| match successor.or(target.filter(|_| force)) {
        // Its PSYNC then asks the successor to take over.
        Some((host, port)) => node.demote(host, port),
        None => node.end_failover(false),
    });
}
