//! ACL and its subcommands.

use slotwise_engine::{Error, Outcome};
use slotwise_wire::command::{self, Categories, CommandId, ResolveError};
use slotwise_wire::resp::Reply;

use super::selector::{Selector, category};
use super::{DEFAULT, Edits, User, Word, file, log};
use crate::cluster;
use crate::dispatch::{Request, ServerHandler};
use crate::node::Node;

const NO_FILE: Error = Error::fixed(
    "ERR This Redis instance is not configured to use an ACL file. Set aclfile, or store users in \
     the configuration file with CONFIG REWRITE.",
);

pub fn handler(id: CommandId) -> Option<ServerHandler> {
    Some(match id {
        CommandId::AclCat => cat,
        CommandId::AclDeluser => deluser,
        CommandId::AclDryrun => dryrun,
        CommandId::AclGenpass => genpass,
        CommandId::AclGetuser => getuser,
        CommandId::AclList => list,
        CommandId::AclLoad => load,
        CommandId::AclLog => log::log,
        CommandId::AclSave => save,
        CommandId::AclSetuser => setuser,
        CommandId::AclUsers => users,
        CommandId::AclWhoami => whoami,
        _ => return None,
    })
}

/// Applies what `plan` says to this node or, through the coordinators, to its whole cluster, and
/// then calls `answer` with the number of users concerned.
fn edit(
    request: &mut Request,
    plan: impl Fn(&Node) -> Result<Edits, Error> + 'static,
    answer: fn(&mut Reply, usize),
) -> Outcome {
    let edits = plan(request.node)?;
    if request.node.shares_users() && !edits.is_empty() {
        return cluster::edit_users(request, plan, answer);
    }
    answer(&mut request.client.reply, edits.len());
    request.node.edit_users(edits);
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
    let users = file::configured(&request.node.config)
        .map_err(|error| format!("ERR {error:#}. No user was changed"))?;
    let plan = move |node: &Node| {
        let old = node.acl.users().map(|user| (user.name.clone(), None));
        Ok(old.chain(users.iter().map(|user| (user.name.clone(), Some(user.clone())))).collect())
    };
    edit(request, plan, |reply, _| reply.ok())
}

/// ACL SAVE
fn save(Request { node, client, .. }: &mut Request) -> Outcome {
    let name = Some(&node.config.aclfile).filter(|name| !name.is_empty()).ok_or(NO_FILE)?;
    file::save(name.as_ref(), node.acl.users()).map_err(|error| format!("ERR {error:#}"))?;
    client.reply.ok();
    Ok(())
}

/// ACL GETUSER name
fn getuser(Request { node, client, args, .. }: &mut Request) -> Outcome {
    let permissions = |reply: &mut Reply, selector: &Selector| {
        let rules = [selector.command_rules(), selector.key_rules(), selector.channel_rules()];
        for (name, rules) in ["commands", "keys", "channels"].iter().zip(rules) {
            reply.bulk(name);
            reply.bulk(rules.join(&b' '));
        }
    };
    let reply = &mut client.reply;
    let Some(user) = node.acl.user(args.bytes()?) else {
        reply.null();
        return Ok(());
    };
    reply.map(6);
    reply.bulk("flags");
    reply.set(user.flags().len());
    user.flags().iter().for_each(|flag| reply.bulk(flag));
    reply.bulk("passwords");
    reply.bulks(user.password_hashes());
    permissions(reply, &user.selectors[0]);
    reply.bulk("selectors");
    reply.array(user.selectors.len() - 1);
    for selector in &user.selectors[1..] {
        reply.map(3);
        permissions(reply, selector);
    }
    Ok(())
}

/// ACL LIST
fn list(Request { node, client, .. }: &mut Request) -> Outcome {
    let line = |user: &User| [&b"user"[..], &user.name, &user.rules().join(&b' ')].join(&b' ');
    client.reply.bulks(node.acl.users().map(line));
    Ok(())
}

/// ACL USERS
fn users(Request { node, client, .. }: &mut Request) -> Outcome {
    client.reply.bulks(node.acl.users().map(|user| &user.name));
    Ok(())
}

/// ACL WHOAMI
fn whoami(Request { client, .. }: &mut Request) -> Outcome {
    client.reply.optional_bulk(client.user.as_ref().map(|user| &user.name));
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
            let served = command::all().iter().filter(|spec| request.node.handlers.serves(spec.id));
            served
                .filter(|spec| spec.categories.contains(category))
                .map(|spec| spec.name.into())
                .collect()
        }
        _ => return Err(request.subcommand_syntax_error()),
    };
    request.client.reply.bulks(names);
    Ok(())
}

/// ACL GENPASS [bits]
fn genpass(request: &mut Request) -> Outcome {
    let bits = match request.args.len() {
        0 => 256,
        1 => request.args.integer()?,
        _ => return Err(request.subcommand_syntax_error()),
    };
    let bits = usize::try_from(bits).ok().filter(|bits| (1..=4096).contains(bits)).ok_or(
        "ERR ACL GENPASS argument must be the number of bits for the output password, a positive number up to 4096",
    )?;
    let bytes: Vec<u8> = (0..bits.div_ceil(8)).map(|_| rand::random()).collect();
    request.client.reply.bulk(&hex::encode(bytes)[..bits.div_ceil(4)]);
    Ok(())
}

/// ACL DRYRUN name command [argument...]
fn dryrun(Request { node, client, args, .. }: &mut Request) -> Outcome {
    let (name, argv) = (args.bytes()?, args.rest());
    let missing =
        |what, name| format!("ERR {what} '{:.128}' not found", String::from_utf8_lossy(name));
    let user = node.acl.user(name).ok_or_else(|| missing("User", name))?;
    let spec = command::resolve(argv).map_err(|error| match error {
        ResolveError::Unknown(_) => missing("Command", argv[0]).into(),
        ResolveError::WrongArity(spec) => Error::arity(spec.name),
    })?;
    match user.check(spec, argv) {
        Ok(()) => client.reply.ok(),
        Err(denial) => client.reply.bulk(denial.explain(user, spec, argv)),
    }
    Ok(())
}
