//! The Sentinel API on a coordinator's RESP port, with each shard as a service.

mod connection;
mod events;
mod queries;
mod records;

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use slotwise_proto::control::{Coordinators, Follower};
use slotwise_proto::net::{Listener, Port};
use slotwise_proto::security::{self, Denial};
use slotwise_proto::topology::{Address, Topology};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpListener;
use tokio::sync::{Semaphore, broadcast, watch};
use tokio::time::{sleep, timeout};

use crate::machine::MemberId;
use connection::Connection;
use events::Event;

const MOST_CLIENTS: usize = 10_000;
/// A subscriber that falls this many changes of the topology behind is closed.
const EVENT_BACKLOG: usize = 1024;
const REFUSAL_PAUSE: Duration = Duration::from_secs(5);

struct Sentinel {
    own: Address,
    /// The whole group, this member included.
    coordinators: Coordinators,
    topology: watch::Receiver<Arc<Topology>>,
    /// The other members that we hear from.
    attached: watch::Receiver<HashSet<Address>>,
    events: broadcast::Sender<Arc<[Event]>>,
    seats: Arc<Semaphore>,
    started: Instant,
}

impl Sentinel {
    fn topology(&self) -> Arc<Topology> {
        Arc::clone(&self.topology.borrow())
    }

    fn peers(&self) -> impl Iterator<Item = &Address> {
        self.coordinators.addresses().iter().filter(|&address| *address != self.own)
    }

    fn quorum(&self) -> usize {
        self.coordinators.addresses().len() / 2 + 1
    }
}

/// Serves for ever. `applied` is this member's own topology.
pub async fn serve(
    listener: TcpListener,
    group: Vec<Address>,
    member: MemberId,
    applied: watch::Receiver<Arc<Topology>>,
) {
    let follower = Follower::default();
    let sentinel = Arc::new(Sentinel {
        own: group[member as usize - 1].clone(),
        coordinators: Coordinators::new(group),
        topology: follower.topology(),
        attached: follower.attached(),
        events: broadcast::Sender::new(EVENT_BACKLOG),
        seats: Arc::new(Semaphore::new(MOST_CLIENTS)),
        started: Instant::now(),
    });
    // A Raft follower applies changes late, and a client asks as soon as a node has closed on it.
    for peer in sentinel.peers() {
        tokio::spawn(follow_peer(follower.clone(), peer.clone()));
    }
    let listener = Listener::new(listener, Port::Clients);
    tokio::join!(
        follow_self(follower, applied),
        events::publish(&sentinel),
        accept(listener, &sentinel)
    );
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
    for id in 1.. {
        let (mut socket, peer) = listener.accept().await;
        let (seat, sentinel) =
            (Arc::clone(&sentinel.seats).try_acquire_owned(), Arc::clone(sentinel));
        tokio::spawn(async move {
            let refusal = match (&seat, security::current().admit(peer.ip(), None)) {
                (Err(_), _) => "-ERR max number of clients reached\r\n".into(),
                (_, Err(denial @ Denial::Stranger)) => format!("-DENIED {denial}\r\n"),
                (_, admission) => {
                    return Connection::new(sentinel, id, admission.is_ok()).serve(socket).await;
                }
            };
            timeout(REFUSAL_PAUSE, socket.write_all(refusal.as_bytes())).await?
        });
    }
}
