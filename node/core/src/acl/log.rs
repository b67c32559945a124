//! ACL LOG: the latest refusals.

use std::collections::VecDeque;

use slotwise_engine::{Args, Outcome};
use slotwise_wire::resp::Reply;

use crate::clock::Clock;
use crate::session::Session;
use crate::user::{Place, Reason, Word};

/// The same refusal within this time, and among this many entries, only raises a count.
const GROUPING_MILLIS: i64 = 60_000;

const GROUPING_DEPTH: usize = 10;

const LONGEST_NAME: usize = 1024;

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

pub struct Log {
    clock: Clock,
    /// The newest first.
    entries: VecDeque<Entry>,
    capacity: usize,
    next_id: i64,
    counts: [u64; 5],
}

impl Log {
    pub fn new(clock: Clock) -> Log {
        Log { clock, entries: VecDeque::new(), capacity: 0, next_id: 0, counts: [0; _] }
    }

    pub fn set_capacity(&mut self, capacity: usize) {
        self.capacity = capacity;
    }

    pub fn count(&mut self, reason: Reason) {
        self.counts[reason as usize] += 1;
    }

    pub fn counts(&self) -> [u64; 5] {
        self.counts
    }

    pub fn reset_counts(&mut self) {
        self.counts = [0; _];
    }

    #[cold]
    pub fn add(
        &mut self,
        session: &Session,
        user: &[u8],
        reason: Reason,
        place: Place,
        object: &[u8],
    ) {
        self.count(reason);
        let [user, object] =
            [user, object].map(|name| name[..name.len().min(LONGEST_NAME)].to_vec());
        let context = ["toplevel", "multi", "multi", "lua"][place as usize];
        let refusal = Refusal { reason, context, object, user };
        let (now, client) = (self.clock.unix_millis(), session.describe(self.clock.now()));
        let Log { entries, next_id, .. } = self;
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
        entries.truncate(self.capacity);
    }

    /// ACL LOG [count | RESET]
    pub fn answer(&mut self, args: &mut Args, reply: &mut Reply) -> Outcome {
        let count = match args.len() {
            0 => 10,
            1 if args.accept("RESET") => {
                self.entries.clear();
                reply.ok();
                return Ok(());
            }
            1 => args.integer()?.try_into().unwrap_or(0),
            _ => return Err(args.subcommand_syntax_error()),
        };
        let entries = self.entries.iter().take(count);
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
            reply.double((self.clock.unix_millis() - updated) as f64 / 1000.0);
            reply.bulk("client-info");
            reply.bulk(client.trim_end());
            for (name, number) in [
                ("entry-id", id),
                ("timestamp-created", created),
                ("timestamp-last-updated", updated),
            ] {
                reply.bulk(name);
                reply.integer(*number);
            }
        }
        Ok(())
    }
}
