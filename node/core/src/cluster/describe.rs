//! The topology in the forms that Redis clients and tools read.

use std::fmt::Write;

use slotwise_engine::{Args, Outcome};
use slotwise_topology::{Address, Node, Shard, SlotRange};
use slotwise_wire::resp::Reply;

use super::Cluster;
use crate::config::EndpointType;
use crate::offset::Offset;
use crate::session::{Caller, Session};

impl Cluster {
    pub fn named_node(&self, name: &str) -> Option<&Node> {
        self.topology.node(name.parse().ok()?)
    }

    /// Where a caller is sent. An empty host means the one that it is talking to.
    pub(super) fn endpoint<'a>(&self, node: &'a Node, caller: Caller) -> (&'a str, u32) {
        match self.endpoint_type {
            _ if caller == Caller::Router => (&node.address().host, node.address().port),
            EndpointType::Unknown => ("", node.client_address(false).1),
            kind => node.client_endpoint(kind == EndpointType::Hostname, caller == Caller::Ipv6),
        }
    }

    /// CLUSTER MYSHARDID
    pub fn show_shard_id(&self, session: &mut Session) -> Outcome {
        let Cluster { topology, shard, .. } = self;
        session.reply.bulk(format!("{:016x}{:024x}", topology.cluster_id, shard.id));
        Ok(())
    }

    /// CLUSTER COUNT-FAILURE-REPORTS node-id. Only the leading coordinator makes one.
    pub fn count_failure_reports(&self, session: &mut Session, args: &mut Args) -> Outcome {
        let name = args.text()?;
        let member = self.named_node(&name);
        session.reply.count(member.ok_or_else(|| format!("ERR Unknown node {name}"))?.down.into());
        Ok(())
    }

    /// CLUSTER INFO
    pub fn show_info(&self, hidden_keys: usize, session: &mut Session) -> Outcome {
        let Cluster { topology, shard, .. } = self;
        let is_down =
            |shard: &&Shard| topology.primary_of(shard.id).is_none_or(|primary| primary.down);
        let assigned: u32 = topology.shards.iter().map(Shard::slot_count).sum();
        let failed: u32 = topology.shards.iter().filter(is_down).map(Shard::slot_count).sum();
        // Clients wait for "ok" before they use any shard, so trouble elsewhere does not count.
        let is_ok =
            assigned > 0 && !self.lacks_coverage && (self.is_serving() || !self.is_leading());
        let fields = [
            ("slots_assigned", u64::from(assigned)),
            ("slots_ok", u64::from(assigned - failed)),
            ("slots_pfail", 0),
            ("slots_fail", u64::from(failed)),
            ("known_nodes", topology.nodes.len() as u64),
            ("size", topology.shards.iter().filter(|shard| !shard.slots.is_empty()).count() as u64),
            ("current_epoch", topology.epoch),
            ("my_epoch", shard.epoch),
            ("topology_revision", topology.revision),
            ("in_sync_replicas", shard.in_sync.len() as u64),
            ("reshards", topology.reshards.len() as u64),
            ("held_slots", self.moves.held().map(|range| u64::from(range.count())).sum()),
            ("hidden_keys", hidden_keys as u64),
        ];
        let lines: String =
            fields.map(|(name, value)| format!("cluster_{name}:{value}\r\n")).concat();
        session.reply.verbatim(
            b"txt",
            format!("cluster_state:{}\r\n{lines}", if is_ok { "ok" } else { "fail" }),
        );
        Ok(())
    }

    /// CLUSTER SLOTS
    pub fn show_slots(&self, session: &mut Session) -> Outcome {
        let (caller, topology, reply) = (session.caller(), &self.topology, &mut session.reply);
        let kind = self.endpoint_type;
        let ranges = topology
            .shards
            .iter()
            .flat_map(|shard| shard.slots.iter().map(move |range| (*range, shard)));
        let mut ranges: Vec<_> = ranges.collect();
        ranges.sort_by_key(|&(range, _)| range);
        reply.array(ranges.len());
        for (range, shard) in ranges {
            let replicas =
                topology.members(shard.id).filter(|node| shard.in_sync.contains(&node.process()));
            let members: Vec<_> =
                topology.primary_of(shard.id).into_iter().chain(replicas).collect();
            reply.array(2 + members.len());
            bounds(reply, range);
            for member in members {
                reply.array(4);
                let (host, port) = self.endpoint(member, caller);
                reply.optional_bulk((kind != EndpointType::Unknown).then_some(host));
                reply.integer(port.into());
                reply.bulk(member.id().to_string());
                let hostname = member.identity.hostname.as_deref();
                let shows_ip = kind == EndpointType::Unknown
                    || (kind == EndpointType::Hostname && hostname.is_some());
                let others = [
                    shows_ip.then_some(["ip", member.client_address(caller == Caller::Ipv6).0]),
                    hostname.filter(|_| kind != EndpointType::Hostname).map(|it| ["hostname", it]),
                ];
                reply.map(others.iter().flatten().count());
                others.iter().flatten().flatten().for_each(|word| reply.bulk(word));
            }
        }
        Ok(())
    }

    /// CLUSTER SHARDS. A node knows no offset but its own.
    pub fn show_shards(&self, offset: Offset, session: &mut Session) -> Outcome {
        let (caller, reply) = (session.caller(), &mut session.reply);
        reply.array(self.topology.shards.len());
        for shard in &self.topology.shards {
            reply.map(2);
            reply.bulk("slots");
            reply.array(shard.slots.len() * 2);
            shard.slots.iter().for_each(|&range| bounds(reply, range));
            reply.bulk("nodes");
            reply.array(self.topology.members(shard.id).count());
            for member in self.topology.members(shard.id) {
                let text = |reply: &mut Reply, name: &str, value: &str| {
                    [name, value].map(|word| reply.bulk(word))
                };
                reply.map(7 + usize::from(member.identity.hostname.is_some()));
                text(reply, "id", &member.id().to_string());
                reply.bulk("port");
                let (endpoint, port) = self.endpoint(member, caller);
                reply.integer(port.into());
                text(reply, "ip", member.client_address(caller == Caller::Ipv6).0);
                text(reply, "endpoint", endpoint);
                if let Some(hostname) = &member.identity.hostname {
                    text(reply, "hostname", hostname);
                }
                text(
                    reply,
                    "role",
                    if shard.primary.node == member.id() { "master" } else { "replica" },
                );
                reply.bulk("replication-offset");
                reply.integer(if member.id() == self.me().node { offset.0 as i64 } else { 0 });
                let health = if shard.trusts(member.process()) { "online" } else { "loading" };
                text(reply, "health", if member.down { "fail" } else { health });
            }
        }
        Ok(())
    }

    /// CLUSTER NODES
    pub fn show_nodes(&self, session: &mut Session) -> Outcome {
        let lines: String = self
            .topology
            .nodes
            .iter()
            .map(|member| line(self, member, session.caller()) + "\n")
            .collect();
        session.reply.verbatim(b"txt", lines);
        Ok(())
    }

    /// CLUSTER REPLICAS node-id
    pub fn show_replicas(&self, session: &mut Session, args: &mut Args) -> Outcome {
        let name = args.text()?;
        let primary = self.named_node(&name).ok_or_else(|| format!("ERR Unknown node {name}"))?;
        if self.topology.primary_of(primary.shard) != Some(primary) {
            return Err("ERR The specified node is not a master".into());
        }
        let replicas = self.topology.members(primary.shard).filter(|member| *member != primary);
        let lines: Vec<_> = replicas.map(|member| line(self, member, session.caller())).collect();
        session.reply.bulks(lines);
        Ok(())
    }
}

