//! Closing a client of a router that drains, so that every command that ran has its reply.

use std::pin::Pin;
use std::task::Context;
use std::time::{Duration, Instant};

use slotwise_wire::resp::Reply;
use tokio::io::AsyncWrite;

use super::{Client, Session};
use crate::buffer::{self, Buffer};
use crate::call::{LinkKind, State, Target};
use crate::drain::{Drain, Phase};

/// A client that has been silent this long is taken to be between two pieces of work.
const SILENCE: Duration = Duration::from_millis(50);
/// How long a client gets to read its last replies after they have reached its machine.
const LINGER: Duration = Duration::from_millis(250);

#[derive(Clone, Copy, PartialEq)]
pub enum Farewell {
    NotYet,
    /// It was sent `MOVING`, and should leave by itself.
    Moving,
    /// The end of the stream follows its replies. It was last heard at this time.
    Closing(Instant),
}

impl Session<'_> {
    /// Whether a client that is between two requests has had its last one.
    #[cold]
    pub(super) fn has_had_its_time(&self, drain: Drain) -> bool {
        match drain.phase(self.router.nodes.now) {
            Phase::WhenSilent | Phase::WhenAnswered => false,
            Phase::AfterTransaction => !self.client.is_in_transaction(),
            Phase::AfterReplies => true,
        }
    }

    /// Takes a command that waits for keys off its node. One with a timeout then ends as if that
    /// had passed. One without gets no reply, as its caller expects none but an element.
    #[cold]
    pub(super) fn end_blocking_command(&mut self) {
        let Session { client, router } = self;
        let Some(call) = client.calls.front() else { return };
        if call.link_kind != LinkKind::Blocking || !matches!(call.target, Target::Slot(_)) {
            return;
        }
        match call.state {
            // The node either answers first, or forgets the command, which is then held.
            State::Sent(link) if call.is_blocked => router.nodes.links[link].finish_sending(),
            State::Held(_) if client.blocked_until.is_some() => {
                let mut reply = Reply::new(client.reply.protocol);
                reply.null_array();
                client.end_held_wait(&reply.bytes);
            }
            State::Held(_) => {
                client.calls.clear();
                client.held = 0;
            }
            _ => return,
        }
        client.is_leaving = true;
    }

    /// Starts to close the connection if this is the moment. Returns whether it has.
    #[cold]
    pub(super) fn close_if_quiet(&mut self, drain: Drain, cx: &mut Context) -> bool {
        let (now, has_had_its_time) = (self.router.nodes.now, self.has_had_its_time(drain));
        let client = &mut *self.client;
        let is_between_requests = client.input.is_empty()
            && !client.is_in_transaction()
            && !client.subscriptions.as_ref().is_some_and(|it| it.is_pending());
        let is_quiet = is_between_requests
            && client.farewell != Farewell::Moving
            && (drain.phase(now) > Phase::WhenSilent || now - client.last_active >= SILENCE);
        let has_all_replies = client.calls.is_empty() && client.output.is_empty();
        if !(has_all_replies && (is_quiet || has_had_its_time || client.is_leaving)) {
            return false;
        }
        (client.farewell, client.is_leaving) = (Farewell::Closing(now), true);
        client.subscriptions = None;
        self.stop_tracking();
        self.linger(now, cx);
        true
    }

    /// Discards what the client still sends. A closed socket would answer that with a reset, which
    /// destroys the replies that are still on their way.
    #[cold]
    pub(super) fn linger(&mut self, last_heard: Instant, cx: &mut Context) {
        let (client, now) = (&mut *self.client, self.router.nodes.now);
        client.output = Buffer::default();
        if Pin::new(&mut client.socket).poll_shutdown(cx).is_pending() {
            return;
        }
        match buffer::read(&mut client.socket, &mut self.router.scratch, cx) {
            None => client.is_gone = true,
            Some([]) if !client.socket.has_undelivered_bytes() => {
                client.is_gone = now - last_heard >= LINGER
            }
            Some(_) => client.farewell = Farewell::Closing(now),
        }
    }
}

impl Client {
    /// From `WATCH` or `MULTI` to their end.
    pub(super) fn is_in_transaction(&self) -> bool {
        self.transaction.is_some() || self.watch.is_some()
    }
}
