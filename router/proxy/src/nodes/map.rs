//! The topology, arranged for routing, and what we have found out about each node ourselves.

use std::sync::Arc;
use std::time::Instant;

use foldhash::HashMap;
use slotwise_topology::{Address, Feature, Node, NodeId, Process, ShardId, SlotRange, Topology};
use slotwise_wire::database::Databases;
use slotwise_wire::resp::asked_address;
use slotwise_wire::slot::Slot;

/// An index into [`Map::endpoints`], which stays with its node.
pub type EndpointId = u32;

const NO_ROUTE: u16 = u16::MAX;

pub struct Endpoint {
    pub address: Address,
    pub process: Process,
    pub shard: ShardId,
    /// Is a primary or an in-sync replica.
    pub is_trusted: bool,
    /// The coordinators have lost touch with it, or it has left the cluster.
    pub is_down: bool,
    /// It is a primary whose shard is failing over.
    pub fenced_since: Option<Instant>,
    /// We have not been able to reach it since then.
    pub failing_since: Option<Instant>,
    pub next_probe: Instant,
}

pub struct Route {
    pub shard: ShardId,
    pub primary: EndpointId,
    /// Those in sync.
    pub replicas: Vec<EndpointId>,
    /// The latest epoch that may have begun without some acknowledged writes.
    pub last_lossy_epoch: u64,
}

pub struct Map {
    pub topology: Arc<Topology>,
    pub endpoints: Vec<Endpoint>,
    pub routes: Vec<Route>,
    /// Indexes into `routes`.
    owners: Box<[u16; Slot::COUNT]>,
    ids: HashMap<NodeId, EndpointId>,
    /// One shard has every slot, so a command may use any keys together.
    pub is_one_shard: bool,
    pub databases: Databases,
    /// Every node knows the terms that version 0.1 lacks.
    pub has_new_terms: bool,
}

impl Endpoint {
    pub fn is_healthy(&self) -> bool {
        self.is_trusted && !self.is_down && self.fenced_since.or(self.failing_since).is_none()
    }
}

impl Map {
    pub fn new() -> Map {
        Map {
            topology: Arc::default(),
            endpoints: Vec::new(),
            routes: Vec::new(),
            owners: Box::new([NO_ROUTE; _]),
            ids: HashMap::default(),
            is_one_shard: false,
            databases: Databases::ONLY_FIRST,
            has_new_terms: false,
        }
    }

    #[inline]
    pub fn endpoint(&self, id: EndpointId) -> &Endpoint {
        &self.endpoints[id as usize]
    }

    #[inline]
    pub fn owner(&self, slot: Slot) -> Option<&Route> {
        self.routes.get(usize::from(self.owners[slot.index()]))
    }

    pub fn route(&self, shard: ShardId) -> Option<&Route> {
        self.routes.iter().find(|route| route.shard == shard)
    }

    pub fn is_primary(&self, id: EndpointId) -> bool {
        self.routes.iter().any(|route| route.primary == id)
    }

    /// The nodes that are up.
    pub fn members(&self) -> impl Iterator<Item = EndpointId> {
        (0..).zip(&self.endpoints).filter(|(_, endpoint)| !endpoint.is_down).map(|(id, _)| id)
    }

    /// The member that an `ASK` reply names. Credentials go to no other address.
    pub fn asked(&self, reply: &[u8]) -> Option<EndpointId> {
        let (host, port) =
            asked_address(str::from_utf8(reply.get(1..)?).ok()?)?.rsplit_once(':')?;
        let is_named = |node: &&Node| {
            [node.endpoint(false), node.endpoint(true)].contains(&host)
                && Ok(node.address().port) == port.parse()
        };
        let node = self.topology.nodes.iter().filter(|node| !node.down).find(is_named)?;
        self.ids.get(&node.id()).copied()
    }

