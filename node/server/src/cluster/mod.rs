//! What makes a node part of a cluster.
//!
//! [`member`] decides what the node is to be, and `control` runs it on a thread of its own. The rest
//! is the engine thread's side: `duty` obeys it, `routing` decides which commands run here and which
//! replies may leave, and `migration` moves slots.

pub mod member;
pub mod migration;

mod changes;
mod commands;
mod control;
mod duty;
mod lease;
mod relay;
mod routed;
mod routing;
mod sentinel;
mod site;
mod state_file;
mod usage;
mod users;

use std::collections::HashMap;
use std::net::IpAddr;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use slotwise_topology::{Address, Process, Shard, Topology};
use slotwise_transport::control::Channel;
use slotwise_transport::control::errand::Kind;
use slotwise_wire::slot::Slot;
use tokio::sync::{Notify, mpsc};
use tokio::task::spawn_local;

pub(crate) use changes::hand_over;
pub(crate) use commands::handler;
pub(crate) use routed::{Routed, scan};
pub(crate) use routing::Passage;
pub(crate) use usage::SlotMeter;
pub(crate) use users::edit_users;

use crate::client::host_to_bind;
use crate::config::Config;
use crate::node::{Node, Shared};
use control::{Call, Control};
use member::{Duty, Orders};
use migration::View;
use site::Here;

/// The engine thread's knowledge of the cluster.
pub(crate) struct Cluster {
    /// The slots that this node serves with no more ado, given a lease.
    plain: Box<[bool; Slot::COUNT]>,
    /// As of the start of the running batch of commands.
    has_lease: bool,
    /// With `durability replicated`, the offset up to which replies may leave.
    safe_offset: u64,
    me: Process,
    topology: Arc<Topology>,
    /// Ours, as in `topology`.
    shard: Shard,
    duty: Duty,
    /// The serial of the orders that gave us `duty`.
    serial: u64,
    /// The cluster and epoch that the duty is for, unless that is to stand.
    term: Option<(u64, u64)>,
    has_started: bool,
    prefers_hostnames: bool,
    /// Of the topology's users, as far as they are applied.
    users_version: u64,
    control: Control,
    /// Wakes the tasks in [`until`].
    changed: Rc<Notify>,
    peers: HashMap<Address, Channel>,
    moves: migration::Moves,
    relay: relay::Relay,
}

impl Cluster {
    pub fn me(&self) -> Process {
        self.me
    }

    fn view(&self) -> View<'_> {
        View { me: self.me(), topology: &self.topology, shard: &self.shard, moves: &self.moves }
    }

    fn is_primary(&self) -> bool {
        self.shard.primary == self.me()
    }

    fn is_leading(&self) -> bool {
        matches!(self.duty, Duty::Lead { paused: false, .. })
    }

    /// With `durability replicated`, a write needs a replica to confirm it.
    fn lacks_replica(&self) -> bool {
        self.topology.settings.is_replicated() && self.shard.in_sync.is_empty()
    }

    /// Whether this node may change data and answer for it right now.
    fn is_serving(&self) -> bool {
        self.is_leading() && self.control.lease.is_valid()
    }

    /// Why this node neither serves nor could take over.
    pub fn obstacle(&self) -> Option<&'static str> {
        match self.is_primary() {
            true if self.topology.cluster_id == 0 && self.shard.slots.is_empty() => {
                Some("not in a cluster yet")
            }
            true => (!self.is_serving()).then_some("holding requests"),
            false => (!self.shard.trusts(self.me())).then_some("not in sync"),
        }
    }
}

impl Node {
    /// For code that runs only with `cluster-enabled yes`.
    fn cluster(&self) -> &Cluster {
        self.cluster.as_ref().expect("cluster mode is on")
    }

    fn cluster_mut(&mut self) -> &mut Cluster {
        self.cluster.as_mut().expect("cluster mode is on")
    }

    /// Lets every held client and waiting task look again.
    fn cluster_changed(&mut self) {
        self.clients.wake_held();
        if self.waiters.resume_postponed() {
            self.work.notify_one();
        }
        self.cluster().changed.notify_waiters();
    }
}

