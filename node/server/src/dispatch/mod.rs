//! From a request to its handler, and all that happens around a command.

mod admission;
mod batch;
mod replay;

use slotwise_engine::{Args, Call, Error, Outcome};
use slotwise_wire::command::{self, CommandId, Flags, Spec};

pub use admission::{LOADING, NO_REPLICAS, Refusal, STALE};
pub use replay::Replayer;

use crate::client::{Client, Kind, Suspension};
use crate::commands;
use crate::node::Node;

/// A command that needs more than the keyspace. Its reply goes to `client.reply`.
pub struct Request<'a> {
    pub node: &'a mut Node,
    pub client: &'a mut Client,
    pub spec: &'static Spec,
    /// What follows the name and any subcommand.
    pub args: Args<'a>,
}

impl Request<'_> {
    pub fn subcommand_syntax_error(&self) -> Error {
        let [command, subcommand] = [0, 1].map(|at| String::from_utf8_lossy(self.args.all()[at]));
        let problem =
            format!("unknown subcommand or wrong number of arguments for '{subcommand:.128}'");
        format!("ERR {problem}. Try {} HELP.", command.to_uppercase()).into()
    }
}

pub type ServerHandler = fn(&mut Request) -> Outcome;

#[derive(Clone, Copy)]
enum Handler {
    Engine(slotwise_engine::Handler),
    Server(ServerHandler),
}

/// The handler of each command that is served.
pub struct Handlers(Box<[Option<Handler>; CommandId::COUNT]>);

impl Handlers {
    pub fn new() -> Handlers {
        let mut handlers = Box::new([None; _]);
        for spec in command::all() {
            let engine = || slotwise_engine::commands::handler(spec.id).map(Handler::Engine);
            handlers[spec.id as usize] =
                commands::handler(spec).map(Handler::Server).or_else(engine);
        }
        Handlers(handlers)
    }

    #[inline]
    pub fn serves(&self, id: CommandId) -> bool {
        self.0[id as usize].is_some()
    }

    /// The served command that `argv` asks for, with its arity checked; or the error, and the
    /// command that was meant if that is known.
    #[inline]
    pub fn resolve(&self, argv: &[&[u8]]) -> Result<&'static Spec, (Error, Option<&'static Spec>)> {
        use command::ResolveError;
        let error = match command::resolve(argv) {
            Ok(spec) if self.serves(spec.id) => return Ok(spec),
            Ok(spec)
                if spec.container().is_some_and(|all| all.is_offered(&|id| self.serves(id))) =>
            {
                ResolveError::unknown_subcommand(argv)
            }
            Ok(_) => ResolveError::unknown_command(argv),
            Err(error) => error,
        };
        Err((Error::new(&error), error.spec()))
    }
}

impl Node {
    /// Runs an admitted command, at the top level or within a transaction or script. An error has
    /// already been counted and written as the reply.
    #[inline]
    pub fn execute(&mut self, client: &mut Client, spec: &'static Spec, argv: &[&[u8]]) -> Outcome {
        let (start, replied) = (self.clock.moment, client.reply.bytes.len());
        self.db.select(client.database);
        let shown_first = !self.monitors.is_empty() && self.show_before(client, spec, argv);
        let outcome = match self.handlers.0[spec.id as usize] {
            Some(Handler::Engine(handler)) => {
                let may_block = client.may_block();
                let mut call = Call::new(spec, argv, &mut self.db, &mut client.reply);
                call.may_block = may_block;
                call.run(handler).map(|wait| {
                    if let Some(wait) = wait {
                        self.block(client, spec, argv, *wait);
                    }
                })
            }
            Some(Handler::Server(handler)) => self.run_server_handler(handler, client, spec, argv),
            None => Err(Error::new(command::ResolveError::unknown_command(argv))),
        };
        let nanos = self.clock.tick().nanos_since(start);
        let stats = self.stats.command(spec.id);
        stats.nanos += nanos;
        // A blocked command counts once, when it ends.
        if !matches!(client.suspension, Some(Suspension::Blocked(_))) {
            stats.calls += 1;
            if self.config.latency_tracking {
                stats.times.record(nanos);
            }
            self.stats.commands_processed += 1;
            self.offer_sample(client, spec, argv);
            if nanos >= self.notable_nanos {
                self.log_slow(client, spec, argv, nanos);
            }
        }
        if let Err(error) = &outcome {
            self.stats.command(spec.id).failed += 1;
            self.reply_error(client, error);
        }
        if self.slot_meter.is_on() {
            let out = client.reply.bytes.len().saturating_sub(replied);
            self.slot_meter.count(client, spec, argv, nanos, out);
        }
        if !self.monitors.is_empty() && !shown_first {
            self.show(client, spec, argv);
        }
        if self.tracking.reader.is_some() && spec.flags.contains(Flags::READONLY) {
            self.track_keys(spec, argv);
        }
        self.announce_events();
        outcome
    }

    fn run_server_handler(
        &mut self,
        handler: ServerHandler,
        client: &mut Client,
        spec: &'static Spec,
        argv: &[&[u8]],
    ) -> Outcome {
        let reply_start = client.reply.bytes.len();
        let args = Args::new(argv, 1 + usize::from(spec.name.contains('|')));
        let outcome = handler(&mut Request { node: self, client, spec, args });
        self.db.delete_found_expired();
        outcome.inspect_err(|_| client.reply.bytes.truncate(reply_start))
    }

    pub fn reply_error(&mut self, client: &mut Client, error: &Error) {
        self.stats.count_error(error.text());
        client.reply.error(error.text());
        if client.kind == Kind::Replay {
            client.failure.get_or_insert(error.clone());
        }
    }

    /// Ends a top-level command or a piece of background work: its writes become one unit, and
    /// the clients that it unblocked are served.
    #[inline]
    pub fn settle(&mut self) {
        // What runs beside a busy script must not cut its unit in two.
        if self.scripting.is_busy() {
            return;
        }
        self.read_journal();
        self.announce_events();
        if self.waiters.has_ready_keys() {
            self.serve_blocked();
        }
    }

    /// Runs a command of the node's own, replicating its effects, and returns its raw reply.
    pub fn run_internal(&mut self, database: usize, argv: &[&[u8]]) -> Result<Vec<u8>, Error> {
        let spec = self.handlers.resolve(argv).map_err(|(error, _)| error)?;
        let mut client = Client::internal();
        client.database = database;
        self.execute(&mut client, spec, argv).map(|()| client.reply.bytes)
    }
}
