//! Scripts and functions: the node's side of the engine's Lua.
//!
//! Function libraries and the scripts of `SCRIPT LOAD` are part of the data: they go into snapshots
//! and the journal. Running a script replicates only its writes.

mod host;
mod manage;
mod run;

use std::cell::RefCell;
use std::rc::Rc;

use slotwise_engine::rdb::{Checksum, write};
use slotwise_engine::script::{Libraries, ScriptCache};
use slotwise_engine::{Error, Outcome};
use slotwise_topology::control::Scripts;
use slotwise_wire::command::{CommandId, Flags, Spec};

pub use host::log;
pub use manage::{Garbage, debug};
pub use run::ScriptRun;

use crate::observation::report::Report;
use crate::platform::Moment;
use crate::session::{Kind, Session};

/// The auxiliary field of a snapshot that holds one script. Redis 5 and 6 used it too.
pub const SCRIPT_FIELD: &[u8] = b"lua";

#[derive(Default)]
pub struct Scripting {
    /// A running script holds a shared borrow of these. Whatever changes them is refused both
    /// inside a script and beside a busy one.
    scripts: Rc<RefCell<ScriptCache>>,
    libraries: Rc<RefCell<Libraries>>,
    /// Set while a script has run past `busy-reply-threshold`.
    busy: Option<Busy>,

    /// Runs each script's commands.
    stand_in: Option<Box<Session>>,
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

impl Scripting {
    pub fn scripts(&self) -> Rc<RefCell<ScriptCache>> {
        self.scripts.clone()
    }

    pub fn libraries(&self) -> Rc<RefCell<Libraries>> {
        self.libraries.clone()
    }

    /// A session for a script's commands, so that its `SELECT` stays its own.
    #[inline]
    pub fn begin(&mut self, caller: &Session, spec: &'static Spec) -> Box<Session> {
        let mut stand_in =
            self.stand_in.take().unwrap_or_else(|| Box::new(Session::internal(Kind::Internal)));
        (stand_in.database, stand_in.asking) = (caller.database, caller.asking);
        (stand_in.user, stand_in.endpoints) = (caller.user.clone(), caller.endpoints);
        stand_in.last_command = Some(spec);
        stand_in
    }

    #[inline]
    pub fn end(&mut self, stand_in: Box<Session>) {
        (self.stand_in, self.busy) = (Some(stand_in), None);
    }

    /// Notes that the running script has passed `busy-reply-threshold`.
    #[cold]
    pub fn note_busy(&mut self, run: &ScriptRun) {
        let busy = self.busy.get_or_insert_with(|| {
            let script = String::from_utf8_lossy(run.name);
            tracing::warn!(%script, "a script has passed busy-reply-threshold; other clients get BUSY");
            Busy {
                is_function: matches!(run.spec.id, CommandId::Fcall | CommandId::FcallRo),
                name: run.name.to_vec(),
                command: run.command.iter().map(|word| word.to_vec()).collect(),
                started: run.started,
                has_written: false,
                is_killed: false,
            }
        });
        busy.has_written = run.has_written.get();
    }

    /// The error with which the running script is to end, if it has been killed.
    pub fn kill_reason(&self) -> Option<&'static str> {
        Some(match self.busy.as_ref().filter(|busy| busy.is_killed)?.is_function {
            true => "ERR Script killed by user with FUNCTION KILL...",
            false => "ERR Script killed by user with SCRIPT KILL...",
        })
    }

    /// Takes a script that a router's client has run on another node.
    pub fn learn(&mut self, session: &Session, source: &[u8]) -> Outcome {
        let may_run = |id: CommandId| {
            let argv = [id.spec().name.as_bytes(), b"", b"0"];
            session.user.as_ref().is_none_or(|user| user.check(None, id.spec(), &argv).is_ok())
        };
        if !self.is_busy() && (may_run(CommandId::Evalsha) || may_run(CommandId::EvalshaRo)) {
            self.scripts.borrow_mut().compile(source)?;
        }
        Ok(())
    }

    /// What goes ahead of moving slots.
    pub fn sources(&self) -> Scripts {
        let scripts = self.scripts.borrow().pinned().map(Vec::from).collect();
        Scripts {
            scripts,
            libraries: self.libraries.borrow().iter().map(|it| it.source.to_vec()).collect(),
        }
    }

    pub fn forget_libraries(&mut self) {
        self.libraries.take();
    }

    pub fn report_memory(&self, report: &mut Report) {
        let (scripts, libraries) = (self.scripts.borrow(), self.libraries.borrow());
        report.bytes("used_memory_lua", scripts.interpreter_bytes());
        report.add("used_memory_vm_eval", scripts.interpreter_bytes());
        report.add("used_memory_vm_functions", libraries.interpreter_bytes());
        report.bytes("used_memory_scripts", scripts.source_bytes() + libraries.source_bytes());
        report.add("number_of_cached_scripts", scripts.count());
        report.add("number_of_functions", libraries.function_count());
        report.add("number_of_libraries", libraries.iter().len());
    }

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

    /// The answer to `SYNC` for one who wants a snapshot of nothing else.
    pub fn libraries_as_sync(&self) -> Vec<u8> {
        let mut snapshot = Vec::new();
        write::header(&mut snapshot, slotwise_engine::rdb::Version::Plain);
        self.libraries.borrow().save(&mut snapshot);
        write::end(&mut snapshot);
        snapshot.extend(Checksum::of(&snapshot));
        [format!("${}\r\n", snapshot.len()).into_bytes(), snapshot].concat()
    }

    /// Writes the libraries and loaded scripts into a snapshot.
    pub fn save(&self, out: &mut Vec<u8>) {
        self.scripts.borrow().pinned().for_each(|source| write::aux(out, SCRIPT_FIELD, source));
        self.libraries.borrow().save(out);
    }
}
