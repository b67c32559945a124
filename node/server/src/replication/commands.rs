//! REPLICAOF, ROLE, and the commands with which a replica attaches.

use slotwise_engine::{Error, Outcome};
use slotwise_transport::security;
use slotwise_wire::command::CommandId;
use slotwise_wire::number::parse_i64;

use super::{Replica, ReplicaState, Role, wait};
use crate::client::{Client, Kind};
use crate::dispatch::{Request, ServerHandler};
use crate::node::{Node, random_id};

pub(super) const ROLE_CHANGED: Error = Error::fixed(
    "UNBLOCKED force unblock from blocking operation, instance state changed (master -> replica?)",
);

pub fn handler(id: CommandId) -> Option<ServerHandler> {
    Some(match id {
        CommandId::Failover => super::failover::failover,
        CommandId::Psync | CommandId::Sync => sync,
        CommandId::Replconf => replconf,
        CommandId::Replicaof | CommandId::Slaveof => replicaof,
        CommandId::Role => role,
        CommandId::Wait => wait::wait,
        CommandId::Waitaof => wait::waitaof,
        _ => return None,
    })
}

/// REPLICAOF host port | NO ONE
fn replicaof(Request { node, client, args, .. }: &mut Request) -> Outcome {
    if node.config.cluster_enabled {
        return Err("ERR REPLICAOF not allowed in cluster mode.".into());
    }
    if matches!(client.kind, Kind::Replica | Kind::Replay) {
        return Err("ERR Command is not valid when client is a replica.".into());
    }
    if node.replication.failover.is_some() {
        return Err("ERR REPLICAOF not allowed while failing over.".into());
    }
    let host = args.text()?.into_owned();
    let target = if host.eq_ignore_ascii_case("no") && args.accept("one") {
        None
    } else if host.is_empty() || host.contains(|c: char| c.is_whitespace() || c.is_control()) {
        return Err("ERR Invalid master host".into());
    } else {
        Some((host, args.at_least(0, "ERR Invalid master port")?))
    };
    match target.clone() {
        Some(_) if target == node.config.replicaof => {
            client.reply.simple("OK Already connected to specified master");
            return Ok(());
        }
        Some((host, port)) => node.demote(host, port),
        None if !node.replication.is_primary() => node.promote(random_id()),
        None => {}
    }
    node.config.replicaof = target;
    client.reply.ok();
    Ok(())
}

impl Node {
    pub(super) fn demote(&mut self, host: String, port: u16) {
        self.follow(host, port);
        self.interrupt_blocked(|_, _, _| Some(ROLE_CHANGED));
        self.answer_waits();
    }

    /// Sends what a replica has missed since `offset` of the history `id`, if that is still here.
    fn continue_history(&mut self, client: &mut Client, id: &[u8], offset: u64) -> Option<()> {
        let replication = &self.replication;
        let is_ancestor =
            |(previous, end): &(String, u64)| previous.as_bytes() == id && offset <= *end;
        (replication.id.as_bytes() == id || replication.previous.as_ref().is_some_and(is_ancestor))
            .then_some(())?;
        let missed = replication.backlog.as_ref()?.tail(replication.offset.checked_sub(offset)?)?;
        client.reply.simple(format!("CONTINUE {}", replication.id));
        missed.for_each(|bytes| client.reply.raw(bytes));
        Some(())
    }

    fn acknowledge(&mut self, client: &mut Client, offset: u64, durable: u64) {
        let Some(replica) =
            self.replication.replicas.iter_mut().find(|replica| replica.client == client.id)
        else {
            return;
        };
        if let ReplicaState::Confirming = replica.state {
            replica.state = ReplicaState::Online;
            let withheld = std::mem::take(&mut replica.withheld);
            // After this command, whose own output is discarded.
            self.clients.deliver(client.id, move |client| client.reply.raw(&withheld));
        }
        if let ReplicaState::Online = replica.state {
            (replica.acknowledged, replica.durable) =
                (replica.acknowledged.max(Some(offset)), durable);
            replica.last_heard = self.clock.moment;
            self.replication.changed.notify_one();
            self.answer_waits();
        }
    }
}