    /// Returns the nodes whose open connections may never answer again.
    pub fn adopt(&mut self, topology: Arc<Topology>, now: Instant) -> Vec<EndpointId> {
        let shards: HashMap<_, _> = topology.shards.iter().map(|shard| (shard.id, shard)).collect();
        let (mut lapsed, mut is_member) = (Vec::new(), vec![false; self.endpoints.len()]);
        for node in &topology.nodes {
            let (shard, process) = (shards.get(&node.shard), node.process());
            let is_fenced =
                shard.is_some_and(|it| it.primary.node == node.id() && it.failover().is_some());
            let mut endpoint = Endpoint {
                address: node.address().clone(),
                process,
                shard: node.shard,
                is_trusted: shard.is_some_and(|shard| shard.trusts(process)),
                is_down: node.down,
                fenced_since: is_fenced.then_some(now),
                failing_since: None,
                next_probe: now,
            };
            let id = *self.ids.entry(node.id()).or_insert(self.endpoints.len() as EndpointId);
            let Some(known) = self.endpoints.get_mut(id as usize) else {
                self.endpoints.push(endpoint);
                continue;
            };
            if known.process == process {
                endpoint.failing_since = known.failing_since;
                endpoint.fenced_since =
                    endpoint.fenced_since.map(|now| known.fenced_since.unwrap_or(now));
            }
            if known.process != process || (known.is_trusted && !endpoint.is_trusted) {
                lapsed.push(id);
            }
            (*known, is_member[id as usize]) = (endpoint, true);
        }
        for ((id, endpoint), is_member) in (0..).zip(&mut self.endpoints).zip(is_member) {
            if !is_member {
                endpoint.is_down = true;
                lapsed.extend(std::mem::take(&mut endpoint.is_trusted).then_some(id));
            }
        }
        log_changes(&self.topology, &topology);
        self.reroute(&topology);
        self.databases = topology.databases();
        self.has_new_terms = topology.has(Feature::RouterTerms);
        self.topology = topology;
        lapsed
    }

    fn reroute(&mut self, topology: &Topology) {
        let earlier = std::mem::take(&mut self.routes);
        let earlier: HashMap<_, _> =
            earlier.into_iter().map(|it| (it.shard, it.last_lossy_epoch)).collect();
        let shards: HashMap<_, _> =
            self.topology.shards.iter().map(|shard| (shard.id, shard)).collect();
        self.owners.fill(NO_ROUTE);
        for shard in &topology.shards {
            let Some(&primary) = self.ids.get(&shard.primary.node) else { continue };
            for range in shard.slots.iter().filter(|range| range.is_valid()) {
                self.owners[range.first as usize..=range.last as usize]
                    .fill(self.routes.len() as u16);
            }
            // After a switchover the old primary is in sync.
            let has_failed_over = shards.get(&shard.id).is_some_and(|it| !shard.trusts(it.primary));
            let lossy = has_failed_over.then_some(shard.epoch).or(earlier.get(&shard.id).copied());
            let replicas = shard.in_sync.iter().filter_map(|replica| self.ids.get(&replica.node));
            self.routes.push(Route {
                shard: shard.id,
                primary,
                replicas: replicas.copied().collect(),
                last_lossy_epoch: lossy.unwrap_or(0),
            });
        }
        self.is_one_shard = topology.shards.iter().any(|shard| shard.has_every_slot());
    }
}

/// Says what a new topology means for routing.
fn log_changes(old: &Topology, new: &Topology) {
    if !tracing::enabled!(tracing::Level::DEBUG) {
        return;
    }
    for shard in &new.shards {
        let (id, revision, before) = (shard.id, new.revision, old.shard(shard.id));
        if before.is_none_or(|it| (it.primary, &it.slots) != (shard.primary, &shard.slots)) {
            let (slots, primary) =
                (SlotRange::describe(&shard.slots), new.name(shard.primary.node));
            tracing::debug!(revision, "routing {slots} of shard {id} to {primary}");
        }
        if shard.failover().is_some() && before.is_none_or(|it| it.failover().is_none()) {
            tracing::debug!(revision, "holding the requests for shard {id}, which is failing over");
        }
    }
}
