//! WAIT and WAITAOF.

use std::time::Duration;

use slotwise_engine::{Error, Outcome, Timeout};

use super::Replication;
use crate::client::{Client, Suspension};
use crate::dispatch::Request;
use crate::node::Node;

/// What a client waits for.
#[derive(Clone, Copy)]
pub struct Awaited {
    offset: u64,
    replicas: i64,
    /// For `WAITAOF`: whether this node's own file counts too.
    on_disk: Option<bool>,
}

impl Replication {
    pub fn has_waiting_clients(&self) -> bool {
        !self.waiting.is_empty()
    }
}

impl Node {
    /// Whether the awaited offset is in our own file, and how many replicas have it.
    fn progress_of(&self, awaited: &Awaited) -> (bool, usize) {
        let is_local = self
            .persistence
            .aof
            .as_ref()
            .is_some_and(|aof| aof.is_complete && aof.durable_offset >= awaited.offset);
        let reached =
            self.replication.replicas.iter().filter_map(|replica| match awaited.on_disk {
                Some(_) => Some(replica.durable).filter(|&durable| durable > 0),
                None => replica.acknowledged,
            });
        (is_local, reached.filter(|&offset| offset >= awaited.offset).count())
    }

    fn is_satisfied(&self, awaited: &Awaited) -> bool {
        let (is_local, replicas) = self.progress_of(awaited);
        replicas as i64 >= awaited.replicas && (is_local || awaited.on_disk != Some(true))
    }

    pub fn reply_to_wait(&self, client: &mut Client, awaited: &Awaited) {
        let (is_local, replicas) = self.progress_of(awaited);
        if awaited.on_disk.is_some() {
            client.reply.array(2);
            client.reply.flag(is_local);
        }
        client.reply.count(replicas);
    }

    /// Answers those whose wait is over, as it is for all once the node is no primary.
    pub fn answer_waits(&mut self) {
        for id in std::mem::take(&mut self.replication.waiting) {
            let Some(mut client) = self.clients.check_out(id) else {
                self.replication.waiting.insert(id);
                continue;
            };
            match &client.suspension {
                Some(Suspension::Awaiting(_)) if !self.replication.is_primary() => {
                    self.interrupt(&mut client, &super::commands::ROLE_CHANGED);
                }
                Some(Suspension::Awaiting(awaited)) if self.is_satisfied(awaited) => {
                    self.time_out(&mut client)
                }
                Some(Suspension::Awaiting(_)) => _ = self.replication.waiting.insert(id),
                _ => {}
            }
            self.clients.check_in(client);
        }
    }
}

/// WAIT numreplicas timeout
pub fn wait(request: &mut Request) -> Outcome {
    if !request.node.replication.is_primary() {
        return Err("ERR WAIT cannot be used with replica instances.".into());
    }
    let replicas = request.args.integer()?;
    begin(request, replicas, None)
}

/// WAITAOF numlocal numreplicas timeout
pub fn waitaof(request: &mut Request) -> Outcome {
    let local = match request.args.integer()? {
        local @ (0 | 1) => local == 1,
        _ => return Err("ERR value is out of range, value must between 0 and 1".into()),
    };
    let replicas = request.args.at_least(0, Error::NOT_POSITIVE)?;
    if !request.node.replication.is_primary() {
        return Err("ERR WAITAOF cannot be used with replica instances.".into());
    }
    if local && !request.node.config.appendonly {
        return Err(
            "ERR WAITAOF cannot be used when numlocal is set but appendonly is disabled.".into()
        );
    }
    begin(request, replicas, Some(local))
}

fn begin(
    Request { node, client, args, .. }: &mut Request,
    replicas: i64,
    on_disk: Option<bool>,
) -> Outcome {
    let timeout = match Timeout::from_milliseconds(args.bytes()?, 0)? {
        Timeout::Never => None,
        Timeout::At(milliseconds) => Some(Duration::from_millis(milliseconds as u64)),
    };
    // A router's client has made its writes on another connection.
    let offset = if client.routed.is_some() { node.offset() } else { client.write_offset };
    let awaited = Awaited { offset, replicas, on_disk };
    if client.may_block() {
        node.publish_journal();
    }
    if node.is_satisfied(&awaited) || !client.may_block() {
        node.reply_to_wait(client, &awaited);
    } else {
        client.tell_router_of_wait(args.all());
        client.suspend(Suspension::Awaiting(awaited), timeout);
        node.replication.waiting.insert(client.id);
        node.request_acks();
    }
    Ok(())
}
