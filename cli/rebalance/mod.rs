//! `slotwise rebalance`, and how other commands fill and drain shards.

mod plan;

use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use serde_json::{Value, json};
use slotwise_admin::cluster::{Cluster, ask_all};
use slotwise_topology::{Address, Shard, ShardId, SlotMove, SlotRange, Topology};
use slotwise_transport::control::node_client::NodeClient;
use slotwise_transport::control::weighing::Measure;
use slotwise_transport::control::{Weighing, channel};
use slotwise_wire::slot::Slot;
use tokio::time::timeout;

use crate::access::Access;
use crate::output::{say, table};
use crate::reshard::{self, Manner};
use plan::{Transfer, plan, weight_of};

const PATIENCE: Duration = Duration::from_secs(30);
const USUAL_WATCH: Duration = Duration::from_secs(5);
const USUAL_THRESHOLD: u8 = 2;

#[derive(clap::Args)]
#[command(after_help = "The moves go on if this command is interrupted.")]
pub struct Arguments {
    #[command(flatten)]
    access: Access,
    #[command(flatten)]
    balance: Balance,
    /// Show what would move, and change nothing
    #[arg(long)]
    dry_run: bool,
}

#[derive(Clone, Copy, clap::Args)]
pub struct Balance {
    /// What each shard should have an equal share of
    #[arg(long, value_enum, default_value_t = By::Slots, ignore_case = true)]
    by: By,
    /// By load: how long to measure it [default: 5s]
    #[arg(long, value_parser = humantime::parse_duration, value_name = "TIME")]
    watch: Option<Duration>,
    /// By keys, memory or load: move nothing if every shard is this close to the mean [default: 2]
    #[arg(long, value_name = "PERCENT")]
    threshold: Option<u8>,
    #[command(flatten)]
    manner: Manner,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum By {
    Slots,
    Keys,
    Memory,
    Load,
}

/// What was planned, from which state.
pub struct Rebalancing {
    by: By,
    shards: Vec<Shard>,
    weights: Vec<u64>,
    transfers: Vec<Transfer>,
}

pub async fn run(Arguments { access, balance, dry_run }: Arguments) -> anyhow::Result<()> {
    balance.check()?;
    let mut cluster = Cluster::reach(&access.cluster).await?;
    cluster.survey_coordinators().await;
    let rebalancing = match dry_run {
        true => balance.plan(&cluster.topology, &[]).await?,
        false => balance.restore(&mut cluster, &[]).await?,
    };
    if access.json {
        say(
            json!({ "dry_run": dry_run, "moves": rebalancing.moves(), "shards": rebalancing.shares() }),
        );
    } else {
        rebalancing.print(dry_run);
    }
    Ok(())
}

impl Balance {
    /// The ids of its options, for those that rule them out.
    pub const OPTIONS: [&'static str; 5] = ["by", "watch", "threshold", "mode", "rate"];

    /// Refuses the options that would have no effect.
    pub fn check(self) -> anyhow::Result<()> {
        ensure!(self.watch.is_none() || self.by == By::Load, "--watch is for --by load");
        ensure!(
            self.threshold.is_none() || self.by != By::Slots,
            "--threshold is for --by keys, memory or load"
        );
        Ok(())
    }

    /// The same, for a command that empties shards.
    pub fn check_for_draining(self) -> anyhow::Result<()> {
        ensure!(
            self.threshold.is_none(),
            "--threshold does not apply to a shard that must be emptied"
        );
        self.check()
    }

    /// Evens the shards out, or empties those that are `leaving` into the others.
    pub async fn restore(
        self,
        cluster: &mut Cluster,
        leaving: &[ShardId],
    ) -> anyhow::Result<Rebalancing> {
        reshard::await_all(cluster).await;
        let rebalancing = self.plan(&cluster.topology, leaving).await?;
        let order = |it: &Transfer| SlotMove { slots: it.slots.clone(), to_shard: it.to };
        let moves: Vec<_> = rebalancing.transfers.iter().map(order).collect();
        reshard::move_slots(cluster, &moves, self.manner).await?;
        Ok(rebalancing)
    }

    async fn plan(self, topology: &Topology, leaving: &[ShardId]) -> anyhow::Result<Rebalancing> {
        let weights = match self.by {
            By::Slots => vec![1; Slot::COUNT],
            By::Keys => weigh(topology, Measure::Keys, Duration::ZERO).await?,
            By::Memory => weigh(topology, Measure::Bytes, Duration::ZERO).await?,
            By::Load => {
                weigh(topology, Measure::Nanoseconds, self.watch.unwrap_or(USUAL_WATCH)).await?
            }
        };
        let shards = topology.shards.clone();
        let loads: Vec<_> = shards.iter().map(|it| weight_of(&it.slots, &weights) as f64).collect();
        let mean = loads.iter().sum::<f64>() / loads.len() as f64;
        let threshold = f64::from(self.threshold.unwrap_or(USUAL_THRESHOLD));
        let is_close = |load: &f64| (load - mean).abs() <= mean * threshold / 100.0;
        let is_even = self.by != By::Slots
            && leaving.is_empty()
            && loads.iter().all(is_close)
            && shards.iter().all(|shard| !shard.slots.is_empty());
        let transfers = if is_even { Vec::new() } else { plan(&shards, leaving, &weights) };
        Ok(Rebalancing { by: self.by, shards, weights, transfers })
    }
}

/// Asks all primaries at once.
async fn weigh(topology: &Topology, measure: Measure, watch: Duration) -> anyhow::Result<Vec<u64>> {
    let watch_ms = watch.as_millis().try_into().context("--watch is too long")?;
    let weighing = Weighing { cluster_id: topology.cluster_id, measure: measure.into(), watch_ms };
    let ask = |address: Address| async move {
        let call =
            async { anyhow::Ok(NodeClient::new(channel(&address).await?).weigh(weighing).await?) };
        timeout(watch + PATIENCE, call).await?
    };
    let primaries = || topology.shards.iter().filter_map(|shard| topology.primary_of(shard.id));
    let answers = ask_all(primaries().map(|node| node.address().clone()), ask).await;
    let mut weights = vec![0; Slot::COUNT];
    for (primary, answer) in primaries().zip(answers) {
        let answer = answer.ok_or_else(|| anyhow!("{} does not answer", primary.address()))?;
        weights.iter_mut().zip(answer.into_inner().of_slots).for_each(|(sum, own)| *sum += own);
    }
    Ok(weights)
}

impl Rebalancing {
    pub fn slot_count(&self) -> u32 {
        self.transfers.iter().map(|transfer| SlotRange::total(&transfer.slots)).sum()
    }

