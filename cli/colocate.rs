//! `slotwise colocate`

use anyhow::Result;
use slotwise_admin::cluster::Cluster;
use slotwise_topology::{ChangeKind, Colocate, Prefixes};

use crate::access::Access;
use crate::output::say;

#[derive(clap::Args)]
pub struct Arguments {
    /// Replace the list; '' for none. Keys that exist keep their stored names, so change it only
    /// while the prefixes concerned have no keys
    #[arg(value_delimiter = ',', value_name = "PREFIX,...")]
    prefixes: Option<Vec<String>>,
    #[command(flatten)]
    access: Access,
}

/// As users type them.
pub fn tidy(prefixes: &[String]) -> Vec<String> {
    prefixes.iter().map(|it| it.trim().to_owned()).filter(|it| !it.is_empty()).collect()
}

pub async fn run(Arguments { prefixes, access }: Arguments) -> Result<()> {
    let mut cluster = Cluster::reach(&access.cluster).await?;
    cluster.survey_coordinators().await;
    if let Some(prefixes) = prefixes {
        let prefixes = Prefixes { prefixes: tidy(&prefixes) };
        cluster.commit(ChangeKind::Colocate(Colocate { prefixes, replaces: true })).await?;
        cluster.await_agreement().await;
    }
    match cluster.topology.colocated_prefixes().unwrap_or_default() {
        prefixes if access.json => say(serde_json::to_string(prefixes)?),
        [] => say("No prefix is colocated."),
        prefixes => prefixes.iter().for_each(|prefix| say(prefix.escape_debug())),
    }
    Ok(())
}
