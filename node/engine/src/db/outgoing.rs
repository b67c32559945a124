//! Keys as the commands that build them on another node. None of those takes long, there or on
//! its replicas: a large value is frozen, and then added a piece at a time.

use std::collections::VecDeque;

use slotwise_wire::number::Digits;
use slotwise_wire::resp::encode_command;

use super::reclaim::Reclaimer;
use super::stored::Shared;
use super::{Db, Stored};
use crate::value::{Pieces, write_restore};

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
    pieces: Pieces,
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
            && let Some(pieces) = value.borrow_mut().freeze_for_move(key)
        {
            let large =
                Large { key: key.into(), deadline, value: value.clone(), is_begun: false, pieces };
            return self.large.push_back(large);
        }
        // Neither command takes 0 for a time.
        match (stored.string(), deadline.map(|deadline| Digits::of_i64(deadline.max(1)))) {
            (Ok(string), None) => encode_command(out, &[b"SET", key, &string]),
            (Ok(string), Some(at)) => encode_command(out, &[b"SET", key, &string, b"PXAT", &at]),
            (Err(_), at) => write_restore(out, key, &stored.value(), at.as_deref().unwrap_or(b"0")),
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

impl Large {
    /// True after the last.
    fn write_piece(&mut self, out: &mut Vec<u8>) -> bool {
        let key = &self.key[..];
        if !std::mem::replace(&mut self.is_begun, true) {
            encode_command(out, &[b"UNLINK", key]);
        }
        let start = out.len();
        let is_done = self.pieces.next(&self.value.borrow(), out);
        if let Some(deadline) = self.deadline.take_if(|_| out.len() > start) {
            encode_command(out, &[b"PEXPIREAT", key, &Digits::of_i64(deadline)]);
        }
        is_done
    }

    fn discard(self, reclaimer: &mut Reclaimer) {
        drop(self.pieces);
        reclaimer.add_shared(self.value);
    }
}
