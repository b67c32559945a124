//! The control plane as the core asks for it.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::{Arc, Mutex, PoisonError};

use slotwise_core::Failure;
use slotwise_core::member::{Observation, Orders};
use slotwise_core::platform::{Control, Task, Vitals, first_of};
use slotwise_topology::{Address, Change, Position, Topology};
use slotwise_transport::control::node_client::NodeClient;
use slotwise_transport::control::{
    CallStream, Channel, Empty, Enlistment, MoveRequest, NodeState, Publication, Update, Verdict,
    channel,
};
use tokio::sync::watch;
use tonic::{Response, Status};

use super::mailbox::Mailbox;
use super::relay::Relay;
use super::state_file::StateFile;
use super::status::failure_of;

pub struct Plane {
    mailbox: Mailbox,
    file: Arc<Mutex<StateFile>>,
    /// Remembers which orders have been taken.
    orders: RefCell<watch::Receiver<Orders>>,
    peers: Rc<RefCell<HashMap<Address, Peer>>>,
    relay: RefCell<Relay>,
}

/// The way to another primary, for moving slots.
#[derive(Clone)]
struct Peer {
    client: NodeClient<Channel>,
    requests: CallStream<MoveRequest, Update>,
}

impl Peer {
    fn new(channel: Channel) -> Peer {
        Peer { client: NodeClient::new(channel), requests: CallStream::default() }
    }

    async fn call(mut self, request: MoveRequest) -> Result<Update, Status> {
        match self.requests.call(&request, |stream| self.client.migrate_each(stream)).await {
            Some(answer) => answer,
            None => self.client.migrate(request).await.map(Response::into_inner),
        }
    }
}

impl Plane {
    pub fn new(mailbox: Mailbox, file: Arc<Mutex<StateFile>>) -> Plane {
        Plane {
            orders: mailbox.orders.clone().into(),
            mailbox,
            file,
            peers: Rc::default(),
            relay: RefCell::default(),
        }
    }

    fn ask<T>(&self, ask: impl AsyncFnOnce(Mailbox) -> T + 'static) -> Task<T> {
        let mailbox = self.mailbox.clone();
        Box::pin(async move { ask(mailbox).await })
    }
}

async fn dial(address: &Address) -> Result<Channel, Failure> {
    channel(address).await.map_err(|_| Failure::unavailable(format!("cannot reach {address}")))
}

fn unavailable(error: anyhow::Error) -> Failure {
    Failure::unavailable(format!("{error:#}"))
}

impl Control for Plane {
    fn orders(&self) -> Orders {
        let mut orders = self.orders.borrow_mut();
        let orders = orders.borrow_and_update();
        if orders.has_changed() {
            let is_member =
                |address: &_| orders.topology.nodes.iter().any(|it| it.address() == address);
            self.peers.borrow_mut().retain(|address, _| is_member(address));
            self.relay.borrow_mut().retain(&orders.topology);
        }
        orders.clone()
    }

    fn changed(&self) -> Task {
        let (mut orders, lease) = (self.orders.borrow().clone(), self.mailbox.lease.clone());
        Box::pin(async move {
            first_of(async { drop(orders.changed().await) }, lease.regained.notified()).await
        })
    }

    fn has_lease(&self) -> bool {
        self.mailbox.lease.is_valid()
    }

    fn observe(&self, observation: Observation, vitals: Vitals) -> Task {
        self.ask(async |mailbox| mailbox.observe(observation, vitals).await)
    }

    fn learn(&self, topology: Topology) -> Task {
        self.ask(async |mailbox| mailbox.learn(topology).await)
    }

    fn propose(&self, change: Change) -> Task<Result<Verdict, Failure>> {
        self.ask(async |mailbox| {
            mailbox.propose(change).await.map_err(|it| Failure::unavailable(it.to_string()))
        })
    }

    fn call(
        &self,
        node: &Address,
        request: MoveRequest,
    ) -> Task<Result<Option<Topology>, Failure>> {
        let (address, peers) = (node.clone(), self.peers.clone());
        Box::pin(async move {
            let known = peers.borrow().get(&address).cloned();
            let peer = match known {
                Some(peer) => peer,
                None => Peer::new(dial(&address).await?),
            };
            peers.borrow_mut().insert(address.clone(), peer.clone());
            let answer = peer.call(request).await;
            // The name may have led to another node, so it is resolved again.
            let answer = answer.inspect_err(|_| drop(peers.borrow_mut().remove(&address)));
            Ok(answer.map_err(failure_of)?.topology)
        })
    }

    fn relay(&self, topology: &Topology, message: Publication) {
        let me = self.mailbox.orders.borrow().me.node;
        self.relay.borrow_mut().send(topology, me, message);
    }

    fn describe(&self, node: &Address) -> Task<Option<NodeState>> {
        let address = node.clone();
        Box::pin(async move {
            Some(
                NodeClient::new(dial(&address).await.ok()?)
                    .describe(Empty {})
                    .await
                    .ok()?
                    .into_inner(),
            )
        })
    }

    fn has_coordinators(&self) -> bool {
        self.mailbox.require_coordinators().is_ok()
    }

    fn enlist(
        &self,
        node: Option<&Address>,
        enlistment: Enlistment,
    ) -> Task<Result<Topology, Failure>> {
        let address = node.cloned();
        self.ask(async move |mailbox| {
            let Some(address) = address else {
                return mailbox.enlist(enlistment).await.map_err(failure_of);
            };
            let update = NodeClient::new(dial(&address).await?)
                .enlist(enlistment)
                .await
                .map_err(failure_of)?;
            Ok(update.into_inner().topology.unwrap_or_default())
        })
    }

    fn start_afresh(&self) -> Task<Result<(), Failure>> {
        self.ask(async |mailbox| mailbox.start_afresh().await.map_err(unavailable))
    }

    fn save(&self) -> Task<Result<(), Failure>> {
        self.ask(async |mailbox| mailbox.save().await.map_err(unavailable))
    }

    fn record_stop(&self, position: Position) {
        let topology = Arc::clone(&self.mailbox.orders.borrow().topology);
        let mut file = self.file.lock().unwrap_or_else(PoisonError::into_inner);
        if let Err(error) = file.save_stop(&topology, position) {
            tracing::warn!("cannot write the node's state file: {error}");
        }
    }
}