/// PSYNC id offset [FAILOVER], and SYNC
fn sync(Request { node, client, args, spec }: &mut Request) -> Outcome {
    if client.kind != Kind::Normal {
        return Ok(());
    }
    if let [_, id, _, word] = args.all()
        && word.eq_ignore_ascii_case(b"FAILOVER")
    {
        if node.config.cluster_enabled
            || node.replication.is_primary()
            || *id != node.replication.id.as_bytes()
        {
            return Err(
                "ERR PSYNC FAILOVER needs a standalone replica with the same replication id."
                    .into(),
            );
        }
        node.config.replicaof = None;
        node.promote(random_id());
    }
    if !node.replication.is_primary() && !node.replication.link_is_up() {
        return Err("NOMASTERLINK Can't SYNC while not connected with my master".into());
    }
    node.publish_journal();
    client.reply.set_limit(usize::MAX);
    let is_legacy = spec.id == CommandId::Sync;
    let mut state = ReplicaState::AwaitingSnapshot;
    if !is_legacy {
        // The protocol names the first byte that the replica lacks, counting from one.
        let (id, offset) = (args.bytes()?, args.integer()?.saturating_sub(1));
        if u64::try_from(offset)
            .ok()
            .and_then(|offset| node.continue_history(client, id, offset))
            .is_some()
        {
            state = ReplicaState::Online;
            node.stats.partial_syncs += 1;
        } else if id != b"?" {
            node.stats.refused_partial_syncs += 1;
        }
    }
    let is_full = matches!(state, ReplicaState::AwaitingSnapshot);
    node.stats.full_syncs += u64::from(is_full);
    tracing::info!(
        replica = client.address(),
        "starting a {} sync",
        if is_full { "full" } else { "partial" }
    );
    let mut handshake = client.handshake.clone();
    handshake.ip = handshake.ip.or_else(|| client.addresses.map(|(peer, _)| peer.ip().to_string()));
    node.reset_client(client);
    client.kind = Kind::Replica;
    node.replication.keep_history();
    node.replication.replicas.push(Replica {
        client: client.id,
        handshake,
        state,
        is_legacy,
        withheld: Vec::new(),
        acknowledged: None,
        durable: 0,
        last_heard: node.clock.moment,
    });
    node.refresh_role();
    node.work.notify_one();
    Ok(())
}

/// REPLCONF <option value>...
fn replconf(Request { node, client, args, .. }: &mut Request) -> Outcome {
    let pairs = args.pairs().ok_or(Error::SYNTAX)?;
    let offset = |text: &[u8]| parse_i64(text).and_then(|offset| u64::try_from(offset).ok());
    for [option, value] in pairs {
        let (handshake, text) = (&mut client.handshake, String::from_utf8_lossy(value));
        let is_word =
            text.len() < 256 && text.bytes().all(|byte| byte.is_ascii_graphic() && byte != b',');
        match &option.to_ascii_lowercase()[..] {
            b"listening-port" => handshake.port = text.parse().or(Err(Error::NOT_INTEGER))?,
            b"ip-address" if is_word => handshake.ip = Some(text.into_owned()),
            // The acknowledgements of the process named here count towards durability.
            b"slotwise-process"
                if client.user.is_some() && security::current().secret.is_some() =>
            {
                return Err(
                    "NOPERM Only a replica that signed in with the cluster secret is a member"
                        .into(),
                );
            }
            b"slotwise-process" => handshake.process = text.parse().ok(),
            b"rdb-only" => handshake.snapshot_only = text == "1",
            b"capa" => {
                handshake.takes_marker |= text.eq_ignore_ascii_case("eof");
                handshake.takes_interleaving |= text == "slotwise-interleaving";
            }
            b"ack" => {
                let durable = pairs.get(1).and_then(|[_, durable]| offset(durable));
                offset(value)
                    .inspect(|&offset| node.acknowledge(client, offset, durable.unwrap_or(0)));
                return Ok(());
            }
            b"getack" => {
                node.replication.ack_requested |= client.kind == Kind::Replay;
                return Ok(());
            }
            _ => {
                return Err(format!(
                    "ERR Unrecognized REPLCONF option: {}",
                    String::from_utf8_lossy(option)
                )
                .into());
            }
        }
    }
    client.reply.ok();
    Ok(())
}

/// ROLE
fn role(Request { node, client: Client { reply, .. }, .. }: &mut Request) -> Outcome {
    let replication = &node.replication;
    if let Role::Replica(upstream) = &replication.role {
        reply.array(5);
        reply.bulk("slave");
        reply.bulk(&upstream.host);
        reply.integer(upstream.port.into());
        reply.bulk(match (replication.link_is_up(), upstream.is_syncing) {
            (true, _) => "connected",
            (_, true) => "sync",
            _ => "connect",
        });
        reply.integer(if replication.link_is_up() { replication.offset as i64 } else { -1 });
        return Ok(());
    }
    reply.array(3);
    reply.bulk("master");
    reply.integer(node.offset() as i64);
    let online = replication
        .replicas
        .iter()
        .filter_map(|replica| Some((&replica.handshake, replica.acknowledged?)));
    reply.array(online.clone().count());
    for (handshake, offset) in online {
        reply.bulks([
            handshake.ip.clone().unwrap_or_default(),
            handshake.port.to_string(),
            offset.to_string(),
        ]);
    }
    Ok(())
}
