//! Changing the options of a running node.

use slotwise_topology::LastingOption;

use super::{Handle, Node};
use crate::config::Config;

/// An option, and why it cannot have its new value.
pub struct Rejection(pub String, pub String);

/// Takes the process from one configuration to the next, or leaves it as it was.
pub type ReconfigureProcess = Box<dyn FnMut(&Config, &Config) -> Result<(), Rejection>>;

impl Handle {
    pub fn on_reconfigure(&self, reconfigure: ReconfigureProcess) {
        self.with(|node| node.reconfigure_process = Some(reconfigure));
    }
}

pub fn allow_clients(node: &Node, new: &Config) -> Result<(), Rejection> {
    node.platform.system.allow_clients(new.maxclients, new.io_threads).map_err(|allowed| {
        match new.io_threads > node.config.io_threads {
            true => Rejection(
                "io-threads".into(),
                format!("`ulimit -n` then allows maxclients {allowed}"),
            ),
            false => Rejection("maxclients".into(), format!("`ulimit -n` allows {allowed}")),
        }
    })
}

/// All of `new` takes effect, or none.
pub fn reconfigure(node: &mut Node, new: Config) -> Result<(), Rejection> {
    allow_clients(node, &new)?;
    if let Some(reconfigure) = &mut node.reconfigure_process {
        reconfigure(&node.config, &new)?;
    }
    let old = std::mem::replace(&mut node.config, new);
    if old.appendonly != node.config.appendonly && node.loading.is_none() {
        node.switch_aof();
    }
    node.apply_config();
    node.sessions.wake_held();
    Ok(())
}

/// Takes up the topology's lasting settings that have changed.
pub fn refresh_options(node: &mut Node) {
    let topology = node.cluster().topology().clone();
    for name in node.config.outdated_by(&topology.options) {
        if let Err(problem) = take_lasting(node, &name, &topology.options) {
            tracing::error!("the cluster's setting of {name} does not hold here: {problem}");
        }
    }
}

pub fn take_lasting(node: &mut Node, name: &str, all: &[LastingOption]) -> Result<(), String> {
    let mut new = node.config.clone();
    let outcome = new
        .take_lasting(name, all)
        .and_then(|()| reconfigure(node, new.clone()).map_err(|Rejection(_, problem)| problem));
    if outcome.is_err() {
        // It counts as taken up, and as a value in which this node differs.
        *new = (*node.config).clone();
        node.config = new;
    }
    outcome
}
