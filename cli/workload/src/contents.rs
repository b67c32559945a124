//! How a key is read whole, and how replies are put into a form that two nodes agree on.

use std::fmt;
use std::time::Duration;

use slotwise_wire::resp::Frame;

use crate::environment::Time;
use crate::keys::{Family, Key, Names};
use crate::request::{Command, Request, command};
use crate::templates::MEMBERS;

/// Absolute deadlines lie beyond this, in the year 2200, and are compared exactly.
pub const FAR_FUTURE_MS: i64 = 7_258_118_400_000;
/// Relative ones are multiples of this. The model sets them later than the cluster does, so they
/// are compared by the nearest multiple.
pub const DEADLINE_STEP: Duration = Duration::from_secs(100 * 86_400);

/// The replies to [`reads`].
pub type Contents = Vec<Frame>;

/// The first asks for the deadline. Each names one key, so that none draws keys to a node.
pub fn reads(names: &Names, key: Key) -> Vec<Command> {
    let name = String::from_utf8_lossy(names.of(key));
    let mut lines = vec![format!("PEXPIRETIME {name}")];
    match names.family_of(key) {
        Family::String | Family::HyperLogLog => lines.push(format!("GET {name}")),
        Family::List => lines.push(format!("LRANGE {name} 0 -1")),
        Family::Set => lines.push(format!("SMEMBERS {name}")),
        Family::SortedSet | Family::Geo => lines.push(format!("ZRANGE {name} 0 -1 WITHSCORES")),
        Family::Stream | Family::Producers => {
            lines.push(format!("XINFO STREAM {name} FULL COUNT 0"))
        }
        Family::Array => {
            lines.extend([format!("ARSCAN {name} 0 {}", u64::MAX - 1), format!("ARNEXT {name}")])
        }
        // The header has every count, and the chunk every bit of the first layer.
        Family::Bloom => lines.extend([0, 1].map(|cursor| format!("BF.SCANDUMP {name} {cursor}"))),
        Family::Json => lines.push(format!("JSON.GET {name}")),
        Family::Hash => lines.extend([
            format!("HGETALL {name}"),
            format!("HPEXPIRETIME {name} FIELDS {} {}", MEMBERS.len(), MEMBERS.join(" ")),
        ]),
    }
    lines.iter().map(|line| command(line)).collect()
}

pub fn is_first_read(read: &Command) -> bool {
    read[0] == b"PEXPIRETIME"
}

/// Takes out of replies what depends on a node's clock, hash seed or layout.
#[derive(Clone, Copy)]
pub struct Normalizer {
    /// When the workload began.
    pub start: Time,
}

impl Normalizer {
    pub fn contents(self, reads: &[Command], replies: impl Iterator<Item = Frame>) -> Contents {
        reads.iter().zip(replies).map(|(read, reply)| self.reply(read, reply)).collect()
    }

    pub fn answer(self, request: &Request, reply: Frame) -> Frame {
        match reply {
            Frame::Array(replies) if request.is_compound() => {
                match replies.len() == request.commands.len() {
                    true => Frame::Array(self.contents(&request.commands, replies.into_iter())),
                    false => Frame::Array(replies),
                }
            }
            reply => self.reply(&request.commands[0], reply),
        }
    }

    fn reply(self, command: &Command, mut reply: Frame) -> Frame {
        match (&command[0][..], &mut reply) {
            (b"SMEMBERS" | b"SUNION" | b"SDIFF" | b"SPOP" | b"HKEYS", all) => sort::<1>(all),
            (b"HGETALL", all) => sort::<2>(all),
            (b"SSCAN", Frame::Array(parts)) => parts.iter_mut().for_each(sort::<1>),
            (b"HSCAN" | b"ZSCAN", Frame::Array(parts)) => parts.iter_mut().for_each(sort::<2>),
            (b"PEXPIRETIME", deadline) => self.round(deadline),
            (b"HPEXPIRETIME", Frame::Array(all)) => all.iter_mut().for_each(|it| self.round(it)),
            // A node that may not write just now does not cache a HyperLogLog's estimate.
            (b"GET", Frame::Bulk(value)) if value.starts_with(b"HYLL") => {
                value.iter_mut().take(16).skip(8).for_each(|byte| *byte = 0);
            }
            (b"XREADGROUP", streams) => hide_idle_times(streams),
            (b"XINFO", stream) => describe_stream(stream),
            _ => {}
        }
        reply
    }

    fn round(self, deadline: &mut Frame) {
        if let Frame::Integer(milliseconds @ 0..FAR_FUTURE_MS) = deadline {
            let (start, step) = (self.start.as_millis() as i64, DEADLINE_STEP.as_millis() as i64);
            *milliseconds = (*milliseconds - start + step / 2) / step;
        }
    }
}

