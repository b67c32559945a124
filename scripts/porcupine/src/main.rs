//! Usage: porcupine FILE, where FILE is from `slotwise drill --history`. Fails unless the history
//! of every shard is linearizable.

use std::collections::HashMap;
use std::error::Error;

use porcupine_rs::{Model, Operation, check_operations};
use serde::Deserialize;

#[derive(Deserialize)]
struct History {
    #[serde(rename = "lanes")]
    lists: Vec<ListHistory>,
}

#[derive(Deserialize)]
struct ListHistory {
    shard: u32,
    operations: Vec<Recorded>,
    stored: Vec<u64>,
}

#[derive(Deserialize)]
struct Recorded {
    id: u64,
    kind: String,
    outcome: String,
    sent_us: i64,
    replied_us: Option<i64>,
    length: Option<u64>,
}

/// A list, known by its length and a digest of its content.
#[derive(Clone, Copy, Debug, Default, Eq, Hash, PartialEq)]
struct List {
    length: u64,
    digest: u64,
}

#[derive(Clone, Debug)]
enum Call {
    Append { id: u64, length: u64 },
    Length(u64),
    ReadAll(List),
}

impl List {
    fn with(self, id: u64) -> List {
        let digest = (self.digest.rotate_left(23) ^ id).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        List { length: self.length + 1, digest }
    }
}

impl Model for List {
    type State = List;
    type Op = Call;
    type Metadata = ();

    fn init() -> List {
        List::default()
    }

    fn step(list: &List, call: &Call) -> (bool, List) {
        match *call {
            Call::Append { id, length } => (length == list.length + 1, list.with(id)),
            Call::Length(length) => (length == list.length, *list),
            Call::ReadAll(seen) => (seen == *list, *list),
        }
    }
}

/// A write without an answer stays open until the end if the final read saw it, at the place where
/// it was seen. Otherwise it never ran. Saying so spares the checker an exponential search.
fn operations(list: &ListHistory) -> Vec<Operation<List>> {
    let operation = |call_time, return_time, op| Operation { client_id: None, call_time, return_time, op, metadata: None };
    let places: HashMap<u64, u64> = list.stored.iter().copied().zip(1..).collect();
    let end = list.operations.iter().map(|it| it.replied_us.unwrap_or(it.sent_us)).max().unwrap_or(0) + 1;
    let convert = |&Recorded { id, ref kind, ref outcome, sent_us, replied_us, length }: &Recorded| {
        let call = match (kind.as_str(), outcome.as_str()) {
            ("write", "acknowledged") => Call::Append { id, length: length? },
            ("write", "unknown") => Call::Append { id, length: *places.get(&id)? },
            ("read", "acknowledged") => Call::Length(length?),
            _ => return None,
        };
        Some(operation(sent_us, replied_us.unwrap_or(end), call))
    };
    let stored = list.stored.iter().fold(List::default(), |list, &id| list.with(id));
    let last = operation(end + 1, end + 2, Call::ReadAll(stored));
    list.operations.iter().filter_map(convert).chain([last]).collect()
}

fn main() -> Result<(), Box<dyn Error>> {
    let path = std::env::args().nth(1).ok_or("usage: porcupine FILE")?;
    let history: History = serde_json::from_slice(&std::fs::read(path)?)?;
    if history.lists.is_empty() {
        return Err("the history is empty".into());
    }
    for list in &history.lists {
        let operations = operations(list);
        if !check_operations(&operations) {
            return Err(format!("shard {} is not linearizable", list.shard).into());
        }
        println!("shard {}: {} operations are linearizable", list.shard, operations.len());
    }
    Ok(())
}
