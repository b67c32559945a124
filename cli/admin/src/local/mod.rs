//! A cluster of real processes on this machine.

mod child;
pub mod fault_socket;
mod faults;

use std::net::TcpListener;
use std::path::Path;

use anyhow::{Context, bail};
use nix::sys::signal::Signal;
use slotwise_topology::{Address, Node};
use slotwise_transport::net::Partition;

pub use child::{Child, NODE_OPTIONS, PARTITION, SUPERVISED};
pub use faults::{Action, Faults};

use crate::cluster::{Cluster, POLL_INTERVAL, describe_node};
use crate::credentials;
use crate::formation::{self, Policy};

pub const LOOPBACK: &str = "127.0.0.1";

/// Where one process listens, and how it and the others reach each other. The two differ when
/// something forwards the traffic.
#[derive(Clone)]
pub struct Place {
    pub bound: Address,
    pub announced: Address,
    /// The coordinators, as this process is to reach them.
    pub coordinators: Vec<Address>,
}

pub struct Layout {
    /// The first `shards` are the first primaries; node `i` is in shard `i % shards + 1`.
    pub nodes: Vec<Place>,
    pub coordinators: Vec<Place>,
    /// On the first node's host. It reaches the coordinators as that node does.
    pub router_port: Option<u16>,
    /// A wildcard address on which to listen, instead of each place's own host.
    pub interface: Option<String>,
    /// Redis's protected mode, for every process.
    pub is_protected: bool,
    pub shards: usize,
    /// More arguments for every `slotwise node`.
    pub node_options: Vec<String>,
}

impl Layout {
    pub const COORDINATORS: u16 = 3;
    /// The distance from the first node's port to the first coordinator's.
    pub const COORDINATOR_OFFSET: u16 = 100;

    /// Nodes on consecutive ports of the loopback interface, reaching each other directly.
    pub fn consecutive(port: u16, shards: u16, replicas: u16) -> anyhow::Result<Layout> {
        let addresses = |first: u16, count: u16| -> Result<Vec<_>, _> {
            (0..count).map(|index| Address::new(LOOPBACK, first.saturating_add(index))).collect()
        };
        let coordinators =
            addresses(port.saturating_add(Self::COORDINATOR_OFFSET), Self::COORDINATORS)?;
        let place = |address: &Address| Place {
            bound: address.clone(),
            announced: address.clone(),
            coordinators: coordinators.clone(),
        };
        Ok(Layout {
            nodes: addresses(port, shards * (replicas + 1))?.iter().map(place).collect(),
            coordinators: coordinators.iter().map(place).collect(),
            router_port: None,
            interface: None,
            is_protected: true,
            shards: shards.into(),
            node_options: Vec::new(),
        })
    }

    /// The options that say where a process at this place listens, and for whom.
    fn listening(&self, place: &Place) -> String {
        let interface = self.interface.as_ref().unwrap_or(&place.bound.host);
        let unprotected = if self.is_protected { "" } else { " --protected-mode no" };
        format!("--bind {interface}{unprotected}")
    }

    pub fn require_free_ports(&self) -> anyhow::Result<()> {
        let all = self.nodes.iter().chain(&self.coordinators);
        let resp = all.clone().map(|place| (&place.bound.host, place.bound.port as u16));
        let control = all.map(|place| (&place.bound.host, place.bound.control().1));
        let router = self.router_port.map(|port| (&self.nodes[0].bound.host, port));
        for (host, port) in resp.chain(control).chain(router) {
            let host = self.interface.as_ref().unwrap_or(host);
            TcpListener::bind((host.as_str(), port))
                .with_context(|| format!("cannot listen on {host}:{port}"))?;
        }
        Ok(())
    }
}

pub struct LocalCluster {
    pub layout: Layout,
    /// In the order of the layout.
    pub nodes: Vec<Child>,
    pub coordinators: Vec<Child>,
    pub router: Option<Child>,
}

