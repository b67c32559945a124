//! Where topologies come from: the coordinators, and failing those the nodes.

use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use slotwise_topology::Address;
use slotwise_transport::control::node_client::NodeClient;
use slotwise_transport::control::{Empty, Follower, NodeState, channel};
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

/// `suspects` brings the nodes whose answers suggest that our topology is out of date.
pub async fn run(options: Rc<Options>, follower: Follower, mut suspects: mpsc::Receiver<Address>) {
    let (topology, attached) = (follower.topology(), follower.attached());
    let mut following = HashMap::new();
    follow_only(&mut following, &options.coordinators, &follower);
    let (mut suspect, mut was_attached) = (None, true);
    loop {
        let revision = topology.borrow().revision;
        sleep(GRACE).await;
        let known = Arc::clone(&topology.borrow());
        if !known.coordinators.is_empty() {
            follow_only(&mut following, &known.coordinator_addresses(&[]), &follower);
        }
        let is_attached = !attached.borrow().is_empty();
        if known.revision == revision && (suspect.is_some() || !is_attached) {
            let members = known.nodes.iter().filter(|node| !node.down).map(|node| node.address());
            let others = fastrand::choose_multiple(members.chain(&options.seeds), NODES_ASKED);
            let asked = suspect.take().into_iter().chain(others.into_iter().cloned());
            let mut answers: JoinSet<_> = asked.map(describe).collect();
            while let Some(answer) = answers.join_next().await {
                let Ok(Some(NodeState { topology: theirs, coordinators, .. })) = answer else {
                    continue;
                };
                let cluster_id = theirs.cluster_id;
                follower.offer(Arc::new(theirs));
                if !is_attached && cluster_id == topology.borrow().cluster_id {
                    let group = [&coordinators[..], &options.coordinators].concat();
                    follow_only(&mut following, &group, &follower);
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
) {
    for (address, task) in following.extract_if(|address, _| !group.contains(address)) {
        task.abort();
        follower.forget(&address);
    }
    for address in group {
        let follow = || spawn_local(follow(follower.clone(), address.clone())).abort_handle();
        following.entry(address.clone()).or_insert_with(follow);
    }
}

async fn follow(follower: Follower, coordinator: Address) {
    loop {
        let reason = follower.follow(&coordinator).await;
        tracing::warn!("the coordinator at {coordinator} turns this router away: {reason}");
        sleep(REFUSAL_PAUSE).await;
    }
}

async fn describe(node: Address) -> Option<NodeState> {
    let ask = async { NodeClient::new(channel(&node).await.ok()?).describe(Empty {}).await.ok() };
    Some(timeout(PATIENCE, ask).await.ok()??.into_inner())
}
