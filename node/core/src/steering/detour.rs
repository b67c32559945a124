//! Which commands may go on a [detour](crate::session::Detour), and how one is known on its return.

use std::ops::Range;

use slotwise_wire::command::{CommandId, Flags, Spec};
use slotwise_wire::resp::{Argv, Parsed, RequestParser};

use crate::session::{ReplyMode, Session};

/// Less than a network packet, so that it is not the first part of a longer write.
const LONGEST_REQUEST: usize = 1200;

/// Whether ioredis is sure to repeat a request that has come alone, and the reply to it can be kept
/// for later.
pub fn may_detour(session: &Session, spec: &Spec, len: usize) -> bool {
    let is_plain = spec.flags.intersects(Flags::WRITE | Flags::READONLY | Flags::MAY_REPLICATE)
        && spec.has_keys()
        && !spec.flags.contains(Flags::BLOCKING)
        && spec.id != CommandId::Migrate;
    // Beside a transaction in one pipeline, it is not repeated.
    let may_end_pipeline = session.last_command.is_some_and(|last| last.id == CommandId::Exec);
    let has_plain_replies = session.reply_mode == ReplyMode::On
        && session.tracker.is_none()
        && session.subscribed.is_empty()
        && !session.monitoring;
    is_plain
        && has_plain_replies
        && len <= LONGEST_REQUEST
        && !(may_end_pipeline || session.asking || session.steered.is_tied_to_node)
        && session.transaction.is_none()
        && session.database == 0
}

/// Where `request` stands in `input`, together with the `ASKING` that marks it as the one that has
/// come back. Without `is_marked`, the last copy of it counts. The search begins at `from`, which
/// is moved past what has been searched.
pub fn returned_request(
    input: &[u8],
    request: &[u8],
    from: &mut usize,
    is_marked: bool,
) -> Option<Range<usize>> {
    let (mut parser, mut at, mut unmarked) = (RequestParser::new(usize::MAX >> 1), *from, None);
    let mut argv = Argv::new();
    while let Ok(Parsed::Request { len }) = parser.parse(&input[at..], &mut argv) {
        let is_asking = matches!(argv[..], [word] if word.eq_ignore_ascii_case(b"asking"));
        if is_asking && input[at + len..].starts_with(request) {
            return Some(at..at + len + request.len());
        }
        if !is_marked && input[at..at + len] == *request {
            unmarked = Some(at..at + len);
        }
        // The request after an `ASKING` may not have arrived yet.
        *from = at;
        at += len;
        argv.clear();
    }
    unmarked
}
