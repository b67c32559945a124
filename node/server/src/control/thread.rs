//! The control thread: it runs the [`Member`] state machine and all of the node's gRPC services,
//! so that a slow command on the node's thread is never taken for a dead node.

use std::net::TcpListener;
use std::sync::Arc;

use anyhow::Context;
use slotwise_core::member::{Member, Orders};
use slotwise_topology::{Identity, Topology};
use slotwise_transport::control::{self, Coordinators};
use tokio::sync::{mpsc, watch};

use super::calls::Call;
use super::driver::Driver;
use super::enlistment::lone_topology;
use super::lease;
use super::mailbox::Mailbox;
use super::options::Options;
use super::service::Service;
use super::state_file::StateFile;

const INPUT_CAPACITY: usize = 1024;
const CALL_CAPACITY: usize = 16;

/// Also returns the topology that the node had stored.
pub fn spawn(options: Options) -> anyhow::Result<(Mailbox, mpsc::Receiver<Call>, Arc<Topology>)> {
    let Options { bind, announced, hostname, zone, coordinators, state_file, .. } = options;
    // Bound before the new incarnation exists: a refusal must always mean that it is dead.
    let listener = TcpListener::bind(&bind).with_context(|| {
        format!("cannot listen on {}:{} for gRPC; cluster-port sets another port", bind.0, bind.1)
    })?;
    listener.set_nonblocking(true)?;
    let (file, mut topology) = StateFile::open(&state_file)
        .with_context(|| format!("cannot use the node's state file {}", state_file.display()))?;
    let cluster_databases = Some(options.cluster_databases).filter(|&count| count > 1);
    let identity = Identity {
        zone,
        hostname,
        prefers_hostname: options.prefers_hostname.then_some(true),
        cluster_databases,
        ..Identity::of_this_program(file.process, announced)
    };
    if topology.cluster_id == 0 {
        topology = lone_topology(&identity, &topology)?;
    }
    anyhow::ensure!(
        topology.cluster_id == 0 || !coordinators.is_empty(),
        "this node is a member of cluster {:016x}, so it needs --coordinators",
        topology.cluster_id
    );
    let me = identity.process;
    let stored = Arc::new(topology.clone());
    let first = Orders { me, topology: stored.clone(), ..Orders::default() };
    let group = watch::Sender::new(Arc::new(Coordinators::new(coordinators)));
    let (orders, (inputs, received)) = (watch::Sender::new(first), mpsc::channel(INPUT_CAPACITY));
    let mailbox = Mailbox::new(orders.subscribe(), inputs, group.subscribe());
    let member = Member::new(identity.clone(), topology, options.stall_timeout, lease::now());
    let (calls, engine_calls) = mpsc::channel(CALL_CAPACITY);
    let routes = Service { mailbox: mailbox.clone(), calls }.routes();
    let driver = Driver::new(member, identity, file, orders, group, mailbox.clone());

    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let listener = {
        let _context = runtime.enter();
        tokio::net::TcpListener::from_std(listener)?
    };
    std::thread::Builder::new().name("control".into()).spawn(move || {
        runtime.spawn(control::serve(listener, routes));
        runtime.block_on(driver.run(received));
    })?;
    Ok((mailbox, engine_calls, stored))
}
