//! What a walk over one node's keys has found so far.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io;

use bstr::BString;
use slotwise_transport::client::Client;
use slotwise_wire::resp::Frame;

use crate::reading::{bytes, count, items};

const BIGGEST_KEPT: usize = 3;

#[derive(Clone, Default)]
pub struct KeySurvey {
    database: u32,
    cursor: Option<BString>,
    pub is_complete: bool,
    pub visited: u64,
    pub big_keys: u64,
    /// The biggest first.
    pub biggest: Vec<BigKey>,
    /// By the option whose limit they are just past.
    pub near_misses: BTreeMap<BString, NearMisses>,
}

#[derive(Clone)]
pub struct BigKey {
    pub database: u32,
    pub key: BString,
    pub kind: BString,
    pub len: u64,
    pub bytes: u64,
}

#[derive(Clone, Default)]
pub struct NearMisses {
    pub keys: u64,
    pub example: BString,
    /// The limit that would take them all in.
    pub needed: u64,
    pub bytes: u64,
    pub saving: u64,
}

impl KeySurvey {
    /// Takes one slice of the node's time.
    pub async fn advance(&mut self, client: &mut Client) -> io::Result<()> {
        let cursor = self.cursor.as_ref().map_or(&b"0"[..], |cursor| cursor);
        let reply = client.ask(&[b"MEMORY", b"SURVEY", cursor]).await?;
        let [next, visited, notable] = items(&reply) else {
            return Err(io::ErrorKind::InvalidData.into());
        };
        self.visited += count(visited);
        self.cursor = Some(bytes(next));
        items(notable).iter().for_each(|key| self.note(items(key)));
        if bytes(next) == "0" {
            self.database += 1;
            let selected = client.call(&["SELECT", &self.database.to_string()]).await?;
            self.is_complete = matches!(selected, Frame::Error(_));
        }
        Ok(())
    }

    fn note(&mut self, fields: &[Frame]) {
        match fields {
            [key, kind, len, size] => {
                let (key, kind) = (bytes(key), bytes(kind));
                self.big_keys += 1;
                self.biggest.push(BigKey {
                    database: self.database,
                    key,
                    kind,
                    len: count(len),
                    bytes: count(size),
                });
                self.biggest.sort_by_key(|key| Reverse(key.bytes));
                self.biggest.truncate(BIGGEST_KEPT);
            }
            [key, _, _, size, option, needed, saving] => {
                let misses = self.near_misses.entry(bytes(option)).or_default();
                misses.keys += 1;
                misses.example = bytes(key);
                misses.needed = count(needed).max(misses.needed);
                misses.bytes += count(size);
                misses.saving += count(saving);
            }
            _ => {}
        }
    }
}
