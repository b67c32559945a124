//! The subcommands of SCRIPT and FUNCTION.

use slotwise_engine::script::{Host, Libraries};
use slotwise_engine::{Args, Outcome};
use slotwise_wire::command::CommandId;
use slotwise_wire::resp::Reply;
use tokio::task::{spawn_blocking, spawn_local};

use super::host::Loader;
use crate::client::Kind;
use crate::clock::Moment;
use crate::dispatch::Request;
use crate::node::Node;

/// SCRIPT LOAD script
pub fn script_load(Request { node, client, args, .. }: &mut Request) -> Outcome {
    let (sha, is_new) = node.scripting.scripts.borrow_mut().pin(args.bytes()?)?;
    if is_new {
        node.db.count_change();
    }
    node.db.record_keyless(args.all());
    client.reply.bulk(sha.0);
    Ok(())
}

/// SCRIPT EXISTS sha1...
pub fn script_exists(Request { node, client, args, .. }: &mut Request) -> Outcome {
    let mut scripts = node.scripting.scripts.borrow_mut();
    client.reply.array(args.len());
    args.rest().iter().for_each(|sha| client.reply.flag(scripts.find(sha).is_some()));
    Ok(())
}

/// SCRIPT FLUSH [ASYNC | SYNC]
pub fn script_flush(Request { node, client, args, .. }: &mut Request) -> Outcome {
    let is_async = flush_mode(args).ok_or("ERR SCRIPT FLUSH only support SYNC|ASYNC option")?;
    let old = node.scripting.scripts.take();
    if is_async {
        node.free_in_background(old.count(), old);
    }
    node.record_change(args);
    client.reply.ok();
    Ok(())
}

/// SCRIPT DEBUG YES | SYNC | NO
pub fn script_debug(Request { client, args, .. }: &mut Request) -> Outcome {
    match args.keyword().as_deref() {
        Some(b"NO") => client.reply.ok(),
        Some(b"YES" | b"SYNC") => return Err("ERR Slotwise has no Lua debugger".into()),
        _ => return Err("ERR Use SCRIPT DEBUG YES/SYNC/NO".into()),
    }
    Ok(())
}

/// SCRIPT KILL and FUNCTION KILL
pub fn kill(Request { node, client, spec, .. }: &mut Request) -> Outcome {
    let busy = node.scripting.busy.as_mut().ok_or("NOTBUSY No scripts in execution right now.")?;
    if busy.has_written {
        return Err("UNKILLABLE Sorry the script already executed write commands against the \
                    dataset. You can either wait the script termination or kill the server in a \
                    hard way using the SHUTDOWN NOSAVE command."
            .into());
    }
    if busy.is_function != (spec.id == CommandId::FunctionKill) {
        return Err(busy.refusal());
    }
    busy.is_killed = true;
    client.reply.ok();
    Ok(())
}

/// FUNCTION LOAD and FUNCTION RESTORE
pub fn install(
    Request { node, client, args, .. }: &mut Request,
    command: fn(&mut Libraries, Args, &mut dyn Host, &mut Reply) -> Outcome,
) -> Outcome {
    let mut loader = Loader { started: (client.kind == Kind::Normal).then(Moment::now) };
    command(&mut node.scripting.libraries.borrow_mut(), *args, &mut loader, &mut client.reply)?;
    node.record_change(args);
    Ok(())
}

/// FUNCTION DELETE library
pub fn function_delete(Request { node, client, args, .. }: &mut Request) -> Outcome {
    if !node.scripting.libraries.borrow_mut().delete(args.bytes()?) {
        return Err("ERR Library not found".into());
    }
    node.record_change(args);
    client.reply.ok();
    Ok(())
}

/// FUNCTION FLUSH [ASYNC | SYNC]
pub fn function_flush(request: &mut Request) -> Outcome {
    if request.args.len() > 1 {
        return Err(request.subcommand_syntax_error());
    }
    let Request { node, client, args, .. } = request;
    let is_async = flush_mode(args).ok_or("ERR FUNCTION FLUSH only supports SYNC|ASYNC option")?;
    let old = node.scripting.libraries.take();
    if is_async {
        node.free_in_background(old.function_count(), old);
    }
    node.record_change(args);
    client.reply.ok();
    Ok(())
}

/// FUNCTION DUMP
pub fn function_dump(Request { node, client, .. }: &mut Request) -> Outcome {
    client.reply.bulk(node.scripting.libraries.borrow().dump());
    Ok(())
}

/// FUNCTION LIST [LIBRARYNAME pattern] [WITHCODE]
pub fn function_list(Request { node, client, args, .. }: &mut Request) -> Outcome {
    node.scripting.libraries.borrow().list_command(*args, &mut client.reply)
}

/// FUNCTION STATS
pub fn function_stats(Request { node, client, .. }: &mut Request) -> Outcome {
    let (reply, libraries) = (&mut client.reply, node.scripting.libraries.borrow());
    reply.map(2);
    reply.bulk("running_script");
    match &node.scripting.busy {
        None => reply.null(),
        Some(busy) if !busy.is_function => return Err(busy.refusal()),
        Some(busy) => {
            reply.map(3);
            reply.bulk("name");
            reply.bulk(&busy.name);
            reply.bulk("command");
            reply.bulks(&busy.command);
            reply.bulk("duration_ms");
            reply.integer(busy.started.elapsed().as_millis() as i64);
        }
    }
    reply.bulk("engines");
    reply.map(1);
    reply.bulk("LUA");
    reply.map(2);
    reply.bulk("libraries_count");
    reply.count(libraries.iter().len());
    reply.bulk("functions_count");
    reply.count(libraries.function_count());
    Ok(())
}

/// Whether a flush is to be asynchronous; `None` if the arguments make no sense.
fn flush_mode(args: &mut Args) -> Option<bool> {
    let is_async = args.accept("ASYNC");
    if !is_async {
        args.accept("SYNC");
    }
    args.is_empty().then_some(is_async)
}

impl Node {
    fn record_change(&mut self, command: &Args) {
        self.db.count_change();
        self.db.record_keyless(command.all());
    }

    /// Closes an interpreter, and the `count` scripts or functions in it, on another thread.
    fn free_in_background(&self, count: usize, garbage: impl Send + 'static) {
        let node = self.shared();
        spawn_local(async move {
            if spawn_blocking(move || drop(garbage)).await.is_ok() {
                node.borrow_mut().db.stats.reclaimed += 1 + count as u64;
            }
        });
    }
}
