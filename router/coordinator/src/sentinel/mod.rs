//! The Sentinel API on a coordinator's RESP port, with each shard as a service.

mod clients;
mod connection;
mod events;
mod queries;
mod records;
mod services;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use slotwise_topology::{Address, Topology};
use slotwise_transport::control::{Coordinators, Follower};
use slotwise_transport::net::descriptors::{self, Refusals};
use slotwise_transport::net::{Listener, Port};
use slotwise_transport::security::{self, Denial};
use tokio::net::TcpListener;
use tokio::sync::{Semaphore, broadcast, watch};
use tokio::time::sleep;

use clients::{Client, Clients};
use connection::Connection;
use events::Event;

const MOST_CLIENTS: usize = 10_000;
/// A subscriber that falls this many changes of the topology behind is closed.
const EVENT_BACKLOG: usize = 1024;
const REFUSAL_PAUSE: Duration = Duration::from_secs(5);

struct Sentinel {
    own: Address,
    founders: Vec<Address>,
    topology: watch::Receiver<Arc<Topology>>,
    /// The other members that we hear from.
    attached: watch::Receiver<HashSet<Address>>,
    events: broadcast::Sender<Arc<[Event]>>,
    clients: Clients,
    max_clients: usize,
    client_permits: Arc<Semaphore>,
    started: Instant,
}

impl Sentinel {
    fn topology(&self) -> Arc<Topology> {
        Arc::clone(&self.topology.borrow())
    }

    /// The whole group, this member included.
    fn group(&self) -> Vec<Address> {
        self.topology.borrow().coordinator_addresses(&self.founders)
    }

    fn coordinators(&self) -> Coordinators {
        Coordinators::new(self.group())
    }

    fn peers(&self) -> impl Iterator<Item = Address> {
        self.group().into_iter().filter(|address| *address != self.own)
    }

    fn quorum(&self) -> usize {
        self.group().len() / 2 + 1
    }
}

/// Serves for ever. `applied` is this member's own topology.
pub async fn serve(
    listener: TcpListener,
    own: Address,
    founders: Vec<Address>,
    applied: watch::Receiver<Arc<Topology>>,
) {
    let (follower, max_clients) = (Follower::default(), descriptors::for_clients(MOST_CLIENTS));
    let sentinel = Arc::new(Sentinel {
        own,
        founders,
        topology: follower.topology(),
        attached: follower.attached(),
        events: broadcast::Sender::new(EVENT_BACKLOG),
        clients: Clients::default(),
        max_clients,
        client_permits: Arc::new(Semaphore::new(max_clients)),
        started: Instant::now(),
    });
    let listener = Listener::new(listener, Port::Clients);
    tokio::join!(
        follow_peers(follower.clone(), &sentinel),
        follow_self(follower, applied),
        events::publish(&sentinel),
        accept(listener, &sentinel)
    );
}

/// A Raft follower applies changes late, and a client asks as soon as a node has closed on it.
async fn follow_peers(follower: Follower, sentinel: &Sentinel) {
    let (mut topology, mut following) = (follower.topology(), HashMap::new());
    topology.mark_changed();
    while topology.changed().await.is_ok() {
        let peers: Vec<_> = sentinel.peers().collect();
        for (peer, task) in following.extract_if(|peer, _| !peers.contains(peer)) {
            tokio::task::JoinHandle::abort(&task);
            follower.forget(&peer);
        }
        for peer in peers {
            let follow = |peer: &Address| tokio::spawn(follow_peer(follower.clone(), peer.clone()));
            following.entry(peer).or_insert_with_key(follow);
        }
    }
}

async fn follow_peer(follower: Follower, peer: Address) {
    loop {
        follower.follow(&peer).await;
        sleep(REFUSAL_PAUSE).await;
    }
}

async fn follow_self(follower: Follower, mut applied: watch::Receiver<Arc<Topology>>) {
    applied.mark_changed();
    while applied.changed().await.is_ok() {
        follower.offer(Arc::clone(&applied.borrow_and_update()));
    }
}

async fn accept(listener: Listener, sentinel: &Arc<Sentinel>) {
    let refusals = Refusals::default();
    for id in 1.. {
        let (socket, peer) = listener.accept().await;
        let permit = Arc::clone(&sentinel.client_permits).try_acquire_owned();
        match (permit, security::current().admit(peer.ip(), None)) {
            (Err(_), _) => refusals.refuse(socket, Refusals::TOO_MANY_CLIENTS),
            (_, Err(denial @ Denial::NotLocal)) => {
                refusals.refuse(socket, &format!("DENIED {denial}"))
            }
            (Ok(permit), admission) => {
                let client = Client::new(id, peer);
                let connection = Connection::new(Arc::clone(sentinel), client, admission.is_ok());
                tokio::spawn(async move {
                    let _permit = permit;
                    connection.serve(socket).await
                });
            }
        }
    }
}
