//! What a node and a router agree on beyond RESP, after `HELLO version ... ROUTED`.
//!
//! - Once the node has turned a command away, it turns away every later one that shares a key with
//!   it, until a `HELLO version ROUTED`. So a router can pipeline, and still resend in order. In a
//!   whole database, any refusal but `ASK` stops all commands on data.
//! - It sends the notices below as pushes, in either protocol. No script can imitate those.
//! - `SCAN` takes a [`SlotCursor`], and is redirected like a command on that cursor's slot.
//! - After `COLOCATE prefix` in that `HELLO`, scripts rename keys as the router does.
//! - `WAIT` and `WAITAOF` cover the writes of all connections.
//! - A command that [covers a database](covers_database) is redirected like one on its home slot,
//!   if the database is whole.
//!
//! Version 0.1 lacks the remaining terms.
//!
//! - The reply to a `HELLO` that logs in has the node's id as its [`NODE_FIELD`].
//! - `HELLO version ROUTED SCRIPT source` puts a script into the cache, as `EVAL` would, and does
//!   nothing else.
//! - After `NOTICES` in the `HELLO`, the node sends each [`Notice`]. It leaves the [`Limits`] to the
//!   router, so that one client cannot break the link of many, and it turns writes away during a
//!   pause, so that reads can pass them.
//! - `HELLO version ROUTED SENDER description` says whose the following commands are, and is
//!   answered with `OK`. The node asks for that with [`Notice::WantsSenders`].

use super::{Reply, write_bulk};
use crate::command::{CommandId, Spec};
use crate::slot::Slot;

pub const NODE_FIELD: &str = "node";

/// The error that follows is for a command that did not run, and may elsewhere or later.
pub const REFUSED: &[u8] = b">1\r\n+refused\r\n";
/// The command has done nothing so far, and waits. This is followed by the command that would wait
/// for the same thing on another node.
pub const BLOCKED: &[u8] = b">2\r\n+blocked\r\n";

/// Whether a command may use any key of the selected database, though it need name none.
#[inline]
pub fn covers_database(spec: &Spec) -> bool {
    use CommandId::{Dbsize, Flushdb, Keys, Randomkey, Scan};
    matches!(spec.id, Dbsize | Flushdb | Keys | Randomkey | Scan) || spec.runs_script()
}

/// A client is dropped when its unsent output passes `hard`, or stays above `soft`. Zero is off.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct OutputLimit {
    pub hard: u64,
    pub soft: u64,
    pub soft_seconds: u64,
}

/// The options of a node that act on each connection.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Limits {
    /// `timeout`
    pub idle_seconds: u64,
    /// `tcp-keepalive`
    pub keepalive_seconds: u64,
    /// `proto-max-bulk-len`
    pub argument: u64,
    /// `client-query-buffer-limit`
    pub request: u64,
    pub normal: OutputLimit,
    pub subscriber: OutputLimit,
}

impl Limits {
    /// In the order in which they are sent.
    fn numbers(&mut self) -> [&mut u64; 10] {
        let Limits { idle_seconds, keepalive_seconds, argument, request, normal, subscriber } =
            self;
        let OutputLimit { hard, soft, soft_seconds } = normal;
        [
            idle_seconds,
            keepalive_seconds,
            argument,
            request,
            hard,
            soft,
            soft_seconds,
            &mut subscriber.hard,
            &mut subscriber.soft,
            &mut subscriber.soft_seconds,
        ]
    }
}

/// A push that belongs to no command.
#[derive(Debug, PartialEq)]
pub enum Notice<'a> {
    /// Comes at once, and after each change.
    Limits(Limits),
    /// For a tracked key, or for all.
    Invalidation(Option<&'a [u8]>),
    /// The message that follows is a keyspace notification, which no other node will send.
    Notification,
    /// Whether the node is finding out which clients send its hot keys. At first it is not.
    WantsSenders(bool),
}

const LIMITS: &[u8] = b">2\r\n+limits\r\n+";
const INVALIDATION: &[u8] = b">2\r\n+changed\r\n";
const TOTAL_INVALIDATION: &[u8] = b">1\r\n+changed\r\n";
const NOTIFICATION: &[u8] = b">1\r\n+notification\r\n";
const SENDERS_WANTED: &[u8] = b">1\r\n+senders-wanted\r\n";
const SENDERS_UNWANTED: &[u8] = b">1\r\n+senders-unwanted\r\n";

/// How `HOTKEYS GET` names a client.
pub fn describe_sender(address: &str, name: &str, library: &str) -> String {
    format!("addr={address} name={name:.64} lib-name={library:.64}")
}

impl Notice<'_> {
    pub fn write(self, reply: &mut Reply) {
        let out = &mut reply.bytes;
        match self {
            Notice::Limits(mut limits) => {
                let numbers = limits.numbers().map(|number| number.to_string()).join(" ");
                out.extend([LIMITS, numbers.as_bytes(), b"\r\n"].concat());
            }
            Notice::Invalidation(Some(key)) => {
                out.extend(INVALIDATION);
                write_bulk(out, key);
            }
            Notice::Invalidation(None) => out.extend(TOTAL_INVALIDATION),
            Notice::Notification => out.extend(NOTIFICATION),
            Notice::WantsSenders(true) => out.extend(SENDERS_WANTED),
            Notice::WantsSenders(false) => out.extend(SENDERS_UNWANTED),
        }
    }

    /// Takes one whole push.
    pub fn parse(push: &[u8]) -> Option<Notice<'_>> {
        if let Some(bulk) = push.strip_prefix(INVALIDATION) {
            let content = bulk.splitn(2, |&byte| byte == b'\n').nth(1)?;
            return Some(Notice::Invalidation(Some(content.strip_suffix(b"\r\n")?)));
        }
        match push {
            TOTAL_INVALIDATION => Some(Notice::Invalidation(None)),
            NOTIFICATION => Some(Notice::Notification),
            SENDERS_WANTED => Some(Notice::WantsSenders(true)),
            SENDERS_UNWANTED => Some(Notice::WantsSenders(false)),
            _ => {
                let mut words = str::from_utf8(push.strip_prefix(LIMITS)?).ok()?.split_whitespace();
                let mut limits = Limits::default();
                for number in limits.numbers() {
                    *number = words.next()?.parse().ok()?;
                }
                Some(Notice::Limits(limits))
            }
        }
    }
}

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

pub(crate) const PLACE_BITS: u32 = 30;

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
    fn notices_are_read_as_they_were_written() {
        let subscriber = OutputLimit { hard: u64::MAX, soft: 2, soft_seconds: 3 };
        let all = || {
            [
                Notice::Limits(Limits { idle_seconds: 1, subscriber, ..Limits::default() }),
                Notice::Invalidation(Some(b"a\r\nb")),
                Notice::Invalidation(Some(b"")),
                Notice::Invalidation(None),
                Notice::Notification,
                Notice::WantsSenders(true),
                Notice::WantsSenders(false),
            ]
        };
        for (notice, same) in all().into_iter().zip(all()) {
            let mut reply = Reply::default();
            notice.write(&mut reply);
            assert_eq!(Notice::parse(&reply.bytes), Some(same));
        }
        assert_eq!(Notice::parse(REFUSED), None);
    }

    #[test]
    fn the_last_cursor_is_exact_in_a_double() {
        let last = SlotCursor::parse(b"9007199254740991").unwrap();
        assert_eq!((last.slot.number(), last.is_on_target, last.stamp), (16_383, true, 255));
        assert_eq!(last.number(), (1 << 53) - 1);
        assert_eq!(SlotCursor::parse(b"9007199254740992"), None);
    }
}
