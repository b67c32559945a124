//! The hot path. A batch of requests is parsed in place and its keys are prefetched together, so
//! that their cache misses overlap instead of adding up.

use std::ops::Range;

use slotwise_engine::Error;
use slotwise_engine::db::{Locator, member_of};
use slotwise_wire::command::{CommandId, Spec};
use slotwise_wire::resp::{Argv, Parsed, ProtocolError, is_http};
use smallvec::SmallVec;

use super::Refusal;
use crate::client::{Client, Closing, Kind, ReplyMode, Suspension};
use crate::node::Node;

const BATCH: usize = 32;
/// A client's commands wait while this much of its output does.
const OUTPUT_BACKLOG: usize = 32 << 20;
/// The most input that one turn runs, however much has piled up behind a suspended client.
const TURN: usize = 256 * 1024;
/// The output after which a turn ends. It leaves while it is still in the cache, and in bursts that
/// TCP does not stop to pace.
const TURN_OUTPUT: usize = 64 * 1024;

/// One parsed request.
pub(super) struct Prepared {
    pub words: Range<usize>,
    /// Where it ends in the input.
    pub end: usize,
    /// `None` if it names nothing that can run.
    pub spec: Option<&'static Spec>,
    /// Of its first key, if that has a fixed position.
    pub locator: Option<Locator>,
}

pub(super) type Batch = SmallVec<[Prepared; BATCH]>;

impl Client {
    #[inline]
    pub fn is_runnable(&self) -> bool {
        self.suspension.is_none()
            && self.closing == Closing::No
            && (self.unsent() < OUTPUT_BACKLOG || self.kind != Kind::Normal)
    }
}

impl Node {
    /// Runs the whole requests at the start of `input`, and returns the bytes that they took.
    pub fn run_requests(&mut self, client: &mut Client, input: &[u8]) -> usize {
        client.parser.max_bulk = self.config.proto_max_bulk_len;
        let (mut argv, mut batch, mut used) = (Argv::new(), Batch::new(), 0);
        client.has_backlog = true;
        client.limit_output(&self.config);
        // What is left of the input is moved after each turn, so turns grow with it.
        let share = input.len() / 16;
        let enough = client.reply.bytes.len() + TURN_OUTPUT.max(share);
        while client.is_runnable() && used < TURN.max(share) {
            self.db.select(client.database);
            client.parser.is_stranger = self.must_authenticate(client);
            let stop = self.prepare(client, input, used, &mut argv, &mut batch);
            self.tick();
            self.check_lease();
            client.last_active = self.clock.moment;
            for request in &batch {
                if !(client.is_runnable()
                    && client.reply.bytes.len() < enough
                    && self.dispatch(client, &argv[request.words.clone()], request))
                {
                    client.parser.rewind();
                    return used;
                }
                used = request.end;
            }
            match stop {
                Ok(Parsed::Request { .. }) => {}
                Ok(Parsed::Incomplete) => {
                    client.has_backlog = false;
                    break;
                }
                _ if !client.is_runnable() => break,
                Ok(Parsed::Inline { len, words }) => {
                    used += if self.run_inline(client, &words) { len } else { 0 }
                }
                // The batch may have included the password, and with that the limits change.
                Err(_) if !batch.is_empty() => {}
                Err(error) => self.refuse_frame(client, error),
            }
        }
        used
    }

