//! What a running script gets from the node, and the rules for the commands that it calls.

use std::mem;
use std::time::Duration;

use slotwise_engine::script::{Host, LogLevel, Propagation, ScriptFlags};
use slotwise_engine::{Error, Outcome};
use slotwise_wire::colocation::Colocation;
use slotwise_wire::command::{self, CommandId, Flags, ResolveError, Spec};
use slotwise_wire::resp::Reply;
use slotwise_wire::slot::Slot;

use super::Busy;
use crate::acl::Context;
use crate::client::Client;
use crate::clock::Moment;
use crate::eviction::OUT_OF_MEMORY;
use crate::node::Node;

/// How long a busy script runs between two rounds of the other clients.
const BUSY_TURN: Duration = Duration::from_millis(2);
const LOAD_TIMEOUT: Duration = Duration::from_millis(500);

const UNKNOWN_COMMAND: Error = Error::fixed("ERR Unknown Redis command called from script");

/// One run of a script or function.
pub struct Run<'a> {
    pub node: &'a mut Node,
    /// Stands in for the caller, so that a script's `SELECT` stays its own.
    pub client: &'a mut Client,
    pub spec: &'static Spec,
    pub command: &'a [&'a [u8]],
    pub name: &'a [u8],
    pub flags: ScriptFlags,
    /// It ran elsewhere already, so nothing may refuse its writes.
    pub is_replayed: bool,
    pub declared: &'a [&'a [u8]],
    pub colocation: Option<Colocation>,
    /// The slot that it keeps to, unless it may cross slots.
    pub slot: Option<Slot>,
    pub has_written: bool,
    pub last_error: Option<Error>,
    pub started: Moment,
    pub served_others: Moment,
}

impl Host for Run<'_> {
    fn call(&mut self, argv: &[&[u8]], propagation: Propagation, reply: &mut Reply) {
        let spec = match command::resolve(argv) {
            Ok(spec) => spec,
            Err(ResolveError::Unknown(_)) => return self.refuse(None, UNKNOWN_COMMAND, reply),
            Err(ResolveError::WrongArity(spec)) => {
                let error = "ERR Wrong number of args calling Redis command from script".into();
                return self.refuse(Some(spec), error, reply);
            }
        };
        if let Some(words) = self.colocation.as_ref().and_then(|it| it.rename(spec, argv)) {
            let argv: Vec<_> = words.iter().map(|word| &word[..]).collect();
            return self.call(&argv, propagation, reply);
        }
        // The slot check and the command then share one hashing of the key.
        let key = argv.get(usize::from(spec.first_key)).filter(|_| spec.first_key > 0);
        self.node.db.hint(key.map(|key| (*key, self.node.db.locate(key))));
        match self.admit(spec, argv) {
            Ok(()) => self.execute(spec, argv, propagation, reply),
            Err(error) => self.refuse(Some(spec), error, reply),
        }
        self.node.db.hint(None);
    }

    fn stop_reason(&mut self) -> Option<&'static str> {
        let (now, threshold) = (self.node.clock.tick(), self.node.config.busy_reply_threshold);
        let is_overdue =
            threshold > 0 && now.since(self.started) >= Duration::from_millis(threshold);
        if is_overdue && !self.is_replayed && now.since(self.served_others) >= BUSY_TURN {
            self.serve_others();
        }
        let busy = self.node.scripting.busy.as_ref().filter(|busy| busy.is_killed)?;
        Some(match busy.is_function {
            true => "ERR Script killed by user with FUNCTION KILL...",
            false => "ERR Script killed by user with SCRIPT KILL...",
        })
    }

    fn permits(&mut self, argv: &[&[u8]]) -> bool {
        let is_allowed =
            |spec| self.client.user.as_ref().is_none_or(|user| user.check(spec, argv).is_ok());
        command::resolve(argv).is_ok_and(is_allowed)
    }

    fn log(&mut self, level: LogLevel, message: &[u8]) {
        log(level, message);
    }
}