fn sort<const WIDTH: usize>(reply: &mut Frame) {
    if let Frame::Array(items) = reply {
        let (rows, _) = items.as_chunks_mut::<WIDTH>();
        rows.sort_by(|one, other| one[0].as_bytes().cmp(&other[0].as_bytes()));
    }
}

/// With `CLAIM`, an entry comes with how long it had waited.
fn hide_idle_times(reply: &mut Frame) {
    let Frame::Array(items) = reply else { return };
    match &mut items[..] {
        [Frame::Bulk(_), Frame::Array(_), idle @ Frame::Integer(_), _] => *idle = Frame::Null,
        items => items.iter_mut().for_each(hide_idle_times),
    }
}

/// Keeps of `XINFO STREAM FULL` all but the layout, the times and the consumers, whom a read that
/// waits in vain creates. Those that matter appear with their pending entries.
fn describe_stream(reply: &mut Frame) {
    let Frame::Array(fields) = reply else { return };
    for [name, value] in fields.as_chunks_mut().0 {
        match (name.as_str(), value) {
            (Some("radix-tree-keys" | "radix-tree-nodes" | "consumers"), value) => {
                *value = Frame::Null;
            }
            (Some("groups"), Frame::Array(groups)) => groups.iter_mut().for_each(describe_stream),
            (Some("pending"), Frame::Array(entries)) => {
                for entry in entries {
                    if let Frame::Array(parts) = entry
                        && let [_id, _consumer, delivered_at, _count] = &mut parts[..]
                    {
                        *delivered_at = Frame::Null;
                    }
                }
            }
            _ => {}
        }
    }
}

/// Shows a command or reply, without the bulk of a large one.
pub struct Brief<'a, T: ?Sized>(pub &'a T);

const SHOWN_ITEMS: usize = 24;
const SHOWN_BYTES: usize = 48;

fn show_bytes(out: &mut fmt::Formatter, bytes: &[u8]) -> fmt::Result {
    match bytes.len() {
        0 => write!(out, "\"\""),
        1..=SHOWN_BYTES => write!(out, "{}", bytes.escape_ascii()),
        len => write!(out, "{}...({len} bytes)", bytes[..SHOWN_BYTES / 2].escape_ascii()),
    }
}

fn show_list<T>(
    out: &mut fmt::Formatter,
    items: &[T],
    show: impl Fn(&mut fmt::Formatter, &T) -> fmt::Result,
) -> fmt::Result {
    write!(out, "[")?;
    for (index, item) in items.iter().take(SHOWN_ITEMS).enumerate() {
        write!(out, "{}", if index > 0 { " " } else { "" })?;
        show(out, item)?;
    }
    match items.len() {
        ..=SHOWN_ITEMS => write!(out, "]"),
        len => write!(out, " ...({len} in all)]"),
    }
}

impl fmt::Display for Brief<'_, [Vec<u8>]> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        show_list(out, self.0, |out, word| show_bytes(out, word))
    }
}

impl fmt::Display for Brief<'_, [Frame]> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        show_list(out, self.0, |out, item| write!(out, "{}", Brief(item)))
    }
}

impl fmt::Display for Brief<'_, Frame> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self.0 {
            Frame::Simple(text) | Frame::Error(text) => write!(out, "{}", text.escape_debug()),
            Frame::Integer(number) => write!(out, "{number}"),
            Frame::Bulk(bytes) => show_bytes(out, bytes),
            Frame::Null => write!(out, "nil"),
            Frame::Array(items) => write!(out, "{}", Brief(&items[..])),
            Frame::Map(pairs) => show_list(out, pairs, |out, (name, value)| {
                write!(out, "{}: {}", Brief(name), Brief(value))
            }),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: Time = Duration::from_secs(1_800_000_000);

    fn normal(line: &str, reply: Frame) -> Frame {
        Normalizer { start: START }.reply(&command(line), reply)
    }

    fn words(line: &str) -> Frame {
        Frame::Array(command(line).into_iter().map(Frame::Bulk).collect())
    }

    #[test]
    fn order_counts_only_where_it_is_promised() {
        assert_eq!(normal("SMEMBERS k", words("b a")), words("a b"));
        assert_eq!(normal("HGETALL k", words("b 1 a 2")), words("a 2 b 1"));
        assert_eq!(normal("LRANGE k 0 -1", words("b a")), words("b a"));
    }

    #[test]
    fn a_relative_deadline_may_be_set_late_but_is_told_from_any_other() {
        let deadline = |milliseconds| normal("PEXPIRETIME k", Frame::Integer(milliseconds));
        let after = |time: Duration| deadline((START + time).as_millis() as i64);
        assert_eq!(after(DEADLINE_STEP), after(DEADLINE_STEP + Duration::from_secs(86_400)));
        assert_ne!(after(DEADLINE_STEP), after(DEADLINE_STEP * 2));
        assert_ne!(after(DEADLINE_STEP), deadline(-1));
        assert_ne!(deadline(FAR_FUTURE_MS), deadline(FAR_FUTURE_MS + 1));
    }
}
