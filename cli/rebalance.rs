//! `slotwise rebalance`, and the options of every command that fills or drains shards.

use std::time::Duration;

use anyhow::ensure;
use serde_json::{Value, json};
use slotwise_admin::cluster::Cluster;
use slotwise_planning::balance::{Balance, Plan, Transfer, Weight};
use slotwise_topology::{Shard, SlotRange};

use crate::access::Access;
use crate::output::{say, table};
use crate::reshard::{MoveOptions, ProgressLine};

const USUAL_WATCH: Duration = Duration::from_secs(5);
const USUAL_THRESHOLD: u8 = 2;

#[derive(clap::Args)]
#[command(after_help = "The moves go on if this command is interrupted.")]
pub struct Arguments {
    #[command(flatten)]
    access: Access,
    #[command(flatten)]
    balance: BalanceOptions,
    /// Show what would move, and change nothing
    #[arg(long)]
    dry_run: bool,
}

#[derive(Clone, Copy, clap::Args)]
pub struct BalanceOptions {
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
    moves: MoveOptions,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum By {
    Slots,
    Keys,
    Memory,
    Load,
}

pub async fn run(Arguments { access, balance, dry_run }: Arguments) -> anyhow::Result<()> {
    balance.check()?;
    let mut cluster = Cluster::reach(&access.cluster).await?;
    cluster.survey_coordinators().await;
    let plan = match dry_run {
        true => Balance::from(balance).plan(&cluster.topology, &[]).await?,
        false => Balance::from(balance).restore(&mut cluster, &[], &ProgressLine).await?,
    };
    if access.json {
        let (moves, shards) = (moves_as_json(&plan), shares_as_json(&plan));
        say(json!({ "dry_run": dry_run, "moves": moves, "shards": shards }));
    } else {
        print(&plan, dry_run);
    }
    Ok(())
}

impl BalanceOptions {
    /// The ids of its options, for those that rule them out.
    pub const IDS: [&'static str; 6] =
        ["by", "watch", "threshold", "mode", "rate", "allow_eviction"];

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
}

impl From<BalanceOptions> for Balance {
    fn from(BalanceOptions { by, watch, threshold, moves }: BalanceOptions) -> Balance {
        let by = match by {
            By::Slots => Weight::Slots,
            By::Keys => Weight::Keys,
            By::Memory => Weight::Memory,
            By::Load => Weight::Load(watch.unwrap_or(USUAL_WATCH)),
        };
        Balance { by, threshold: threshold.unwrap_or(USUAL_THRESHOLD), moves: moves.into() }
    }
}

pub fn moves_as_json(plan: &Plan) -> Value {
    let describe = |Transfer { from, to, slots }: &Transfer| {
        let slots: Vec<_> = slots.iter().map(|range| [range.first, range.last]).collect();
        json!({ "from": from, "to": to, "slots": slots })
    };
    plan.transfers.iter().map(describe).collect()
}

fn shares_as_json(plan: &Plan) -> Value {
    let describe = |shard: &Shard| {
        let (before, after) = plan.change_of(shard);
        json!({ "id": shard.id, "before": before, "after": after })
    };
    plan.shards.iter().map(describe).collect()
}

fn print(plan: &Plan, is_dry_run: bool) {
    let amount = |weight: u64| match plan.by {
        Weight::Slots => format!("{weight} slots"),
        Weight::Keys => format!("{weight} keys"),
        Weight::Memory => format!("{:.1} MB", weight as f64 / 1e6),
        Weight::Load(_) => format!("{:.1} ms busy", weight as f64 / 1e6),
    };
    let row = |shard: &Shard| {
        let (before, after) = plan.change_of(shard);
        [shard.id.to_string(), amount(before), amount(after)]
    };
    table(["SHARD", "BEFORE", "AFTER"], plan.shards.iter().map(row));
    say("");
    let verb = if is_dry_run { "Would move" } else { "Moved" };
    for Transfer { from, to, slots } in &plan.transfers {
        say(format!("{verb} {} from shard {from} to {to}.", SlotRange::describe(slots)));
    }
    if plan.transfers.is_empty() {
        say("Nothing needs to move.");
    }
}
