//! Changing the options of a running node.

use std::rc::Rc;

use slotwise_topology::LastingOption;

use super::{Handle, Node};
use crate::config::Config;

/// An option, and why it cannot have its new value.
pub struct Rejection(pub &'static str, pub String);

/// Takes the process from one configuration to the next, or leaves it as it was.
pub type ReconfigureProcess = Rc<dyn Fn(&Config, &Config) -> Result<(), Rejection>>;

impl Handle {
    pub fn on_reconfigure(&self, reconfigure: ReconfigureProcess) {
        self.with(|node| node.reconfigure_process = Some(reconfigure));
    }
}

impl Node {
    /// All of `new` takes effect, or none.
    pub(super) fn reconfigure(&mut self, new: Config) -> Result<(), Rejection> {
        self.platform.system.allow_clients(new.maxclients, new.io_threads).map_err(|allowed| {
            match new.io_threads > self.config.io_threads {
                true => {
                    Rejection("io-threads", format!("`ulimit -n` then allows maxclients {allowed}"))
                }
                false => Rejection("maxclients", format!("`ulimit -n` allows {allowed}")),
            }
        })?;
        if let Some(reconfigure) = &self.reconfigure_process {
            reconfigure(&self.config, &new)?;
        }
        let old = std::mem::replace(&mut self.config, new);
        if old.appendonly != self.config.appendonly && self.loading.is_none() {
            self.restart_aof(self.config.appendonly);
        }
        self.apply_config();
        self.sessions.wake_held();
        Ok(())
    }

    /// Takes up the topology's lasting settings that have changed.
    pub(super) fn refresh_options(&mut self) {
        let topology = self.cluster().topology().clone();
        for name in self.config.outdated_by(&topology.options) {
            if let Err(problem) = self.take_lasting(&name, &topology.options) {
                tracing::error!("the cluster's setting of {name} does not hold here: {problem}");
            }
        }
    }

    pub(super) fn take_lasting(&mut self, name: &str, all: &[LastingOption]) -> Result<(), String> {
        let mut new = self.config.clone();
        let outcome = new
            .take_lasting(name, all)
            .and_then(|()| self.reconfigure(new.clone()).map_err(|Rejection(_, problem)| problem));
        if outcome.is_err() {
            // It counts as taken up, and as a value in which this node differs.
            *new = (*self.config).clone();
            self.config = new;
        }
        outcome
    }
}
