//! The subcommands of `SENTINEL`.

use std::sync::Arc;
use std::time::Duration;

use slotwise_topology::{Address, ChangeKind, Identity, Process, Refusal, Shard, Step, Topology};
use slotwise_transport::control::node_client::NodeClient;
use slotwise_transport::control::{Empty, NodeState, channel_to_node};
use slotwise_wire::resp::Reply;
use tokio::time::timeout;

use super::Sentinel;
use super::records::{self, coordinator_id};
use super::services::{Service, endpoint, service, services};

pub const FAILOVER_PATIENCE: Duration = Duration::from_secs(30);
/// The longest that a question is held up. Clients give a Sentinel little time.
const BRIEFLY: Duration = Duration::from_millis(200);
const NO_SUCH_SERVICE: &str = "ERR No such master with that name";
const IN_PROGRESS: &str = "INPROG Failover already in progress";

const HELP: [&str; 9] = [
    "SENTINEL <subcommand> [<name>]. A name is that of --sentinel-name, or shard-N. Subcommands are:",
    "CKQUORUM <name>: Checks that enough coordinators are up to fail over.",
    "FAILOVER <name>: Hands the shard to an in-sync replica, losing nothing.",
    "GET-MASTER-ADDR-BY-NAME <name>: Tells the primary's host and port.",
    "MASTER <name>: Describes the primary.",
    "MASTERS: Describes every primary.",
    "MYID: Tells this coordinator's id.",
    "REPLICAS <name>: Describes the replicas.",
    "SENTINELS <name>: Describes the other coordinators.",
];

fn find<'a>(topology: &'a Topology, name: &[u8]) -> Result<Service<'a>, &'static str> {
    service(topology, name).ok_or(NO_SUCH_SERVICE)
}

impl Sentinel {
    /// The error is the reply.
    pub(super) async fn query(&self, words: &[&[u8]], reply: &mut Reply) -> Result<(), String> {
        let (verb, names) =
            words.split_first().ok_or("ERR wrong number of arguments for 'sentinel' command")?;
        let verb = String::from_utf8_lossy(verb).to_lowercase();
        let topology = self.topology();
        match (verb.as_str(), names) {
            ("get-master-addr-by-name" | "get-primary-addr-by-name", [name]) => {
                match find(&*self.for_discovery(Some(name)).await, name) {
                    Ok(service) => {
                        let Address { host, port, .. } = endpoint(service.primary);
                        reply.bulks([host, port.to_string()])
                    }
                    Err(_) => reply.null_array(),
                }
            }
            ("master" | "primary", [name]) => {
                let topology = self.for_discovery(Some(name)).await;
                records::write(reply, &self.primary_record(&find(&topology, name)?));
            }
            ("masters" | "primaries", []) => {
                let topology = self.for_discovery(None).await;
                let record = |service| self.primary_record(&service);
                records::write_all(reply, &services(&topology).map(record).collect::<Vec<_>>());
            }
            ("replicas" | "slaves", [name]) => {
                let (service, mut replicas) = (find(&topology, name)?, Vec::new());
                for node in service.replicas() {
                    let offset = if node.down { None } else { offset_of(&node.identity).await };
                    replicas.push(records::replica(&service, node, offset));
                }
                records::write_all(reply, &replicas);
            }
            ("sentinels", [name]) => {
                find(&topology, name)?;
                records::write_all(reply, &self.peer_records(&topology));
            }
            ("ckquorum", [name]) => {
                find(&topology, name)?;
                reply.simple(self.check_quorum()?);
            }
            ("failover", [name]) => {
                let late = "ERR The switchover has not finished in time and may still happen";
                timeout(FAILOVER_PATIENCE, self.switch_over(name)).await.or(Err(late))??;
                reply.ok();
            }
            // No scripts are ever run on an event.
            ("pending-scripts", []) => reply.array(0),
            ("myid", []) => reply.bulk(coordinator_id(&topology, &self.own)),
            ("help", []) => {
                reply.array(HELP.len());
                HELP.iter().for_each(|line| reply.simple(line));
            }
            ("monitor" | "remove" | "reset" | "set" | "config" | "flushconfig", _) => {
                return Err(format!(
                    "ERR 'sentinel|{verb}' is not available: the services are the cluster's \
                     shards, which the `slotwise` command changes"
                ));
            }
            _ => {
                return Err(format!(
                    "ERR unknown subcommand or wrong number of arguments for '{verb:.128}'. Try SENTINEL HELP."
                ));
            }
        }
        Ok(())
    }

