//! Which requests may be redirected, and how one is known on its return from a
//! [detour](crate::session::Detour).

use std::ops::Range;
use std::time::Duration;

use slotwise_wire::command::{CommandId, Flags, Spec};
use slotwise_wire::resp::{Argv, Parsed, RequestParser};

use crate::session::{ReplyMode, Session};

/// A detour takes milliseconds, unless its client stalls or the new primary fails too.
pub const LONGEST_DETOUR: Duration = Duration::from_secs(2);
/// Less than a network packet, so that it is not the first part of a longer write.
const LONGEST_REQUEST: usize = 1200;

/// Whether a library is sure to repeat a request that has come alone, and the reply to it can be kept
/// for later.
pub fn may_redirect(session: &Session, spec: &Spec, len: usize) -> bool {
    let is_plain = spec.flags.intersects(Flags::WRITE | Flags::READONLY | Flags::MAY_REPLICATE)
        && spec.has_keys()
        && !spec.flags.contains(Flags::BLOCKING)
        && spec.id != CommandId::Migrate;
    // ioredis does not repeat one that shares a pipeline with a transaction, nor go-redis one that
    // is within its `Watch`.
    let ends_transaction = |last: &Spec| matches!(last.id, CommandId::Exec | CommandId::Unwatch);
    let is_near_transaction = session.transaction.is_some()
        || session.watch.is_some()
        || session.last_command.is_some_and(ends_transaction);
    let has_plain_replies = session.reply_mode == ReplyMode::On
        && session.tracker.is_none()
        && session.subscribed.is_empty()
        && !session.monitoring;
    is_plain
        && has_plain_replies
        && len <= LONGEST_REQUEST
        && !(is_near_transaction || session.asking)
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
