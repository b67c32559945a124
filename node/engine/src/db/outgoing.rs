//! Keys as the commands that build them on another node. None of those takes long, there or on
//! its replicas: a large value is frozen, and then added a piece at a time.

use std::collections::VecDeque;

use slotwise_collections::ranked::stored_score;
use slotwise_collections::{Quicklist, Record, View};
use slotwise_wire::number::Digits;
use slotwise_wire::resp::encode_command;

use super::reclaim::Reclaimer;
use super::stored::Shared;
use super::{Db, Stored};
use crate::rdb::{Pieces, payload};
use crate::value::hash::Field;
use crate::value::{Hash, List, RawString, Set, SortedSet, Stream, Type, Value};

/// About how much one piece holds.
const PIECE_BYTES: usize = 32 << 10;
const PIECE_RECORDS: usize = 256;
const RECORDS_PER_READ: usize = 16;

/// Keys on their way out. Hand it to [`Db::discard_outgoing`] if it is not emptied.
#[derive(Default)]
pub struct OutgoingKeys {
    /// Those that [`Db::write_outgoing`] has yet to look up.
    names: VecDeque<Vec<u8>>,
    large: VecDeque<Large>,
}

struct Large {
    key: Vec<u8>,
    /// Sent after the first piece.
    deadline: Option<i64>,
    value: Shared,
    is_begun: bool,
    rest: Rest,
}

enum Rest {
    String { string: RawString, offset: usize },
    List { nodes: Quicklist, position: usize },
    Table(View),
    Stream { stream: Box<Stream>, position: usize },
}

impl OutgoingKeys {
    pub fn of(names: impl IntoIterator<Item = Vec<u8>>) -> OutgoingKeys {
        OutgoingKeys { names: names.into_iter().collect(), large: VecDeque::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.names.is_empty() && self.large.is_empty()
    }

    /// Writes a small key at once, and keeps a large one as it is now.
    pub(super) fn add(&mut self, stored: Stored, out: &mut Vec<u8>) {
        let (key, deadline) = (stored.key(), stored.deadline());
        if let Some(value) = stored.0.share()
            && let Some(rest) = Rest::of(&value)
        {
            let large = Large { key: key.into(), deadline, value, is_begun: false, rest };
            return self.large.push_back(large);
        }
        // Neither command takes 0 for a time.
        match (stored.string(), deadline.map(|deadline| Digits::of_i64(deadline.max(1)))) {
            (Ok(string), None) => encode_command(out, &[b"SET", key, &string]),
            (Ok(string), Some(at)) => encode_command(out, &[b"SET", key, &string, b"PXAT", &at]),
            (Err(_), at) => restore(out, key, &stored.value(), at.as_deref().unwrap_or(b"0")),
        }
    }

    /// Writes a piece of a large value. False if there is none.
    pub(super) fn write_piece(&mut self, out: &mut Vec<u8>, reclaimer: &mut Reclaimer) -> bool {
        let Some(large) = self.large.front_mut() else { return false };
        let is_done = large.write_piece(out);
        self.large.pop_front_if(|_| is_done).into_iter().for_each(|large| large.discard(reclaimer));
        true
    }
}

impl Db {
    /// Writes one more key or piece of one. A key that has gone is deleted there too.
    pub fn write_outgoing(&mut self, outgoing: &mut OutgoingKeys, out: &mut Vec<u8>) {
        if !outgoing.write_piece(out, &mut self.reclaimer)
            && let Some(name) = outgoing.names.pop_front()
        {
            match self.peek(&name) {
                Some(stored) => outgoing.add(stored, out),
                None => encode_command(out, &[&b"UNLINK"[..], &name]),
            }
        }
    }