impl LocalCluster {
    /// Starts nothing yet.
    pub fn new(layout: Layout, directory: &Path) -> Self {
        credentials::ensure_secret();
        let peers = |place: &Place| {
            Vec::from_iter(place.coordinators.iter().map(Address::in_full)).join(",")
        };
        let words = |line: String| line.split(' ').map(String::from).collect::<Vec<_>>();
        let node = |(number, place): (usize, &Place)| {
            let Place { bound, announced, .. } = place;
            let arguments = words(format!(
                "node --cluster-enabled yes --coordinators {} {} --port {} --cluster-port {} \
                 --cluster-announce-ip {} --cluster-announce-port {} --cluster-announce-bus-port {}",
                peers(place),
                layout.listening(place),
                bound.port,
                bound.control_port,
                announced.host,
                announced.port,
                announced.control_port,
            ));
            Child::new(
                format!("node {announced}"),
                directory.join(format!("node-{number}")),
                arguments,
            )
            .with_node_options(
                [credentials::tls_options(bound.port), layout.node_options.clone()].concat(),
            )
        };
        let coordinator = |(member, place): (usize, &Place)| {
            let (listening, (_, port)) = (layout.listening(place), place.bound.control());
            let peers = peers(place);
            let line = format!(
                "coordinator --member {member} --peers {peers} {listening} --control-port {port} \
                 --port {}",
                place.bound.port
            );
            let name = format!("coordinator {}", place.announced);
            Child::new(name, directory.join(format!("coordinator-{member}")), words(line))
        };
        let nodes = (1..).zip(&layout.nodes).map(node).collect();
        let coordinators = (1..).zip(&layout.coordinators).map(coordinator).collect();
        let router = layout.router_port.map(|port| {
            let (host, peers) = (&layout.nodes[0].bound.host, peers(&layout.nodes[0]));
            let listening = layout.listening(&layout.nodes[0]);
            // Ctrl-C should not have to wait for a client.
            let line = format!(
                "router {listening} --port {port} --coordinators {peers} --drain-timeout 1s"
            );
            Child::new(format!("router {host}:{port}"), directory.join("router"), words(line))
        });
        LocalCluster { layout, nodes, coordinators, router }
    }

    pub fn children(&mut self) -> impl Iterator<Item = &mut Child> {
        self.coordinators.iter_mut().chain(&mut self.nodes).chain(&mut self.router)
    }

    /// Starts every process and returns once the cluster is whole. Call [`Self::stop`] afterwards
    /// whatever the outcome.
    pub async fn start(&mut self, policy: Policy) -> anyhow::Result<Cluster> {
        self.children().try_for_each(Child::start)?;
        let nodes: Vec<_> = self.layout.nodes.iter().map(|place| place.bound.clone()).collect();
        let (shards, coordinators) = (self.layout.shards, self.layout.coordinators.clone());
        let router = self.layout.router_port.map(|port| (nodes[0].host.clone(), port));
        let announced: Vec<_> = self.layout.nodes.iter().map(|it| it.announced.clone()).collect();
        let form = async {
            for address in nodes.iter().chain(coordinators.iter().map(|place| &place.bound)) {
                while slotwise_transport::control::is_refused(address).await {
                    tokio::time::sleep(POLL_INTERVAL).await;
                }
            }
            for address in &nodes {
                while describe_node(address.clone()).await.is_err() {
                    tokio::time::sleep(POLL_INTERVAL).await;
                }
            }
            let mut cluster =
                formation::form(&nodes, shards, policy, formation::IfShaped::OnlyConfigure).await?;
            // Nodes that were added by hand may be started later.
            let is_ours = |node: &Node| announced.contains(node.address());
            formation::await_ready_among(&mut cluster, is_ours).await;
            while let Some(router) = &router
                && tokio::net::TcpStream::connect(router).await.is_err()
            {
                tokio::time::sleep(POLL_INTERVAL).await;
            }
            Ok(cluster)
        };
        tokio::select! {
            cluster = form => cluster,
            failure = self.first_failure() => Err(failure),
        }
    }

    /// Returns when a process ends that nobody waits for.
    pub async fn first_failure(&mut self) -> anyhow::Error {
        loop {
            if let Some(child) = self.children().find_map(|child| child.take_exit().map(|_| child))
            {
                let (reason, log) = (child.last_log_line(), child.log());
                return anyhow::anyhow!("{} stopped: {reason} (see {})", child.name, log.display());
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }

    /// The router and the coordinators go first, so that nothing fails over. Then the primaries hold writes, drain to
    /// their replicas and save; then the replicas save.
    pub async fn stop(&mut self) -> anyhow::Result<()> {
        self.children().for_each(|child| child.signal(Signal::SIGCONT));
        stop_all(self.coordinators.iter_mut().chain(&mut self.router).collect()).await.ok();
        for node in &mut self.nodes {
            node.impose(Partition::default()).await.ok();
        }
        let (mut primaries, mut replicas) = (Vec::new(), Vec::new());
        for (child, place) in self.nodes.iter_mut().zip(&self.layout.nodes) {
            match describe_node(place.bound.clone()).await.is_ok_and(|state| state.serving) {
                true => primaries.push(child),
                false => replicas.push(child),
            }
        }
        stop_all(primaries).await.and(stop_all(replicas).await)
    }

    pub async fn kill(&mut self) {
        for child in self.children() {
            child.signal(Signal::SIGKILL);
            child.wait().await;
        }
    }
}

async fn stop_all(mut children: Vec<&mut Child>) -> anyhow::Result<()> {
    children.iter().for_each(|child| child.signal(Signal::SIGTERM));
    let mut failed = None;
    for child in &mut children {
        if child.wait().await.is_some_and(|status| status.code().is_some_and(|code| code != 0)) {
            failed = Some(child);
        }
    }
    match failed {
        Some(child) => bail!("{} did not stop cleanly: {}", child.name, child.last_log_line()),
        None => Ok(()),
    }
}
