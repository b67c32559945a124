//! Clients that were slow to follow a shard's latest change of primary.

use std::time::Duration;

use slotwise_topology::{Event, SLOW_CLIENTS};
use slotwise_transport::control::unix_ms;

use super::{Finding, Notes};
use crate::overview::Overview;

const OF_INTEREST: Duration = Duration::from_secs(3600);

pub(super) fn examine(overview: &Overview, findings: &mut Vec<Finding>) {
    for shard in &overview.topology.shards {
        let is_relevant = |event: &&Event| {
            event.shard == Some(shard.id)
                && ["promoted", "resumed", SLOW_CLIENTS].contains(&&*event.kind)
        };
        let latest = overview.events.iter().rfind(is_relevant);
        let Some(event) = latest.filter(|event| event.kind == SLOW_CLIENTS) else { continue };
        if Duration::from_millis(unix_ms().saturating_sub(event.unix_ms)) < OF_INTEREST {
            Notes { subject: format!("shard {}", shard.id), findings }.warn(
                "slow-client",
                format!("After its latest change of primary, {}.", event.text),
                "Run the application under `slotwise drill freeze-primary --run`, which names the \
                 settings that help its library, or point it at a router.",
            );
        }
    }
}
