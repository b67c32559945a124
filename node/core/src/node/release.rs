//! A node that the cluster's shape has no use for becomes a spare.

use std::time::Duration;

use slotwise_topology::NodeId;

use super::Handle;

const RETRY_PAUSE: Duration = Duration::from_secs(5);

/// `given_up` is the last id that this has dealt with. The id goes after the data, so that a node
/// which stops halfway learns again that it was released.
pub async fn tend(node: &Handle, given_up: &mut Option<NodeId>) {
    let released = node.inspect(|node| {
        let (cluster, me) = (node.cluster(), node.cluster().me().node);
        let is_due = *given_up != Some(me) && node.loading.is_none();
        (is_due && cluster.topology().released.contains(&me)).then(|| (me, cluster.control()))
    });
    let Some((me, control)) = released else { return };
    let emptied = node.with(|node| {
        node.run_own(0, &[b"FLUSHALL"]).ok();
        node.run_own(0, &[b"FUNCTION", b"FLUSH"]).ok();
        // Even without save points, an earlier snapshot would be loaded at the next start.
        let saved = node.persist_for_exit(true);
        if node.config.save.is_empty() && !node.config.appendonly { Ok(()) } else { saved }
    });
    let outcome = match emptied {
        Ok(()) => control.start_afresh().await.map_err(|it| it.message().to_owned()),
        Err(error) => Err(format!("{error:#}")),
    };
    match outcome {
        Ok(()) => *given_up = Some(me),
        Err(cause) => {
            tracing::warn!("this node was released, but cannot become a spare: {cause}");
            node.runtime().sleep(RETRY_PAUSE).await;
        }
    }
}
