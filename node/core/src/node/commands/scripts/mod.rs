//! EVAL, EVALSHA, FCALL, SCRIPT and FUNCTION.

mod host;

use std::cell::Cell;

use slotwise_engine::script::{self, Invocation, Libraries, ScriptFlags};
use slotwise_engine::{Args, Error, Outcome};
use slotwise_wire::command::{CommandId, Flags};
use slotwise_wire::resp::Reply;

use crate::node::Handle;
use crate::node::request::{NodeHandler, Request};
use crate::scripting::{self, Garbage, ScriptRun};
use crate::session::Kind;
use host::Host;

const NO_SCRIPT: Error = Error::fixed("NOSCRIPT No matching script. Please use EVAL.");

pub fn handler(id: CommandId) -> Option<NodeHandler> {
    use CommandId::*;
    Some(match id {
        Eval | EvalRo | Evalsha | EvalshaRo => eval,
        Fcall | FcallRo => fcall,
        FunctionDelete => {
            |it| it.node.scripting.function_delete(&mut it.node.db, it.session, &mut it.args)
        }
        FunctionDump => |it| it.node.scripting.function_dump(it.session),
        FunctionFlush => |it| {
            let garbage =
                it.node.scripting.function_flush(&mut it.node.db, it.session, &mut it.args);
            garbage.map(|garbage| free_in_background(it, garbage))
        },
        FunctionKill | ScriptKill => |it| it.node.scripting.kill(it.spec, it.session),
        FunctionList => |it| it.node.scripting.function_list(it.session, &mut it.args),
        FunctionLoad | FunctionRestore => install,
        FunctionStats => |it| it.node.scripting.function_stats(&it.node.clock, it.session),
        ScriptDebug => |it| scripting::debug(it.session, &mut it.args),
        ScriptExists => |it| it.node.scripting.script_exists(it.session, &mut it.args),
        ScriptFlush => |it| {
            let garbage = it.node.scripting.script_flush(&mut it.node.db, it.session, &mut it.args);
            garbage.map(|garbage| free_in_background(it, garbage))
        },
        ScriptShow => |it| it.node.scripting.script_show(it.session, &mut it.args),
        ScriptLoad => |it| it.node.scripting.script_load(&mut it.node.db, it.session, &mut it.args),
        _ => return None,
    })
}

fn install(Request { node, session, spec, args, .. }: &mut Request) -> Outcome {
    let command = if spec.id == CommandId::FunctionLoad {
        Libraries::load_command
    } else {
        Libraries::restore_command
    };
    node.scripting.install(&mut node.db, &node.clock, session, args, command)
}

fn free_in_background(request: &Request, garbage: Option<Garbage>) {
    let Some((interpreter, count)) = garbage else { return };
    let (node, runtime) = (Handle::to(request.node), &request.node.platform.runtime);
    let freed = runtime.drop_elsewhere(interpreter);
    runtime.spawn(Box::pin(async move {
        freed.await;
        node.with(|node| node.db.stats.reclaimed += 1 + count as u64);
    }));
}

/// EVAL script numkeys [key]... [arg]..., and EVALSHA with a SHA-1 for the script
fn eval(request: &mut Request) -> Outcome {
    let args = &mut request.args;
    let by_sha = matches!(request.spec.id, CommandId::Evalsha | CommandId::EvalshaRo);
    let text = args.bytes()?;
    if by_sha && text.len() != 40 {
        return Err(NO_SCRIPT);
    }
    let count = args.integer()?;
    let (keys, arguments) = (keys(args, count)?, args.rest());
    let scripts = request.node.scripting.scripts();
    let script = match by_sha {
        true => scripts.borrow_mut().find(text).ok_or(NO_SCRIPT)?,
        false => scripts.borrow_mut().compile(text)?,
    };
    request.node.stats.evicted_scripts += std::mem::take(&mut scripts.borrow_mut().evicted);
    let invocation = Invocation { callable: script.callable, name: &script.sha.0, keys, arguments };
    run(request, invocation, |host, reply| scripts.borrow().run(invocation, host, reply))
}

/// FCALL function numkeys [key]... [arg]...
fn fcall(request: &mut Request) -> Outcome {
    let (args, libraries) = (&mut request.args, request.node.scripting.libraries());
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
    Request { node, session, spec, args, context }: &mut Request,
    invocation: Invocation,
    interpret: impl FnOnce(&mut dyn script::Host, &mut Reply),
) -> Outcome {
    let (declared, read_only) = (invocation.callable.flags, spec.flags.contains(Flags::READONLY));
    let is_replayed = session.kind == Kind::Replay;
    if !is_replayed {
        node.admit_script(context, declared, read_only)?;
    }
    let mut flags = declared.unwrap_or(ScriptFlags::ALLOW_CROSS_SLOT_KEYS);
    if read_only {
        flags |= ScriptFlags::NO_WRITES;
    }
    let routed_slot = match invocation.keys.first() {
        Some(key) => Some(node.db.locate(key).slot()),
        None => node.db.home(session.database),
    };
    let run = ScriptRun {
        spec,
        command: args.all(),
        name: invocation.name,
        flags,
        is_replayed,
        started: node.clock.now(),
        time: node.clock.unix_micros(),
        routed_slot,
        slot: Cell::new(routed_slot),
        has_written: Cell::new(false),
    };
    let (start, mut stand_in) = (session.reply.bytes.len(), node.scripting.begin(session, spec));
    let colocation = session.routed.as_ref().map(|routed| &routed.colocation);
    let mut host = Host::new(node, &mut stand_in, &run, context, colocation);
    interpret(&mut host, &mut session.reply);
    let last_error = host.into_last_error();
    if let [b'-', text @ ..] = &session.reply.bytes[start..] {
        node.stats.command(spec.id).failed += 1;
        // An error that the script only passes on was counted when its command failed.
        if !last_error.is_some_and(|error| text.starts_with(error.text().as_bytes())) {
            node.stats.count_error(&String::from_utf8_lossy(text));
        }
    }
    node.scripting.end(stand_in);
    Ok(())
}
