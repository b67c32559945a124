//! ACL LOG: the latest refusals.

use std::collections::VecDeque;

use slotwise_engine::Outcome;

use super::Word;
use crate::client::Client;
use crate::commands::describe_client;
use crate::dispatch::Request;
use crate::node::Node;

/// The same refusal within this time, and among this many entries, only raises a count.
const GROUPING_MILLIS: i64 = 60_000;
const GROUPING_DEPTH: usize = 10;
const LONGEST_NAME: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    Auth,
    Command,
    Key,
    Channel,
}

impl Reason {
    pub fn name(self) -> &'static str {
        ["auth", "command", "key", "channel"][self as usize]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Context {
    TopLevel,
    Queueing,
    Exec,
    Script,
}

#[derive(PartialEq)]
struct Refusal {
    reason: Reason,
    context: &'static str,
    object: Word,
    user: Word,
}

struct Entry {
    refusal: Refusal,
    id: i64,
    count: usize,
    created: i64,
    updated: i64,
    client: String,
}

/// The newest first.
#[derive(Default)]
pub struct Log {
    entries: VecDeque<Entry>,
    next_id: i64,
}

impl Node {
    #[cold]
    pub(super) fn log_denial(
        &mut self,
        client: &Client,
        user: &[u8],
        reason: Reason,
        context: Context,
        object: &[u8],
    ) {
        self.stats.denials[reason as usize] += 1;
        let [user, object] =
            [user, object].map(|name| name[..name.len().min(LONGEST_NAME)].to_vec());
        let context = ["toplevel", "multi", "multi", "lua"][context as usize];
        let refusal = Refusal { reason, context, object, user };
        let (now, client) = (self.clock.unix_millis(), describe_client(self, client));
        let Log { entries, next_id } = &mut self.acl.log;
        let is_repeated =
            |entry: &Entry| entry.refusal == refusal && now - entry.updated < GROUPING_MILLIS;
        let earlier = entries.iter().take(GROUPING_DEPTH).position(is_repeated);
        let entry = match earlier.and_then(|at| entries.remove(at)) {
            Some(earlier) => Entry { count: earlier.count + 1, updated: now, client, ..earlier },
            None => {
                *next_id += 1;
                Entry { refusal, id: *next_id - 1, count: 1, created: now, updated: now, client }
            }
        };
        entries.push_front(entry);
        entries.truncate(self.config.acllog_max_len);
    }
}

/// ACL LOG [count | RESET]
pub fn log(request: &mut Request) -> Outcome {
    let count = match request.args.len() {
        0 => 10,
        1 if request.args.accept("RESET") => {
            request.node.acl.log.entries.clear();
            request.client.reply.ok();
            return Ok(());
        }
        1 => request.args.integer()?.try_into().unwrap_or(0),
        _ => return Err(request.subcommand_syntax_error()),
    };
    let (entries, reply) =
        (request.node.acl.log.entries.iter().take(count), &mut request.client.reply);
    reply.array(entries.len());
    for Entry { refusal, id, count, created, updated, client } in entries {
        reply.map(10);
        reply.bulk("count");
        reply.count(*count);
        ["reason", refusal.reason.name(), "context", refusal.context]
            .iter()
            .for_each(|word| reply.bulk(word));
        [&b"object"[..], &refusal.object, b"username", &refusal.user]
            .iter()
            .for_each(|word| reply.bulk(word));
        reply.bulk("age-seconds");
        reply.double((request.node.clock.unix_millis() - updated) as f64 / 1000.0);
        reply.bulk("client-info");
        reply.bulk(client.trim_end());
        for (name, number) in
            [("entry-id", id), ("timestamp-created", created), ("timestamp-last-updated", updated)]
        {
            reply.bulk(name);
            reply.integer(*number);
        }
    }
    Ok(())
}
