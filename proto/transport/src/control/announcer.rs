//! How a router, an archive or a follower tells the coordinators that it runs.

use std::collections::HashMap;
use std::time::Duration;

use slotwise_topology::Address;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::coordinator_client::CoordinatorClient;
use super::{Channel, Companion, channel_to_coordinator};

/// A third of the silence after which a companion counts as gone.
const INTERVAL: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Announcer {
    links: HashMap<Address, Channel>,
}

impl Announcer {
    /// Tells each coordinator that answers, and returns when it is time to do so again.
    pub async fn announce(&mut self, group: &[Address], companion: Companion) {
        let host = nix::unistd::gethostname().unwrap_or_default().to_string_lossy().into();
        let companion = Companion { host, version: env!("CARGO_PKG_VERSION").into(), ..companion };
        let mut links = std::mem::take(&mut self.links);
        let call = |address: &Address| {
            let (link, address, companion) =
                (links.remove(address), address.clone(), companion.clone());
            timeout(INTERVAL, async move {
                let link = match link {
                    Some(link) => link,
                    None => channel_to_coordinator(&address).await.ok()?,
                };
                CoordinatorClient::new(link.clone()).announce(companion).await.ok()?;
                Some((address, link))
            })
        };
        let calls = JoinSet::from_iter(group.iter().map(call));
        let (answered, ()) = tokio::join!(calls.join_all(), sleep(INTERVAL));
        self.links = answered.into_iter().flatten().flatten().collect();
    }
}
