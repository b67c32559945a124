//! A connection's task: read a batch, run it, and write its replies at once.

use std::future::poll_fn;
use std::mem;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::{Client, ClientId, Closing, Kind};
use crate::node::{Node, Shared};

/// The most that one turn reads, so that other connections get theirs.
const READ_SIZE: usize = 32 * 1024;
/// The same for a client whose requests average more than `BULKY` bytes, and so are few.
const BULKY_READ_SIZE: usize = 256 * 1024;
const BULKY: u64 = 512;
/// A buffer that has grown beyond this is given up once it is empty.
const KEPT_CAPACITY: usize = 1 << 20;
/// The most unrun input and unread output of a client that has yet to authenticate.
const STRANGERS_BUFFERS: usize = 1 << 20;

enum Turn {
    /// Nothing to do until the socket or the node says so.
    Wait,
    /// More to do, after the other connections have had their turn.
    Again,
    Close,
}

/// The peer has gone, or is being sent away.
struct Gone;

pub(super) async fn serve(node: Shared, id: ClientId) {
    while poll_fn(|cx| node.borrow_mut().poll_connection(id, cx)).await {
        tokio::task::yield_now().await;
    }
}

impl Node {
    /// Ready with whether the connection is still open.
    fn poll_connection(&mut self, id: ClientId, cx: &mut Context) -> Poll<bool> {
        let Some(mut client) = self.clients.check_out(id) else { return Poll::Ready(false) };
        client.waker.clone_from(cx.waker());
        let turn = self.take_turn(&mut client, cx).unwrap_or(Turn::Close);
        if let Turn::Close = turn {
            self.remove_client(client);
            self.publish_journal();
            return Poll::Ready(false);
        }
        self.clients.check_in(client);
        if let Turn::Again = turn { Poll::Ready(true) } else { Poll::Pending }
    }

    fn take_turn(&mut self, client: &mut Client, cx: &mut Context) -> Result<Turn, Gone> {
        if client.closing == Closing::Now {
            return Err(Gone);
        }
        if client.timer.as_mut().is_some_and(|timer| timer.as_mut().poll(cx).is_ready()) {
            self.time_out(client);
        }
        if !self.send(client, cx)? {
            return Ok(Turn::Wait);
        }
        if client.closing == Closing::No {
            self.trade_reply_buffer(client);
            self.receive(client, cx)?;
            // The other ready connections go first, so that one write and one fsync serve all.
            if self.has_unpublished {
                return Ok(Turn::Again);
            }
            if !self.send(client, cx)? {
                return Ok(Turn::Wait);
            }
            self.trade_reply_buffer(client);
        }
        if client.closing != Closing::No {
            let done = client.closing == Closing::Now || client.unsent() == 0;
            return Ok(if done { Turn::Close } else { Turn::Wait });
        }
        let again = (client.has_backlog && client.is_runnable())
            || client.timer.as_mut().is_some_and(|timer| timer.as_mut().poll(cx).is_ready())
            || client.socket.as_ref().ok_or(Gone)?.poll_read_ready(cx).is_ready();
        Ok(if again { Turn::Again } else { Turn::Wait })
    }

    /// Replies that leave within their turn all pass through one buffer, which stays in the cache.
    #[inline]
    fn trade_reply_buffer(&mut self, client: &mut Client) {
        if client.reply.bytes.is_empty() {
            mem::swap(&mut client.reply.bytes, &mut self.clients.reply_buffer);
        }
    }

    /// Reads once, and runs what can run.
    fn receive(&mut self, client: &mut Client, cx: &mut Context) -> Result<(), Gone> {
        if client.has_backlog && client.is_runnable() {
            self.run_input(client, &[]);
            return Ok(());
        }
        let mut buffer = mem::take(&mut self.clients.read_buffer);
        let size = if client.is_bulky { BULKY_READ_SIZE } else { READ_SIZE };
        buffer.resize(buffer.len().max(size), 0);
        let mut received = ReadBuf::new(&mut buffer[..size]);
        let outcome = Pin::new(client.socket.as_mut().ok_or(Gone)?).poll_read(cx, &mut received);
        let received = received.filled();
        if !received.is_empty() {
            let (len, before) = (received.len() as u64, self.stats.commands_processed);
            self.stats.input_bytes += len;
            self.run_input(client, received);
            let commands = self.stats.commands_processed.saturating_sub(before);
            client.is_bulky = client.is_runnable() && len > BULKY * (commands + 1);
        } else if outcome.is_ready() {
            // A peer that has only stopped sending still gets the replies that are ready.
            client.close(if client.suspension.is_some() {
                Closing::Now
            } else {
                Closing::AfterReply
            });
        }
        self.clients.read_buffer = buffer;
        Ok(())
    }