    /// Parses a batch from `start` on and prefetches its keys. Returns what ended the batch.
    #[inline]
    pub(super) fn prepare<'a>(
        &self,
        client: &mut Client,
        input: &'a [u8],
        start: usize,
        argv: &mut Argv<'a>,
        batch: &mut Batch,
    ) -> Result<Parsed, ProtocolError> {
        argv.clear();
        batch.clear();
        let (mut end, mut members) = (start, SmallVec::<[_; BATCH]>::new());
        let stop = loop {
            let first = argv.len();
            let len = match client.parser.parse(&input[end..], argv) {
                Ok(Parsed::Request { len }) => len,
                other => break other,
            };
            end += len;
            let words = &argv[first..];
            let spec = slotwise_wire::command::resolve(words)
                .ok()
                .filter(|spec| self.handlers.serves(spec.id));
            let key = spec
                .filter(|spec| spec.first_key > 0)
                .and_then(|spec| words.get(usize::from(spec.first_key)));
            let locator = key.map(|key| self.db.locate(key));
            locator.inspect(|&locator| self.db.prefetch_table(locator));
            if let Some(member) = locator.zip(spec.and_then(|spec| member_of(spec.id, words))) {
                members.push(member);
            }
            batch.push(Prepared { words: first..argv.len(), end, spec, locator });
            if batch.len() == BATCH {
                break Ok(Parsed::Request { len });
            }
        };
        self.db.prefetch_entries(batch.iter().filter_map(|request| request.locator));
        if members.len() > 1 {
            self.db.prefetch_members(&members);
        }
        stop
    }

    #[cold]
    fn run_inline(&mut self, client: &mut Client, words: &[Vec<u8>]) -> bool {
        let argv: Vec<_> = words.iter().map(Vec::as_slice).collect();
        if is_http(&argv) {
            tracing::warn!(client = client.address(), "closing a connection that speaks HTTP");
            client.close(Closing::Now);
            return true;
        }
        let spec = self.handlers.resolve(&argv).ok();
        self.dispatch(client, &argv, &Prepared { words: 0..0, end: 0, spec, locator: None })
    }

    #[cold]
    fn refuse_frame(&mut self, client: &mut Client, error: ProtocolError) {
        self.reply_error(client, &Error::new(format_args!("ERR {error}")));
        client.close(Closing::AfterReply);
    }

    /// Admits and runs, queues or refuses one top-level request. False if it is held.
    #[inline]
    pub(super) fn dispatch(
        &mut self,
        client: &mut Client,
        argv: &[&[u8]],
        request: &Prepared,
    ) -> bool {
        let (reply_start, offset) = (client.reply.bytes.len(), self.offset());
        let was_replica = client.kind == Kind::Replica;
        if let Some(spec) = request.spec {
            client.last_command = Some(spec);
            self.db.now = self.clock.unix_millis();
            self.db
                .hint(request.locator.map(|locator| (argv[usize::from(spec.first_key)], locator)));
            let held = self.admit_and_run(client, spec, argv);
            self.db.hint(None);
            if held {
                return false;
            }
        } else if let ([_, ..], Err((error, spec))) = (argv, self.handlers.resolve(argv)) {
            self.reject(client, spec, &error);
        }
        self.close_if_overflowed(client);
        if client.reply_mode != ReplyMode::On || was_replica {
            silence(client, reply_start);
        }
        self.settle();
        client.offset = self.offset();
        if client.offset != offset {
            client.write_offset = client.offset;
        }
        self.clients.run_errands(client);
        true
    }

    /// True if the command is held.
    #[inline]
    fn admit_and_run(&mut self, client: &mut Client, spec: &'static Spec, argv: &[&[u8]]) -> bool {
        match self.admit(client, spec, argv) {
            Ok(()) if client.transaction.is_some() && crate::transaction::is_queued(spec) => {
                crate::transaction::queue(client, spec, argv);
            }
            Ok(()) => {
                self.db.access.touching = !client.no_touch;
                self.tracking.begin(client, spec);
                // The error is in the reply.
                let _ = self.execute(client, spec, argv);
                self.tracking.end();
            }
            Err(Refusal::Error(error)) => self.reject(client, Some(spec), &error),
            Err(Refusal::Hold) => {
                client.suspend(Suspension::Held, None);
                self.clients.hold(client.id);
                return true;
            }
        }
        client.asking &= spec.id == CommandId::Asking || client.transaction.is_some();
        false
    }

    /// Answers a command that did not run. That dooms an open transaction.
    #[cold]
    fn reject(&mut self, client: &mut Client, spec: Option<&'static Spec>, error: &Error) {
        if let Some(spec) = spec {
            self.stats.command(spec.id).rejected += 1;
        }
        let error = self.doom_transaction(client, spec, error);
        self.reply_error(client, &error);
    }
}

#[cold]
fn silence(client: &mut Client, reply_start: usize) {
    // Subscribing answers with pushes, which are not replies.
    if !client.last_command.is_some_and(crate::pubsub::changes_subscriptions) {
        client.reply.bytes.truncate(reply_start);
    }
    if let ReplyMode::Skip(commands) = client.reply_mode {
        client.reply_mode =
            if commands > 1 { ReplyMode::Skip(commands - 1) } else { ReplyMode::On };
    }
}
