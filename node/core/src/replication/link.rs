//! A replica's link to its primary, while it carries commands.

use std::task::{Context, Poll, ready};
use std::time::Duration;

use anyhow::{Context as _, Result, anyhow};
use slotwise_wire::resp::encode_command;

use super::{Replication, Role};
use crate::config::Config;
use crate::offset::Offset;
use crate::platform::{Moment, Stream};
use crate::replay::Replayer;
use crate::session::{Closing, Kind, SessionId, Sessions};

const READ_SIZE: usize = 64 << 10;
/// How often an unchanged offset is acknowledged again.
const ACK_PERIOD: Duration = Duration::from_millis(500);
const CLOSED: &str = "the link was closed";

pub(super) struct Link {
    stream: Box<dyn Stream>,
    /// The primary is also a client, so that it can be listed and killed.
    session: SessionId,
    replayer: Replayer,
    last_heard: Moment,
    /// The last acknowledgement: when, of what offset, and of how much on disk.
    acknowledged: (Moment, Offset, Offset),
    /// What the socket has not taken of it.
    unsent: Vec<u8>,
    /// The primary has sent `REPLCONF GETACK`.
    is_ack_requested: bool,
}

impl Link {
    pub fn last_heard(&self) -> Moment {
        self.last_heard
    }
}

impl Replication {
    /// `replayer` has the commands that came during the sync.
    pub fn open_link(
        &mut self,
        sessions: &mut Sessions,
        stream: Box<dyn Stream>,
        replayer: Replayer,
    ) {
        let mut session = sessions.open(Kind::Replay, stream.endpoints(), None);
        (session.database, session.has_backlog) = (self.database, true);
        self.link = Some(Link {
            stream,
            session: session.id,
            replayer,
            last_heard: self.clock.now(),
            acknowledged: Default::default(),
            unsent: Vec::new(),
            is_ack_requested: false,
        });
        sessions.check_in(session);
        self.keep_history();
    }

    /// Returns the session that the link had.
    pub fn close_link(&mut self) -> Option<SessionId> {
        let link = self.link.take();
        if let Role::Replica(upstream) = &mut self.role {
            upstream.is_syncing = false;
            upstream.down_since = link.as_ref().map(|_| self.clock.now()).or(upstream.down_since);
        }
        link.map(|link| link.session)
    }

    /// Ready with how many bytes it has read once there is something to apply, or with the reason
    /// for the link's end.
    pub fn poll_link(&mut self, sessions: &mut Sessions, cx: &mut Context) -> Poll<Result<usize>> {
        let link = self.link.as_mut().context(CLOSED)?;
        let session =
            sessions.get_mut(link.session).filter(|session| session.closing == Closing::No);
        let session = session.context("the link was killed, or silent for repl-timeout")?;
        session.waker.clone_from(cx.waker());
        if session.has_backlog {
            return Poll::Ready(Ok(0));
        }
        let input = link.replayer.input();
        input.reserve(READ_SIZE);
        let read = ready!(link.stream.poll_read(cx, input))?;
        link.last_heard = self.clock.now();
        Poll::Ready(if read == 0 { Err(anyhow!("it closed the connection")) } else { Ok(read) })
    }

    /// Reads what has reached this machine. False if nothing has.
    pub fn read_link_now(&mut self) -> bool {
        let Some(link) = &mut self.link else { return false };
        let mut buffer = vec![0; READ_SIZE];
        let read = link.stream.read_now(&mut buffer).unwrap_or(0);
        link.replayer.input().extend_from_slice(&buffer[..read]);
        read > 0
    }

    /// What has been received, and the session that is to apply it.
    pub fn lend_replayer(&mut self) -> Result<(SessionId, Replayer)> {
        let link = self.link.as_mut().context(CLOSED)?;
        Ok((link.session, std::mem::take(&mut link.replayer)))
    }

    pub fn return_replayer(&mut self, replayer: Replayer) -> Result<()> {
        self.link.as_mut().context(CLOSED)?.replayer = replayer;
        Ok(())
    }

    /// Passes on what has been applied, after which the stream has `database` selected.
    pub fn note_applied(&mut self, bytes: &[u8], database: usize) {
        self.unpublished.extend_from_slice(bytes);
        self.database = database;
    }

    pub fn count_replay_failure(&mut self) {
        self.replay_failures += 1;
    }

    pub(super) fn note_ack_request(&mut self) {
        self.link.iter_mut().for_each(|link| link.is_ack_requested = true);
    }

    pub fn is_ack_requested(&self) -> bool {
        self.link.as_ref().is_some_and(|link| link.is_ack_requested)
    }

    /// Tells the primary how far we are. A failure here is noticed by reading.
    pub fn acknowledge(&mut self, durable: Offset) {
        let (offset, Some(link)) = (self.offset(), &mut self.link) else { return };
        if link.unsent.is_empty() {
            (link.acknowledged, link.is_ack_requested) =
                ((self.clock.now(), offset, durable), false);
            let [offset, durable] = [offset, durable].map(|offset| offset.to_string());
            encode_command(&mut link.unsent, &["REPLCONF", "ACK", &offset, "FACK", &durable]);
        }
        if let Ok(written) = link.stream.write_now(&link.unsent) {
            link.unsent.drain(..written);
        }
    }

    pub fn tend_link(&mut self, sessions: &mut Sessions, config: &Config, durable: Offset) {
        let Some(link) = &self.link else { return };
        let (at, offset, on_disk) = link.acknowledged;
        if self.clock.since(link.last_heard).as_secs() > config.repl_timeout {
            sessions.deliver(link.session, |session| session.close(Closing::Now));
        } else if (offset, on_disk) != (self.offset(), durable)
            || self.clock.since(at) >= ACK_PERIOD
        {
            self.acknowledge(durable);
        }
    }
}
