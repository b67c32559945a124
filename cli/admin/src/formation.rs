//! Makes running processes into a cluster.

use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use slotwise_topology::{
    Address, ChangeKind, Durability, LEVEL, Node, NodeId, Settings, ShardId, SlotRange, Topology,
    placement,
};
use slotwise_transport::control::node_client::NodeClient;
use slotwise_transport::control::{Enlistment, NodeState, channel};
use tokio::time::timeout;

use crate::cluster::{Cluster, POLL_INTERVAL, describe_node};

const PATIENCE: Duration = Duration::from_secs(60);
const UPGRADE_PATIENCE: Duration = Duration::from_secs(3);

pub const SHAPED: &str = "this cluster has a shape, so empty nodes join it by themselves; \
    `slotwise scale` changes the shape, and `slotwise scale --off` ends it";

/// Changes to the settings that the coordinators keep for the whole cluster.
#[derive(Clone, Copy)]
pub struct Policy {
    pub failure_timeout: Option<Duration>,
    pub durability: Option<Durability>,
    pub fast_failover: Option<bool>,
}

impl Policy {
    /// What was not given stays as it is.
    pub fn applied_to(self, stored: Settings) -> Settings {
        let in_ms = |time: Duration| u64::try_from(time.as_millis()).unwrap_or(u64::MAX);
        Settings {
            failure_timeout_ms: self.failure_timeout.map_or(stored.failure_timeout_ms, in_ms),
            fast_failover: self.fast_failover.unwrap_or(stored.fast_failover),
            durability: self.durability.map_or(stored.durability, i32::from),
        }
    }
}

/// The coordinators of a cluster with a shape choose its members themselves.
#[derive(PartialEq)]
pub enum IfShaped {
    Refuse,
    OnlyConfigure,
}

/// Joins those of `nodes` that are not members yet. The first `shards` become primaries, and the
/// rest their replicas.
pub async fn form(
    nodes: &[Address],
    shards: usize,
    policy: Policy,
    if_shaped: IfShaped,
) -> anyhow::Result<Cluster> {
    ensure!(shards <= SlotRange::ALL.count() as usize, "there cannot be more shards than slots");
    ensure!(
        policy.durability != Some(Durability::Replicated) || nodes.len() > shards,
        "--durability replicated needs replicas"
    );
    let new_nodes = NewNode::inspect_all(nodes, 0).await?;
    let member = new_nodes.iter().max_by_key(|it| it.state.topology.cluster_id);
    // Any one process may have old settings after a restart.
    let mut cluster = Cluster::reach_leader(&member.context("there are no nodes")?.address).await?;
    let is_shaped = cluster.topology.maintained_shape().is_some();
    ensure!(!is_shaped || if_shaped == IfShaped::OnlyConfigure, SHAPED);
    let settings = policy.applied_to(cluster.topology.settings);
    await_features(&mut cluster).await;
    cluster.commit(ChangeKind::Configure(settings)).await?;
    if is_shaped {
        return Ok(cluster);
    }
    for (index, primary) in new_nodes[..shards].iter().enumerate() {
        if primary.is_new_to(&cluster.topology) {
            let slots = vec![SlotRange::share(index as u32, shards as u32)];
            primary.enlist(&mut cluster, None, slots).await?;
        }
    }
    let homes = shards_of(&cluster.topology, &new_nodes[..shards]);
    enlist_replicas(&mut cluster, &homes, &new_nodes[shards..]).await?;
    Ok(cluster)
}

/// The coordinators turn the features on as soon as they have heard from every member. One that
/// is old or absent keeps them off, and the cluster is formed all the same.
async fn await_features(cluster: &mut Cluster) {
    let upgraded = async {
        while cluster.topology.level() < LEVEL {
            tokio::time::sleep(POLL_INTERVAL).await;
            cluster.survey_coordinators().await;
        }
    };
    timeout(UPGRADE_PATIENCE, upgraded).await.ok();
}

/// A node that is to join, and the address at which we reach it.
pub struct NewNode {
    address: Address,
    state: NodeState,
}

/// A node that has just started, on a busy machine, may miss the first time limit.
async fn describe_patiently(address: &Address) -> anyhow::Result<NodeState> {
    let mut retries = 0..4;
    loop {
        match describe_node(address.clone()).await {
            Err(_) if retries.next().is_some() => {}
            outcome => return outcome,
        }
    }
}

