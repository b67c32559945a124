//! `slotwise scale`

use std::time::Duration;

use anyhow::Context;
use serde_json::json;
use slotwise_admin::cluster::Cluster;
use slotwise_planning::scaling;
use slotwise_topology::{Shape, Topology};

use crate::access::Access;
use crate::consent::Consent;
use crate::create::warn_of_neighbours;
use crate::output::say;
use crate::reshard::ProgressLine;

#[derive(clap::Args)]
#[command(after_help = "The coordinators then place empty nodes, move slots, and release the \
    nodes whose addresses sort last. Without options this shows the shape.")]
pub struct Arguments {
    #[command(flatten)]
    access: Access,
    /// How many shards to keep [default: as many as now]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    shards: Option<u32>,
    /// How many replicas in each [default: as many as now]
    #[arg(long, value_name = "N")]
    replicas: Option<u32>,
    /// How long a member may be down before a spare takes its place [default: 1m, or as now]
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    replace_after: Option<Duration>,
    /// Keep no shape, so that nothing joins or leaves by itself
    #[arg(long, conflicts_with_all = ["shards", "replicas", "replace_after"])]
    off: bool,
    #[command(flatten)]
    consent: Consent,
}

impl Arguments {
    fn wanted(&self, topology: &Topology) -> anyhow::Result<Option<Shape>> {
        if self.off {
            return Ok(Some(Shape::default()));
        } else if (self.shards, self.replicas, self.replace_after) == (None, None, None) {
            return Ok(None);
        }
        let now = topology.maintained_shape().or_else(|| present_shape(topology));
        let missing = "the cluster has no nodes yet, so give both --shards and --replicas";
        let in_ms = |time: Duration| time.as_millis().try_into().unwrap_or(u64::MAX);
        Ok(Some(Shape {
            shards: self.shards.or(now.map(|it| it.shards)).context(missing)?,
            replicas: self.replicas.or(now.map(|it| it.replicas)).context(missing)?,
            replace_after_ms: self
                .replace_after
                .map(in_ms)
                .or(now.and_then(|it| it.replace_after_ms)),
        }))
    }
}

/// One in which no shard loses a member.
fn present_shape(topology: &Topology) -> Option<Shape> {
    let copies = topology.shards.iter().map(|shard| topology.members(shard.id).count()).max()?;
    let (shards, replicas) = (topology.shards.len() as u32, copies as u32 - 1);
    Some(Shape { shards, replicas, replace_after_ms: None })
}

pub async fn run(arguments: Arguments) -> anyhow::Result<()> {
    let mut cluster = Cluster::reach_leader(&arguments.access.cluster).await?;
    if let Some(shape) = arguments.wanted(&cluster.topology)? {
        let before = present_shape(&cluster.topology).unwrap_or(shape);
        let is_weaker = shape.shards > 0 && shape.replicas < before.replicas;
        arguments.consent.obtain(is_weaker.then(|| match shape.replicas {
            0 => "no shard will have a replica, so none can fail over".into(),
            fewer => format!("each shard goes from {} replicas to {fewer}", before.replicas),
        }))?;
        scaling::scale(&mut cluster, shape, &ProgressLine).await?;
        warn_of_neighbours(&cluster.topology);
    }
    let lacking = scaling::lacking_nodes(&mut cluster).await;
    let (shape, gap) = (cluster.topology.maintained_shape(), cluster.topology.shape_gap());
    if arguments.access.json {
        say(json!({
            "shards": shape.map(|it| it.shards),
            "replicas": shape.map(|it| it.replicas),
            "replace_after_ms": shape.map(|it| it.replace_after_ms()),
            "is_met": gap.is_none(),
            "lacking_nodes": lacking,
        }));
        return Ok(());
    }
    say(match (shape, gap) {
        (None, _) => "The cluster has no shape, so nothing joins or leaves by itself.".into(),
        (Some(shape), _) if lacking > 0 => {
            format!(
                "The shape is {shape}. It needs {lacking} more empty nodes, which join once started."
            )
        }
        (_, Some(gap)) => format!("Not there yet: {gap}."),
        (Some(shape), None) => format!("The cluster has its shape: {shape}."),
    });
    if let Some(time) = shape.map(|it| Duration::from_millis(it.replace_after_ms())) {
        say(format!(
            "A spare replaces a member that is down for {}.",
            humantime::format_duration(time)
        ));
    }
    Ok(())
}
