//! The router's state, and the tasks that are no single connection's.

use std::cell::RefCell;
use std::future::poll_fn;
use std::net::SocketAddr;
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;
use foldhash::HashSet;
use slotmap::SlotMap;
use slotwise_topology::Topology;
use slotwise_transport::control::{Announcer, Companion, Follower, companion};
use slotwise_transport::net::descriptors::{self, Refusals};
use slotwise_transport::net::{Listener, Port, Socket};
use slotwise_wire::colocation::Colocation;
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio::task::{LocalSet, spawn_local};

use crate::buffer::READ_SIZE;
use crate::client::{Client, ClientKey, Clients};
use crate::drain::Drain;
use crate::nodes::Nodes;
use crate::scripts::Scripts;
use crate::{Options, discovery, prefixes, web};

/// How often links are checked for silence.
const TICK: Duration = Duration::from_millis(25);
/// How often clients are checked against the limits that take time to pass.
const CLIENT_TICK: Duration = Duration::from_millis(500);
/// The most connections that the kernel keeps for a listener.
const LONGEST_BACKLOG: usize = 4096;

pub type Shared = Rc<RefCell<Router>>;

pub struct Router {
    pub options: Rc<Options>,
    pub clients: Clients,
    /// Those to wake when the topology changes.
    pub awaiting_topology: HashSet<ClientKey>,
    pub nodes: Nodes,
    pub follower: Follower,
    /// Why the cluster will not tell this router its topology.
    pub refusal: discovery::Refusal,
    pub scripts: Scripts,
    /// What applies in a whole database.
    pub no_colocation: Colocation,
    /// The bytes that all clients hold.
    pub buffered: usize,
    /// What every socket is read into.
    pub scratch: Box<[u8]>,
    /// Once it has been told to stop.
    pub drain: Option<Drain>,
    pub stats: Stats,
    pub started: Instant,
    pub run_id: String,
}

#[derive(Default)]
pub struct Stats {
    pub connections: u64,
    pub rejected_connections: u64,
    pub commands: u64,
    pub resent: u64,
    pub in_doubt: u64,
    pub timed_out: u64,
    pub over_budget: u64,
}

/// Serves until `stop`, and then drains its clients. It keeps nothing that matters, so it may also
/// be dropped.
pub async fn run(mut options: Options, stop: impl Future<Output = ()>) -> anyhow::Result<()> {
    options.max_clients = descriptors::for_clients(options.max_clients);
    let (host, port) = &options.listen;
    let listener = TcpListener::bind(&options.listen)
        .await
        .with_context(|| format!("cannot listen on {host}:{port}"))?;
    let web_listener = match options.http_port {
        None => None,
        Some(port) => Some(
            TcpListener::bind((host.as_str(), port))
                .await
                .with_context(|| format!("cannot listen on {host}:{port}"))?,
        ),
    };
    slotwise_transport::systemd::notify_ready();
    tracing::info!("the router listens on {host}:{port}");
    let (options, follower) = (Rc::new(options), Follower::default());
    let ((suspect, suspects), refusal) = (mpsc::channel(1), discovery::Refusal::default());
    let router = Rc::new_cyclic(|router: &Weak<_>| {
        RefCell::new(Router {
            options: Rc::clone(&options),
            clients: SlotMap::default(),
            awaiting_topology: HashSet::default(),
            nodes: Nodes::new(router.clone(), Rc::clone(&options), suspect),
            follower: follower.clone(),
            refusal: refusal.clone(),
            scripts: Scripts::default(),
            no_colocation: Colocation::default(),
            buffered: 0,
            scratch: vec![0; READ_SIZE].into(),
            drain: None,
            stats: Stats::default(),
            started: Instant::now(),
            run_id: (0..40).map(|_| fastrand::digit(16)).collect(),
        })
    });
    let tasks = LocalSet::new();
    tasks.spawn_local(adopt_topologies(router.clone(), follower.clone()));
    tasks.spawn_local(prefixes::reconcile(Rc::clone(&options), follower.clone()));
    tasks.spawn_local(announce(router.clone()));
    tasks.spawn_local(discovery::run(options, follower, refusal, suspects));
    tasks.spawn_local(tick(router.clone()));
    tasks.spawn_local(tend_clients(router.clone()));
    if let Some(listener) = web_listener {
        tasks.spawn_local(web::serve(router.clone(), Listener::new(listener, Port::Web)));
    }
    let serve = async {
        accept(&router, Listener::new(listener, Port::Clients), stop).await;
        drain(&router).await;
    };
    tasks.run_until(serve).await;
    Ok(())
}

/// Lets `status` and the dashboard list this router.
async fn announce(router: Shared) {
    let (mut announcer, mut attached) = (Announcer::default(), router.borrow().follower.attached());
    while let Ok(group) =
        attached.wait_for(|it| !it.is_empty()).await.map(|it| Vec::from_iter(it.clone()))
    {
        let ((host, port), clients) =
            (router.borrow().options.listen.clone(), router.borrow().clients.len());
        let (subject, clients) = (format!("{host}:{port}"), Some(clients as u64));
        let kind = companion::Kind::Router.into();
        announcer
            .announce(&group, Companion { kind, subject, clients, ..Companion::default() })
            .await;
    }
}