    /// The topology for a client that is about to connect to the primary of `name`, or of any
    /// service. A handover takes milliseconds, so its outcome is worth waiting for.
    async fn for_discovery(&self, name: Option<&[u8]>) -> Arc<Topology> {
        let topology = self.topology();
        if !topology.sentinel_clients() && topology.shards.iter().any(Shard::has_every_slot) {
            let change = ChangeKind::SentinelClients(true).into();
            // If this fails, the next question tries again.
            timeout(BRIEFLY, self.coordinators().propose(topology.cluster_id, change)).await.ok();
        }
        let is_meant = |service: &Service| name.is_none_or(|it| it == service.name.as_bytes());
        let is_settled = |topology: &Arc<Topology>| {
            services(topology).filter(is_meant).all(|service| service.shard.handover.is_none())
        };
        timeout(BRIEFLY, self.topology.clone().wait_for(is_settled)).await.ok();
        self.topology()
    }

    fn check_quorum(&self) -> Result<String, String> {
        let usable = self.attached.borrow().len() + 1;
        match usable >= self.quorum() {
            true => Ok(format!(
                "OK {usable} usable Sentinels. Quorum and failover authorization can be reached"
            )),
            false => Err(format!(
                "NOQUORUM {usable} usable Sentinels. A failover needs {}",
                self.quorum()
            )),
        }
    }

    /// Returns when the successor has been appointed.
    async fn switch_over(&self, name: &[u8]) -> Result<(), String> {
        let mut topology = self.topology();
        let epoch = find(&topology, name)?.shard.epoch;
        let begun = loop {
            let shard = find(&topology, name)?.shard;
            if shard.handover.is_some() || shard.epoch != epoch {
                return Err(IN_PROGRESS.into());
            }
            let successor = choose_successor(&topology, shard).await;
            let successor = successor.ok_or("NOGOODSLAVE No suitable replica to promote")?;
            let change = shard.change(Step::BeginSwitchover(successor)).into();
            let verdict = self.coordinators().propose(topology.cluster_id, change).await;
            let verdict = verdict.map_err(|error| format!("NOQUORUM {error}"))?;
            match verdict.outcome() {
                Ok(()) => break verdict.topology.revision,
                Err(Refusal::Outdated) => topology = Arc::new(verdict.topology),
                Err(refusal) => return Err(format!("ERR {refusal}")),
            }
        };
        let is_over = |topology: &Arc<Topology>| {
            let is_open = find(topology, name).is_ok_and(|it| it.shard.handover.is_some());
            topology.revision >= begun && !is_open
        };
        self.topology.clone().wait_for(is_over).await.ok();
        match find(&self.topology(), name)?.shard.epoch > epoch {
            true => Ok(()),
            false => Err("ERR The switchover was called off; `slotwise events` says why".into()),
        }
    }
}

/// An in-sync replica that could take writes.
async fn choose_successor(topology: &Topology, shard: &Shard) -> Option<Process> {
    for replica in topology.successors(shard) {
        if !describe(&replica.identity).await.is_some_and(|state| state.disk_is_failing()) {
            return Some(replica.process());
        }
    }
    None
}

async fn offset_of(node: &Identity) -> Option<u64> {
    Some(describe(node).await?.position?.offset)
}

async fn describe(node: &Identity) -> Option<NodeState> {
    let ask =
        async { NodeClient::new(channel_to_node(node).await.ok()?).describe(Empty {}).await.ok() };
    Some(timeout(BRIEFLY, ask).await.ok()??.into_inner())
}
