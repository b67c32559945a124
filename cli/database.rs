//! `slotwise database`

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;
use slotwise_admin::cluster::{Cluster, POLL_INTERVAL};
use slotwise_topology::{ChangeKind, DatabaseChange, DatabaseStep, Feature, Topology};
use slotwise_transport::control::{KeyCounts, NodeState};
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

#[derive(Serialize)]
pub struct Database {
    number: usize,
    kind: &'static str,
    /// This and the shard are absent for a spread database.
    home_slot: Option<u16>,
    shard: Option<u32>,
    /// Absent if a primary that may have some does not answer.
    keys: Option<u64>,
    closed: bool,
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
    let mut databases = describe(&cluster.topology, &cluster.survey_nodes().await);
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
            let states = cluster.survey_nodes().await;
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

/// `None` unless the shard's primary has answered, and has its data.
fn counts_of<'a>(
    topology: &Topology,
    states: &'a [Option<NodeState>],
    shard: u32,
) -> Option<&'a KeyCounts> {
    let primary = topology.shard(shard)?.primary;
    let state = states.iter().flatten().find(|state| state.identity.process == primary)?;
    state.key_counts.as_ref().filter(|_| state.position.is_some())
}

pub fn describe(topology: &Topology, states: &[Option<NodeState>]) -> Vec<Database> {
    let describe = |number| {
        let home = topology.databases().home(number);
        let shard = home.and_then(|home| topology.owner(home.number().into())).map(|it| it.id);
        let holders = topology.shards.iter().filter(|it| home.is_none() || shard == Some(it.id));
        let keys = |shard| counts_of(topology, states, shard)?.visible.get(number).copied();
        Database {
            number,
            kind: if home.is_some() { "whole" } else { "spread" },
            home_slot: home.map(|home| home.number()),
            shard,
            keys: holders.map(|shard| keys(shard.id)).sum(),
            closed: topology.is_closed(number),
        }
    };
    (0..topology.databases().count()).map(describe).collect()
}

impl Database {
    pub fn is_in_use(&self) -> bool {
        self.keys > Some(0)
    }

    pub fn problem(&self) -> Option<String> {
        let Database { number, kind, .. } = self;
        self.closed.then(|| {
            format!(
                "Database {number} is closed for a change of its kind, so its commands wait. \
                 `slotwise database {number} --{kind}` opens it as it is."
            )
        })
    }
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
