//! CONFIG.

use std::collections::BTreeMap;

use slotwise_engine::{Error, Outcome};
use slotwise_wire::command::CommandId;
use slotwise_wire::glob;

use crate::config::{Change, Config, Known};
use crate::node::request::{NodeHandler, Request};
use crate::user::{DEFAULT, User};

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
    let found: BTreeMap<_, _> = Config::names()
        .filter(is_wanted)
        .filter_map(|name| node.config.get(&name).map(|value| (name, value)))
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

/// CONFIG SET <option value>...; all of them take effect, or none.
fn set(Request { node, session, args, .. }: &mut Request) -> Outcome {
    let (mut new, mut seen) = (node.config.clone(), Vec::new());
    for [name, value] in args.pairs().ok_or(Error::SYNTAX)? {
        let name = String::from_utf8_lossy(name);
        let option = Known::find(&name).ok_or_else(|| {
            format!("ERR Unknown option or number of arguments for CONFIG SET - '{name}'")
        })?;
        if let Known::Effective(setting) = option {
            match setting.change {
                Change::AtStart => return Err(failure(&name, "can't set immutable config")),
                Change::Protected
                    if !session.has_permission(node.config.enable_protected_configs) =>
                {
                    return Err(failure(&name, "can't set protected config"));
                }
                _ if seen.contains(&setting.name()) => {
                    return Err(failure(&name, "duplicate parameter"));
                }
                _ => seen.push(setting.name()),
            }
        } else if node.config.get(&name).as_deref() != Some(value) {
            tracing::warn!("the option {} has no effect in Slotwise", name.to_lowercase());
        }
        new.set(option, value).map_err(|problem| failure(&name, problem))?;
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
    node.platform.system.allow_clients(new.maxclients, new.io_threads).map_err(
        |allowed| match new.io_threads > node.config.io_threads {
            true => failure("io-threads", format!("`ulimit -n` then allows maxclients {allowed}")),
            false => failure("maxclients", format!("`ulimit -n` allows {allowed}")),
        },
    )?;
    let sets_password = seen.iter().any(|name| name == "requirepass");
    if sets_password && node.cluster.as_ref().is_some_and(|cluster| cluster.is_shared_user(DEFAULT))
    {
        return Err(failure("requirepass", "the cluster keeps the default user; use ACL SETUSER"));
    }
    let old = std::mem::replace(&mut node.config, new);
    if sets_password {
        let user = node.acl.default_user().clone().with_only(&node.config.requirepass);
        node.acl.edit(&mut node.sessions, [(DEFAULT.into(), Some(user))].into());
    }
    if old.appendonly != node.config.appendonly && node.loading.is_none() {
        node.restart_aof(node.config.appendonly);
    }
    node.apply_config();
    node.sessions.wake_held();
    session.reply.ok();
    Ok(())
}

/// CONFIG REWRITE
fn rewrite(Request { node, session, .. }: &mut Request) -> Outcome {
    if node.config.aclfile.is_empty() {
        let implied = User::default_with(&node.config.requirepass);
        node.config.users = node.acl.users().filter(|user| **user != implied).cloned().collect();
    }
    node.config.rewrite(&*node.platform.disk).map_err(|error| format!("ERR {error:#}"))?;
    session.reply.ok();
    Ok(())
}

/// CONFIG RESETSTAT
fn resetstat(Request { node, session, .. }: &mut Request) -> Outcome {
    (node.stats, node.db.stats) = Default::default();
    node.slot_meter.reset();
    node.sessions.reset_counts();
    node.replication.reset_counts();
    node.acl.reset_denials();
    session.reply.ok();
    Ok(())
}
