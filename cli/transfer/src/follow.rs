//! Following one live primary, as its replica.
//!
//! Its commands are repeated on the target where that is certain to give the same result. Where it
//! is not (keys in several slots, a failover or redirection, a key that may have expired on the
//! way), the keys are copied afresh, and commands that the copy already contains are passed over.

use std::collections::{BTreeSet, HashMap};
use std::io::{self, BufRead, Read};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, anyhow, bail, ensure};
use slotwise_transport::client::{BlockingClient, Dialer, FullSync, LONGEST_MESSAGE, info_field};
use slotwise_wire::command::{CommandId, Flags, Group, Spec, resolve};
use slotwise_wire::number::parse_i64;
use slotwise_wire::resp::{Argv, Frame, Parsed, RequestParser};
use slotwise_wire::slot::Slot;

use crate::progress::Progress;
use crate::snapshot::{self, Selection};
use crate::target::{Request, Target, refused};

const POLL: Duration = Duration::from_millis(100);
const COPIES_AT_ONCE: usize = 100;

/// A database of the source, and a name in it.
type Key = (u64, Vec<u8>);

pub struct Follower<'a> {
    stream: BlockingClient,
    /// An ordinary connection to the same server.
    source: BlockingClient,
    /// The database that it has selected. The source's user may lack the right to `SELECT`.
    source_database: u64,
    target: Target,
    selection: Selection,
    progress: &'a Progress,
    /// Of the stream: how far it has been dealt with, and the database that it has selected.
    offset: u64,
    database: u64,
    /// Commands to repeat, each with its key, and whether the answer 0 means that it needs a copy.
    batch: Vec<(Request, (Key, bool))>,
    /// The keys of those that have several, which a failed command may have led astray.
    related_keys: Vec<Key>,
    to_copy: BTreeSet<Key>,
    /// Keys that were copied at a later offset than the stream has reached.
    ahead: HashMap<Key, u64>,
}

impl<'a> Follower<'a> {
    /// Loads the primary's snapshot into the target.
    pub fn start(
        address: &str,
        dialer: &Dialer,
        mut target: Target,
        selection: Selection,
        progress: &'a Progress,
    ) -> Result<Self> {
        let mut stream = BlockingClient::connect(address, dialer)?;
        let FullSync { offset, trailer_len } = stream.request_full_sync()?;
        snapshot::load(&mut stream, &mut target, selection, progress)?;
        io::copy(&mut stream.by_ref().take(trailer_len), &mut io::sink())?;
        let source = BlockingClient::connect(address, dialer)?;
        let (batch, related_keys, to_copy, ahead) = Default::default();
        Ok(Follower {
            stream,
            source,
            source_database: 0,
            target,
            selection,
            progress,
            offset,
            database: 0,
            batch,
            related_keys,
            to_copy,
            ahead,
        })
    }

    /// Follows until `stop` is set, and then until the target has all that the source had then.
    pub fn follow(&mut self, stop: &AtomicBool, on_caught_up: impl FnOnce()) -> Result<()> {
        let (mut input, mut parser) = (Vec::new(), RequestParser::new(LONGEST_MESSAGE));
        let (mut goal, mut is_last_goal, mut on_caught_up) =
            (self.source_offset()?, false, Some(on_caught_up));
        loop {
            if self.offset >= goal {
                if is_last_goal {
                    return Ok(());
                }
                on_caught_up.take().into_iter().for_each(|announce| announce());
            }
            if !is_last_goal && stop.load(Relaxed) {
                (goal, is_last_goal) = (self.source_offset()?, true);
                continue;
            }
            self.receive(&mut input)?;
            let mut used = 0;
            loop {
                let mut argv = Argv::new();
                let (Parsed::Request { len } | Parsed::Inline { len, .. }) =
                    parser.parse(&input[used..], &mut argv)?
                else {
                    break;
                };
                (used, self.offset) = (used + len, self.offset + len as u64);
                if !argv.is_empty() {
                    self.handle(&argv)?;
                }
            }
            input.drain(..used);
            self.flush()?;
        }
    }

