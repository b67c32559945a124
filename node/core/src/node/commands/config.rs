//! CONFIG.

use std::collections::BTreeMap;
use std::time::Duration;

use slotwise_engine::{Error, Outcome};
use slotwise_topology::Feature;
use slotwise_wire::command::CommandId;
use slotwise_wire::glob;
use slotwise_wire::resp::Reply;

use super::deferred::answer_later;
use crate::config::{Change, Config, Known, lasting};
use crate::migration::Site;
use crate::node::reconfigure::{allow_clients, reconfigure, take_lasting};
use crate::node::request::{NodeHandler, Request};
use crate::node::{Node, Rejection};
use crate::user::DEFAULT;

pub fn handler(id: CommandId) -> Option<NodeHandler> {
    Some(match id {
        CommandId::ConfigGet => get,
        CommandId::ConfigResetstat => resetstat,
        CommandId::ConfigRewrite => rewrite,
        CommandId::ConfigSet => set,
        _ => return None,
    })
}

/// CONFIG GET pattern...
fn get(Request { node, session, args, .. }: &mut Request) -> Outcome {
    let patterns = args.rest();
    let is_wanted = |name: &String| {
        patterns.iter().any(|pattern| glob::matches_ignoring_case(pattern, name.as_bytes()))
    };
    let value_of = |name: &str| {
        let settings = node.cluster.as_ref().map(|cluster| &cluster.topology().settings);
        let of_cluster = settings.and_then(|settings| lasting::cluster_setting(settings, name));
        of_cluster.map(Vec::from).or_else(|| node.config.get(name))
    };
    let found: BTreeMap<_, _> = Config::names()
        .chain(lasting::CLUSTER_SETTINGS.map(String::from))
        .filter(is_wanted)
        .filter_map(|name| value_of(&name).map(|value| (name, value)))
        .collect();
    session.reply.map(found.len());
    for (name, value) in found {
        session.reply.bulk(name);
        session.reply.bulk(value);
    }
    Ok(())
}

fn failure(name: &str, problem: impl std::fmt::Display) -> Error {
    format!("ERR CONFIG SET failed (possibly related to argument '{name}') - {problem}").into()
}

/// Shorter than a router's own, so that its client hears the cause.
const PATIENCE: Duration = Duration::from_secs(5);
const UNCONFIRMED: Error = Error::fixed(
    "ERR The coordinators have not confirmed the setting, which may still take effect. A CONFIG SET \
     that is sent to a node needs no coordinator",
);

type Pairs = Vec<(String, Vec<u8>)>;

/// CONFIG SET <option value>...; all of them take effect, or none.
///
/// A router sends it to every node. Each then sees to it that what can last is in the topology.
fn set(Request { node, session, args, .. }: &mut Request) -> Outcome {
    let pairs = args.pairs().ok_or(Error::SYNTAX)?.iter();
    let mut pairs: Pairs =
        pairs.map(|[name, value]| (String::from_utf8_lossy(name).into(), value.to_vec())).collect();
    let is_trusted = session.has_permission(node.config.enable_protected_configs);
    let topology = node.cluster.as_ref().map(|cluster| cluster.topology().clone());
    let topology = topology.filter(|it| session.routed.is_some() && it.cluster_id != 0);
    let Some(topology) = topology.filter(|_| session.may_block()) else {
        return set_here(node, &pairs, is_trusted).map(|()| session.reply.ok());
    };
    if let Some((name, _)) = pairs.iter().find(|(name, _)| is_address(name)) {
        return Err(failure(name, "it differs from node to node; send it to a node"));
    }
    if !topology.has(Feature::LastingOptions) {
        return set_here(node, &pairs, is_trusted).map(|()| session.reply.ok());
    }
    let for_cluster = pairs.extract_if(.., |(name, _)| lasting::is_cluster_setting(name));
    let mut edits: Vec<_> = for_cluster.map(edit).collect();
    let new = checked(node, &pairs, is_trusted)?;
    allow_clients(node, &new).map_err(|Rejection(name, problem)| failure(&name, problem))?;
    edits.extend(pairs.extract_if(.., |(name, _)| lasting::setting(name).is_ok()).map(edit));
    let changes = lasting::plan(&topology, &edits, false).map_err(refusal)?;
    answer_later(node, session, async move |node| {
        for change in changes {
            let verdict = node.runtime().within(PATIENCE, node.propose(change)).await;
            verdict.and_then(Result::ok).ok_or(UNCONFIRMED)?.map_err(refusal)?;
        }
        node.with(|node| {
            let topology = node.cluster().topology().clone();
            for name in edits.iter().filter_map(|(name, _)| lasting::setting(name).ok()) {
                let name = name.name();
                take_lasting(node, &name, &topology.options).map_err(|it| failure(&name, it))?;
            }
            set_here(node, &pairs, is_trusted)
        })?;
        Ok(|reply: &mut Reply| reply.ok())
    });
    Ok(())
}

