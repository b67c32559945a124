//! Starting and stopping.

use std::time::Duration;

use anyhow::Result;

use super::{Handle, Node, changes};
use crate::pause::Reason;
use crate::persistence::{AofLoader, RdbLoader};
use crate::replication::History;
use crate::session::Closing;

#[derive(Clone, Copy, Default)]
pub struct Shutdown {
    /// `None` saves if save points are configured.
    pub save: Option<bool>,
    /// Do not wait for replicas.
    pub now: bool,
    /// Exit even if the data cannot be saved.
    pub force: bool,
}

impl Handle {
    /// Loads the append-only file if it is on and exists, and otherwise any snapshot. Then the node
    /// takes up its role.
    pub async fn start(&self) -> Result<()> {
        let (config, disk, clock) = self
            .inspect(|node| (node.config.clone(), node.platform.disk.clone(), node.clock.clone()));
        let mut aof =
            if config.appendonly { AofLoader::open(&config, disk.clone(), clock)? } else { None };
        let mut history = None;
        if let Some(loader) = &mut aof {
            self.in_slices(|node| node.load_aof(loader)).await?;
            // Commands may follow the last note of the offset, so this history is one of its own.
            // The start of the id, which tells a cluster the epoch, stays.
            let random = self.inspect(|node| node.platform.system.random_id());
            let own = |history: History| History {
                id: [&history.id[..20], &random[20..]].concat(),
                ..history
            };
            history = loader.history().filter(|_| config.cluster_enabled).map(own);
        } else if let Some(mut loader) = RdbLoader::open(&config, &*disk)? {
            self.in_slices(|node| node.load_snapshot(&mut loader)).await?;
            history = loader.history();
        }
        self.with(|node| {
            history
                .into_iter()
                .for_each(|it| node.replication.adopt_history(&mut node.sessions, it));
            node.end_loading();
            node.saves.note_loaded(node.db.changes());
            // `CONFIG SET` may have changed it meanwhile.
            if node.config.appendonly {
                node.open_aof(aof)?;
            }
            match (&node.cluster, node.config.replicaof.clone()) {
                (Some(cluster), _) => node.obey(cluster.control().orders()),
                (None, Some((host, port))) => node.follow(host, port),
                (None, None) => node.stop_following(),
            }
            tracing::info!(port = node.config.main_port(), "Ready to accept connections");
            Ok(())
        })
    }

    /// Does what `SHUTDOWN` does. Returns only if the node carries on.
    pub async fn shut_down(&self) {
        shut_down(self, Shutdown::default()).await;
    }
}

/// Returns only if the node carries on.
pub async fn shut_down(node: &Handle, options: Shutdown) {
    let start = node.runtime().now();
    if node.with(|node| std::mem::replace(&mut node.is_shutting_down, true)) {
        return;
    }
    if !options.now {
        changes::hand_over(node).await;
    }
    let patience = node.with(|node| {
        node.pause.begin(Reason::Shutdown);
        node.request_acks();
        Duration::from_secs(if options.now { 0 } else { node.config.shutdown_timeout })
    });
    let must_wait =
        |node: &Node| node.is_shutting_down && !node.replication.replicas_are_caught_up();
    while node.runtime().now().since(start) < patience && node.inspect(must_wait) {
        node.runtime().sleep(Duration::from_millis(2)).await;
    }
    if node.with(|node| node.is_shutting_down && exit(node, options)) {
        return std::future::pending().await;
    }
    node.with(|node| {
        node.is_shutting_down = false;
        node.end_pause(Reason::Shutdown);
    });
}

/// Saves, and ends the process. False if it does not, since data would be lost.
pub fn exit(node: &mut Node, options: Shutdown) -> bool {
    let save = options.save.unwrap_or(!node.config.save.is_empty());
    if let Err(error) = node.persist_for_exit(save) {
        tracing::error!("{error:#}");
        if !options.force {
            tracing::error!("not exiting, since data would be lost; SHUTDOWN FORCE exits anyway");
            return false;
        }
    }
    tracing::info!("stopped");
    // Nothing may be acknowledged between the save and the exit.
    node.sessions.iter_mut().for_each(|session| session.close(Closing::Now));
    node.platform.system.exit();
    true
}