    fn receive(&mut self, input: &mut Vec<u8>) -> Result<()> {
        const DROPPED: &str = "the source has dropped the link; if that was for its replica output \
            buffer, raise its client-output-buffer-limit and import again with --replace";
        self.stream.send(&["REPLCONF", "ACK", &self.offset.to_string()]).context(DROPPED)?;
        ensure!(input.len() < LONGEST_MESSAGE, "the source sent a command without end");
        if self.stream.await_input(POLL).context(DROPPED)? {
            let received = self.stream.fill_buf().context(DROPPED)?;
            ensure!(!received.is_empty(), DROPPED);
            input.extend_from_slice(received);
            let len = received.len();
            self.stream.consume(len);
        }
        Ok(())
    }

    fn source_offset(&mut self) -> Result<u64> {
        offset_in(&self.source.ask(&["INFO", "replication"])?)
    }

    fn handle(&mut self, argv: &[&[u8]]) -> Result<()> {
        let spec = resolve(argv).context("the source ran a command that Slotwise lacks")?;
        let keys: Vec<_> = spec.key_positions(argv).map(|at| argv[at]).collect();
        let is_taken = |number: &[u8]| {
            parse_i64(number).is_none_or(|it| self.selection.destination(it as u64).is_some())
        };
        let reaches_beyond_database = match spec.id {
            CommandId::Copy => {
                argv[3..].windows(2).any(|it| it[0].eq_ignore_ascii_case(b"db") && is_taken(it[1]))
            }
            CommandId::Move => {
                is_taken(argv[2]) || self.selection.destination(self.database).is_some()
            }
            CommandId::Swapdb => argv[1..].iter().copied().any(is_taken),
            CommandId::FunctionRestore => {
                argv.iter().skip(3).any(|word| word.eq_ignore_ascii_case(b"flush"))
            }
            CommandId::Flushall | CommandId::FunctionFlush => true,
            _ => false,
        };
        let is_scripting = spec.group == Group::Scripting;
        let cannot_follow = || {
            let name = spec.name.replace('|', " ").to_uppercase();
            anyhow!(
                "the source ran {name}, which cannot be followed; empty the target and import again"
            )
        };
        match spec.id {
            CommandId::Select => self.database = str::from_utf8(argv[1])?.parse()?,
            _ if reaches_beyond_database => return Err(cannot_follow()),
            CommandId::Swapdb => {}
            // Into a database that is left out.
            CommandId::Copy if argv[3..].iter().any(|it| it.eq_ignore_ascii_case(b"db")) => {}
            id if is_scripting && !spec.has_keys() => self.share_code(id, argv)?,
            _ if !spec.flags.contains(Flags::WRITE) && !is_scripting => {}
            _ => match self.selection.destination(self.database) {
                None => {}
                Some(_) if keys.is_empty() => return Err(cannot_follow()),
                Some(destination) => {
                    self.target.require_database(destination)?;
                    self.repeat(destination, spec, argv, &keys);
                }
            },
        }
        Ok(())
    }

    /// Each primary of a source reports the same change, so it must be harmless to make it again.
    fn share_code(&mut self, id: CommandId, argv: &[&[u8]]) -> Result<()> {
        match (id, argv) {
            (CommandId::FunctionLoad, &[.., code]) => {
                self.target.broadcast(&[b"FUNCTION", b"LOAD", b"REPLACE", code])
            }
            (CommandId::FunctionRestore, &[_, _, payload, ..]) => {
                self.target.broadcast(&[b"FUNCTION", b"RESTORE", payload, b"REPLACE"])
            }
            (CommandId::FunctionDelete, &[_, _, name]) => self.target.delete_library(name),
            // The target's own scripts would go too, and spare ones do no harm.
            (CommandId::ScriptFlush, _) => Ok(()),
            _ => self.target.broadcast(argv),
        }
    }

    fn repeat(&mut self, destination: u64, spec: &Spec, argv: &[&[u8]], names: &[&[u8]]) {
        self.progress.changes.add(1);
        let mut keys: Vec<Key> = names.iter().map(|name| (self.database, name.to_vec())).collect();
        let (id, target, route) = (spec.id, &self.target, (self.database, destination));
        let slot = |name| target.slot_of(destination, &target.naming.key(route, name));
        let is_in_copy = |key: &Key| self.ahead.get(key).is_some_and(|&at| at >= self.offset);
        let is_safe = keys.iter().all(|key| !is_in_copy(key) && !self.to_copy.contains(key))
            && names.iter().all(|name| slot(name) == slot(names[0]));
        // A field whose deadline is put off may have expired here before the news came.
        if !is_safe || matches!(id, CommandId::Hpexpireat | CommandId::Hpersist) {
            keys.retain(|key| !is_in_copy(key));
            return self.to_copy.extend(keys);
        }
        if keys.len() > 1 {
            self.related_keys.extend(keys.iter().cloned());
        }
        let mut words = target.naming.command(route, spec, argv);
        // So may a key, and then it is missing or has come back without a deadline.
        if id == CommandId::Pexpireat {
            words.splice(3.., [b"XX"[..].into()]);
        }
        let request = Request::new((destination, &target.naming.key(route, names[0])), &words);
        let zero_is_bad = matches!(id, CommandId::Pexpireat | CommandId::Persist);
        self.batch.push((request, (keys.swap_remove(0), zero_is_bad)));
    }

