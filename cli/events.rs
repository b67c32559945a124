//! `slotwise events`

use std::time::{Duration, UNIX_EPOCH};

use serde_json::json;
use slotwise_admin::cluster::Cluster;
use slotwise_topology::Event;

use crate::access::Access;
use crate::output::{say, table};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    access: Access,
    /// Only the events of this shard
    #[arg(long, value_name = "N")]
    shard: Option<u32>,
    /// How many of the latest events to show; the coordinators keep 1000
    #[arg(long, default_value_t = 50, value_name = "N")]
    last: usize,
}

pub async fn run(Arguments { access, shard, last }: Arguments) -> anyhow::Result<()> {
    let mut events = Cluster::reach(&access.cluster).await?.events().await?;
    events.retain(|event| shard.is_none() || event.shard == shard);
    events.drain(..events.len().saturating_sub(last));

    if access.json {
        let describe = |Event { unix_ms, kind, shard, text }| json!({ "unix_ms": unix_ms, "kind": kind, "shard": shard, "text": text });
        say(serde_json::to_string_pretty(&events.into_iter().map(describe).collect::<Vec<_>>())?);
        return Ok(());
    }
    let row = |Event { unix_ms, kind, shard, text }| {
        let time = humantime::format_rfc3339_millis(UNIX_EPOCH + Duration::from_millis(unix_ms));
        [time.to_string(), shard.map(|id| id.to_string()).unwrap_or_default(), kind, text]
    };
    table(["TIME", "SHARD", "EVENT", "DETAIL"], events.into_iter().map(row));
    Ok(())
}
