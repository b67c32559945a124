//! Asking processes how they are, by gRPC.

use std::time::Duration;

use slotwise_topology::{Address, Topology};
use slotwise_transport::control::coordinator_client::CoordinatorClient;
use slotwise_transport::control::node_client::NodeClient;
use slotwise_transport::control::{
    Channel, CoordinatorState, Empty, NodeState, channel, channel_to_coordinator,
};
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::overview::Overview;

const PATIENCE: Duration = Duration::from_secs(1);
/// An answer may name further processes.
const MOST_ROUNDS: usize = 4;

/// Asks every process once, which is enough for [`problems`](crate::health::problems). Either
/// argument may be empty.
pub async fn survey(coordinators: &[Address], topology: Topology) -> Overview {
    let mut overview = Overview::new(coordinators, topology);
    let mut answers = Vec::new();
    for _ in 0..MOST_ROUNDS {
        let (mut of_coordinators, mut of_nodes) = (JoinSet::new(), JoinSet::new());
        for (address, _) in overview.coordinators.iter().cloned() {
            if answers.iter().all(|(asked, _)| *asked != address) {
                of_coordinators.spawn(async move {
                    let state = describe_coordinator(&mut None, &address, PATIENCE).await;
                    (address, state)
                });
            }
        }
        for node in &overview.topology.nodes {
            let (id, address) = (node.id(), node.address().clone());
            if !overview.nodes.contains_key(&id) {
                of_nodes
                    .spawn(async move { (id, describe_node(&mut None, &address, PATIENCE).await) });
            }
        }
        answers.extend(of_coordinators.join_all().await);
        answers
            .iter()
            .for_each(|(address, state)| overview.note_coordinator(address, state.as_ref()));
        of_nodes.join_all().await.into_iter().for_each(|(id, state)| overview.note_node(id, state));
    }
    overview
}

pub(crate) async fn describe_coordinator(
    link: &mut Option<Channel>,
    address: &Address,
    patience: Duration,
) -> Option<CoordinatorState> {
    let describe = |link| async move { CoordinatorClient::new(link).describe(Empty {}).await.ok() };
    Some(call(link, || channel_to_coordinator(address), patience, describe).await?.into_inner())
}

/// The answer says who gave it.
pub(crate) async fn describe_node(
    link: &mut Option<Channel>,
    address: &Address,
    patience: Duration,
) -> Option<NodeState> {
    let describe = |link| async move { NodeClient::new(link).describe(Empty {}).await.ok() };
    Some(call(link, || channel(address), patience, describe).await?.into_inner())
}

/// Makes a gRPC call, and keeps the link for the next one if it worked.
pub(crate) async fn call<
    T,
    E,
    D: Future<Output = Result<Channel, E>>,
    A: Future<Output = Option<T>>,
>(
    link: &mut Option<Channel>,
    dial: impl Fn() -> D,
    patience: Duration,
    ask: impl FnOnce(Channel) -> A,
) -> Option<T> {
    // Many handshakes at once can outlast one attempt on a busy host.
    for _ in 0..2 {
        if link.is_none() {
            *link = dial().await.ok();
        }
    }
    let open = link.take()?;
    let answer = timeout(patience, ask(open.clone())).await.ok()??;
    *link = Some(open);
    Some(answer)
}
