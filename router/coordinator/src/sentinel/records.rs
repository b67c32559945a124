//! Shards, nodes and coordinators as Sentinel describes them.

use slotwise_topology::{Address, Node, Topology};
use slotwise_wire::resp::{REDIS_VERSION, Reply};

use super::Sentinel;
use super::services::{Service, endpoint, services};

type Record = Vec<(&'static str, String)>;

/// 40 hex digits, on which all coordinators agree.
pub fn coordinator_id(topology: &Topology, address: &Address) -> String {
    let host = crc::Crc::<u64>::new(&crc::CRC_64_REDIS).checksum(address.host.as_bytes());
    format!("{:016x}{host:016x}{:08x}", topology.cluster_id, address.port)
}

pub fn write(reply: &mut Reply, record: &Record) {
    reply.map(record.len());
    for (name, value) in record {
        reply.bulk(name);
        reply.bulk(value);
    }
}

pub fn write_all(reply: &mut Reply, records: &[Record]) {
    reply.array(records.len());
    records.iter().for_each(|record| write(reply, record));
}

fn instance(
    topology: &Topology,
    name: String,
    address: &Address,
    id: String,
    flags: String,
) -> Record {
    vec![
        ("name", name),
        ("ip", address.host.clone()),
        ("port", address.port.to_string()),
        ("runid", id),
        ("flags", flags),
        ("down-after-milliseconds", topology.settings.failure_timeout_ms.to_string()),
    ]
}

/// A replica that is out of sync may have no data, so it counts as `disconnected`, and clients
/// leave it alone. `offset` is `None` if the node did not say.
pub fn replica(service: &Service, node: &Node, offset: Option<u64>) -> Record {
    let is_in_sync = service.is_in_sync(node);
    let flags = match (node.down, is_in_sync) {
        (true, _) => "s_down,slave,disconnected",
        (false, false) => "slave,disconnected",
        (false, true) => "slave",
    };
    let (address, primary) = (&endpoint(node), endpoint(service.primary));
    let mut record = instance(
        service.topology,
        address.to_string(),
        address,
        node.id().to_string(),
        flags.into(),
    );
    record.extend([
        ("role-reported", "slave".into()),
        ("master-link-status", if is_in_sync && !node.down { "ok" } else { "err" }.into()),
        ("master-host", primary.host),
        ("master-port", primary.port.to_string()),
        // 0 is Sentinel's mark of a replica that will not be promoted.
        ("slave-priority", if is_in_sync { node.identity.priority() } else { 0 }.to_string()),
        ("slave-repl-offset", offset.unwrap_or(0).to_string()),
    ]);
    record
}

impl Sentinel {
    pub(super) fn primary_record(&self, service: &Service) -> Record {
        let Service { name, shard, primary, topology } = service;
        let mut flags =
            String::from(if service.is_down() { "s_down,o_down,master" } else { "master" });
        if shard.handover.is_some() {
            flags += ",failover_in_progress";
        }
        let (name, id) = (name.clone(), primary.id().to_string());
        let replicas = service.replicas().count();
        let mut record = instance(topology, name, &endpoint(primary), id, flags);
        record.extend([
            ("role-reported", "master".into()),
            ("config-epoch", shard.epoch.to_string()),
            ("num-slaves", replicas.to_string()),
            ("num-other-sentinels", self.peers().count().to_string()),
            ("quorum", self.quorum().to_string()),
            ("failover-timeout", super::queries::FAILOVER_PATIENCE.as_millis().to_string()),
            // All replicas follow a new primary at once.
            ("parallel-syncs", replicas.max(1).to_string()),
        ]);
        record
    }

    pub(super) fn peer_records(&self, topology: &Topology) -> Vec<Record> {
        let record = |peer: &Address| {
            let is_up = self.attached.borrow().contains(peer);
            let flags = if is_up { "sentinel" } else { "s_down,sentinel,disconnected" };
            let id = coordinator_id(topology, peer);
            instance(topology, id.clone(), peer, id, flags.into())
        };
        self.peers().map(|peer| record(&peer)).collect()
    }

    /// ROLE
    pub(super) fn role(&self, reply: &mut Reply) {
        reply.array(2);
        reply.bulk("sentinel");
        reply.bulks(services(&self.topology()).map(|service| service.name).collect::<Vec<_>>());
    }

    /// INFO [section...]
    pub(super) fn info(&self, asked: &[&[u8]], reply: &mut Reply) {
        let topology = self.topology();
        let server = vec![
            format!("redis_version:{REDIS_VERSION}"),
            format!("slotwise_version:{}", env!("CARGO_PKG_VERSION")),
            "redis_mode:sentinel".into(),
            format!("process_id:{}", std::process::id()),
            format!("run_id:{}", coordinator_id(&topology, &self.own)),
            format!("tcp_port:{}", self.own.port),
            format!("uptime_in_seconds:{}", self.started.elapsed().as_secs()),
        ];
        let clients = vec![
            format!(
                "connected_clients:{}",
                self.max_clients - self.client_permits.available_permits()
            ),
            format!("maxclients:{}", self.max_clients),
        ];
        let mut sentinel = vec![format!("sentinel_masters:{}", services(&topology).count())];
        sentinel.extend(services(&topology).enumerate().map(|(index, service)| {
            format!(
                "master{index}:name={},status={},address={},slaves={},sentinels={}",
                service.name,
                if service.is_down() { "odown" } else { "ok" },
                endpoint(service.primary),
                service.replicas().count(),
                self.peers().count() + 1,
            )
        }));
        let is_asked = |name: &str| asked.iter().any(|it| it.eq_ignore_ascii_case(name.as_bytes()));
        let wants_all =
            asked.is_empty() || ["all", "default", "everything"].into_iter().any(is_asked);
        let sections = [("Server", server), ("Clients", clients), ("Sentinel", sentinel)];
        let sections = sections.iter().filter(|(title, _)| wants_all || is_asked(title));
        let texts: Vec<_> = sections
            .map(|(title, lines)| format!("# {title}\r\n{}\r\n", lines.join("\r\n")))
            .collect();
        reply.verbatim(b"txt", texts.join("\r\n"));
    }
}