async fn accept(router: &Shared, listener: Listener, stop: impl Future<Output = ()>) {
    let refusals = Refusals::default();
    let serve = |socket, peer| {
        let mut state = router.borrow_mut();
        state.stats.connections += 1;
        if state.clients.len() >= state.options.max_clients {
            state.stats.rejected_connections += 1;
            refusals.refuse(socket, Refusals::TOO_MANY_CLIENTS);
            return;
        }
        let (key, router) = (state.admit(socket, peer), router.clone());
        spawn_local(poll_fn(move |cx| router.borrow_mut().poll_client(key, cx)));
    };
    tokio::pin!(stop);
    loop {
        tokio::select! {
            (socket, peer) = listener.accept() => serve(socket, peer),
            () = &mut stop => break,
        }
    }
    // Closing the listener would reset the connections that wait in it.
    for socket in std::iter::from_fn(|| listener.accept_now().ok()).take(LONGEST_BACKLOG) {
        if let Ok(peer) = socket.tcp().and_then(|it| it.peer_addr()) {
            serve(socket, peer);
        }
    }
}

/// Returns once every client has gone, or at the timeout.
async fn drain(router: &Shared) {
    let options = Rc::clone(&router.borrow().options);
    let drain = Drain::start(options.drain_timeout);
    tracing::info!(clients = router.borrow().clients.len(), "draining");
    router.borrow_mut().drain = Some(drain);
    for client in router.borrow_mut().clients.values_mut().flatten() {
        client.tell_to_move(drain, options.successor.as_deref());
    }
    let departures = async {
        while !router.borrow().clients.is_empty() {
            router.borrow().clients.values().flatten().for_each(|it| it.waker.wake_by_ref());
            tokio::time::sleep(TICK).await;
        }
    };
    if tokio::time::timeout(options.drain_timeout, departures).await.is_err() {
        let clients = router.borrow().clients.len();
        tracing::warn!(clients, "closing the clients that did not finish within --drain-timeout");
    }
}

async fn adopt_topologies(router: Shared, follower: Follower) {
    let mut topologies = follower.topology();
    topologies.mark_changed();
    while topologies.changed().await.is_ok() {
        let topology = Arc::clone(&topologies.borrow_and_update());
        router.borrow_mut().adopt(topology);
    }
}

async fn tick(router: Shared) {
    loop {
        tokio::time::sleep(TICK).await;
        router.borrow_mut().nodes.check_links();
    }
}

async fn tend_clients(router: Shared) {
    loop {
        tokio::time::sleep(CLIENT_TICK).await;
        let Router { clients, nodes, stats, .. } = &mut *router.borrow_mut();
        clients.values_mut().flatten().for_each(|it| it.tend(&nodes.limits, nodes.now, stats));
    }
}

impl Router {
    /// Why there is no topology, unless there is one.
    pub fn obstacle(&self) -> Option<String> {
        let cause = self.refusal.borrow().clone().filter(|_| self.nodes.map.routes.is_empty())?;
        Some(format!("The cluster turns this router away: {cause}"))
    }

    fn admit(&mut self, socket: Socket, peer: SocketAddr) -> ClientKey {
        let (id, pool) = (self.stats.connections, self.nodes.pool(Default::default()));
        self.clients.insert_with_key(|key| {
            let mut client = Client::new(key, id, socket, peer, pool);
            client.reads_replicas = self.options.reads_replicas;
            Some(Box::new(client))
        })
    }

    fn adopt(&mut self, topology: Arc<Topology>) {
        let (before, is_first) = (self.nodes.map.databases, self.nodes.map.routes.is_empty());
        self.nodes.adopt(topology);
        let after = self.nodes.map.databases;
        if !is_first && after != before {
            let clients = self.clients.values_mut().flatten();
            let affected = clients.filter(|it| after.home(it.database) != before.home(it.database));
            affected.for_each(|client| client.close_if_bound_to_slots());
        }
        for key in self.awaiting_topology.drain() {
            if let Some(Some(client)) = self.clients.get(key) {
                client.waker.wake_by_ref();
            }
        }
    }

    /// Clients that hold nothing are served as usual; the others wait until they do.
    pub fn is_short_of_memory(&self) -> bool {
        self.buffered > self.options.budgets.total / 2
    }

    /// Closes the clients that hold the most until the rest fit. `CLIENT NO-EVICT` puts one last.
    pub fn enforce_total_budget(&mut self) {
        while self.buffered > self.options.budgets.total {
            let holders = self.clients.values_mut().flatten().filter(|client| client.counted > 0);
            let Some(client) = holders.max_by_key(|it| (!it.no_evict, it.counted)) else { return };
            self.buffered -= std::mem::take(&mut client.counted);
            client.close_over_budget("--total-buffer", &mut self.stats);
        }
    }
}
