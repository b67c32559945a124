//! Answers a request with the redirection that tells of a failover, and takes a session through the
//! stages of a [`Detour`].

use std::mem;

use slotwise_wire::command::Spec;
use slotwise_wire::resp::{Argv, Outlined, Parsed, RequestParser};
use slotwise_wire::slot::Slot;

use super::Node;
use crate::session::{Detour, Session, Stage, Suspension};
use crate::steering::{LONGEST_DETOUR, Redirection, may_redirect, returned_request};

/// True if `received` is one request, and has been answered with a redirection.
#[cold]
pub fn redirect(node: &mut Node, session: &mut Session, received: &[u8]) -> bool {
    let now = node.clock.tick();
    if !node.steering.is_due(session, now) || node.clients.activity_of(session).has_listed_keys(now)
    {
        return false;
    }
    let Some((spec, slot)) = lone_request(node, session, received) else { return false };
    let Some(redirection) = node.steering.redirect(session, (received, slot), now) else {
        return false;
    };
    let (Redirection::InPlace(error) | Redirection::Detour(error)) = &redirection;
    tracing::debug!(client = session.address(), "telling of a failover by {}", error.text());
    node.reject(session, Some(spec), error);
    if let Redirection::Detour(_) = redirection {
        let stage = Stage::Away { searched: 0 };
        session.detour = Some(Box::new(Detour { request: received.into(), stage }));
        session.suspend(Suspension::Detour, Some(node.clock.runtime().sleep(LONGEST_DETOUR)));
        // So that it gets a turn if the time runs out.
        session.has_backlog = true;
    }
    true
}

/// Only one that would run here at once, and that its client would send again.
fn lone_request(
    node: &mut Node,
    session: &mut Session,
    received: &[u8],
) -> Option<(&'static Spec, Slot)> {
    let mut argv = Argv::new();
    let parsed = RequestParser::new(received.len()).parse(received, &mut argv);
    let is_alone = parsed == Ok(Parsed::Request { len: received.len() })
        && !argv.is_empty()
        && session.input.is_empty()
        && session.unsent() == 0
        && session.is_runnable();
    let spec = is_alone.then(|| node.served.resolve(&argv).ok())??;
    node.db.enter(node.mode_for(session));
    let would_run = may_redirect(session, spec, received.len())
        && !node.acl.must_authenticate(session)
        && !node.scripting.is_busy()
        && node.cluster().serves_plainly(&node.db, session, spec, &argv);
    // Nothing has run so far.
    session.routing.needs_lease &= !would_run;
    let key = argv[spec.first_key_position(&argv).filter(|_| would_run)?];
    Some((spec, node.db.slot_of(key)))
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