    pub fn discard_outgoing(&mut self, outgoing: OutgoingKeys) {
        outgoing.large.into_iter().for_each(|large| large.discard(&mut self.reclaimer));
    }
}

fn restore(out: &mut Vec<u8>, key: &[u8], value: &Value, deadline: &[u8]) {
    let payload = payload::dump(value, false);
    encode_command(out, &[b"RESTORE", key, deadline, &payload, b"REPLACE", b"ABSTTL"]);
}

impl Rest {
    /// `None` for a value that is quick to send whole.
    fn of(value: &Shared) -> Option<Rest> {
        let mut value = value.borrow_mut();
        Pieces::are_needed(&value).then(|| match &mut *value {
            Value::String(string) => Rest::String { string: string.clone(), offset: 0 },
            Value::List(List::Nodes(nodes)) => Rest::List { nodes: (**nodes).clone(), position: 0 },
            Value::Set(Set::Table(table)) => Rest::Table(table.freeze()),
            Value::SortedSet(SortedSet::Ranked(set)) => Rest::Table(set.freeze()),
            Value::Hash(Hash::Table(table)) => Rest::Table(table.records.freeze()),
            Value::Stream(stream) => Rest::Stream { stream: stream.clone().into(), position: 0 },
            _ => unreachable!("no other value needs pieces"),
        })
    }
}

impl Large {
    /// True after the last.
    fn write_piece(&mut self, out: &mut Vec<u8>) -> bool {
        let (key, is_first) = (&self.key[..], !std::mem::replace(&mut self.is_begun, true));
        if is_first {
            encode_command(out, &[b"UNLINK", key]);
        }
        let start = out.len();
        let is_done = match &mut self.rest {
            Rest::String { string, offset } => {
                let end = string.len().min(*offset + PIECE_BYTES);
                let piece = &string[std::mem::replace(offset, end)..end];
                encode_command(out, &[b"APPEND", key, piece]);
                end == string.len()
            }
            Rest::List { nodes, position } => {
                let mut command = Command::new("RPUSH", key);
                nodes.node(*position).iter().for_each(|element| command.push(&element.text()));
                command.write(out);
                *position += 1;
                *position == nodes.node_count()
            }
            Rest::Table(view) => write_records(out, key, &self.value.borrow(), view),
            Rest::Stream { stream, position } => {
                if is_first {
                    restore(out, key, &stream.without_entries().into(), b"0");
                }
                *position += 1;
                write_entries(out, key, stream, *position - 1)
            }
        };
        if let Some(deadline) = self.deadline.take_if(|_| out.len() > start) {
            encode_command(out, &[b"PEXPIREAT", key, &Digits::of_i64(deadline)]);
        }
        is_done
    }

    fn discard(self, reclaimer: &mut Reclaimer) {
        drop(self.rest);
        reclaimer.add_shared(self.value);
    }
}

fn write_records(out: &mut Vec<u8>, key: &[u8], value: &Value, view: &mut View) -> bool {
    let (kind, table) = (value.value_type(), value.members().expect("a table is never converted"));
    let name = match kind {
        Type::Hash => "HSET",
        Type::SortedSet => "ZADD",
        _ => "SADD",
    };
    let (mut command, mut deadlines, mut is_done) = (Command::new(name, key), Vec::new(), false);
    for _ in 0..PIECE_RECORDS / RECORDS_PER_READ {
        is_done = view.read(table, RECORDS_PER_READ, |record: &Record| match kind {
            Type::Hash => {
                let Field { name, value, deadline } = Field::of(record);
                command.push(&name);
                command.push(&value);
                if let Some(at) = deadline.map(Digits::of_i64) {
                    let words = [b"HPEXPIREAT", key, &at, b"FIELDS", b"1", &name];
                    encode_command(&mut deadlines, &words);
                }
            }
            Type::SortedSet => {
                command.push(&Digits::of_f64(stored_score(record.value())));
                command.push(record.key());
            }
            _ => command.push(record.key()),
        });
        if is_done || command.words.len() >= PIECE_BYTES {
            break;
        }
    }
    command.write(out);
    out.extend(deadlines);
    is_done
}

/// Writes the entries of one node or, after the last, what adding them has disturbed.
fn write_entries(out: &mut Vec<u8>, key: &[u8], stream: &Stream, position: usize) -> bool {
    let Some(node) = stream.nodes().get(position) else {
        let (last, deleted) = (stream.last_id.text(), stream.max_deleted_id.text());
        let added = stream.entries_added.min(i64::MAX as u64).to_string();
        let added = added.as_bytes();
        let words = [b"XSETID", key, &last, b"ENTRIESADDED", added, b"MAXDELETEDID", &deleted];
        encode_command(out, &words);
        return true;
    };
    for entry in node.entries() {
        let mut command = Command::new("XADD", key);
        command.push(&entry.id.text());
        entry.pairs().flat_map(<[_; 2]>::from).for_each(|element| command.push(&element.text()));
        command.write(out);
    }
    false
}

/// A command whose arguments come one by one.
struct Command {
    words: Vec<u8>,
    count: usize,
}

impl Command {
    fn new(name: &str, key: &[u8]) -> Command {
        let mut command = Command { words: Vec::new(), count: 0 };
        command.push(name.as_bytes());
        command.push(key);
        command
    }

    fn push(&mut self, word: &[u8]) {
        slotwise_wire::resp::write_bulk(&mut self.words, word);
        self.count += 1;
    }

    /// Writes nothing if it has only its key.
    fn write(self, out: &mut Vec<u8>) {
        if self.count > 2 {
            slotwise_wire::resp::write_header(out, b'*', self.count);
            out.extend(self.words);
        }
    }
}
