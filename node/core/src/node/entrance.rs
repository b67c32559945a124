//! The one way in for a command, whoever wants it run, and all that happens around it.

use slotwise_engine::db::{EventClass, Expiry, Mode};
use slotwise_engine::{Args, Call, Db, Error, Outcome};
use slotwise_wire::command::{CommandId, Flags, ResolveError, Spec};

use super::Node;
use super::request::{Context, Handler, NodeHandler, Origin, Request};
use crate::batch::{Prepared, Served};
use crate::clock::Slice;
use crate::observation::command_log::Excess;
use crate::observation::delays::Delay;
use crate::observation::hot_keys::Cost;
use crate::observation::stats::error_code;
use crate::pubsub::changes_subscriptions;
use crate::refusal::Refusal;
use crate::replay::Target;
use crate::session::{Kind, ReplyMode, Session, Suspension, is_queued};
use crate::tracking::Tracked;

/// What became of a top-level request.
#[derive(PartialEq)]
pub enum Dispatched {
    /// It has run, or been queued or refused.
    Answered,
    /// It stays in the input.
    Held,
}

impl Node {
    /// Runs a command if it may run here and now. An error of one that ran is in the reply.
    #[inline(always)]
    fn enter(
        &mut self,
        mut context: Context,
        session: &mut Session,
        spec: &'static Spec,
        argv: &[&[u8]],
    ) -> Result<Outcome, Refusal> {
        self.db.enter(context.mode);
        self.admit(&mut context, session, spec, argv)?;
        if let Origin::Client | Origin::Replay = context.origin {
            if let Some(transaction) = &mut session.transaction
                && is_queued(spec)
            {
                transaction.queue(spec, argv);
                session.reply.raw(b"+QUEUED\r\n");
                return Ok(Ok(()));
            }
            context.tracked = Tracked::begin(session, spec);
        }
        Ok(self.execute(&context, session, spec, argv))
    }

    /// Takes a request from a client. `mode` is the session's, and is kept up to date.
    #[inline]
    pub(super) fn dispatch(
        &mut self,
        mode: &mut Mode,
        session: &mut Session,
        argv: &[&[u8]],
        request: &Prepared,
    ) -> Dispatched {
        mode.now = self.clock.unix_millis();
        if !self.config.renames.is_empty()
            && let Some(dispatched) = self.dispatch_renamed(mode, session, argv, request)
        {
            return dispatched;
        }
        let dispatched =
            self.take_request(Context::new(Origin::Client, *mode), session, argv, request);
        // The engine's commands know nothing but the keyspace, so they cannot change it.
        if !matches!(request.spec.and_then(|spec| self.handlers.of(spec)), Some(Handler::Engine(_)))
        {
            *mode = self.mode_for(session);
        }
        dispatched
    }

    /// `None` unless `rename-command` has changed what the request's first word means.
    #[inline(never)]
    fn dispatch_renamed(
        &mut self,
        mode: &mut Mode,
        session: &mut Session,
        argv: &[&[u8]],
        request: &Prepared,
    ) -> Option<Dispatched> {
        let Some(usual) = self.config.renames.meaning(argv.first()?)? else {
            let (start, unknown) = (session.reply.bytes.len(), ResolveError::unknown_command(argv));
            self.refuse_request(session, None, Error::new(&unknown).into());
            if session.reply_mode != ReplyMode::On {
                silence(session, start);
            }
            return Some(Dispatched::Answered);
        };
        let argv = &[&[usual.as_bytes()], &argv[1..]].concat();
        let (words, spec) = (request.words.clone(), self.served.resolve(argv).ok());
        let request = &Prepared { words, end: request.end, spec, first_key: None };
        let dispatched =
            self.take_request(Context::new(Origin::Client, *mode), session, argv, request);
        *mode = self.mode_for(session);
        Some(dispatched)
    }

    #[inline(always)]
    fn take_request(
        &mut self,
        context: Context,
        session: &mut Session,
        argv: &[&[u8]],
        request: &Prepared,
    ) -> Dispatched {
        let (reply_start, offset) = (session.reply.bytes.len(), self.replication.offset());
        let was_replica = session.kind == Kind::Replica;
        if let Some(spec) = request.spec {
            session.last_command = Some(spec);
            self.db
                .hint(request.first_key.map(|key| (key.database, argv[key.position], key.locator)));
            let entered = self.enter(context, session, spec, argv);
            self.db.hint(None);
            if let Err(refusal) = entered
                && self.refuse_request(session, Some(spec), refusal) == Dispatched::Held
            {
                return Dispatched::Held;
            }
            session.asking &= spec.id == CommandId::Asking || session.transaction.is_some();
        } else if let ([_, ..], Err((error, spec))) = (argv, self.served.resolve(argv)) {
            self.refuse_request(session, spec, error.into());
        }
        self.sessions.check_reply(session, reply_start);
        if session.reply_mode != ReplyMode::On || was_replica {
            silence(session, reply_start);
        }
        self.settle();
        session.offset = self.replication.offset();
        if session.offset != offset {
            session.write_offset = session.offset;
        }
        self.sessions.run_deliveries(session);
        Dispatched::Answered
    }