    /// Runs earlier input and then `received`, and keeps what is left over.
    pub fn run_input(&mut self, client: &mut Client, received: &[u8]) {
        if self.must_authenticate(client)
            && client.input.len() + client.unsent() > STRANGERS_BUFFERS
        {
            tracing::warn!(
                client = client.address(),
                "closing a client that sends on without a password"
            );
            self.stats.output_limit_disconnections += 1;
            client.close(Closing::Now);
            return;
        }
        if client.input.is_empty() {
            let used = self.run_requests(client, received);
            client.input.extend_from_slice(&received[used..]);
        } else {
            let mut input = mem::take(&mut client.input);
            input.extend_from_slice(received);
            let used = self.run_requests(client, &input);
            input.drain(..used);
            if !input.is_empty() || input.capacity() <= KEPT_CAPACITY {
                client.input = input;
            }
        }
        let queued = client.transaction.as_ref().map_or(0, |transaction| transaction.size());
        let limit = self.config.client_query_buffer_limit;
        if client.input.len() + queued > limit {
            tracing::warn!(
                client = client.address(),
                limit,
                "closing a client that sent too much at once"
            );
            self.stats.input_limit_disconnections += 1;
            (client.input, client.transaction) = Default::default();
            // It would be taken for the reply to a command that is still waiting.
            if client.suspension.is_none() {
                self.reply_error(
                    client,
                    &"ERR The request is larger than client-query-buffer-limit".into(),
                );
            }
            client.close(Closing::AfterReply);
        }
    }

    /// Writes what the socket takes. False if the output may not leave yet.
    #[inline]
    fn send(&mut self, client: &mut Client, cx: &mut Context) -> Result<bool, Gone> {
        self.publish_journal();
        self.close_if_overflowed(client);
        if client.unsent() == 0 {
            return Ok(true);
        }
        if client.kind == Kind::Normal && !self.may_reply(client) {
            self.clients.hold(client.id);
            return Ok(false);
        }
        let written = client.write(cx);
        self.stats.output_bytes += written as u64;
        // A client that has waited long for a reply, or is still reading one, is not idle.
        if written > 0 && client.kind == Kind::Normal {
            client.last_active = self.clock.moment;
        }
        if client.kind == Kind::Replica {
            // A full sync may be waiting for room.
            self.snapshots.nudge(&self.work);
        } else if client.unsent() > 0 && client.enforce_output_limit(&self.config, 0) {
            self.stats.output_limit_disconnections += 1;
        }
        Ok(true)
    }

    /// Whether the client's replies may leave. If not, it asks again after
    /// [`Clients::wake_held`](super::Clients::wake_held).
    #[inline]
    pub(super) fn may_reply(&mut self, client: &mut Client) -> bool {
        self.persistence.may_acknowledge(client.write_offset, &self.config)
            && self.cluster_allows_reply(client)
    }
}

impl Client {
    /// Writes what the socket takes, and returns how much that was.
    fn write(&mut self, cx: &mut Context) -> usize {
        let start = self.sent;
        while let (Some(socket), unsent @ [_, ..]) =
            (&mut self.socket, &self.reply.bytes[self.sent..])
        {
            match Pin::new(socket).poll_write(cx, unsent) {
                Poll::Ready(Ok(written @ 1..)) => self.sent += written,
                Poll::Ready(_) => {
                    self.close(Closing::Now);
                    break;
                }
                Poll::Pending => break,
            }
        }
        let written = self.sent - start;
        // Moving the rest to the front only when it is the smaller part keeps the cost linear.
        if self.sent >= self.unsent() {
            self.reply.bytes.drain(..mem::take(&mut self.sent));
            if self.reply.bytes.is_empty() && self.reply.bytes.capacity() > KEPT_CAPACITY {
                self.reply.bytes = Vec::new();
            }
        }
        written
    }

    /// Writes now, from outside the connection's own task.
    pub fn flush(&mut self) -> usize {
        let waker: Waker = self.waker.clone();
        self.write(&mut Context::from_waker(&waker))
    }
}