impl NewNode {
    /// Checks that all can be in one cluster, which is `cluster_id` unless that is 0.
    pub async fn inspect_all(nodes: &[Address], mut cluster_id: u64) -> anyhow::Result<Vec<Self>> {
        let mut new_nodes: Vec<NewNode> = Vec::new();
        for address in nodes.iter().cloned() {
            let state = describe_patiently(&address).await?;
            ensure!(!state.coordinators.is_empty(), "{address} was started without --coordinators");
            ensure!(
                new_nodes.iter().all(|other| other.id() != state.identity.process.node),
                "{address} is listed twice"
            );
            match state.topology.cluster_id {
                0 => ensure!(state.keys == 0, "{address} already holds keys"),
                theirs if cluster_id == 0 => cluster_id = theirs,
                theirs => ensure!(theirs == cluster_id, "{address} belongs to another cluster"),
            }
            new_nodes.push(NewNode { address, state });
        }
        Ok(new_nodes)
    }

    pub fn id(&self) -> NodeId {
        self.state.identity.process.node
    }

    fn is_new_to(&self, topology: &Topology) -> bool {
        topology.node(self.id()).is_none() && !topology.has_removed(self.id())
    }

    /// Does nothing to a member.
    pub async fn enlist(
        &self,
        cluster: &mut Cluster,
        replica_of: Option<NodeId>,
        slots: Vec<SlotRange>,
    ) -> anyhow::Result<()> {
        let enlistment = Enlistment { cluster_id: cluster.topology.cluster_id, replica_of, slots };
        let call = async {
            let answer = NodeClient::new(channel(&self.address).await?).enlist(enlistment).await;
            answer.map_err(|status| anyhow!("{}", status.message()))
        };
        let joined = timeout(PATIENCE, call).await.unwrap_or_else(|late| Err(late.into()));
        let joined = joined.with_context(|| format!("{} cannot join", self.address))?;
        cluster.learn(&joined.into_inner().topology.unwrap_or_default());
        Ok(())
    }
}

pub fn shards_of(topology: &Topology, members: &[NewNode]) -> Vec<ShardId> {
    members.iter().filter_map(|member| Some(topology.node(member.id())?.shard)).collect()
}

/// Shares out those of `new_nodes` that are not members yet among `shards`.
pub async fn enlist_replicas(
    cluster: &mut Cluster,
    shards: &[ShardId],
    new_nodes: &[NewNode],
) -> anyhow::Result<()> {
    let topology = cluster.topology.clone();
    let new_nodes: Vec<_> = new_nodes.iter().filter(|it| it.is_new_to(&topology)).collect();
    ensure!(new_nodes.is_empty() || !shards.is_empty(), "there is no shard to give a replica");
    let living = |&shard: &ShardId| topology.members(shard).filter(|node| !node.down);
    let members = |shard| living(shard).map(|node| &node.identity).collect();
    let members: Vec<_> = shards.iter().map(members).collect();
    let identities: Vec<_> = new_nodes.iter().map(|new_node| &new_node.state.identity).collect();
    for (new_node, home) in new_nodes.iter().zip(placement::place(&members, &identities)) {
        let primary = topology.shard(shards[home]).map(|shard| shard.primary.node);
        new_node.enlist(cluster, primary, Vec::new()).await?;
    }
    Ok(())
}

/// Waits until every primary serves, every replica is in sync and every node knows it.
pub async fn await_ready(cluster: &mut Cluster) {
    await_ready_among(cluster, |_| true).await;
}

pub async fn await_ready_among(cluster: &mut Cluster, is_awaited: impl Fn(&Node) -> bool) {
    loop {
        cluster.survey_coordinators().await;
        let topology = &cluster.topology;
        let is_ready = |state: &Option<NodeState>| {
            let Some(NodeState { identity, topology: theirs, serving, .. }) = state else {
                return false;
            };
            let shard = topology.shard_of(identity.process.node).filter(|_| theirs == topology);
            shard.is_some_and(|shard| *serving || shard.in_sync.contains(&identity.process))
        };
        let states = cluster.survey_nodes().await;
        if topology.nodes.iter().zip(&states).all(|(node, it)| !is_awaited(node) || is_ready(it)) {
            return;
        }
        tokio::time::sleep(POLL_INTERVAL * 3).await;
    }
}
