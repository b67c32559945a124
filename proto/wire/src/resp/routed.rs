//! What a node and a router agree on beyond RESP, after `HELLO version ... ROUTED`.
//!
//! - Once the node has turned a command away, it turns away every later one that shares a key with
//!   it, until the next such `HELLO`. So a router can pipeline, and still resend in order.
//! - It sends the notices below as pushes, in either protocol. No script can imitate those.
//! - `SCAN` takes a [`SlotCursor`], and is redirected like a command on that cursor's slot.
//! - After `COLOCATE prefix` in that `HELLO`, scripts rename keys as the router does.
//! - `WAIT` and `WAITAOF` cover the writes of all connections.

use crate::slot::Slot;

/// The error that follows is for a command that did not run, and may elsewhere or later.
pub const REFUSED: &[u8] = b">1\r\n+refused\r\n";
/// The command has done nothing so far, and waits. This is followed by the command that would wait
/// for the same thing on another node.
pub const BLOCKED: &[u8] = b">2\r\n+blocked\r\n";

/// How far a scan of the whole cluster has come. It fits the 53 bits that a double holds exactly,
/// and is 0 at the start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SlotCursor {
    /// All slots before this one are done.
    pub slot: Slot,
    /// The slot is migrating, and its source is done.
    pub is_on_target: bool,
    /// Stands for the processes to which `place` and `is_on_target` mean something.
    pub stamp: u8,
    /// A fraction of 2^64 of the slot's hash space. Only its top bits survive [`Self::number`].
    pub place: u64,
}

const PLACE_BITS: u32 = 30;

impl SlotCursor {
    pub fn at_start_of(slot: Slot) -> Self {
        SlotCursor { slot, ..SlotCursor::default() }
    }

    pub fn parse(text: &[u8]) -> Option<Self> {
        let number: u64 = str::from_utf8(text).ok()?.parse().ok()?;
        Some(SlotCursor {
            slot: Slot::new(number >> (PLACE_BITS + 9))?,
            is_on_target: number >> (PLACE_BITS + 8) & 1 == 1,
            stamp: (number >> PLACE_BITS) as u8,
            place: number << (u64::BITS - PLACE_BITS),
        })
    }

    pub fn number(self) -> u64 {
        let stage = u64::from(self.slot.number()) << 1 | u64::from(self.is_on_target);
        (stage << 8 | u64::from(self.stamp)) << PLACE_BITS | self.place >> (u64::BITS - PLACE_BITS)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_cursor_is_exact_in_a_double() {
        let last = SlotCursor::parse(b"9007199254740991").unwrap();
        assert_eq!((last.slot.number(), last.is_on_target, last.stamp), (16_383, true, 255));
        assert_eq!(last.number(), (1 << 53) - 1);
        assert_eq!(SlotCursor::parse(b"9007199254740992"), None);
    }
}