fn bounds(reply: &mut Reply, range: SlotRange) {
    reply.integer(range.first.into());
    reply.integer(range.last.into());
}

/// There is no gossip, so the times of the last ping and pong are always 0.
fn line(cluster: &Cluster, member: &Node, caller: Caller) -> String {
    let topology = &cluster.topology;
    let Some(shard) = topology.shard(member.shard) else { return String::new() };
    let (is_me, is_primary) = (member.id() == cluster.me().node, shard.primary.node == member.id());
    let (role, primary) =
        if is_primary { ("master", "-".into()) } else { ("slave", shard.primary.node.to_string()) };
    let (flags, link) = match (is_me, member.down) {
        (true, _) => (format!("myself,{role}"), "connected"),
        (false, false) => (role.into(), "connected"),
        (false, true) => (format!("{role},fail"), "disconnected"),
    };
    let (host, port) = member.client_address(caller == Caller::Ipv6);
    let address = Address { host: host.into(), port, ..member.address().clone() }.in_full();
    let (id, epoch) = (member.id(), shard.epoch);
    let name = member.identity.hostname.as_ref().map_or(String::new(), |name| format!(",{name}"));
    let mut line = format!("{id} {address}{name} {flags} {primary} 0 0 {epoch} {link}");
    if !is_primary {
        return line;
    }
    line.extend(shard.slots.iter().map(|range| format!(" {range}")));
    let open = topology.migrations.iter().filter_map(|open| match shard.id {
        id if id == open.source => Some((open.slot, "->-", open.target)),
        id if id == open.target => Some((open.slot, "-<-", open.source)),
        _ => None,
    });
    let expected =
        cluster.moves.expected().map(|(slot, source)| (slot.number().into(), "-<-", source));
    for (slot, arrow, other) in open.chain(expected).filter(|_| is_me) {
        if let Some(other) = topology.shard(other) {
            write!(line, " [{slot}{arrow}{}]", other.primary.node).ok();
        }
    }
    line
}
