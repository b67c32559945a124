//! EVAL, EVALSHA and FCALL.

use slotwise_engine::script::{Host, Invocation, ScriptFlags};
use slotwise_engine::{Args, Error, Outcome};
use slotwise_wire::command::{CommandId, Flags};
use slotwise_wire::resp::Reply;

use super::host::Run;
use crate::client::{Client, Kind};
use crate::dispatch::Request;
use crate::eviction::OUT_OF_MEMORY;
use crate::node::Node;

const NO_SCRIPT: Error = Error::fixed("NOSCRIPT No matching script. Please use EVAL.");

/// EVAL script numkeys [key]... [arg]..., and EVALSHA with a SHA-1 for the script
pub fn eval(request: &mut Request) -> Outcome {
    let args = &mut request.args;
    let by_sha = matches!(request.spec.id, CommandId::Evalsha | CommandId::EvalshaRo);
    let text = args.bytes()?;
    if by_sha && text.len() != 40 {
        return Err(NO_SCRIPT);
    }
    let count = args.integer()?;
    let (keys, arguments) = (keys(args, count)?, args.rest());
    let scripts = request.node.scripting.scripts.clone();
    let script = match by_sha {
        true => scripts.borrow_mut().find(text).ok_or(NO_SCRIPT)?,
        false => scripts.borrow_mut().compile(text)?,
    };
    request.node.stats.evicted_scripts += std::mem::take(&mut scripts.borrow_mut().evicted);
    let invocation = Invocation { callable: script.callable, name: &script.sha.0, keys, arguments };
    run(request, invocation, |host, reply| scripts.borrow().run(invocation, host, reply))
}

/// FCALL function numkeys [key]... [arg]...
pub fn fcall(request: &mut Request) -> Outcome {
    let (args, libraries) = (&mut request.args, request.node.scripting.libraries.clone());
    let name = args.bytes()?;
    let callable = libraries.borrow().find(name).ok_or("ERR Function not found")?;
    let count = args.integer().or(Err("ERR Bad number of keys provided"))?;
    let invocation =
        Invocation { callable, name, keys: keys(args, count)?, arguments: args.rest() };
    run(request, invocation, |host, reply| libraries.borrow().run(invocation, host, reply))
}

fn keys<'a>(args: &mut Args<'a>, count: i64) -> Result<&'a [&'a [u8]], Error> {
    let count = count.try_into().or(Err("ERR Number of keys can't be negative"))?;
    args.take(count).or(Err("ERR Number of keys can't be greater than number of args".into()))
}

#[inline]
fn run(
    Request { node, client, spec, args }: &mut Request,
    invocation: Invocation,
    interpret: impl FnOnce(&mut dyn Host, &mut Reply),
) -> Outcome {
    let (declared, read_only) = (invocation.callable.flags, spec.flags.contains(Flags::READONLY));
    let is_replayed = client.kind == Kind::Replay;
    if !is_replayed {
        node.check_script_flags(declared, read_only)?;
    }
    let mut flags = declared.unwrap_or(ScriptFlags::ALLOW_CROSS_SLOT_KEYS);
    if read_only {
        flags |= ScriptFlags::NO_WRITES;
    }
    let mut stand_in = node.scripting.client.take().unwrap_or_else(|| Box::new(Client::internal()));
    (stand_in.database, stand_in.asking) = (client.database, client.asking);
    (stand_in.user, stand_in.addresses, stand_in.last_command) =
        (client.user.clone(), client.addresses, Some(*spec));
    node.scripting.frozen_time = Some(node.clock.unix_micros());

    let start = client.reply.bytes.len();
    let mut run = Run {
        started: node.clock.moment,
        served_others: node.clock.moment,
        node,
        client: &mut stand_in,
        spec,
        command: args.all(),
        name: invocation.name,
        flags,
        is_replayed,
        slot: None,
        declared: invocation.keys,
        colocation: client.colocation(),
        has_written: false,
        last_error: None,
    };
    interpret(&mut run, &mut client.reply);
    let last_error = run.last_error;

    if let [b'-', text @ ..] = &client.reply.bytes[start..] {
        node.stats.command(spec.id).failed += 1;
        // An error that the script only passes on was counted when its command failed.
        if !last_error.is_some_and(|error| text.starts_with(error.text().as_bytes())) {
            node.stats.count_error(&String::from_utf8_lossy(text));
        }
    }
    node.db.select(client.database);
    let scripting = &mut node.scripting;
    (scripting.client, scripting.frozen_time, scripting.busy) = (Some(stand_in), None, None);
    Ok(())
}

impl Node {
    /// A script that declares flags is refused before it starts, rather than halfway through.
    fn check_script_flags(&self, declared: Option<ScriptFlags>, read_only: bool) -> Outcome {
        let has = |flag| declared.is_some_and(|flags| flags.contains(flag));
        if has(ScriptFlags::NO_CLUSTER) && self.config.cluster_enabled {
            return Err("ERR Can not run script on cluster, 'no-cluster' flag is set.".into());
        }
        if !has(ScriptFlags::ALLOW_STALE) && self.refuses_stale_reads() {
            return Err(crate::dispatch::STALE);
        }
        if declared.is_none() || has(ScriptFlags::NO_WRITES) {
            return Ok(());
        }
        if self.is_out_of_memory && !has(ScriptFlags::ALLOW_OOM) {
            return Err(OUT_OF_MEMORY);
        }
        self.check_writable()?;
        if read_only {
            return Err("ERR Can not execute a script with write flag using *_ro command.".into());
        }
        Ok(())
    }
}
