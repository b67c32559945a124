//! Nodes on which `CONFIG SET` has left an option unlike the rest of the cluster.

use super::{Finding, Notes};
use crate::overview::{NodeView, Overview};

/// Each is `name=value`.
fn local_values(view: &NodeView) -> Option<Vec<&str>> {
    let text = view.readings.back()?.info.text("options_set_locally");
    Some(text.split_terminator(',').collect())
}

pub(super) fn examine(overview: &Overview, findings: &mut Vec<Finding>) {
    let nodes: Vec<_> =
        overview.views().filter_map(|(node, view)| Some((node, local_values(view)?))).collect();
    for (node, values) in &nodes {
        let describe = |entry: &&str| {
            let (name, value) = entry.split_once('=')?;
            match overview.topology.option(name) {
                Some(lasting) => {
                    Some(format!("{name} is {value:?}, not the cluster's {lasting:?}."))
                }
                None if nodes.iter().all(|(_, others)| others.contains(entry)) => None,
                None => Some(format!("{name} was set to {value:?} here, but not on every node.")),
            }
        };
        let evidence: Vec<_> = values.iter().filter_map(describe).collect();
        if !evidence.is_empty() {
            Notes { subject: node.address().to_string(), findings }.warn(
                "options-differ",
                evidence.join(" "),
                "A restart or a failover would change how the shard behaves. `slotwise config set` \
                 gives every node one value for good. If this node cannot take it, its log says why.",
            );
        }
    }
}
