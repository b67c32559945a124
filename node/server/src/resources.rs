//! What the process holds because of its options, and how that follows them when they change.

use std::rc::Rc;

use anyhow::Result;
use slotwise_core::config::Config;
use slotwise_core::{Handle, Rejection};
use slotwise_transport::{net, security::current};
use tokio::task::{AbortHandle, spawn_local};

use crate::clients::{Clients, Closer, Ports};
use crate::control::Announcer;
use crate::data_locks::DataLocks;
use crate::{logging, security, web};

pub struct Resources {
    pub node: Handle,
    pub clients: Rc<Clients>,
    /// `None` on a standalone node.
    pub announcer: Option<Announcer>,
    pub locks: DataLocks,
    pub listening: Option<Listening>,
}

/// The ports are served for as long as this lives.
pub struct Listening {
    tasks: Vec<AbortHandle>,
    _closer: Closer,
}

impl Drop for Listening {
    fn drop(&mut self) {
        self.tasks.iter().for_each(AbortHandle::abort);
    }
}

impl Resources {
    pub fn listen(&mut self, Ports { for_clients, for_http, closer }: Ports) {
        let node = &self.node;
        let clients = for_clients.into_iter().map(|it| self.clients.accept_from(it, node));
        let http =
            for_http.into_iter().map(|it| spawn_local(web::serve(node.clone(), it)).abort_handle());
        self.listening = Some(Listening { tasks: clients.chain(http).collect(), _closer: closer });
    }

    /// All of the change is made, or none.
    pub fn reconfigure(&mut self, old: &Config, new: &Config) -> Result<(), Rejection> {
        self.change(old, new)
            .map_err(|error| Rejection(old.first_difference(new), format!("{error:#}")))
    }

    fn change(&mut self, old: &Config, new: &Config) -> Result<()> {
        let locks = self.locks.updated(new)?;
        let announcement = self.announcer.as_ref().map(|it| it.prepare(old, new));
        let announcement = announcement.transpose()?.flatten();
        security::reconfigure(old, new)?;
        if (&old.bind, old.port, old.tls_port) != (&new.bind, new.port, new.tls_port)
            && let Err(error) = self.listen_anew(new)
        {
            security::reconfigure(new, old).ok();
            if let Err(error) = self.listen_anew(old) {
                tracing::error!("the node takes no new connections: {error:#}");
            }
            return Err(error);
        }
        self.locks = locks;
        announcement.into_iter().for_each(|announcement| announcement.send());
        logging::set_format(new.log_format);
        net::set_source(new.bind_source_addr);
        Ok(())
    }

    /// The old addresses go first, since the new ones may overlap them.
    fn listen_anew(&mut self, config: &Config) -> Result<()> {
        self.listening = None;
        Ports::open(config, current().tls_for_clients.as_ref()).map(|ports| self.listen(ports))
    }
}
