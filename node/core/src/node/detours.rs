//! Takes a session through the stages of a [`Detour`].

use std::mem;
use std::time::Duration;

use slotwise_wire::resp::{Argv, Outlined, Parsed, RequestParser};

use super::Node;
use crate::session::{Detour, Session, Stage, Suspension};
use crate::steering::{may_detour, returned_request};

/// Two round trips and a new connection take far less.
const PATIENCE: Duration = Duration::from_millis(500);

/// Answers `received` with a redirection, if it is one request and the session is due a detour.
#[cold]
pub fn begin(node: &mut Node, session: &mut Session, received: &[u8]) -> bool {
    let (now, Some(cluster)) = (node.clock.tick(), &node.cluster) else { return false };
    let Some(redirection) = node.steering.detour_for(session, cluster.me().node, now) else {
        return false;
    };
    let mut argv = Argv::new();
    let parsed = RequestParser::new(received.len()).parse(received, &mut argv);
    let is_alone = parsed == Ok(Parsed::Request { len: received.len() })
        && !argv.is_empty()
        && session.input.is_empty()
        && session.unsent() == 0
        && session.is_runnable();
    let Some(spec) = is_alone.then(|| node.served.resolve(&argv).ok()).flatten() else {
        return false;
    };
    node.db.enter(node.mode_for(session));
    if !may_detour(session, spec, received.len())
        || node.acl.must_authenticate(session)
        || node.scripting.is_busy()
        || !cluster.serves_plainly(&node.db, session, spec, &argv)
    {
        return false;
    }
    tracing::debug!(client = session.address(), "a detour tells of a failover: {redirection}");
    node.reject(session, Some(spec), &redirection);
    // Nothing has run.
    session.routing.needs_lease = false;
    session.steered.detoured_at = now;
    let stage = Stage::Away { searched: 0 };
    session.detour = Some(Box::new(Detour { request: received.into(), stage }));
    session.suspend(Suspension::Detour, Some(node.clock.runtime().sleep(PATIENCE)));
    // So that it gets a turn if the time runs out.
    session.has_backlog = true;
    true
}

/// Runs as much of the session's input as its detour allows. True once that is over.
#[cold]
pub fn advance(node: &mut Node, session: &mut Session) -> bool {
    let Some(mut detour) = session.detour.take() else { return true };
    let (mut input, Detour { request, stage }) = (mem::take(&mut session.input), &mut *detour);
    if let Stage::Away { searched } = stage {
        let is_overdue = session.suspension.is_none();
        let mut from_start = 0;
        let from = if is_overdue { &mut from_start } else { searched };
        match returned_request(&input, request, from, !is_overdue) {
            Some(place) => {
                session.resume();
                *stage = Stage::Back { place };
            }
            // Its client has given it up, or cannot reach the other node. It has not run.
            None if is_overdue => {
                session.input = input;
                return true;
            }
            None => {}
        }
    }
    if let Stage::Back { place } = stage {
        let start = session.reply.bytes.len();
        if node.run_requests(session, request, Outlined::default()) > 0 {
            let is_marked = place.len() > request.len();
            let asking: &[u8] = if is_marked { b"+OK\r\n" } else { b"" };
            let start = start.min(session.reply.bytes.len());
            let replies = [asking, &session.reply.bytes.split_off(start)].concat();
            *stage = Stage::Answered { place: place.clone(), replies };
        }
    }
    if let Stage::Answered { place, replies } = stage {
        let used = node.run_requests(session, &input[..place.start], Outlined::default());
        input.drain(..used);
        *place = place.start - used..place.end - used;
        if place.start == 0 && session.is_runnable() {
            session.reply.raw(replies);
            session.routing.needs_lease = true;
            input.drain(place.clone());
            session.input = input;
            return true;
        }
    }
    (session.input, session.detour, session.has_backlog) = (input, Some(detour), true);
    false
}