impl Run<'_> {
    #[inline]
    fn admit(&mut self, spec: &Spec, argv: &[&[u8]]) -> Outcome {
        if spec.flags.contains(Flags::NOSCRIPT) {
            return Err("ERR This Redis command is not allowed from script".into());
        }
        if !self.node.handlers.serves(spec.id) {
            return Err(UNKNOWN_COMMAND);
        }
        self.node.authorize(self.client, spec, argv, Context::Script)?;
        if self.flags.contains(ScriptFlags::NO_WRITES)
            && spec.flags.intersects(Flags::WRITE | Flags::MAY_REPLICATE)
        {
            return Err("ERR Write commands are not allowed from read-only scripts.".into());
        }
        if self.is_replayed {
            return Ok(());
        }
        if !spec.flags.contains(Flags::STALE) && self.node.refuses_stale_reads() {
            return Err("ERR Can not execute the command on a stale replica".into());
        }
        // Once it has written, stopping it would leave its work half done.
        if spec.flags.contains(Flags::WRITE) && !self.has_written {
            self.node.check_writable()?;
            if self.node.is_out_of_memory
                && spec.flags.contains(Flags::DENYOOM)
                && !self.flags.contains(ScriptFlags::ALLOW_OOM)
            {
                return Err(OUT_OF_MEMORY);
            }
        }
        if self.node.config.cluster_enabled { self.check_slots(spec, argv) } else { Ok(()) }
    }

    #[inline]
    fn check_slots(&mut self, spec: &Spec, argv: &[&[u8]]) -> Outcome {
        let db = &self.node.db;
        let mut slots = spec.key_positions(argv).map(|at| db.locate(argv[at]).slot());
        let Some(slot) = slots.next() else { return Ok(()) };
        let all = || spec.key_positions(argv).map(|at| Slot::of(argv[at]));
        if slots.any(|other| other != slot) && !self.node.lets_script_cross(all()) {
            return Err(Error::new(format_args!(
                "ERR Command '{}' in script attempted to access keys that don't hash to the same slot",
                spec.name
            )));
        }
        if !self.flags.contains(ScriptFlags::ALLOW_CROSS_SLOT_KEYS)
            && *self
                .slot
                .get_or_insert_with(|| self.declared.first().map_or(slot, |key| Slot::of(key)))
                != slot
            && !self.node.lets_script_cross(all())
        {
            return Err(
                "ERR Script attempted to access keys that do not hash to the same slot".into()
            );
        }
        let keys = spec.key_positions(argv).map(|at| argv[at]);
        let undeclared = keys.filter(|key| spec.has_keys() && !self.declared.contains(key));
        if !self.node.serves_script(self.client, slot, self.declared.first().copied(), undeclared) {
            return Err("ERR Script attempted to access a non local key in a cluster node".into());
        }
        Ok(())
    }

    #[inline]
    fn execute(&mut self, spec: &'static Spec, argv: &[&[u8]], to: Propagation, reply: &mut Reply) {
        self.has_written |= spec.flags.contains(Flags::WRITE);
        self.node.db.propagation = to;
        mem::swap(&mut self.client.reply, reply);
        if let Err(error) = self.node.execute(self.client, spec, argv) {
            self.last_error = Some(error);
        }
        mem::swap(&mut self.client.reply, reply);
        self.node.db.propagation = Propagation::all();
    }

    #[cold]
    fn refuse(&mut self, spec: Option<&Spec>, error: Error, reply: &mut Reply) {
        if let Some(spec) = spec {
            self.node.stats.command(spec.id).rejected += 1;
        }
        self.node.stats.count_error(error.text());
        reply.error(error.text());
        self.last_error = Some(error);
    }

    /// Gives the other clients their `BUSY`, or their chance to end this script.
    #[cold]
    fn serve_others(&mut self) {
        let node = &mut *self.node;
        let busy = node.scripting.busy.get_or_insert_with(|| {
            let script = String::from_utf8_lossy(self.name);
            tracing::warn!(%script, "a script has passed busy-reply-threshold; other clients get BUSY");
            Busy {
                is_function: matches!(self.spec.id, CommandId::Fcall | CommandId::FcallRo),
                name: self.name.to_vec(),
                command: self.command.iter().map(|word| word.to_vec()).collect(),
                started: self.started,
                has_written: false,
                is_killed: false,
            }
        });
        busy.has_written = self.has_written;
        let (now, touching) = (node.db.now, node.db.access.touching);
        let tracked = (node.tracking.running.take(), node.tracking.reader.take());
        node.poll_clients_directly();
        (node.db.now, node.db.access.touching) = (now, touching);
        (node.tracking.running, node.tracking.reader) = tracked;
        self.served_others = node.clock.tick();
    }
}

/// The host of a library's top level, which can only log.
pub struct Loader {
    /// `None` for a library that was accepted before, by a primary or an earlier process.
    pub started: Option<Moment>,
}

impl Host for Loader {
    fn call(&mut self, _: &[&[u8]], _: Propagation, reply: &mut Reply) {
        reply.error("ERR Commands cannot run while a library loads");
    }

    fn stop_reason(&mut self) -> Option<&'static str> {
        (self.started?.elapsed() > LOAD_TIMEOUT).then_some("ERR FUNCTION LOAD timeout")
    }

    fn permits(&mut self, _: &[&[u8]]) -> bool {
        false
    }

    fn log(&mut self, level: LogLevel, message: &[u8]) {
        log(level, message);
    }
}

fn log(level: LogLevel, message: &[u8]) {
    let message = String::from_utf8_lossy(message).replace(['\r', '\n'], " ");
    match level {
        LogLevel::Debug => tracing::trace!("{message}"),
        LogLevel::Verbose => tracing::debug!("{message}"),
        LogLevel::Notice => tracing::info!("{message}"),
        LogLevel::Warning => tracing::warn!("{message}"),
    }
}
