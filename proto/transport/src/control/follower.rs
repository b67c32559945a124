//! The topology as an outsider follows it.

use std::collections::HashSet;
use std::sync::Arc;

use tokio::sync::watch;
use tokio_stream::StreamExt;
use tonic::codegen::BoxStream;
use tonic::{Code, Status};

use super::coordinator_client::CoordinatorClient;
use super::{Backoff, Update, Watching, channel_to_coordinator};
use slotwise_topology::{Address, Topology, UpdateReader};

/// Keeps the newest topology that any source has given it. It stays with the first cluster that it
/// sees and never goes back to an earlier revision, so a lagging source does no harm.
#[derive(Clone, Default)]
pub struct Follower {
    topology: watch::Sender<Arc<Topology>>,
    attached: watch::Sender<HashSet<Address>>,
}

impl Follower {
    pub fn topology(&self) -> watch::Receiver<Arc<Topology>> {
        self.topology.subscribe()
    }

    /// The coordinators that are sending their topologies now.
    pub fn attached(&self) -> watch::Receiver<HashSet<Address>> {
        self.attached.subscribe()
    }

    pub fn offer(&self, offered: Arc<Topology>) {
        self.topology.send_if_modified(|known| {
            let is_ours =
                offered.cluster_id != 0 && [0, offered.cluster_id].contains(&known.cluster_id);
            let is_news = is_ours && offered.revision > known.revision;
            if is_news {
                *known = offered;
            }
            is_news
        });
    }

    /// Listens to one coordinator, through any outage. Ends only with the reason why that
    /// coordinator turns us away.
    pub async fn follow(&self, coordinator: &Address) -> String {
        let mut backoff = Backoff::default();
        loop {
            let ended = backoff.during(self.listen(coordinator)).await;
            self.forget(coordinator);
            match ended.err().as_ref().and_then(refusal_in) {
                Some(reason) => return reason,
                None => backoff.wait().await,
            }
        }
    }

    /// For a coordinator whose [`Self::follow`] has been cancelled.
    pub fn forget(&self, coordinator: &Address) {
        self.attached.send_if_modified(|attached| attached.remove(coordinator));
    }

    async fn listen(&self, coordinator: &Address) -> Result<(), Status> {
        let Ok(channel) = channel_to_coordinator(coordinator).await else { return Ok(()) };
        let watching = Watching { cluster_id: self.topology.borrow().cluster_id };
        let (mut client, mut reader) = (CoordinatorClient::new(channel), UpdateReader::default());
        let mut updates: BoxStream<Update> = match client.follow(watching).await {
            // Version 0.1 sends only whole topologies.
            Err(status) if status.code() == Code::Unimplemented => {
                Box::pin(client.watch(watching).await?.into_inner().map(|it| it.map(Update::from)))
            }
            updates => Box::pin(updates?.into_inner()),
        };
        while let Some(update) = updates.try_next().await? {
            self.attached.send_if_modified(|attached| attached.insert(coordinator.clone()));
            let topology = reader.read(update).map_err(|it| Status::data_loss(it.to_string()))?;
            topology.into_iter().for_each(|topology| self.offer(topology));
        }
        Ok(())
    }
}

/// Why a member turns us away, if a call failed for that.
pub fn refusal_in(status: &Status) -> Option<String> {
    let is_refusal = matches!(status.code(), Code::PermissionDenied | Code::Unauthenticated);
    is_refusal.then(|| status.message().into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn older_and_foreign_topologies_are_ignored() {
        let follower = Follower::default();
        let kept = |cluster_id, revision| {
            follower.offer(Arc::new(Topology { cluster_id, revision, ..Topology::default() }));
            let known = follower.topology.borrow();
            (known.cluster_id, known.revision)
        };
        assert_eq!(kept(0, 9), (0, 0));
        assert_eq!(kept(7, 5), (7, 5));
        assert_eq!(kept(7, 4), (7, 5));
        assert_eq!(kept(8, 6), (7, 5));
        assert_eq!(kept(7, 6), (7, 6));
    }
}
