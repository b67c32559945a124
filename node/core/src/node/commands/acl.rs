//! ACL and its subcommands.

use slotwise_engine::{Error, Outcome};
use slotwise_topology::{Feature, Refusal};
use slotwise_wire::command::{self, Categories, CommandId};
use slotwise_wire::resp::Reply;

use super::deferred::answer_later;
use crate::acl::Edits;
use crate::cluster::Cluster;
use crate::config::users as file;
use crate::migration::Site;
use crate::node::Node;
use crate::node::request::{NodeHandler, Request};
use crate::user::{DEFAULT, User, Word, category};

const NO_FILE: Error = Error::fixed(
    "ERR This Redis instance is not configured to use an ACL file. Set aclfile, or store users in \
     the configuration file with CONFIG REWRITE.",
);

pub fn handler(id: CommandId) -> Option<NodeHandler> {
    Some(match id {
        CommandId::AclCat => cat,
        CommandId::AclDeluser => deluser,
        CommandId::AclDryrun => |it| it.node.acl.dry_run(it.session, &mut it.args),
        CommandId::AclGenpass => genpass,
        CommandId::AclGetuser => |it| it.node.acl.get_user(it.session, &mut it.args),
        CommandId::AclList => |it| it.node.acl.list(it.session),
        CommandId::AclLoad => load,
        CommandId::AclLog => |it| it.node.acl.show_log(it.session, &mut it.args),
        CommandId::AclSave => save,
        CommandId::AclSetuser => setuser,
        CommandId::AclUsers => |it| it.node.acl.user_names(it.session),
        CommandId::AclWhoami => whoami,
        _ => return None,
    })
}

/// Applies what `plan` says to this node or, through the coordinators, to its whole cluster, and
/// then calls `answer` with the number of users concerned.
fn edit(
    Request { node, session, spec, .. }: &mut Request,
    plan: impl Fn(&Node) -> Result<Edits, Error> + 'static,
    answer: fn(&mut Reply, usize),
) -> Outcome {
    let edits = plan(node)?;
    if edits.is_empty() || !node.cluster.as_ref().is_some_and(Cluster::shares_users) {
        answer(&mut session.reply, edits.len());
        node.acl.edit(&mut node.sessions, edits);
        return Ok(());
    }
    // A member that does not know a rule would switch its user off.
    if !node.cluster().topology().has(Feature::DatabaseRules)
        && edits.values().flatten().any(User::limits_databases)
    {
        return Err(
            "ERR Rules for databases stay off until every node and coordinator has been upgraded"
                .into(),
        );
    }
    if !session.may_block() {
        return Err(format!(
            "ERR '{}' changes the whole cluster, so it cannot run in a transaction",
            spec.name
        )
        .into());
    }
    answer_later(node, session, async move |node| {
        loop {
            let change = |node: &Node| {
                plan(node).map(|edits| (edits.len(), node.cluster().user_change(edits)))
            };
            let (count, change) = node.inspect(change)?;
            match node.propose(change).await? {
                Ok(()) => return Ok(move |reply: &mut Reply| answer(reply, count)),
                Err(Refusal::Invalid(reason)) => return Err(format!("ERR {reason}").into()),
                Err(Refusal::Outdated) => {}
            }
        }
    });
    Ok(())
}

fn owned(words: &[&[u8]]) -> Vec<Word> {
    words.iter().map(|word| word.to_vec()).collect()
}

/// ACL SETUSER name [rule...]
fn setuser(request: &mut Request) -> Outcome {
    let (name, rules) = (request.args.bytes()?.to_vec(), owned(request.args.rest()));
    let plan = move |node: &Node| {
        let all_channels = node.config.acl_pubsub_default;
        let user = node.acl.user(&name).cloned().map_or_else(|| User::new(&name, all_channels), Ok);
        let user = user.and_then(|user| user.changed(&rules, all_channels));
        Ok(Edits::from([(name.clone(), Some(user.map_err(|problem| format!("ERR {problem}"))?))]))
    };
    edit(request, plan, |reply, _| reply.ok())
}

/// ACL DELUSER name...
fn deluser(request: &mut Request) -> Outcome {
    let names = owned(request.args.rest());
    if names.iter().any(|name| name == DEFAULT) {
        return Err("ERR The 'default' user cannot be removed".into());
    }
    let plan = move |node: &Node| {
        let known = names.iter().filter(|name| node.acl.user(name).is_some());
        Ok(known.map(|name| (name.clone(), None)).collect())
    };
    edit(request, plan, Reply::count)
}

/// ACL LOAD
fn load(request: &mut Request) -> Outcome {
    if request.node.config.aclfile.is_empty() {
        return Err(NO_FILE);
    }
    let users = file::configured(&request.node.config, &*request.node.platform.disk)
        .map_err(|error| format!("ERR {error:#}. No user was changed"))?;
    let plan = move |node: &Node| {
        let old = node.acl.users().map(|user| (user.name.clone(), None));
        Ok(old.chain(users.iter().map(|user| (user.name.clone(), Some(user.clone())))).collect())
    };
    edit(request, plan, |reply, _| reply.ok())
}

/// ACL SAVE
fn save(Request { node, session, .. }: &mut Request) -> Outcome {
    let name = Some(&node.config.aclfile).filter(|name| !name.is_empty()).ok_or(NO_FILE)?;
    file::save(&*node.platform.disk, name.as_ref(), node.acl.users())
        .map_err(|error| format!("ERR {error:#}"))?;
    session.reply.ok();
    Ok(())
}

/// ACL WHOAMI
fn whoami(Request { session, .. }: &mut Request) -> Outcome {
    session.reply.optional_bulk(session.user.as_ref().map(|user| &user.name));
    Ok(())
}

/// ACL CAT [category]
fn cat(request: &mut Request) -> Outcome {
    let names: Vec<String> = match request.args.rest() {
        [] => Categories::all().iter_names().map(|(name, _)| name.to_lowercase()).collect(),
        [name] => {
            let unknown =
                || format!("ERR Unknown category '{:.128}'", String::from_utf8_lossy(name));
            let category = category(name).ok_or_else(unknown)?;
            let served = command::all().iter().filter(|spec| request.node.served.serves(spec.id));
            served
                .filter(|spec| spec.categories.contains(category))
                .map(|spec| spec.name.into())
                .collect()
        }
        _ => return Err(request.args.subcommand_syntax_error()),
    };
    request.session.reply.bulks(names);
    Ok(())
}

/// ACL GENPASS [bits]
fn genpass(request: &mut Request) -> Outcome {
    let bits = match request.args.len() {
        0 => 256,
        1 => request.args.integer()?,
        _ => return Err(request.args.subcommand_syntax_error()),
    };
    let bits = usize::try_from(bits).ok().filter(|bits| (1..=4096).contains(bits)).ok_or(
        "ERR ACL GENPASS argument must be the number of bits for the output password, a positive number up to 4096",
    )?;
    let mut bytes = vec![0; bits.div_ceil(8)];
    request.node.platform.system.fill_randomly(&mut bytes);
    request.session.reply.bulk(&hex::encode(bytes)[..bits.div_ceil(4)]);
    Ok(())
}
