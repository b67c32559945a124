//! SLOWLOG: the latest commands that took too long.

use std::collections::VecDeque;

use slotwise_engine::{Args, Outcome};
use slotwise_wire::command::{Flags, Spec};

use super::monitor::redacted;
use crate::config::Config;
use crate::session::Session;

const MOST_WORDS: usize = 32;

const LONGEST_WORD: usize = 128;

struct Entry {
    id: i64,
    unix_seconds: i64,
    micros: i64,
    words: Vec<Vec<u8>>,
    address: String,
    name: String,
}

/// The newest first.
#[derive(Default)]
pub struct Slowlog {
    entries: VecDeque<Entry>,
    next_id: i64,
}

fn abridged(argv: &[&[u8]]) -> Vec<Vec<u8>> {
    let shown = if argv.len() > MOST_WORDS { MOST_WORDS - 1 } else { argv.len() };
    let shorten = |word: &&[u8]| match word.split_at_checked(LONGEST_WORD) {
        Some((start, rest @ [_, ..])) => {
            [start, format!("... ({} more bytes)", rest.len()).as_bytes()].concat()
        }
        _ => word.to_vec(),
    };
    let rest = (shown < argv.len())
        .then(|| format!("... ({} more arguments)", argv.len() - shown).into_bytes());
    argv[..shown].iter().map(shorten).chain(rest).collect()
}

impl Slowlog {
    pub fn offer(
        &mut self,
        config: &Config,
        session: &Session,
        (spec, argv): (&Spec, &[&[u8]]),
        nanos: u64,
        unix_seconds: i64,
    ) {
        let is_slow = nanos / 1000 >= config.slowlog_log_slower_than as u64;
        if !is_slow || spec.flags.contains(Flags::SKIP_SLOWLOG) {
            return;
        }
        self.entries.push_front(Entry {
            id: self.next_id,
            unix_seconds,
            micros: (nanos / 1000) as i64,
            words: abridged(&redacted(spec, argv)),
            address: session.address(),
            name: session.name.clone(),
        });
        self.next_id += 1;
        self.entries.truncate(config.slowlog_max_len);
    }

    /// SLOWLOG GET [count]
    pub fn get(&self, session: &mut Session, args: &mut Args) -> Outcome {
        let count: i64 = match args.len() {
            0 => 10,
            1 => args.at_least(-1, "ERR count should be greater than or equal to -1")?,
            _ => return Err(args.subcommand_syntax_error()),
        };
        let entries = self.entries.iter().take(count.try_into().unwrap_or(usize::MAX));
        let reply = &mut session.reply;
        reply.array(entries.len());
        for entry in entries {
            reply.array(6);
            [entry.id, entry.unix_seconds, entry.micros]
                .into_iter()
                .for_each(|number| reply.integer(number));
            reply.bulks(&entry.words);
            reply.bulk(&entry.address);
            reply.bulk(&entry.name);
        }
        Ok(())
    }

    /// SLOWLOG LEN
    pub fn count(&self, session: &mut Session) -> Outcome {
        session.reply.count(self.entries.len());
        Ok(())
    }

    /// SLOWLOG RESET
    pub fn reset(&mut self, session: &mut Session) -> Outcome {
        self.entries.clear();
        session.reply.ok();
        Ok(())
    }
}
