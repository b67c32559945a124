//! The `MOVING` push, on which a client swaps its connection for a new one without an error.
//!
//! Libraries repeat only their handshake on the new connection, and tell the application nothing.
//! So a connection that has set up anything else is not sent the push, and is closed as any other.

use slotwise_wire::command::{CommandId, Flags, Spec};
use slotwise_wire::resp::Reply;
use slotwise_wire::resp::maintenance::Subscription;

use super::{Client, Farewell};
use crate::drain::Drain;

/// Whether a command ties a client to its connection.
#[inline]
fn ties_to_connection(spec: &Spec) -> bool {
    use CommandId::*;
    spec.flags.contains(Flags::BLOCKING)
        || matches!(
            spec.id,
            Auth | Hello
                | Reset
                | Select
                | Multi
                | Watch
                | Wait
                | Waitaof
                | Readonly
                | Readwrite
                | Subscribe
                | Psubscribe
                | Ssubscribe
                | ClientNoTouch
                | ClientReply
                | ClientTracking
        )
}

impl Client {
    /// False if the command must not run, as the connection is about to be swapped.
    #[inline]
    pub fn stays_for(&mut self, spec: &Spec) -> bool {
        if self.movable.is_none() || !ties_to_connection(spec) {
            return true;
        }
        self.movable = None;
        self.is_leaving |= self.farewell == Farewell::Moving;
        !self.is_leaving
    }

    /// Sends the push if this client is known to take it well.
    pub fn tell_to_move(&mut self, drain: Drain, successor: Option<&str>) {
        let Some(Subscription { wants_endpoint }) = self.movable else { return };
        let (endpoint, seconds) = (successor.filter(|_| wants_endpoint), drain.seconds_to_move());
        let is_plain =
            self.subscriptions.is_none() && self.tracking.is_none() && !self.is_in_transaction();
        if !(is_plain && seconds > 0 && takes_push(&self.library_name, endpoint.is_some())) {
            return;
        }
        let mut push = Reply::new(self.reply.protocol);
        push.push(4);
        push.bulk("MOVING");
        push.integer(drain.sequence);
        push.integer(seconds as i64);
        push.optional_bulk(endpoint);
        self.output.push(&push.bytes);
        self.farewell = Farewell::Moving;
    }
}

fn takes_push(library: &str, has_endpoint: bool) -> bool {
    match library.split('(').next() {
        Some("ioredis" | "go-redis") => true,
        // Without one, an assertion in it ends the application.
        Some("node-redis") => has_endpoint,
        // That includes redis-py, which ignores the port and abandons a command in flight.
        _ => false,
    }
}
