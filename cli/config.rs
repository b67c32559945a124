//! `slotwise config`

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use slotwise_admin::cluster::Cluster;
use slotwise_server::lasting::{self, CLUSTER_SETTINGS, Edit};
use slotwise_topology::{Change, Topology};
use slotwise_wire::glob;

use crate::access::Access;
use crate::consent::Consent;
use crate::output::{say, table};

#[derive(clap::Args)]
pub struct Arguments {
    action: Action,
    /// For get, patterns; for set, names and values; for unset, names
    #[arg(value_name = "WORD", allow_negative_numbers = true)]
    words: Vec<String>,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    access: Access,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Action {
    /// Show the lasting settings
    Get,
    /// Set node options on every node, or durability, failure-timeout or fast-failover
    Set,
    /// Give each node its own value back
    Unset,
}

pub async fn run(Arguments { action, words, consent, access }: Arguments) -> Result<()> {
    let edits = edits(action, &words)?;
    let mut cluster = Cluster::reach(&access.cluster).await?;
    let states = cluster.survey_coordinators().await;
    if action != Action::Get {
        let changes = lasting::plan(&cluster.topology, &edits, true)?;
        consent.obtain(risks(&cluster.topology, &changes))?;
        commit(&mut cluster, changes).await?;
    } else if !states.iter().flatten().any(|state| state.leading) {
        eprintln!("slotwise: warning: no coordinator leads, so these may not be the latest");
    }
    let mut shown = all_of(&cluster.topology);
    if action == Action::Get && !words.is_empty() {
        let is_meant = |word: &String, name: &str| {
            glob::matches_ignoring_case(word.as_bytes(), name.as_bytes())
                || lasting::setting(word).is_ok_and(|setting| setting.name() == name)
        };
        shown.retain(|name, _| words.iter().any(|word| is_meant(word, name)));
    }
    let quoted_if_empty = |value: String| if value.is_empty() { "\"\"".into() } else { value };
    match shown.is_empty() {
        _ if access.json => say(serde_json::to_string(&shown)?),
        true => say("No such lasting setting. CONFIG GET shows a node's own value."),
        false => table(
            ["NAME", "VALUE"],
            shown.into_iter().map(|(name, value)| [name, quoted_if_empty(value)]),
        ),
    }
    Ok(())
}

pub async fn change(cluster: &mut Cluster, edits: &[Edit]) -> Result<()> {
    commit(cluster, lasting::plan(&cluster.topology, edits, true)?).await
}

async fn commit(cluster: &mut Cluster, changes: Vec<Change>) -> Result<()> {
    for change in changes {
        ensure!(cluster.commit(change).await?, "the settings changed meanwhile; try again");
    }
    cluster.await_agreement().await;
    Ok(())
}

fn risks(now: &Topology, changes: &[Change]) -> Vec<String> {
    let (mut then, mut risks) = (now.clone(), Vec::new());
    changes.iter().for_each(|change| drop(then.apply(change, 0)));
    if now.settings.is_replicated() && !then.settings.is_replicated() {
        risks.push("a failover may then lose writes that were acknowledged".into());
    }
    let limit = then.option("maxmemory").filter(|&it| now.option("maxmemory") != Some(it));
    if let Some(bytes @ 1..0x10_0000) = limit.and_then(|it| it.parse::<u64>().ok()) {
        risks.push(format!(
            "with a maxmemory of {bytes} bytes, nodes evict every key or refuse writes"
        ));
    }
    risks
}

fn edits(action: Action, words: &[String]) -> Result<Vec<Edit>> {
    Ok(match action {
        Action::Get => Vec::new(),
        Action::Set => {
            let (pairs, rest) = words.as_chunks();
            ensure!(
                !pairs.is_empty() && rest.is_empty(),
                "give a value after each name, and quote one that has spaces"
            );
            pairs.iter().map(|[name, value]| (name.clone(), Some(value.clone()))).collect()
        }
        Action::Unset => {
            ensure!(!words.is_empty(), "name the settings to unset");
            words.iter().map(|name| (name.clone(), None)).collect()
        }
    })
}

pub fn all_of(topology: &Topology) -> BTreeMap<String, String> {
    let of_cluster = CLUSTER_SETTINGS.iter().filter_map(|&name| {
        Some((name.into(), lasting::cluster_setting(&topology.settings, name)?))
    });
    let of_nodes = topology.options.iter().map(|it| (it.name.clone(), it.value.clone()));
    of_cluster.chain(of_nodes).collect()
}
