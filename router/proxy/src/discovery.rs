//! Where topologies come from: the coordinators, and failing those the nodes.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use slotwise_topology::{Address, Topology};
use slotwise_transport::control::node_client::NodeClient;
use slotwise_transport::control::{
    Empty, Follower, NodeState, channel, describe_coordinator, refusal_in,
};
use tokio::sync::mpsc;
use tokio::task::{AbortHandle, JoinSet, spawn_local};
use tokio::time::{sleep, timeout};

use crate::Options;

/// How long the coordinators have to explain a redirection before nodes are asked.
const GRACE: Duration = Duration::from_millis(30);
const POLL_INTERVAL: Duration = Duration::from_secs(1);
const PATIENCE: Duration = Duration::from_millis(500);
const REFUSAL_PAUSE: Duration = Duration::from_secs(5);
const NODES_ASKED: usize = 3;

/// The latest reason for which a member of the cluster would not talk to us.
pub type Refusal = Rc<RefCell<Option<String>>>;

/// `suspects` brings the nodes whose answers suggest that our topology is out of date.
pub async fn run(
    options: Rc<Options>,
    follower: Follower,
    refusal: Refusal,
    mut suspects: mpsc::Receiver<Address>,
) {
    let (topology, attached) = (follower.topology(), follower.attached());
    let mut following = HashMap::new();
    follow_only(&mut following, &options.coordinators, &follower, &refusal);
    let (mut suspect, mut was_attached) = (None, true);
    loop {
        let revision = topology.borrow().revision;
        sleep(GRACE).await;
        let known = Arc::clone(&topology.borrow());
        if !known.coordinators.is_empty() {
            follow_only(&mut following, &known.coordinator_addresses(&[]), &follower, &refusal);
        }
        let is_attached = !attached.borrow().is_empty();
        if known.revision == revision && (suspect.is_some() || !is_attached) {
            let members = known.nodes.iter().filter(|node| !node.down).map(|node| node.address());
            let others = fastrand::choose_multiple(members.chain(&options.seeds), NODES_ASKED);
            let asked = suspect.take().into_iter().chain(others.into_iter().cloned());
            let mut answers: JoinSet<_> = asked.map(describe).collect();
            while let Some(answer) = answers.join_next().await {
                let (theirs, coordinators) = match answer {
                    Ok(Some(Ok(state))) => state,
                    Ok(Some(Err(reason))) => {
                        if refusal.replace(Some(reason.clone())).as_ref() != Some(&reason) {
                            tracing::warn!("a node turns this router away: {reason}");
                        }
                        continue;
                    }
                    _ => continue,
                };
                let cluster_id = theirs.cluster_id;
                follower.offer(Arc::new(theirs));
                if !is_attached && cluster_id == topology.borrow().cluster_id {
                    let group = [&coordinators[..], &options.coordinators].concat();
                    follow_only(&mut following, &group, &follower, &refusal);
                }
            }
        }
        suspect = timeout(POLL_INTERVAL, suspects.recv()).await.ok().flatten();
        let is_attached = !attached.borrow().is_empty();
        match (std::mem::replace(&mut was_attached, is_attached), is_attached) {
            (true, false) => {
                tracing::warn!("no coordinator answers; asking nodes for the topology")
            }
            (false, true) => tracing::info!("following the coordinators"),
            _ => {}
        }
    }
}

fn follow_only(
    following: &mut HashMap<Address, AbortHandle>,
    group: &[Address],
    follower: &Follower,
    refusal: &Refusal,
) {
    for (address, task) in following.extract_if(|address, _| !group.contains(address)) {
        task.abort();
        follower.forget(&address);
    }
    for address in group {
        let follow = || {
            spawn_local(follow(follower.clone(), address.clone(), refusal.clone())).abort_handle()
        };
        following.entry(address.clone()).or_insert_with(follow);
    }
}

async fn follow(follower: Follower, coordinator: Address, refusal: Refusal) {
    loop {
        let reason = follower.follow(&coordinator).await;
        tracing::warn!("the coordinator at {coordinator} turns this router away: {reason}");
        refusal.replace(Some(reason));
        sleep(REFUSAL_PAUSE).await;
    }
}

/// The topology and the coordinators, from a node or a coordinator. The error is why it turns us away.
async fn describe(node: Address) -> Option<Result<(Topology, Vec<Address>), String>> {
    let ask = async { Some(NodeClient::new(channel(&node).await.ok()?).describe(Empty {}).await) };
    match timeout(PATIENCE, ask).await.ok()?? {
        Ok(state) => {
            let NodeState { topology, coordinators, .. } = state.into_inner();
            Some(Ok((topology, coordinators)))
        }
        Err(status) if status.code() == tonic::Code::Unimplemented => {
            let state = describe_coordinator(&node, PATIENCE).await.ok()?;
            let group = state.topology.coordinator_addresses(&state.founders);
            Some(Ok((state.topology, group)))
        }
        Err(status) => refusal_in(&status).map(Err),
    }
}
