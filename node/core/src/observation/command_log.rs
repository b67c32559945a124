//! COMMANDLOG: the latest commands that were slow or large. SLOWLOG shows the slow ones.

use std::collections::VecDeque;

use slotwise_engine::{Args, Error, Outcome};
use slotwise_wire::command::{Flags, Spec};

use super::monitor::redacted;
use crate::config::Config;
use crate::session::Session;

/// What a command may have too much of. Each has a log.
#[derive(Clone, Copy)]
pub enum Excess {
    Micros,
    RequestBytes,
    ReplyBytes,
}

impl Excess {
    /// The least amount that is logged. A negative option is more than any.
    #[inline]
    pub fn threshold(self, config: &Config) -> u64 {
        (match self {
            Excess::Micros => config.slowlog_log_slower_than,
            Excess::RequestBytes => config.commandlog_request_larger_than,
            Excess::ReplyBytes => config.commandlog_reply_larger_than,
        }) as u64
    }

    fn most_entries(self, config: &Config) -> usize {
        match self {
            Excess::Micros => config.slowlog_max_len,
            Excess::RequestBytes => config.commandlog_large_request_max_len,
            Excess::ReplyBytes => config.commandlog_large_reply_max_len,
        }
    }
}

struct Entry {
    id: i64,
    unix_seconds: i64,
    amount: i64,
    words: Vec<Vec<u8>>,
    address: String,
    name: String,
}

/// The newest first.
#[derive(Default)]
struct Log {
    entries: VecDeque<Entry>,
    next_id: i64,
}

/// By [`Excess`].
#[derive(Default)]
pub struct CommandLog([Log; 3]);

fn abridged(config: &Config, argv: &[&[u8]]) -> Vec<Vec<u8>> {
    let most_words = config.slowlog_entry_max_argc;
    let shown = if argv.len() > most_words { most_words - 1 } else { argv.len() };
    let shorten = |word: &&[u8]| match word.split_at_checked(config.slowlog_entry_max_string_len) {
        Some((start, rest @ [_, ..])) => {
            [start, format!("... ({} more bytes)", rest.len()).as_bytes()].concat()
        }
        _ => word.to_vec(),
    };
    let rest = (shown < argv.len())
        .then(|| format!("... ({} more arguments)", argv.len() - shown).into_bytes());
    argv[..shown].iter().map(shorten).chain(rest).collect()
}

impl CommandLog {
    pub fn offer(
        &mut self,
        config: &Config,
        session: &Session,
        (spec, argv): (&Spec, &[&[u8]]),
        (excess, amount): (Excess, u64),
        unix_seconds: i64,
    ) {
        if amount < excess.threshold(config) || spec.flags.contains(Flags::SKIP_SLOWLOG) {
            return;
        }
        let Log { entries, next_id } = &mut self.0[excess as usize];
        entries.push_front(Entry {
            id: *next_id,
            unix_seconds,
            amount: amount as i64,
            words: abridged(config, &redacted(spec, argv)),
            address: session.address(),
            name: session.name.clone(),
        });
        *next_id += 1;
        entries.truncate(excess.most_entries(config));
    }

    /// The log that the next argument names. SLOWLOG has no such argument.
    fn named(&mut self, args: &mut Args) -> Result<&mut Log, Error> {
        let excess = match args.keyword().as_deref() {
            None | Some(b"SLOW") => Excess::Micros,
            Some(b"LARGE-REQUEST") => Excess::RequestBytes,
            Some(b"LARGE-REPLY") => Excess::ReplyBytes,
            Some(_) => {
                return Err(
                    "ERR type should be one of the following: slow, large-request, large-reply"
                        .into(),
                );
            }
        };
        Ok(&mut self.0[excess as usize])
    }

    /// SLOWLOG GET [count]
    pub fn get_slow(&mut self, session: &mut Session, args: &mut Args) -> Outcome {
        if args.len() > 1 { Err(args.subcommand_syntax_error()) } else { self.get(session, args) }
    }

    /// COMMANDLOG GET count type
    pub fn get(&mut self, session: &mut Session, args: &mut Args) -> Outcome {
        let count: i64 = match args.is_empty() {
            true => 10,
            false => args.at_least(-1, "ERR count should be greater than or equal to -1")?,
        };
        let entries = self.named(args)?.entries.iter().take(count.try_into().unwrap_or(usize::MAX));
        let reply = &mut session.reply;
        reply.array(entries.len());
        for entry in entries {
            reply.array(6);
            [entry.id, entry.unix_seconds, entry.amount]
                .into_iter()
                .for_each(|number| reply.integer(number));
            reply.bulks(&entry.words);
            reply.bulk(&entry.address);
            reply.bulk(&entry.name);
        }
        Ok(())
    }

    /// COMMANDLOG LEN type, and SLOWLOG LEN
    pub fn count(&mut self, session: &mut Session, args: &mut Args) -> Outcome {
        session.reply.count(self.named(args)?.entries.len());
        Ok(())
    }

    /// COMMANDLOG RESET type, and SLOWLOG RESET
    pub fn reset(&mut self, session: &mut Session, args: &mut Args) -> Outcome {
        self.named(args)?.entries.clear();
        session.reply.ok();
        Ok(())
    }
}
