//! CONFIG.

use std::collections::BTreeMap;

use slotwise_engine::{Error, Outcome};
use slotwise_wire::command::CommandId;
use slotwise_wire::glob;

use crate::acl::{DEFAULT, User};
use crate::config::{Change, Config, Known};
use crate::dispatch::{Request, ServerHandler};
use crate::lifecycle::allow_clients;

pub fn handler(id: CommandId) -> Option<ServerHandler> {
    Some(match id {
        CommandId::ConfigGet => get,
        CommandId::ConfigResetstat => resetstat,
        CommandId::ConfigRewrite => rewrite,
        CommandId::ConfigSet => set,
        _ => return None,
    })
}

/// CONFIG GET pattern...
fn get(Request { node, client, args, .. }: &mut Request) -> Outcome {
    let patterns = args.rest();
    let is_wanted = |name: &String| {
        patterns.iter().any(|pattern| glob::matches_ignoring_case(pattern, name.as_bytes()))
    };
    let found: BTreeMap<_, _> = Config::names()
        .filter(is_wanted)
        .filter_map(|name| node.config.get(&name).map(|value| (name, value)))
        .collect();
    client.reply.map(found.len());
    for (name, value) in found {
        client.reply.bulk(name);
        client.reply.bulk(value);
    }
    Ok(())
}

fn failure(name: &str, problem: impl std::fmt::Display) -> Error {
    format!("ERR CONFIG SET failed (possibly related to argument '{name}') - {problem}").into()
}

/// CONFIG SET <option value>...; all of them take effect, or none.
fn set(Request { node, client, args, .. }: &mut Request) -> Outcome {
    let (mut new, mut seen) = (node.config.clone(), Vec::new());
    for [name, value] in args.pairs().ok_or(Error::SYNTAX)? {
        let name = String::from_utf8_lossy(name);
        let option = Known::find(&name).ok_or_else(|| {
            format!("ERR Unknown option or number of arguments for CONFIG SET - '{name}'")
        })?;
        if let Known::Effective(setting) = option {
            match setting.change {
                Change::AtStart => return Err(failure(&name, "can't set immutable config")),
                Change::Protected if !node.config.enable_protected_configs.allows(client) => {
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
        new.resolve_dir().map_err(|error| failure("dir", error))?;
    }
    allow_clients(new.maxclients)
        .map_err(|allowed| failure("maxclients", format!("`ulimit -n` allows {allowed}")))?;
    let sets_password = seen.iter().any(|name| name == "requirepass");
    if sets_password && node.is_shared_user(DEFAULT) {
        return Err(failure("requirepass", "the cluster keeps the default user; use ACL SETUSER"));
    }
    let old = std::mem::replace(&mut node.config, new);
    if sets_password {
        let user = node.acl.default_user().clone().with_only(&node.config.requirepass);
        node.edit_users([(DEFAULT.into(), Some(user))].into());
    }
    if old.appendonly != node.config.appendonly && !node.persistence.is_loading() {
        node.restart_append_only_file();
    }
    node.apply_config();
    node.clients.wake_held();
    client.reply.ok();
    Ok(())
}

/// CONFIG REWRITE
fn rewrite(Request { node, client, .. }: &mut Request) -> Outcome {
    if node.config.aclfile.is_empty() {
        let implied = User::default_with(&node.config.requirepass);
        node.config.users = node.acl.users().filter(|user| **user != implied).cloned().collect();
    }
    node.config.rewrite().map_err(|error| format!("ERR {error:#}"))?;
    client.reply.ok();
    Ok(())
}

/// CONFIG RESETSTAT
fn resetstat(Request { node, client, .. }: &mut Request) -> Outcome {
    (node.stats, node.db.stats) = Default::default();
    node.slot_meter.reset();
    client.reply.ok();
    Ok(())
}
