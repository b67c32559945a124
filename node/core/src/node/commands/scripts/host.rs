//! What a running script gets from the node.

use std::mem;
use std::time::Duration;

use slotwise_engine::Error;
use slotwise_engine::script::{self, LogLevel, Propagation};
use slotwise_wire::colocation::Colocation;
use slotwise_wire::command::{self, CommandId, ResolveError, Spec};
use slotwise_wire::resp::Reply;
use slotwise_wire::resp::routed::covers_database;

use crate::node::Node;
use crate::node::request::{Context, Origin};
use crate::platform::Moment;
use crate::scripting::{self, ScriptRun};
use crate::session::Session;

/// How long a busy script runs between two rounds of the other clients.
const BUSY_TURN: Duration = Duration::from_millis(2);

const UNKNOWN_COMMAND: Error = Error::fixed("ERR Unknown Redis command called from script");

pub struct Host<'a> {
    node: &'a mut Node,
    stand_in: &'a mut Session,
    run: &'a ScriptRun<'a>,
    /// Of the command that runs the script.
    context: &'a Context<'a>,
    /// Set for a router's client.
    colocation: Option<&'a Colocation>,
    last_error: Option<Error>,
    served_others: Moment,
}

impl<'a> Host<'a> {
    pub fn new(
        node: &'a mut Node,
        stand_in: &'a mut Session,
        run: &'a ScriptRun,
        context: &'a Context,
        colocation: Option<&'a Colocation>,
    ) -> Host<'a> {
        Host {
            node,
            stand_in,
            run,
            context,
            colocation,
            last_error: None,
            served_others: run.started,
        }
    }

    pub fn into_last_error(self) -> Option<Error> {
        self.last_error
    }

    /// The reply goes to the stand-in.
    #[inline]
    fn enter(&mut self, argv: &[&[u8]], propagation: Propagation) {
        let renamed;
        let argv = match argv.first().and_then(|name| self.node.config.renames.meaning(name)) {
            None => argv,
            Some(None) => return self.refuse(None, UNKNOWN_COMMAND),
            Some(Some(usual)) => {
                renamed = [&[usual.as_bytes()], &argv[1..]].concat();
                &renamed
            }
        };
        let spec = match command::resolve(argv) {
            Ok(spec) if self.node.served.serves(spec.id) => spec,
            Ok(_) | Err(ResolveError::Unknown(_)) => return self.refuse(None, UNKNOWN_COMMAND),
            Err(ResolveError::WrongArity(spec)) => {
                return self.refuse(
                    Some(spec),
                    "ERR Wrong number of args calling Redis command from script".into(),
                );
            }
        };
        if let Some(words) = self.colocation.and_then(|it| it.rename(spec, argv))
            && self.node.db.home(self.stand_in.database).is_none()
        {
            return self
                .enter(&words.iter().map(|word| &word[..]).collect::<Vec<_>>(), propagation);
        }
        if let Some(cluster) = self.node.cluster.as_ref().filter(|_| self.colocation.is_some())
            && spec.key_specs.is_empty()
            && (covers_database(spec) || spec.id == CommandId::Flushall)
            && let Err(error) =
                cluster.admit_covering_call(self.stand_in, spec, self.run.routed_slot)
        {
            return self.refuse(Some(spec), error);
        }
        let mut context =
            self.node.context_within(self.context, Origin::Script(self.run), self.stand_in);
        context.mode.propagation = propagation;
        if let Ok(Err(error)) = self.node.run_step(context, self.stand_in, spec, argv) {
            self.last_error = Some(error);
        }
    }

    #[cold]
    fn refuse(&mut self, spec: Option<&Spec>, error: Error) {
        self.node.reject(self.stand_in, spec, &error);
        self.last_error = Some(error);
    }
}

impl script::Host for Host<'_> {
    fn call(&mut self, argv: &[&[u8]], propagation: Propagation, reply: &mut Reply) {
        mem::swap(&mut self.stand_in.reply, reply);
        self.enter(argv, propagation);
        mem::swap(&mut self.stand_in.reply, reply);
    }

    fn stop_reason(&mut self) -> Option<&'static str> {
        let (now, threshold) = (self.node.clock.tick(), self.node.config.busy_reply_threshold);
        let is_overdue =
            threshold > 0 && now.since(self.run.started) >= Duration::from_millis(threshold);
        if is_overdue && !self.run.is_replayed && now.since(self.served_others) >= BUSY_TURN {
            // The other clients get their `BUSY`, or their chance to end this script.
            self.node.scripting.note_busy(self.run);
            self.node.serve_directly.clone().inspect(|serve| serve(self.node));
            self.served_others = self.node.clock.tick();
        }
        self.node.scripting.kill_reason()
    }

    fn permits(&mut self, argv: &[&[u8]]) -> bool {
        let is_allowed = |spec| {
            self.stand_in
                .user
                .as_ref()
                .is_none_or(|user| user.check(Some(self.stand_in.database), spec, argv).is_ok())
        };
        command::resolve(argv).is_ok_and(is_allowed)
    }

    fn log(&mut self, level: LogLevel, message: &[u8]) {
        scripting::log(level, message);
    }
}
