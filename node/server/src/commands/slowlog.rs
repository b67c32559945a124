//! SLOWLOG: the latest commands that took too long.

use std::collections::VecDeque;

use slotwise_engine::Outcome;
use slotwise_wire::command::{CommandId, Flags, Spec};

use super::latency::Delay;
use crate::client::Client;
use crate::dispatch::{Request, ServerHandler};
use crate::monitor::redacted;
use crate::node::Node;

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

impl Node {
    #[cold]
    pub fn log_slow(&mut self, client: &Client, spec: &Spec, argv: &[&[u8]], nanos: u64) {
        let is_fast = spec.flags.contains(Flags::FAST);
        self.note_delay(if is_fast { Delay::FastCommand } else { Delay::Command }, nanos);
        let is_slow = nanos / 1000 >= self.config.slowlog_log_slower_than as u64;
        if !is_slow || spec.flags.contains(Flags::SKIP_SLOWLOG) {
            return;
        }
        self.slowlog.entries.push_front(Entry {
            id: self.slowlog.next_id,
            unix_seconds: self.clock.unix_seconds(),
            micros: (nanos / 1000) as i64,
            words: abridged(&redacted(spec, argv)),
            address: client.address(),
            name: client.name.clone(),
        });
        self.slowlog.next_id += 1;
        self.slowlog.entries.truncate(self.config.slowlog_max_len);
    }
}

pub fn handler(id: CommandId) -> Option<ServerHandler> {
    Some(match id {
        CommandId::SlowlogGet => get,
        CommandId::SlowlogLen => len,
        CommandId::SlowlogReset => reset,
        _ => return None,
    })
}

/// SLOWLOG GET [count]
fn get(request: &mut Request) -> Outcome {
    let count: i64 = match request.args.len() {
        0 => 10,
        1 => request.args.at_least(-1, "ERR count should be greater than or equal to -1")?,
        _ => return Err(request.subcommand_syntax_error()),
    };
    let entries = request.node.slowlog.entries.iter().take(count.try_into().unwrap_or(usize::MAX));
    let reply = &mut request.client.reply;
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
fn len(Request { node, client, .. }: &mut Request) -> Outcome {
    client.reply.count(node.slowlog.entries.len());
    Ok(())
}

/// SLOWLOG RESET
fn reset(Request { node, client, .. }: &mut Request) -> Outcome {
    node.slowlog.entries.clear();
    client.reply.ok();
    Ok(())
}
