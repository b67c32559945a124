//! Carries `PUBLISH` to every other node. Each link has a connection of its own and a bounded queue,
//! so a flood of messages can neither delay a lease nor use up memory.

use std::cell::RefCell;
use std::collections::{HashMap, VecDeque};
use std::rc::Rc;
use std::time::Duration;

use slotwise_topology::{Identity, NodeId, Process, Topology};
use slotwise_transport::control::node_client::NodeClient;
use slotwise_transport::control::{Channel, Publication, Publications, channel_to_node};
use tokio::task::spawn_local;
use tokio::time::{sleep, timeout};

const QUEUE_BYTES: usize = 32 << 20;
/// Keeps either thread of the receiver from being busy with one batch for long.
const BATCH_BYTES: usize = 128 << 10;
const PATIENCE: Duration = Duration::from_secs(10);
const RETRY_PAUSE: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct Relay(HashMap<Process, Rc<RefCell<Link>>>);

#[derive(Default)]
struct Link {
    queue: VecDeque<Rc<Publication>>,
    bytes: usize,
    is_sending: bool,
    client: Option<NodeClient<Channel>>,
}

fn size(message: &Publication) -> usize {
    size_of::<Publication>() + message.channel.len() + message.payload.len()
}

impl Relay {
    pub fn retain(&mut self, topology: &Topology) {
        self.0.retain(|&process, _| topology.is_current(process));
    }

    /// Sends a message to the other nodes of the cluster, if there are any.
    pub fn send(&mut self, topology: &Topology, me: NodeId, message: Publication) {
        let message = Rc::new(message);
        for peer in topology.nodes.iter().filter(|peer| peer.id() != me) {
            let shared = self.0.entry(peer.process()).or_default();
            let mut link = shared.borrow_mut();
            if link.bytes < QUEUE_BYTES {
                link.bytes += size(&message);
                link.queue.push_back(Rc::clone(&message));
            }
            if !std::mem::replace(&mut link.is_sending, true) {
                spawn_local(send_queued(
                    Rc::clone(shared),
                    peer.identity.clone(),
                    topology.cluster_id,
                ));
            }
        }
    }
}

impl Link {
    fn take_batch(&mut self) -> Option<(Vec<Publication>, Option<NodeClient<Channel>>)> {
        let (mut batch, rest) = (Vec::new(), self.bytes.saturating_sub(BATCH_BYTES));
        while let Some(message) = self.queue.pop_front_if(|_| self.bytes > rest) {
            self.bytes -= size(&message);
            batch.push(Rc::unwrap_or_clone(message));
        }
        self.is_sending = !batch.is_empty();
        self.is_sending.then(|| (batch, self.client.take()))
    }
}

/// One batch at a time keeps the order. Delivery is at most once, so a failed batch is dropped.
async fn send_queued(link: Rc<RefCell<Link>>, peer: Identity, cluster_id: u64) {
    let take_batch = || link.borrow_mut().take_batch();
    while let Some((messages, client)) = take_batch() {
        let send = async {
            let mut client = match client {
                Some(client) => client,
                None => NodeClient::new(channel_to_node(&peer).await.ok()?),
            };
            client.relay(Publications { cluster_id, messages }).await.ok().map(|_| client)
        };
        match timeout(PATIENCE, send).await {
            Ok(Some(client)) => link.borrow_mut().client = Some(client),
            _ => {
                *link.borrow_mut() = Link { is_sending: true, ..Link::default() };
                sleep(RETRY_PAUSE).await;
            }
        }
    }
}