    /// An error dooms an open transaction.
    #[cold]
    fn refuse_request(
        &mut self,
        session: &mut Session,
        spec: Option<&'static Spec>,
        refusal: Refusal,
    ) -> Dispatched {
        let is_exec =
            session.transaction.is_some() && spec.is_some_and(|it| it.id == CommandId::Exec);
        let error = match refusal {
            Refusal::Hold(transfer) => {
                session.suspend(Suspension::Held, None);
                self.sessions.hold(session.id);
                transfer.into_iter().for_each(|transfer| self.transfer_keys(session, *transfer));
                return Dispatched::Held;
            }
            Refusal::Error(error) if is_exec => {
                let reason = error.text().strip_prefix("ERR ").unwrap_or(error.text());
                format!("EXECABORT Transaction discarded because of: {reason}").into()
            }
            Refusal::Error(error) | Refusal::Routing(_, error) => error,
        };
        if is_exec {
            session.transaction = None;
            self.watchers.unwatch(session);
        }
        match (&mut session.transaction, &mut session.tracker) {
            (Some(transaction), _) => transaction.doom(),
            (None, Some(tracker)) => tracker.exception = false,
            (None, None) => {}
        }
        self.reject(session, spec, &error);
        Dispatched::Answered
    }

    /// Answers a command that did not run.
    #[cold]
    pub(super) fn reject(&mut self, session: &mut Session, spec: Option<&Spec>, error: &Error) {
        if let Some(spec) = spec {
            self.stats.command(spec.id).rejected += 1;
        }
        self.reply_error(session, error);
    }

    pub(super) fn reply_error(&mut self, session: &mut Session, error: &Error) {
        self.stats.count_error(error.text());
        session.reply.error(error.text());
        if session.kind == Kind::Normal && self.cluster.is_some() {
            self.clients.activity_of(session).note_error(error_code(error.text()));
        }
        if session.kind == Kind::Replay {
            session.failure.get_or_insert(error.clone());
        }
    }

