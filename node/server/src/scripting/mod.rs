//! Scripts and functions: the node's side of the engine's Lua.
//!
//! Function libraries and the scripts of `SCRIPT LOAD` are part of the data: they go into snapshots
//! and the journal. Running a script replicates only its writes.

mod host;
mod manage;
mod run;

use std::cell::RefCell;
use std::rc::Rc;

use slotwise_engine::rdb::write;
use slotwise_engine::script::{Libraries, ScriptCache};
use slotwise_engine::{Error, Outcome};
use slotwise_wire::command::{CommandId, Flags, Spec};

use crate::client::Client;
use crate::clock::Moment;
use crate::dispatch::ServerHandler;

/// The auxiliary field of a snapshot that holds one script. Redis 5 and 6 used it too.
pub const SCRIPT_FIELD: &[u8] = b"lua";

#[derive(Default)]
pub struct Scripting {
    /// A running script holds a shared borrow of these. Whatever changes them is refused both
    /// inside a script and beside a busy one.
    pub scripts: Rc<RefCell<ScriptCache>>,
    pub libraries: Rc<RefCell<Libraries>>,
    /// Set while a script has run past `busy-reply-threshold`.
    busy: Option<Busy>,
    /// What `TIME` says throughout the running script, in Unix microseconds.
    pub frozen_time: Option<i64>,
    /// Runs each script's commands.
    client: Option<Box<Client>>,
}

struct Busy {
    is_function: bool,
    name: Vec<u8>,
    command: Vec<Vec<u8>>,
    started: Moment,
    has_written: bool,
    is_killed: bool,
}

impl Busy {
    fn refusal(&self) -> Error {
        let kind = if self.is_function { "FUNCTION" } else { "SCRIPT" };
        format!(
            "BUSY Redis is busy running a script. You can only call {kind} KILL or SHUTDOWN NOSAVE."
        )
        .into()
    }
}

pub fn handler(id: CommandId) -> Option<ServerHandler> {
    Some(match id {
        CommandId::Eval | CommandId::EvalRo | CommandId::Evalsha | CommandId::EvalshaRo => {
            run::eval
        }
        CommandId::Fcall | CommandId::FcallRo => run::fcall,
        CommandId::FunctionDelete => manage::function_delete,
        CommandId::FunctionDump => manage::function_dump,
        CommandId::FunctionFlush => manage::function_flush,
        CommandId::FunctionKill | CommandId::ScriptKill => manage::kill,
        CommandId::FunctionList => manage::function_list,
        CommandId::FunctionLoad => |request| manage::install(request, Libraries::load_command),
        CommandId::FunctionRestore => {
            |request| manage::install(request, Libraries::restore_command)
        }
        CommandId::FunctionStats => manage::function_stats,
        CommandId::ScriptDebug => manage::script_debug,
        CommandId::ScriptExists => manage::script_exists,
        CommandId::ScriptFlush => manage::script_flush,
        CommandId::ScriptLoad => manage::script_load,
        _ => return None,
    })
}

impl Scripting {
    #[inline]
    pub fn is_busy(&self) -> bool {
        self.busy.is_some()
    }

    /// Whether a command may run in the middle of a busy script.
    #[cold]
    pub fn admit_while_busy(&self, spec: &Spec, argv: &[&[u8]]) -> Outcome {
        let would_save = spec.id == CommandId::Shutdown
            && !argv.iter().any(|word| word.eq_ignore_ascii_case(b"nosave"));
        match &self.busy {
            Some(busy) if would_save || !spec.flags.contains(Flags::ALLOW_BUSY) => {
                Err(busy.refusal())
            }
            _ => Ok(()),
        }
    }

    /// Writes the libraries and loaded scripts into a snapshot.
    pub fn save(&self, out: &mut Vec<u8>) {
        self.scripts.borrow().pinned().for_each(|source| write::aux(out, SCRIPT_FIELD, source));
        self.libraries.borrow().save(out);
    }
}
