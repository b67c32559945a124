//! Lasting settings: which options the coordinators may keep for every node, and the changes to
//! the topology that set them.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow, bail, ensure};
use slotwise_topology::{
    Change, ChangeKind, Durability, LastingOption, OptionChange, Settings, Topology,
};

use super::codec::{Codec, YesNo};
use super::{CREDENTIALS, Config, Known, Setting};

/// The settings of the cluster itself, which are no node's options.
pub const CLUSTER_SETTINGS: [&str; 3] = ["durability", "failure-timeout", "fast-failover"];
/// Redis's name for the failure timeout, in milliseconds.
const NODE_TIMEOUT: &str = "cluster-node-timeout";

/// The starts of the names of options that say where a node is reached.
const ADDRESSES: [&str; 4] = ["bind", "cluster-announce-", "port", "tls-port"];
/// The same for the other options that belong to one node.
const OWN: [&str; 10] = [
    "availability-zone",
    "cluster-host",
    "cluster-port",
    "dbfilename",
    "dir",
    "http-port",
    "replica-announce-",
    "replica-priority",
    "tls-",
    "unixsocket",
];

pub fn is_address(name: &str) -> bool {
    ADDRESSES.iter().any(|start| name.starts_with(start))
}

pub fn is_cluster_setting(name: &str) -> bool {
    CLUSTER_SETTINGS.iter().chain([&NODE_TIMEOUT]).any(|it| it.eq_ignore_ascii_case(name))
}

/// The option of that name, or why it cannot be a lasting setting.
pub fn setting(name: &str) -> Result<&'static Setting, String> {
    let setting = match Known::find(name) {
        Some(Known::Effective(setting)) => setting,
        Some(_) => return Err("it has no effect in Slotwise".into()),
        None => return Err("there is no such option".into()),
    };
    let name = setting.name();
    Err(if CREDENTIALS.contains(&name.as_str()) {
        "it is a credential, and every process can read the settings. Use a file or ACL SETUSER"
    } else if is_address(&name) || OWN.iter().any(|start| name.starts_with(start)) {
        "it differs from node to node. Put it in each node's file or command line"
    } else if setting.change != super::Change::Live {
        "a node reads it only as it starts. Put it in each node's file or command line"
    } else {
        return Ok(setting);
    }
    .into())
}

/// The value of one of the cluster's own settings.
pub fn cluster_setting(settings: &Settings, name: &str) -> Option<String> {
    Some(match name {
        "durability" => settings.durability().as_str_name().to_lowercase(),
        "failure-timeout" => humantime::format_duration(settings.failure_timeout()).to_string(),
        "fast-failover" => if settings.fast_failover { "yes" } else { "no" }.into(),
        NODE_TIMEOUT => settings.failure_timeout_ms.to_string(),
        _ => return None,
    })
}

/// A name, and its new value or `None` to unset it.
pub type Edit = (String, Option<String>);

/// The changes that make all these edits, once all have been found valid. `resets_nodes` is as in
/// [`OptionChange`].
pub fn plan(topology: &Topology, edits: &[Edit], resets_nodes: bool) -> Result<Vec<Change>> {
    let mut settings = topology.settings;
    let mut options = OptionChange { resets_nodes, ..OptionChange::default() };
    for (name, value) in edits {
        match is_cluster_setting(name) {
            true => edit_settings(&mut settings, &name.to_lowercase(), value.as_deref()),
            false => edit_options(&mut options, topology, name, value.as_deref()),
        }
        .with_context(|| format!("cannot change '{}'", name.escape_debug()))?;
    }
    if settings.is_replicated() && !topology.settings.is_replicated() {
        let mut shards = topology.shards.iter().filter(|shard| !shard.slots.is_empty());
        if let Some(shard) = shards.find(|shard| topology.members(shard.id).count() < 2) {
            bail!(
                "with durability replicated, shard {} would refuse writes: it has no replica",
                shard.id
            );
        }
    }
    let has_options = !options.set.is_empty() || !options.unset.is_empty();
    let changes = [
        has_options.then_some(ChangeKind::Options(options)),
        (settings != topology.settings).then_some(ChangeKind::Configure(settings)),
    ];
    let changes: Vec<Change> = changes.into_iter().flatten().map(Change::from).collect();
    let mut trial = topology.clone();
    changes.iter().try_for_each(|change| trial.apply(change, 0).map(drop))?;
    Ok(changes)
}

fn edit_settings(settings: &mut Settings, name: &str, value: Option<&str>) -> Result<()> {
    let default = cluster_setting(&Settings::default(), name).unwrap_or_default();
    let value = value.unwrap_or(&default).trim();
    match name {
        "durability" => settings.set_durability(
            Durability::from_str_name(&value.to_uppercase())
                .context("choose async or replicated")?,
        ),
        "fast-failover" => {
            YesNo.parse(value.as_bytes(), &mut settings.fast_failover).map_err(|it| anyhow!(it))?
        }
        NODE_TIMEOUT => settings.failure_timeout_ms = value.parse().context("give milliseconds")?,
        _ => {
            let time =
                humantime::parse_duration(value).context("give a time such as 500ms or 2s")?;
            settings.failure_timeout_ms = time.as_millis().try_into().unwrap_or(u64::MAX);
        }
    }
    Ok(())
}

fn edit_options(
    change: &mut OptionChange,
    topology: &Topology,
    name: &str,
    value: Option<&str>,
) -> Result<()> {
    let setting = setting(name).map_err(|reason| anyhow!(reason))?;
    let name = setting.name();
    let Some(value) = value else {
        change.unset.push(name);
        return Ok(());
    };
    ensure!(change.set.iter().all(|option| option.name != name), "it is given twice");
    let mut trial = Config::default();
    trial.set(Known::Effective(setting), value.as_bytes()).map_err(|problem| anyhow!(problem))?;
    let value = match name.as_str() {
        "client-output-buffer-limit" => by_class(topology.option(&name).unwrap_or_default(), value),
        _ => String::from_utf8((setting.render)(&trial))?,
    };
    if change.resets_nodes || topology.option(&name) != Some(&value) {
        change.set.push(LastingOption { name, value, revision: None });
    }
    Ok(())
}

/// The classes of clients that `new` does not name keep their limits, lasting or each node's own.
fn by_class(old: &str, new: &str) -> String {
    let all = format!("{old} {new}").to_lowercase().replace("slave", "replica");
    let words: Vec<_> = all.split_ascii_whitespace().collect();
    let limits: BTreeMap<_, _> = words.chunks(4).map(|limit| (limit[0], limit.join(" "))).collect();
    limits.into_values().collect::<Vec<_>>().join(" ")
}
