//! A session's output: writing it, and its limits.

use std::mem;
use std::task::{Context, Poll};

use super::{Closing, Kind, OUTPUT_BACKLOG, Session};
use crate::config::{Config, OutputLimit};
use crate::platform::Moment;

/// A buffer that has grown beyond this is given up once it is empty.
const KEPT_CAPACITY: usize = 1 << 20;

/// `client-output-buffer-limit`, for normal clients, replicas and subscribers.
#[derive(Default)]
pub(super) struct OutputLimits([OutputLimit; 3]);

impl OutputLimits {
    pub fn of(config: &Config) -> OutputLimits {
        let mut limits = config.client_output_buffer_limit;
        // A replica that resumes is given all that it has missed at once.
        if limits[1].hard > 0 {
            limits[1].hard = limits[1].hard.max(config.repl_backlog_size as u64);
        }
        OutputLimits(limits)
    }

    #[inline]
    fn on(&self, session: &Session) -> OutputLimit {
        self.0[match session.kind {
            Kind::Replica => 1,
            // A monitor's output, like a subscriber's, is not paced by its own requests.
            _ if !session.subscribed.is_empty() || session.monitoring => 2,
            _ => 0,
        }]
    }

    /// Keeps one command from building a reply that is far past the hard limit.
    #[inline]
    pub fn bound_reply(&self, session: &mut Session, last_start: usize) {
        let hard = self.on(session).hard as usize;
        let is_limited = hard > 0 && session.kind == Kind::Normal;
        // On a router's link, the replies before it may be other clients'.
        let start = if session.takes_notices() { last_start } else { session.sent };
        session.reply.set_limit(if is_limited { start.saturating_add(hard) } else { usize::MAX });
    }

    /// Closes a session that has more output waiting than its class allows. True if it did.
    pub fn enforce(&self, session: &mut Session, also_waiting: usize, now: Moment) -> bool {
        let (limit, mut waiting) = (self.on(session), (session.unsent() + also_waiting) as u64);
        if session.takes_notices() && session.subscribed.is_empty() {
            // Replies alone stay below this, since the link's commands wait for them to leave.
            waiting = waiting.saturating_sub(limit.hard.saturating_add(2 * OUTPUT_BACKLOG as u64));
        }
        let above_hard =
            (limit.hard > 0 && waiting >= limit.hard) || session.reply.has_overflowed();
        let above_soft = limit.soft > 0 && waiting >= limit.soft;
        let since = above_soft.then(|| session.above_soft_limit_since.unwrap_or(now));
        session.above_soft_limit_since = since;
        let too_long = since.is_some_and(|since| now.since(since).as_secs() > limit.soft_seconds);
        let is_news = (too_long || above_hard) && session.closing != Closing::Now;
        if is_news {
            tracing::warn!(
                client = session.address(),
                waiting,
                "closing a client past client-output-buffer-limit"
            );
            session.close(Closing::Now);
        }
        if session.reply.has_overflowed() {
            // Part of its output has been dropped, so the rest would make no sense.
            (session.reply, session.sent) = Default::default();
        }
        is_news
    }
}

impl Session {
    /// The bytes of output that have not left.
    #[inline]
    pub fn unsent(&self) -> usize {
        self.reply.bytes.len() - self.sent
    }

    /// Writes what the outlet takes, and returns how much that was.
    #[inline(always)]
    pub(super) fn write(&mut self) -> usize {
        let start = self.sent;
        while let (Some(outlet), unsent @ [_, ..]) = (&self.outlet, &self.reply.bytes[self.sent..])
        {
            match outlet.poll_write(&mut Context::from_waker(&self.waker), unsent) {
                Poll::Ready(Ok(written @ 1..)) => self.sent += written,
                Poll::Ready(_) => {
                    self.close(Closing::Now);
                    break;
                }
                Poll::Pending => break,
            }
        }
        self.forget_sent_since(start)
    }

    /// Adds to the output, and returns how much has left already.
    pub(super) fn write_through(&mut self, bytes: &[u8]) -> usize {
        let outlet = self.outlet.as_ref().filter(|_| self.unsent() == 0);
        let written =
            match outlet.map(|it| it.poll_write(&mut Context::from_waker(&self.waker), bytes)) {
                Some(Poll::Ready(Ok(written))) => written,
                _ => 0,
            };
        self.reply.raw(&bytes[written..]);
        self.traffic.bytes_out += written as u64;
        written
    }

    /// Makes it a replica's. A write is acknowledged only once its bytes are with the kernel.
    pub fn become_replica(&mut self) {
        self.kind = Kind::Replica;
        self.outlet.iter().for_each(|outlet| outlet.stop_buffering());
    }

    /// A failed outlet is left for the next [`Session::write`] to find.
    pub(super) fn write_now(&mut self) -> usize {
        let (start, unsent) = (self.sent, &self.reply.bytes[self.sent..]);
        self.sent += self.outlet.as_ref().and_then(|it| it.write_now(unsent).ok()).unwrap_or(0);
        self.forget_sent_since(start)
    }

    fn forget_sent_since(&mut self, start: usize) -> usize {
        let written = self.sent - start;
        self.traffic.bytes_out += written as u64;
        // Moving the rest to the front only when it is the smaller part keeps the cost linear.
        if self.sent >= self.unsent() {
            self.reply.bytes.drain(..mem::take(&mut self.sent));
            if self.reply.bytes.is_empty() && self.reply.bytes.capacity() > KEPT_CAPACITY {
                self.reply.bytes = Vec::new();
            }
        }
        written
    }
}
