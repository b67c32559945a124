//! FAILOVER: a standalone primary hands its role to a replica without losing a write.

use std::time::Duration;

use slotwise_engine::{Error, Outcome};
use tokio::task::{AbortHandle, spawn_local};

use super::{Replica, Role};
use crate::dispatch::Request;
use crate::node::{Node, Shared, random_id};

/// A failover under way. Writes are paused until it ends.
pub struct Failover(AbortHandle);

type Address = (String, u16);

fn address_of(replica: &Replica) -> Address {
    (replica.handshake.ip.clone().unwrap_or_default(), replica.handshake.port)
}

impl Node {
    pub fn failover_state(&self) -> &'static str {
        match (&self.replication.failover, &self.replication.role) {
            (None, _) => "no-failover",
            (Some(_), Role::Replica(_)) => "failover-in-progress",
            (Some(_), _) => "waiting-for-sync",
        }
    }

    /// Lets writes go on. Unless the replica has taken over, this node is the primary again.
    pub(super) fn end_failover(&mut self, taken_over: bool) {
        let Some(Failover(task)) = self.replication.failover.take() else { return };
        task.abort();
        if !taken_over && !self.replication.is_primary() {
            self.config.replicaof = None;
            self.promote(random_id());
        }
        self.change_pause(|pause| pause.for_failover = false);
    }
}

async fn hand_over(node: Shared, target: Option<Address>, timeout: Duration, force: bool) {
    let caught_up = async {
        let changed = node.borrow().replication.changed.clone();
        loop {
            let offset = node.borrow().offset();
            let is_ready = |replica: &&Replica| {
                replica.acknowledged == Some(offset)
                    && target.as_ref().is_none_or(|target| *target == address_of(replica))
            };
            if let Some(address) =
                node.borrow().replication.replicas.iter().find(is_ready).map(address_of)
            {
                return address;
            }
            changed.notified().await;
        }
    };
    let successor = tokio::time::timeout(timeout, caught_up).await.ok();
    let mut node = node.borrow_mut();
    match successor.or(target.filter(|_| force)) {
        // Its PSYNC then asks the successor to take over.
        Some((host, port)) => {
            node.config.replicaof = Some((host.clone(), port));
            node.demote(host, port);
        }
        None => node.end_failover(false),
    }
}

/// FAILOVER [TO host port [FORCE]] [TIMEOUT milliseconds] | ABORT
pub fn failover(Request { node, client, args, .. }: &mut Request) -> Outcome {
    if node.config.cluster_enabled {
        return Err(
            "ERR FAILOVER not allowed in cluster mode. Use CLUSTER FAILOVER command instead."
                .into(),
        );
    }
    if args.len() == 1 && args.accept("ABORT") {
        node.replication.failover.as_ref().ok_or("ERR No failover in progress.")?;
        node.end_failover(false);
        client.reply.ok();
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
    let is_target =
        |replica: &Replica| target.as_ref().is_none_or(|target| *target == address_of(replica));
    let obstacles = [
        (replication.failover.is_some(), "FAILOVER already in progress."),
        (!replication.is_primary(), "FAILOVER is not valid when server is a replica."),
        (replication.replicas.is_empty(), "FAILOVER requires connected replicas."),
        (
            force && (timeout.is_none() || target.is_none()),
            "FAILOVER with force option requires both a timeout and target HOST and IP.",
        ),
        (
            !replication.replicas.iter().any(is_target),
            "FAILOVER target HOST and PORT is not a replica.",
        ),
    ];
    if let Some((_, obstacle)) = obstacles.iter().find(|(applies, _)| *applies) {
        return Err(format!("ERR {obstacle}").into());
    }
    node.change_pause(|pause| pause.for_failover = true);
    let task = spawn_local(hand_over(
        node.shared(),
        target,
        timeout.map_or(Duration::MAX, Duration::from_millis),
        force,
    ));
    node.replication.failover = Some(Failover(task.abort_handle()));
    client.reply.ok();
    Ok(())
}