fn refusal(reason: impl std::fmt::Display) -> Error {
    format!("ERR CONFIG SET failed - {reason:#}").into()
}

fn edit((name, value): (String, Vec<u8>)) -> lasting::Edit {
    (name, Some(String::from_utf8_lossy(&value).into()))
}

fn is_address(name: &str) -> bool {
    matches!(Known::find(name), Some(Known::Effective(it)) if lasting::is_address(&it.name()))
}

fn names_password(pairs: &Pairs) -> bool {
    pairs.iter().any(|(name, _)| name.eq_ignore_ascii_case("requirepass"))
}

/// The configuration that these values would give.
fn checked(node: &Node, pairs: &Pairs, is_trusted: bool) -> Result<Config, Error> {
    let (mut new, mut seen) = (node.config.clone(), Vec::new());
    for (name, value) in pairs {
        let option = Known::find(name).ok_or_else(|| match lasting::is_cluster_setting(name) {
            true => failure(name, "it belongs to a whole cluster; use `slotwise config set`"),
            false => format!("ERR Unknown option or number of arguments for CONFIG SET - '{name}'")
                .into(),
        })?;
        if let Known::Effective(setting) = option {
            match setting.change {
                Change::AtStart => return Err(failure(name, "can't set immutable config")),
                Change::Protected if !is_trusted => {
                    return Err(failure(name, "can't set protected config"));
                }
                _ if seen.contains(&setting.name()) => {
                    return Err(failure(name, "duplicate parameter"));
                }
                _ => seen.push(setting.name()),
            }
        }
        new.set_locally(option, value).map_err(|problem| failure(name, problem))?;
    }
    if new.dir != node.config.dir {
        if node.config.appendonly {
            return Err(failure(
                "dir",
                "turn appendonly off first, since its files would be left behind",
            ));
        }
        new.resolve_dir(&*node.platform.disk).map_err(|error| failure("dir", error))?;
    }
    if names_password(pairs) && node.cluster.as_ref().is_some_and(|it| it.is_shared_user(DEFAULT)) {
        return Err(failure("requirepass", "the cluster keeps the default user; use ACL SETUSER"));
    }
    Ok(new)
}

fn set_here(node: &mut Node, pairs: &Pairs, is_trusted: bool) -> Outcome {
    let (new, ignored) = (checked(node, pairs, is_trusted)?, node.config.inert_names());
    reconfigure(node, new).map_err(|Rejection(name, problem)| failure(&name, problem))?;
    for name in node.config.inert_names().iter().filter(|name| !ignored.contains(name)) {
        tracing::warn!("the option {name} has no effect in Slotwise");
    }
    if names_password(pairs) {
        node.config.second_password = None;
        let user = node.acl.default_user().clone().with_only(&node.config.requirepass);
        node.acl.edit(&mut node.sessions, [(DEFAULT.into(), Some(user))].into());
    }
    Ok(())
}

/// CONFIG REWRITE
fn rewrite(Request { node, session, .. }: &mut Request) -> Outcome {
    if node.config.aclfile.is_empty() {
        let implied = node.config.implied_user();
        node.config.users = node.acl.users().filter(|user| **user != implied).cloned().collect();
    }
    node.config.rewrite(&*node.platform.disk).map_err(|error| format!("ERR {error:#}"))?;
    session.reply.ok();
    Ok(())
}

/// CONFIG RESETSTAT
fn resetstat(Request { node, session, .. }: &mut Request) -> Outcome {
    (node.stats, node.db.stats) = Default::default();
    node.client_memory.evicted = 0;
    node.slot_meter.reset();
    node.sessions.reset_counts();
    node.replication.reset_counts();
    node.acl.reset_denials();
    session.reply.ok();
    Ok(())
}