    pub fn moves(&self) -> Value {
        let describe = |Transfer { from, to, slots }: &Transfer| {
            let slots: Vec<_> = slots.iter().map(|range| [range.first, range.last]).collect();
            json!({ "from": from, "to": to, "slots": slots })
        };
        self.transfers.iter().map(describe).collect()
    }

    /// A shard's weight before and after.
    fn change_of(&self, shard: &Shard) -> (u64, u64) {
        let moved = |end: fn(&Transfer) -> ShardId| -> u64 {
            let transfers = self.transfers.iter().filter(|transfer| end(transfer) == shard.id);
            transfers.map(|transfer| weight_of(&transfer.slots, &self.weights)).sum()
        };
        let before = weight_of(&shard.slots, &self.weights);
        (before, before + moved(|it| it.to) - moved(|it| it.from))
    }

    fn shares(&self) -> Value {
        let describe = |shard: &Shard| {
            let (before, after) = self.change_of(shard);
            json!({ "id": shard.id, "before": before, "after": after })
        };
        self.shards.iter().map(describe).collect()
    }

    fn print(&self, is_dry_run: bool) {
        let amount = |weight: u64| match self.by {
            By::Slots => format!("{weight} slots"),
            By::Keys => format!("{weight} keys"),
            By::Memory => format!("{:.1} MB", weight as f64 / 1e6),
            By::Load => format!("{:.1} ms busy", weight as f64 / 1e6),
        };
        let row = |shard: &Shard| {
            let (before, after) = self.change_of(shard);
            [shard.id.to_string(), amount(before), amount(after)]
        };
        table(["SHARD", "BEFORE", "AFTER"], self.shards.iter().map(row));
        say("");
        let verb = if is_dry_run { "Would move" } else { "Moved" };
        for Transfer { from, to, slots } in &self.transfers {
            say(format!("{verb} {} from shard {from} to {to}.", SlotRange::describe(slots)));
        }
        if self.transfers.is_empty() {
            say("Nothing needs to move.");
        }
    }
}
