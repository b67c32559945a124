//! The control thread: it runs the [`Member`] state machine and all of the node's gRPC services,
//! so that a slow command on the node's thread is never taken for a dead node.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Context;
use slotwise_core::config::Config;
use slotwise_core::member::{Member, Orders};
use slotwise_topology::{Identity, Process};
use slotwise_transport::control::{self, Coordinators};
use tokio::sync::{mpsc, watch};

use super::calls::Call;
use super::driver::Driver;
use super::enlistment::lone_topology;
use super::lease;
use super::mailbox::Mailbox;
use super::options;
use super::plane::Plane;
use super::service::Service;
use super::state_file::StateFile;
use crate::clients::bind_all;

const INPUT_CAPACITY: usize = 1024;
const CALL_CAPACITY: usize = 16;

/// `config` gets the lasting settings that the node last ran with, which say where its newest data is.
pub fn spawn(config: &mut Config) -> anyhow::Result<(Plane, Mailbox, mpsc::Receiver<Call>)> {
    let coordinators = options::coordinators(config)?;
    let state_file = config.path(&config.cluster_config_file);
    // A mistake in the options must leave no file behind.
    options::identity(config, Process::default())?;
    // Bound before the new incarnation exists: a refusal must always mean that it is dead.
    let listeners = bind_all(config, options::control_port(config)?)
        .context("cannot listen for gRPC; cluster-port sets another port")?;
    let (file, mut topology) = StateFile::open(&state_file)
        .with_context(|| format!("cannot use the node's state file {}", state_file.display()))?;
    for name in config.outdated_by(&topology.options) {
        if let Err(problem) = config.take_lasting(&name, &topology.options) {
            tracing::error!("the cluster's setting of {name} does not hold here: {problem}");
        }
    }
    let identity =
        Identity { clean_stop: file.last_stop, ..options::identity(config, file.process)? };
    let file = Arc::new(Mutex::new(file));
    if topology.cluster_id == 0 {
        topology = lone_topology(&identity, &topology)?;
    }
    anyhow::ensure!(
        topology.cluster_id == 0 || !coordinators.is_empty(),
        "this node is a member of cluster {:016x}, so it needs --coordinators",
        topology.cluster_id
    );
    let me = identity.process;
    let first = Orders { me, topology: Arc::new(topology.clone()), ..Orders::default() };
    let group = watch::Sender::new(Arc::new(Coordinators::new(coordinators)));
    let (orders, (inputs, received)) = (watch::Sender::new(first), mpsc::channel(INPUT_CAPACITY));
    let mailbox = Mailbox::new(orders.subscribe(), inputs, group.subscribe());
    let stall_timeout = Duration::from_secs(config.stall_timeout);
    let member = Member::new(identity.clone(), topology, stall_timeout, lease::now());
    let (calls, engine_calls) = mpsc::channel(CALL_CAPACITY);
    let routes = Service { mailbox: mailbox.clone(), calls }.routes();
    let plane = Plane::new(mailbox.clone(), Arc::clone(&file));
    let driver = Driver::new(member, identity, file, orders, group, mailbox.clone());

    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    for listener in listeners {
        let _context = runtime.enter();
        runtime.spawn(control::serve(listener.try_into()?, routes.clone()));
    }
    std::thread::Builder::new().name("control".into()).spawn(move || {
        runtime.block_on(driver.run(received));
    })?;
    Ok((plane, mailbox, engine_calls))
}
