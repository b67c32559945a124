//! A replica's link to its primary, while it carries commands.

use std::pin::pin;
use std::task::{Context, Poll};
use std::time::Duration;

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use slotwise_transport::net::Socket;
use slotwise_wire::resp::encode_command;
use tokio::io::AsyncReadExt;

use super::Role;
use crate::client::{Client, ClientId, Closing, Kind};
use crate::clock::Moment;
use crate::dispatch::Replayer;
use crate::node::Node;

const READ_SIZE: usize = 64 << 10;
/// How often an unchanged offset is acknowledged again.
const ACK_PERIOD: Duration = Duration::from_millis(500);

pub struct Link {
    socket: Socket,
    /// The primary is also a client, so that it can be listed and killed.
    client: ClientId,
    replayer: Replayer,
    pub last_heard: Moment,
    /// The last acknowledgement: when, of what offset, and of how much on disk.
    acknowledged: (Moment, u64, u64),
    /// What the socket has not taken of it.
    unsent: Vec<u8>,
}

impl Node {
    pub(super) fn open_link(&mut self, socket: Socket, replayer: Replayer) {
        let mut client = Box::new(Client::new(self.clients.next_id(), Kind::Replay));
        client.addresses =
            socket.tcp().and_then(|tcp| Ok((tcp.peer_addr()?, tcp.local_addr()?))).ok();
        (client.database, client.has_backlog) = (self.replication.database, true);
        let (last_heard, acknowledged) = (Moment::now(), Default::default());
        self.replication.link = Some(Link {
            socket,
            client: client.id,
            replayer,
            last_heard,
            acknowledged,
            unsent: Vec::new(),
        });
        self.clients.check_in(client);
        self.replication.keep_history();
        self.acknowledge_primary();
    }

    pub(super) fn close_link(&mut self) {
        let link = self.replication.link.take();
        if let Role::Replica(upstream) = &mut self.replication.role {
            upstream.is_syncing = false;
            upstream.down_since = link.as_ref().map(|_| Moment::now()).or(upstream.down_since);
        }
        if let Some(client) = link.and_then(|link| self.clients.check_out(link.client)) {
            self.remove_client(client);
        }
    }

    /// Takes one turn. Ready when the next should follow, or with the reason for the link's end.
    pub(super) fn poll_link(&mut self, cx: &mut Context) -> Poll<Result<()>> {
        let id = self.replication.link.as_ref().context("the link was closed")?.client;
        let client = self.clients.get_mut(id).filter(|client| client.closing == Closing::No);
        let client = client.context("the link was killed, or silent for repl-timeout")?;
        client.waker.clone_from(cx.waker());
        if !client.has_backlog
            && let Some(link) = &mut self.replication.link
        {
            let input = link.replayer.input();
            input.reserve(READ_SIZE);
            let read = pin!(link.socket.read_buf(input)).poll(cx)?;
            match read {
                Poll::Ready(0) => return Poll::Ready(Err(anyhow!("it closed the connection"))),
                Poll::Ready(read) => self.stats.input_bytes += read as u64,
                Poll::Pending => return Poll::Pending,
            }
            link.last_heard = Moment::now();
        }
        self.apply_received()?;
        if std::mem::take(&mut self.replication.ack_requested) || self.replication.eager_acks {
            self.acknowledge_primary();
        }
        Poll::Ready(Ok(()))
    }

    /// Applies for one slice of time. True if more has been received.
    fn apply_received(&mut self) -> Result<bool> {
        let link = self.replication.link.as_mut().context("the link was closed")?;
        let (id, mut replayer) = (link.client, std::mem::take(&mut link.replayer));
        let mut client = self.clients.check_out(id).context("the link is in use")?;
        let replayed = replayer.run(self, &mut client);
        self.replication.feed(replayed.bytes, &mut self.clients, &self.config);
        let (has_more, damage) = (replayed.has_more, replayed.damage.or(replayed.failure));
        (self.replication.database, client.has_backlog, client.last_active) =
            (client.database, has_more, self.clock.moment);
        self.clients.check_in(client);
        self.publish_journal();
        self.flush_replicas();
        if let Some(damage) = damage {
            // Continuing would meet the same bytes again.
            self.replication.replay_failures += 1;
            self.adopt_history(None);
            bail!("its stream cannot be applied, so a full sync follows: {damage}");
        }
        // The primary's limit is unknown, so a low one here must not refuse what it has run.
        let limit = self.config.client_query_buffer_limit.max(1 << 30).saturating_mul(4);
        ensure!(
            has_more || replayer.unapplied().len() < limit,
            "it sent a command or transaction without end"
        );
        self.replication.link.as_mut().context("the link was closed")?.replayer = replayer;
        Ok(has_more)
    }

    /// Applies everything that has reached this machine, and closes the link.
    pub(super) fn drain_link(&mut self) {
        // A primary that is still writing must not keep this going.
        const MOST_READS: usize = 1024;
        for _ in 0..MOST_READS {
            let outcome = std::iter::repeat_with(|| self.apply_received())
                .find(|more| !matches!(more, Ok(true)));
            let (Some(Ok(_)), Some(link)) = (outcome, &mut self.replication.link) else { break };
            let mut buffer = vec![0; READ_SIZE];
            // The runtime may not have heard yet that the socket is readable.
            let Ok(read @ 1..) = link.socket.read_now(&mut buffer) else { break };
            link.replayer.input().extend_from_slice(&buffer[..read]);
        }
        self.close_link();
    }

    /// Tells the primary how far we are. A failure here is noticed by reading.
    pub fn acknowledge_primary(&mut self) {
        let durable = self.persistence.aof.as_ref().map_or(0, |aof| aof.durable_offset);
        let Some(link) = &mut self.replication.link else { return };
        if link.unsent.is_empty() {
            link.acknowledged = (self.clock.moment, self.replication.offset, durable);
            let [offset, durable] =
                [self.replication.offset, durable].map(|offset| offset.to_string());
            encode_command(&mut link.unsent, &["REPLCONF", "ACK", &offset, "FACK", &durable]);
        }
        if let Ok(written) = link.socket.write_now(&link.unsent) {
            link.unsent.drain(..written);
        }
    }

    pub(super) fn tend_link(&mut self) {
        let durable = self.persistence.aof.as_ref().map_or(0, |aof| aof.durable_offset);
        let (now, Some(link)) = (self.clock.moment, &self.replication.link) else { return };
        let (at, offset, on_disk) = link.acknowledged;
        if now.since(link.last_heard).as_secs() > self.config.repl_timeout {
            self.clients.deliver(link.client, |client| client.close(Closing::Now));
        } else if (offset, on_disk) != (self.replication.offset, durable)
            || now.since(at) >= ACK_PERIOD
        {
            self.acknowledge_primary();
        }
    }
}