    /// The context for a step of a transaction or script, for which time stands still.
    #[inline]
    pub(super) fn context_within<'a>(
        &self,
        outer: &Context,
        origin: Origin<'a>,
        session: &Session,
    ) -> Context<'a> {
        let mut mode = Mode {
            now: outer.mode.now,
            touches: outer.mode.touches,
            ..self.mode(session.database)
        };
        if outer.mode.expiry == Expiry::Ignore {
            mode.expiry = Expiry::Ignore;
        }
        Context { origin, mode, tracked: outer.tracked, is_out_of_memory: outer.is_out_of_memory }
    }

    /// For every origin but a top-level request. Any error, a refusal's too, is in the reply; a
    /// command that is held has none.
    pub(super) fn run(
        &mut self,
        context: Context,
        session: &mut Session,
        spec: &'static Spec,
        argv: &[&[u8]],
    ) -> Result<Outcome, Refusal> {
        match self.enter(context, session, spec, argv) {
            Err(Refusal::Error(error) | Refusal::Routing(_, error)) => {
                self.reject(session, Some(spec), &error);
                Ok(Err(error))
            }
            entered => entered,
        }
    }

    /// [`Node::run`] for a step of a transaction or script. Its first key is hashed only once.
    #[inline]
    pub(super) fn run_step(
        &mut self,
        context: Context,
        session: &mut Session,
        spec: &'static Spec,
        argv: &[&[u8]],
    ) -> Result<Outcome, Refusal> {
        let key = spec.first_key_position(argv).map(|position| argv[position]);
        self.db.hint(key.map(|key| (self.db.selected(), key, self.db.locate(key))));
        let ran = self.run(context, session, spec, argv);
        self.db.hint(None);
        ran
    }

    /// Runs a command of the node's own, and replicates its effects.
    pub(super) fn run_own(&mut self, database: usize, argv: &[&[u8]]) -> Outcome {
        self.run_as(Origin::Node, database, argv)
    }

    pub(super) fn run_as(&mut self, origin: Origin, database: usize, argv: &[&[u8]]) -> Outcome {
        let spec = self.served.resolve(argv).map_err(|(error, _)| error)?;
        let mut session = Session::internal(Kind::Internal);
        session.database = database;
        let context = Context::new(origin, self.mode(database));
        self.run(context, &mut session, spec, argv).unwrap_or(Ok(()))
    }

    #[inline(always)]
    fn execute(
        &mut self,
        context: &Context,
        session: &mut Session,
        spec: &'static Spec,
        argv: &[&[u8]],
    ) -> Outcome {
        let (start, replied) = (self.clock.now(), session.reply.bytes.len());
        // A script is shown ahead of the commands that it runs.
        if !self.monitors.is_empty() && spec.runs_script() {
            self.monitors.show(&mut self.sessions, session, spec, argv, self.clock.unix_micros());
        }
        let outcome = match self.handlers.of(spec) {
            Some(Handler::Engine(handler)) => {
                let may_block = session.may_block();
                let mut call = Call::new(spec, argv, &mut self.db, &mut session.reply);
                call.may_block = may_block;
                match call.run(handler) {
                    Ok(None) => Ok(()),
                    Ok(Some(wait)) => {
                        self.block(context, session, (spec, argv), *wait);
                        Ok(())
                    }
                    Err(error) => Err(error),
                }
            }
            Some(Handler::Node(handler)) => {
                self.run_handler(handler, *context, session, (spec, argv))
            }
            None => Err(Error::new(ResolveError::unknown_command(argv))),
        };
        let now = self.clock.tick();
        let (nanos, stats) = (now.nanos_since(start), self.stats.command(spec.id));
        stats.nanos += nanos;
        // A blocked command counts once, when it ends.
        if !matches!(session.suspension, Some(Suspension::Blocked(_))) {
            stats.calls += 1;
            if self.config.latency_tracking {
                stats.times.record(nanos);
            }
            self.stats.commands_processed += 1;
            session.traffic.commands += 1;
            let reply_bytes = session.reply.bytes.len().saturating_sub(replied) as u64;
            if self.hot_keys.is_due()
                | (nanos >= self.notable_nanos)
                | (reply_bytes >= Excess::ReplyBytes.threshold(&self.config))
            {
                self.note_cost(session, (spec, argv), Cost { nanos, reply_bytes });
            }
        }
        if let Err(error) = &outcome {
            self.stats.command(spec.id).failed += 1;
            self.reply_error(session, error);
        }
        if self.slot_meter.is_on() {
            let out = session.reply.bytes.len().saturating_sub(replied);
            self.slot_meter.count(&self.db, session, spec, argv, nanos, out);
        }
        if !self.monitors.is_empty()
            && !spec.runs_script()
            && !matches!(context.origin, Origin::Woken)
        {
            self.monitors.show(&mut self.sessions, session, spec, argv, self.clock.unix_micros());
        }
        // First, since a key that the command found expired is news from before its reads.
        self.announce_events(context.tracked.map(|tracked| tracked.id), context.origin);
        if let Some(Tracked { id, remembers: true }) = context.tracked
            && spec.flags.contains(Flags::READONLY)
        {
            self.tracking.remember(
                &mut self.sessions,
                id,
                spec,
                argv,
                self.config.tracking_table_max_keys,
            );
        }
        outcome
    }

    fn run_handler(
        &mut self,
        handler: NodeHandler,
        context: Context,
        session: &mut Session,
        (spec, argv): (&'static Spec, &[&[u8]]),
    ) -> Outcome {
        let reply_start = session.reply.bytes.len();
        let args = Args::new(argv, 1 + usize::from(spec.name.contains('|')));
        let outcome = handler(&mut Request { node: self, session, spec, args, context });
        self.db.delete_found_expired();
        outcome.inspect_err(|_| session.reply.bytes.truncate(reply_start))
    }

    #[cold]
    #[inline(never)]
    fn note_cost(&mut self, session: &mut Session, command: (&Spec, &[&[u8]]), cost: Cost) {
        self.hot_keys.offer(&self.db, session, command, cost);
        if cost.nanos >= self.notable_nanos {
            let is_fast = command.0.flags.contains(Flags::FAST);
            self.delays.note(if is_fast { Delay::FastCommand } else { Delay::Command }, cost.nanos);
            self.log_excess(session, command, Excess::Micros, cost.nanos / 1000);
        }
        self.log_excess(session, command, Excess::ReplyBytes, cost.reply_bytes);
    }

    #[cold]
    #[inline(never)]
    pub(super) fn log_excess(
        &mut self,
        session: &Session,
        command: (&Spec, &[&[u8]]),
        excess: Excess,
        amount: u64,
    ) {
        let now = self.clock.unix_seconds();
        self.command_log.offer(&self.config, session, command, (excess, amount), now);
    }
}

impl Target for Node {
    fn slice(&self) -> Slice {
        self.clock.slice()
    }

    #[inline]
    fn keyspace(&mut self, database: usize) -> (&mut Db, &Served) {
        self.db.enter(Mode {
            expiry: Expiry::Ignore,
            events: EventClass::empty(),
            ..self.mode(database)
        });
        (&mut self.db, &self.served)
    }

    fn replay(&mut self, session: &mut Session, argv: &[&[u8]], request: &Prepared) -> Outcome {
        let mode = Mode { expiry: Expiry::Ignore, ..self.mode(session.database) };
        self.take_request(Context::new(Origin::Replay, mode), session, argv, request);
        session.reply.bytes.clear();
        session.failure.take().map_or(Ok(()), Err)
    }

    fn run_own(&mut self, argv: &[&[u8]]) -> Outcome {
        Node::run_own(self, 0, argv)
    }
}

#[cold]
fn silence(session: &mut Session, reply_start: usize) {
    // Subscribing answers with pushes, which are not replies.
    if !session.last_command.is_some_and(changes_subscriptions) {
        session.reply.bytes.truncate(reply_start);
    }
    if let ReplyMode::Skip(commands) = session.reply_mode {
        session.reply_mode =
            if commands > 1 { ReplyMode::Skip(commands - 1) } else { ReplyMode::On };
    }
}
