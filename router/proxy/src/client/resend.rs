//! Calls that were turned away, or could not be sent.
//!
//! A client with such a call takes no new request. When all its other calls have been heard of, it
//! sends the held ones again in their order. A node runs no later command on a key once it has
//! turned one away, so the order of a client's commands on that key survives.

use std::pin::Pin;
use std::task::Context;
use std::time::Duration;

use foldhash::HashMap;
use slotwise_wire::resp::Reply;
use tokio::time::{Sleep, sleep};

use super::{Client, Session};
use crate::call::{Bytes, Call, LinkKind, State, Target};
use crate::nodes::Unavailable;

/// Enough for a `MOVED` and an `ASK`.
const PROMPT_ATTEMPTS: u32 = 2;
const LONGEST_PAUSE: Duration = Duration::from_millis(16);

/// When to try again: soon at first, and at once when the topology changes.
#[derive(Default)]
pub struct Retry {
    attempts: u32,
    revision: u64,
    timer: Option<Pin<Box<Sleep>>>,
}

impl Retry {
    pub fn reset(&mut self) {
        *self = Retry::default();
    }

    /// If not, the task is woken after the pause.
    pub fn is_due(&mut self, revision: u64, cx: &mut Context) -> bool {
        let pause =
            Duration::from_millis(1 << self.attempts.saturating_sub(PROMPT_ATTEMPTS).min(8));
        let is_due = self.attempts < PROMPT_ATTEMPTS || self.revision != revision || {
            let timer = self.timer.get_or_insert_with(|| Box::pin(sleep(pause.min(LONGEST_PAUSE))));
            timer.as_mut().poll(cx).is_ready()
        };
        if is_due {
            *self = Retry { attempts: self.attempts.saturating_add(1), revision, timer: None };
        }
        is_due
    }
}

impl Client {
    /// Gives `reply` to a blocking command that is between two nodes. False if there is none.
    pub fn end_held_wait(&mut self, reply: &[u8]) -> bool {
        let is_held_wait = |call: &Call| {
            let is_on_keys = matches!(call.target, Target::Slot(_));
            is_on_keys
                && call.link_kind == LinkKind::Blocking
                && matches!(call.state, State::Held(_))
        };
        if !self.calls.front().is_some_and(is_held_wait) {
            return false;
        }
        self.held -= 1;
        self.answer(0, reply);
        self.waker.wake_by_ref();
        true
    }
}

impl Session<'_> {
    #[inline]
    pub(super) fn resend(&mut self, cx: &mut Context) {
        while self.client.held > 0 && self.client.in_flight == 0 {
            if !self.client.retry.is_due(self.router.nodes.map.topology.revision, cx) {
                self.router.awaiting_topology.insert(self.client.key);
                return;
            }
            self.send_held_calls();
        }
    }

    #[cold]
    fn send_held_calls(&mut self) {
        // Where each target's calls go in this round, until one has to go elsewhere and waits.
        let mut ways = HashMap::default();
        for index in 0..self.client.calls.len() {
            let call = &mut self.client.calls[index];
            let State::Held(mut ask) = call.state else { continue };
            // Watches have to be on one node, so they wait for a migration to end.
            if matches!(call.link_kind, LinkKind::Watch | LinkKind::Watched) {
                (ask, call.state) = (None, State::Held(None));
            }
            let way = ways.entry(call.target).or_insert(Some(ask));
            let waited =
                call.held_since.map_or(Duration::ZERO, |since| self.router.nodes.now - since);
            let is_optional = call.link_kind == LinkKind::Brief && call.target != Target::Any;
            if is_optional || waited > self.router.options.hold_timeout {
                self.hold(index, Unavailable::ForLong);
            } else if *way == Some(ask) {
                if call.link_kind == LinkKind::Blocking {
                    let before = call.bytes.len();
                    crate::commands::count_down(
                        call,
                        self.client.blocked_until,
                        self.router.nodes.now,
                    );
                    self.client.call_bytes = self.client.call_bytes + call.bytes.len() - before;
                }
                self.send(index);
                self.router.stats.resent +=
                    u64::from(matches!(self.client.calls[index].state, State::Sent(_)));
            } else {
                *way = None;
            }
        }
    }

    /// Leaves a held call to be tried again, or gives it up.
    #[cold]
    pub(super) fn hold(&mut self, index: usize, unavailable: Unavailable) {
        let (client, nodes) = (&mut *self.client, &self.router.nodes);
        let obstacle = self.router.obstacle();
        let (call, mut reply) = (&mut client.calls[index], Reply::new(client.reply.protocol));
        match (call.link_kind, unavailable) {
            (LinkKind::Watched, _) => reply.null_array(),
            _ if obstacle.is_some() => {
                reply.error(format!("CLUSTERDOWN {}", obstacle.unwrap_or_default()))
            }
            (_, Unavailable::ForNow) => {
                // The node that an `ASK` named may have been replaced; the slot's owner knows.
                call.state = State::Held(None);
                call.held_since.get_or_insert(nodes.now);
                return;
            }
            (_, Unavailable::ForLong) => {
                let subject = match call.target {
                    Target::Slot(slot) => format!("Slot {slot}"),
                    Target::Shard(shard) => format!("Shard {shard}"),
                    Target::Node(id) => nodes.map.endpoint(id).address.to_string(),
                    Target::Any | Target::PubSub => "The cluster".into(),
                };
                tracing::debug!(client = %client.peer, "giving up a request: {subject} is unavailable");
                self.router.stats.timed_out += u64::from(call.link_kind != LinkKind::Brief);
                reply.error(format!(
                    "CLUSTERDOWN {subject} cannot serve this request now; `slotwise status` says why"
                ));
            }
        }
        client.call_bytes = client.call_bytes + reply.bytes.len() - call.bytes.len();
        (call.bytes, call.state) = (Bytes::from_vec(reply.bytes), State::Answered);
        client.held -= 1;
        client.retry.reset();
    }
}