/// Takes up the node's identity and starts its tasks. It serves no key until it is ordered to.
pub(crate) fn start(node: &Shared) -> anyhow::Result<()> {
    let (control, calls) = Control::start(options(&node.borrow().config)?)?;
    let Orders { me, topology, .. } = control.orders.borrow().clone();
    tracing::info!("this is cluster node {}", me.node);
    let prefers_hostnames = node.borrow().config.cluster_preferred_endpoint_type;
    node.borrow_mut().replication.process = Some(me);
    node.borrow_mut().cluster = Some(Cluster {
        plain: Box::new([false; _]),
        has_lease: false,
        safe_offset: 0,
        shard: topology.shard_of(me.node).cloned().unwrap_or_default(),
        me,
        topology,
        duty: Duty::Stand,
        serial: 0,
        term: None,
        has_started: false,
        prefers_hostnames,
        users_version: 0,
        control: control.clone(),
        changed: Rc::default(),
        peers: HashMap::new(),
        moves: migration::Moves::default(),
        relay: relay::Relay::default(),
    });
    node.borrow_mut().refresh_users();
    spawn_local(duty::run(node.clone(), control));
    spawn_local(duty::watch_replicas(node.clone()));
    spawn_local(answer_calls(node.clone(), calls));
    Ok(())
}

fn options(config: &Config) -> anyhow::Result<control::Options> {
    let names = config.coordinators.split([',', ' ']).filter(|name| !name.is_empty());
    let coordinators: Vec<Address> =
        names.map(str::parse).collect::<Result<_, _>>().context("coordinators")?;
    ensure!(config.replicaof.is_none(), "replicaof is not allowed in cluster mode");
    let bind = host_to_bind(config.bind.first().map_or("*", String::as_str));
    let control_port = match config.cluster_port {
        0 => Address::new(bind, config.main_port()).context("set cluster-port")?.control().1,
        port => port,
    };
    // To clients, an empty host means the one that they are talking to.
    let is_wildcard = bind.parse().is_ok_and(|ip: IpAddr| ip.is_unspecified());
    let host = match config.cluster_announce_ip.as_str() {
        "" if !is_wildcard => bind,
        announced => announced,
    };
    ensure!(
        !host.is_empty() || coordinators.is_empty(),
        "a node that binds every interface needs cluster-announce-ip, so that others can reach it"
    );
    ensure!(
        host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_:%".contains(&byte)),
        "cluster-announce-ip must be an IP address or a host name, not {host:?}"
    );
    let is_name = |c: char| c.is_ascii_alphanumeric() || "-._".contains(c);
    for (option, name) in [
        ("cluster-announce-hostname", &config.cluster_announce_hostname),
        ("availability-zone", &config.availability_zone),
    ] {
        ensure!(
            name.chars().all(is_name),
            "{option} may have only letters, digits, hyphens, underscores and dots"
        );
    }
    let given = |text: &String| Some(text.clone()).filter(|text| !text.is_empty());
    let announced = |port, bound| u32::from(if port == 0 { bound } else { port });
    Ok(control::Options {
        bind: (bind.into(), control_port),
        announced: Address {
            host: host.into(),
            port: announced(config.cluster_announce_port, config.main_port()),
            control_port: announced(config.cluster_announce_bus_port, control_port),
        },
        hostname: given(&config.cluster_announce_hostname),
        zone: given(&config.availability_zone),
        coordinators,
        state_file: Path::new(&config.dir).join(&config.cluster_config_file),
        stall_timeout: Duration::from_secs(config.stall_timeout),
    })
}

async fn answer_calls(node: Shared, mut calls: mpsc::Receiver<Call>) {
    while let Some(call) = calls.recv().await {
        let node = node.clone();
        spawn_local(async move {
            match call {
                Call::Migrate(errand, answer) => {
                    let moves_slots =
                        matches!(errand.kind, Some(Kind::Claim(_) | Kind::Release(_)));
                    let outcome = migration::answer(&Here(node.clone()), errand).await;
                    let topology = || Topology::clone(&node.borrow().cluster().topology);
                    answer.send(outcome.map(|()| moves_slots.then(topology))).ok();
                }
                Call::Weigh(weighing, answer) => {
                    answer.send(Ok(usage::weigh(&node, weighing).await)).ok();
                }
                Call::Publish(messages, answer) => {
                    node.borrow_mut().deliver_relayed(&messages);
                    answer.send(Ok(())).ok();
                }
            }
        });
    }
}

/// Waits until `look` finds something. It looks again whenever the topology, the duty, the lease or
/// a replica's offset has changed, and otherwise ten times a second.
async fn until<T>(node: &Shared, mut look: impl FnMut(&mut Node) -> Option<T>) -> T {
    let changed = Rc::clone(&node.borrow().cluster().changed);
    loop {
        if let Some(found) = look(&mut node.borrow_mut()) {
            return found;
        }
        changed.notified().await;
    }
}
