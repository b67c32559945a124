//! A client's task: pass on the replies that have come, then take the requests that may go.

use std::mem;
use std::task::{Context, Poll};
use std::time::Instant;

use slotwise_wire::resp::{Argv, Parsed, is_http};

use super::{AuthState, Client, ClientKey, Farewell, Session};
use crate::buffer::{self, READ_SIZE};
use crate::call::encode;
use crate::commands::Transaction;
use crate::router::Router;

/// The longest request that a client may send before it has logged in.
const UNAUTHENTICATED_LIMIT: usize = 16 << 10;
/// The most input that one turn takes, however much has piled up.
const TURN: usize = 256 << 10;

impl Router {
    pub fn poll_client(&mut self, key: ClientKey, cx: &mut Context) -> Poll<()> {
        let mut client = self.clients[key].take().expect("only its own task takes a client");
        self.nodes.now = Instant::now();
        client.waker.clone_from(cx.waker());
        let mut session = Session { client: &mut client, router: self };
        if !session.client.is_gone {
            session.take_turn(cx);
        }
        if session.client.is_gone {
            session.clean_up();
            return Poll::Ready(());
        }
        let buffered = client.buffered();
        self.buffered = self.buffered + buffered - mem::replace(&mut client.counted, buffered);
        self.clients[key] = Some(client);
        self.enforce_total_budget();
        Poll::Pending
    }
}

impl Client {
    fn write(&mut self, cx: &mut Context, now: Instant) {
        let unsent = self.output.len();
        self.is_gone |= self.output.write_to(&mut self.socket, cx).is_err();
        // A client that has waited long for a reply, or is still reading one, is not idle.
        if self.output.len() < unsent {
            self.last_active = now;
            self.traffic.bytes_out += (unsent - self.output.len()) as u64;
        }
    }
}

impl Session<'_> {
    fn take_turn(&mut self, cx: &mut Context) {
        if self.router.drain.is_some() {
            if let Farewell::Closing(last_heard) = self.client.farewell {
                return self.linger(last_heard, cx);
            }
            self.end_blocking_command();
        }
        self.pass_on_replies();
        self.poll_subscriptions(cx);
        self.client.write(cx, self.router.nodes.now);
        // If so, the task is woken when the socket takes more.
        let is_full = !self.client.output.is_empty();
        self.receive(cx);
        self.resend(cx);
        self.pass_on_replies();
        self.keep_broadcasts_coming(cx);
        if !is_full {
            self.client.write(cx, self.router.nodes.now);
        }
        if !self.client.output.is_empty() {
            self.client.check_output(&self.router.nodes.limits, &mut self.router.stats);
        }
        if self.client.has_backlog && self.may_take() {
            cx.waker().wake_by_ref();
        }
        if self.router.drain.is_some_and(|drain| self.close_if_quiet(drain, cx)) {
            return;
        }
        let client = &mut *self.client;
        let is_done = client.is_leaving || (client.has_input_ended && !client.has_backlog);
        client.is_gone |= is_done && client.calls.is_empty() && client.output.is_empty();
        // What a blocked command took would be lost with a client that has left.
        client.is_gone |= client.has_input_ended && client.is_blocked();
    }

    fn receive(&mut self, cx: &mut Context) {
        let (mut scratch, mut received) = (mem::take(&mut self.router.scratch), &[][..]);
        if self.wants_input() {
            let read = buffer::read(&mut self.client.socket, &mut scratch, cx);
            self.client.has_input_ended = read.is_none();
            received = read.unwrap_or_default();
            self.client.traffic.bytes_in += received.len() as u64;
        }
        if !received.is_empty() || self.client.has_backlog {
            let mut input = mem::take(&mut self.client.input);
            input.feed(received, |input| self.take_requests(input));
            self.client.input = input;
            if self.wants_input() && self.client.socket.poll_read_ready(cx).is_ready() {
                cx.waker().wake_by_ref();
            }
        }
        self.router.scratch = scratch;
    }

    fn wants_input(&self) -> bool {
        let client = &*self.client;
        let is_stuck = !client.output.is_empty() || client.is_blocked();
        let may_read_ahead = || {
            client.auth == AuthState::Authenticated
                && client.input.len() < self.router.options.budgets.reading_ahead()
                && !self.router.is_short_of_memory()
        };
        !(client.has_input_ended || client.is_leaving)
            && (!client.has_backlog
                || client.input.len() < READ_SIZE
                || (is_stuck && may_read_ahead()))
    }

    /// Takes whole requests from the start of `input`, and returns the bytes that they took.
    fn take_requests(&mut self, input: &[u8]) -> usize {
        let (mut argv, mut used) = (Argv::new(), 0);
        self.client.last_active = self.router.nodes.now;
        self.client.has_backlog = true;
        self.client.parser.max_bulk = self.router.nodes.limits.argument as usize;
        while used < input.len() {
            if used >= TURN || !self.may_take() {
                return used;
            }
            argv.clear();
            let (len, is_taken) = match self.client.parser.parse(&input[used..], &mut argv) {
                Ok(Parsed::Request { len }) => {
                    (len, self.dispatch(&argv, &input[used..used + len]))
                }
                Ok(Parsed::Inline { len, words }) => (len, self.dispatch_inline(&words)),
                Ok(Parsed::Incomplete) => {
                    self.client.has_backlog = !self.may_await_rest(input.len() - used);
                    return used;
                }
                Err(error) => {
                    self.close_with_error(format!("ERR {error}"));
                    return used;
                }
            };
            if is_taken {
                used += len;
            } else {
                self.client.must_drain = true;
            }
        }
        self.client.has_backlog = false;
        self.may_await_rest(0);
        used
    }

    #[cold]
    fn dispatch_inline(&mut self, words: &[Vec<u8>]) -> bool {
        let argv: Vec<_> = words.iter().map(Vec::as_slice).collect();
        if is_http(&argv) {
            self.client.is_leaving = true;
            return true;
        }
        self.dispatch(&argv, &encode(&argv))
    }

    /// Whether to go on reading a request of which `len` bytes have come.
    fn may_await_rest(&mut self, len: usize) -> bool {
        let queued = self.client.transaction.as_ref().map_or(0, Transaction::size);
        match self.client.auth {
            AuthState::Unknown if len > UNAUTHENTICATED_LIMIT => self.admit_anonymously(),
            AuthState::Unauthenticated if len > UNAUTHENTICATED_LIMIT => {
                self.close_with_error("ERR Protocol error: unauthenticated bulk length")
            }
            _ if len + queued > self.router.options.budgets.client => {
                self.router.stats.over_budget += 1;
                self.close_with_error(
                    "ERR The request is larger than the router's --client-buffer",
                );
            }
            _ if (len + queued) as u64 > self.router.nodes.limits.request => {
                self.close_with_error("ERR The request is larger than client-query-buffer-limit")
            }
            _ => return true,
        }
        false
    }

    /// Makes `error` the last reply.
    pub fn close_with_error(&mut self, error: impl AsRef<[u8]>) {
        self.client.reply.error(error);
        self.finish_reply();
        self.client.is_leaving = true;
    }

    fn clean_up(&mut self) {
        self.unwatch();
        self.stop_tracking();
        let Session { client, router } = self;
        client.blocking_links().for_each(|link| router.nodes.close(link));
        router.buffered -= client.counted;
        router.awaiting_topology.remove(&client.key);
        router.clients.remove(client.key);
    }
}
