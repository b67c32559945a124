//! Starting and stopping.

use std::time::Duration;

use anyhow::Result;

use super::{Handle, Node, changes};
use crate::cluster::Cluster;
use crate::config::Shutdown;
use crate::pause::Reason;
use crate::persistence::{AofLoader, RdbLoader};
use crate::replication::History;
use crate::session::Closing;

/// If replicas take longer than this, the data is saved first: whoever asked the node to stop may
/// run out of patience and kill it.
const SAVE_AFTER: Duration = Duration::from_secs(1);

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

    /// Does what `SAVE` does.
    pub fn save(&self) -> Result<()> {
        self.with(Node::save_now)
    }

    /// Does what `SHUTDOWN` does. Returns only if the node carries on.
    pub async fn shut_down(&self) {
        shut_down(self, Shutdown::default()).await;
    }

    /// The same, in the way that an option such as `shutdown-on-sigterm` says.
    pub async fn shut_down_as(&self, options: Shutdown) {
        shut_down(self, options).await;
    }
}

/// Returns only if the node carries on.
async fn shut_down(node: &Handle, options: Shutdown) {
    let start = node.runtime().now();
    if node.with(|node| std::mem::replace(&mut node.is_shutting_down, true)) {
        return;
    }
    if !options.now {
        changes::hand_over(node).await;
    }
    if node.inspect(|node| must_keep_slots(node, options)) {
        return node.with(|node| node.is_shutting_down = false);
    }
    let patience = node.with(|node| {
        node.pause.begin(Reason::Shutdown);
        node.request_acks();
        Duration::from_secs(if options.now { 0 } else { node.config.shutdown_timeout })
    });
    let must_wait =
        |node: &Node| node.is_shutting_down && !node.replication.replicas_are_caught_up();
    let wait = async |patience| {
        while node.runtime().now().since(start) < patience && node.inspect(must_wait) {
            node.runtime().sleep(Duration::from_millis(2)).await;
        }
    };
    wait(patience.min(SAVE_AFTER)).await;
    let save_early = |node: &mut Node| {
        let is_saved = must_wait(node) && node.persist_for_exit(saves(node, options)).is_ok();
        is_saved.then(|| node.db.changes()).filter(|_| node.loading.is_none())
    };
    let saved = if patience > SAVE_AFTER { node.with(save_early) } else { None };
    wait(patience).await;
    let finish = |node: &mut Node| {
        let save = if saved == Some(node.db.changes()) { Some(false) } else { options.save };
        node.is_shutting_down && exit(node, Shutdown { save, ..options })
    };
    if node.with(finish) {
        return std::future::pending().await;
    }
    node.with(|node| {
        node.is_shutting_down = false;
        node.end_pause(Reason::Shutdown);
    });
}

/// Whether `SAFE` forbids this node to exit. If so, the log says why.
pub fn must_keep_slots(node: &Node, options: Shutdown) -> bool {
    let has_slots = |it: &Cluster| it.is_primary() && !it.shard().slots.is_empty();
    let must_stay = !options.may_abandon_slots() && node.cluster.as_ref().is_some_and(has_slots);
    if must_stay {
        tracing::error!("not exiting, since that would leave this shard without a primary");
    }
    must_stay
}

fn saves(node: &Node, options: Shutdown) -> bool {
    options.save.unwrap_or(!node.config.save.is_empty())
}

/// Saves, and ends the process. False if it does not, since data would be lost.
pub fn exit(node: &mut Node, options: Shutdown) -> bool {
    if let Err(error) = node.persist_for_exit(saves(node, options)) {
        tracing::error!("{error:#}");
        if !options.force {
            tracing::error!("not exiting, since data would be lost; SHUTDOWN FORCE exits anyway");
            return false;
        }
    }
    node.cluster.iter().for_each(|cluster| cluster.record_stop(&node.replication));
    tracing::info!("stopped");
    // Nothing may be acknowledged between the save and the exit.
    node.sessions.iter_mut().for_each(|session| session.close(Closing::Now));
    node.platform.system.exit();
    true
}