    fn flush(&mut self) -> Result<()> {
        let (requests, keys): (Vec<_>, Vec<_>) =
            std::mem::take(&mut self.batch).into_iter().unzip();
        let (replies, mut related_keys) =
            (self.target.attempt(&requests), std::mem::take(&mut self.related_keys));
        for ((key, zero_is_bad), reply) in keys.into_iter().zip(replies) {
            if matches!(reply, None | Some(Frame::Error(_)))
                || (zero_is_bad && reply == Some(Frame::Integer(0)))
            {
                self.to_copy.extend(related_keys.drain(..).chain([key]));
            }
        }
        let keys: Vec<_> = std::mem::take(&mut self.to_copy).into_iter().collect();
        for keys in keys.chunk_by(|one, other| one.0 == other.0) {
            let (database, names): (_, Vec<_>) =
                (keys[0].0, keys.iter().map(|it| &it.1[..]).collect());
            if std::mem::replace(&mut self.source_database, database) != database {
                self.source.ask(&["SELECT", &database.to_string()])?;
            }
            names.chunks(COPIES_AT_ONCE).try_for_each(|names| self.copy(database, names))?;
        }
        self.ahead.retain(|_, offset| *offset > self.offset);
        Ok(())
    }

    /// Copies keys as they are now, and notes where in the stream that is.
    fn copy(&mut self, database: u64, keys: &[&[u8]]) -> Result<()> {
        let destination = self.selection.destination(database).context("it is left out")?;
        // One transaction for each slot, since the source may be a cluster.
        let groups: Vec<_> = keys.chunk_by(|a, b| Slot::of(a) == Slot::of(b)).collect();
        for keys in &groups {
            self.source.send(&["MULTI"])?;
            for key in *keys {
                self.source.send(&[&b"DUMP"[..], key])?;
                self.source.send(&[&b"PTTL"[..], key])?;
            }
            self.source.send(&["INFO", "replication"])?;
            self.source.send(&["EXEC"])?;
        }
        let mut requests = Vec::new();
        for keys in groups {
            let replies = (0..2 * keys.len() + 3)
                .map(|_| self.source.receive())
                .collect::<Result<Vec<_>>>()?;
            let Some([dumps @ .., report]) = replies.last().and_then(Frame::as_array) else {
                let error = replies.iter().find_map(|reply| match reply {
                    Frame::Error(error) => Some(&error[..]),
                    _ => None,
                });
                let (key, error) = (keys[0].escape_ascii(), error.unwrap_or("no reply"));
                bail!(
                    "the source does not give the key '{key}', and may have been resharded: {error}"
                );
            };
            let now = SystemTime::UNIX_EPOCH.elapsed()?.as_millis() as i64;
            for (key, [payload, ttl]) in keys.iter().zip(dumps.as_chunks().0) {
                let deadline =
                    ttl.as_integer().filter(|&ttl| ttl >= 0).map(|ttl| now.saturating_add(ttl));
                let name = &self.target.naming.key((database, destination), key)[..];
                requests.push(match payload {
                    Frame::Bulk(it) => Request::restore((destination, name), it, deadline, true),
                    Frame::Null => Request::new((destination, name), &[b"DEL", name]),
                    other => bail!(
                        "the source does not give the key '{}': {other:?}",
                        key.escape_ascii()
                    ),
                });
                self.ahead.insert((database, key.to_vec()), offset_in(report)?);
            }
        }
        self.target.insist(requests, refused)
    }
}

fn offset_in(report: &Frame) -> Result<u64> {
    info_field(report, "master_repl_offset").context("the source's INFO has no master_repl_offset")
}
