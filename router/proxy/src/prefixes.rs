//! Which key prefixes a router colocates: the cluster's, unless it was given its own.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use slotwise_topology::{ChangeKind, Colocate, Feature, Prefixes, Topology};
use slotwise_transport::control::{Coordinators, Follower};
use slotwise_wire::colocation::{Colocation, DEFAULT_PREFIX};

use crate::Options;

const RETRY_INTERVAL: Duration = Duration::from_secs(1);

pub fn in_force(options: &Options, topology: &Topology) -> Colocation {
    let named = options.colocated_prefixes.as_deref().or(topology.colocated_prefixes());
    // The command line and the coordinators have both checked them.
    Colocation::of(named.unwrap_or(&[DEFAULT_PREFIX.into()])).unwrap_or_default()
}

/// Gives the cluster this router's prefixes while it has none, so that tools know of them, and
/// warns whenever it has others.
pub async fn reconcile(options: Rc<Options>, follower: Follower) {
    let (mut topologies, mut compared) = (follower.topology(), None);
    loop {
        let topology = Arc::clone(&topologies.borrow_and_update());
        let ours = in_force(&options, &topology);
        match topology.colocated_prefixes() {
            Some(theirs) if compared.as_deref() != Some(theirs) => {
                if Colocation::of(theirs).is_ok_and(|theirs| theirs != ours) {
                    tracing::warn!(
                        "--colocate differs from the cluster's list, {theirs:?}, which other \
                         routers and `slotwise import` go by; `slotwise colocate` changes that"
                    );
                }
                compared = Some(theirs.to_vec());
            }
            None if topology.has(Feature::ColocatedPrefixes) && ours != Colocation::default() => {
                let is_settled = register(&follower, &topology, &ours).await;
                if !is_settled {
                    tokio::time::sleep(RETRY_INTERVAL).await;
                    continue;
                }
            }
            _ => {}
        }
        if topologies.changed().await.is_err() {
            return;
        }
    }
}

/// False if no coordinator has given a verdict.
async fn register(follower: &Follower, topology: &Topology, ours: &Colocation) -> bool {
    let attached: Vec<_> = follower.attached().borrow().iter().cloned().collect();
    let prefixes = ours.prefixes().map(|it| String::from_utf8_lossy(it).into()).collect();
    let change =
        ChangeKind::Colocate(Colocate { prefixes: Prefixes { prefixes }, replaces: false });
    !attached.is_empty()
        && Coordinators::new(attached).propose(topology.cluster_id, change.into()).await.is_ok()
}
