//! `slotwise database`

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use slotwise_admin::cluster::{Cluster, POLL_INTERVAL};
use slotwise_monitor::databases::{Database, counts_of, describe};
use slotwise_topology::{ChangeKind, DatabaseChange, DatabaseStep, Feature};
use slotwise_wire::database::Databases;
use tokio::time::{sleep, timeout};

use crate::access::Access;
use crate::output::{say, table};

/// How long the primaries may take to count a database, whose clients wait meanwhile.
const PATIENCE: Duration = Duration::from_secs(3);

#[derive(clap::Args)]
pub struct Arguments {
    /// Only this database
    #[arg(value_name = "N", value_parser = clap::value_parser!(u8).range(0..Databases::LIMIT as i64))]
    number: Option<u8>,
    /// Keep all its keys in one slot, so that any command may use any of them. It must be empty
    #[arg(long, requires = "number", conflicts_with = "spread")]
    whole: bool,
    /// Spread its keys over all slots by their CRC16. It must be empty
    #[arg(long, requires = "number")]
    spread: bool,
    #[command(flatten)]
    access: Access,
}

pub async fn run(Arguments { number, whole, spread, access }: Arguments) -> Result<()> {
    let mut cluster = Cluster::reach(&access.cluster).await?;
    cluster.survey_coordinators().await;
    let number = number.map(usize::from);
    ensure!(
        cluster.topology.has(Feature::Databases) || (number <= Some(0) && !whole),
        "the cluster has only database 0, until every node and coordinator has been upgraded"
    );
    if let Some(number) = number.filter(|_| whole || spread) {
        change_kind(&mut cluster, number, whole).await?;
        cluster.await_agreement().await;
    }
    let answers = cluster.survey_nodes().await;
    let mut databases = describe(&cluster.topology, &Vec::from_iter(answers.iter().flatten()));
    databases.retain(|database| number.is_none_or(|number| number == database.number));
    match access.json {
        true => say(serde_json::to_string_pretty(&databases)?),
        false => print(databases.iter()),
    }
    Ok(())
}

/// The database is closed while it is counted, so that no key can arrive unseen.
async fn change_kind(cluster: &mut Cluster, number: usize, is_whole: bool) -> Result<()> {
    let change = |step, revision| {
        ChangeKind::Database(DatabaseChange { database: number as u32, step: Some(step), revision })
    };
    let is_due = cluster.topology.databases().home(number).is_some() != is_whole;
    let mut attempt = async || {
        // One that is in use is not disturbed.
        await_empty(cluster, number).await?;
        cluster.commit(change(DatabaseStep::Closed(true), None)).await?;
        loop {
            await_empty(cluster, number).await?;
            let revision = Some(cluster.topology.revision);
            if cluster.commit(change(DatabaseStep::Whole(is_whole), revision)).await? {
                return anyhow::Ok(());
            }
            ensure!(cluster.topology.is_closed(number), "someone else has changed it meanwhile");
        }
    };
    let outcome = if is_due { attempt().await } else { Ok(()) };
    if cluster.topology.is_closed(number) {
        let reopened = cluster.commit(change(DatabaseStep::Closed(false), None)).await;
        reopened.with_context(|| format!("database {number} is still closed; run this again"))?;
    }
    outcome.with_context(|| format!("database {number} stays as it is"))
}

/// Waits until every primary has counted under our topology, and has nothing left to delete.
async fn await_empty(cluster: &Cluster, number: usize) -> Result<()> {
    let topology = &cluster.topology;
    ensure!(!topology.is_moving_slots(), "slots are moving. Try again when that has ended");
    let count = async {
        loop {
            let answers = cluster.survey_nodes().await;
            let states = Vec::from_iter(answers.iter().flatten());
            let current = |shard| counts_of(topology, &states, shard);
            let counts = topology.shards.iter().map(|shard| current(shard.id));
            let counts: Option<Vec<_>> =
                counts.map(|it| it.filter(|it| it.revision >= topology.revision)).collect();
            let in_database = |all: &[u64]| all.get(number).copied().unwrap_or(0);
            if let Some(counts) = counts {
                match counts.iter().map(|it| in_database(&it.visible)).sum::<u64>() {
                    0 if counts.iter().all(|it| in_database(&it.hidden) == 0) => return Ok(()),
                    0 => {}
                    keys => bail!("it has {keys} keys, and only an empty one can change"),
                }
            }
            sleep(POLL_INTERVAL).await;
        }
    };
    let late = "not every shard has a primary that answers; `slotwise status` says why";
    timeout(PATIENCE, count).await.ok().context(late)?
}

pub fn print<'a>(databases: impl Iterator<Item = &'a Database>) {
    let number = |number: Option<u64>| number.map_or("-".into(), |number| number.to_string());
    let row = |it: &Database| {
        let kind = if it.closed { format!("{}, closed", it.kind) } else { it.kind.into() };
        let (slot, shard) = (number(it.home_slot.map(u64::from)), number(it.shard.map(u64::from)));
        [it.number.to_string(), kind, slot, shard, number(it.keys)]
    };
    table(["DATABASE", "KIND", "SLOT", "SHARD", "KEYS"], databases.map(row));
}
