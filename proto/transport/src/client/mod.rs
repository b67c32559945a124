//! A RESP connection to one server, for the tools that watch, exercise and copy a cluster.

mod blocking;
mod dialer;
mod psync;

use std::io::{self, ErrorKind};
use std::time::Duration;

use slotwise_wire::resp::{Frame, encode_command};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

pub use blocking::BlockingClient;
pub use dialer::{Dialer, Encryption};
pub use psync::{FullSync, SyncAnswer};

use crate::net::Socket;

/// No value that a server takes is this long.
pub const LONGEST_MESSAGE: usize = 2 << 30;

/// The value of a field in the reply to `INFO`.
pub fn info_field<T: std::str::FromStr>(report: &Frame, name: &str) -> Option<T> {
    let mut lines = report.as_str()?.lines();
    lines.find_map(|line| line.strip_prefix(name)?.strip_prefix(':')?.parse().ok())
}

#[derive(Clone, Copy)]
struct Limits {
    longest_reply: usize,
    read_size: usize,
    /// For each read and write.
    timeout: Option<Duration>,
}

impl Limits {
    /// For a caller that asks for no large values, and sets any time limit itself.
    const QUESTIONS: Limits = Limits { longest_reply: 64 << 20, read_size: 4 << 10, timeout: None };
}

/// After an error, or a call that was not awaited to its end, it is of no further use.
pub struct Client {
    socket: Socket,
    received: Vec<u8>,
    /// How much of that has been dealt with.
    consumed: usize,
    limits: Limits,
}

impl Client {
    /// Runs a command. An error reply is a reply.
    pub async fn call(&mut self, argv: &[impl AsRef<[u8]>]) -> io::Result<Frame> {
        self.send([argv]).await?;
        self.receive().await
    }

    /// Runs a command that must succeed.
    pub async fn ask(&mut self, argv: &[impl AsRef<[u8]>]) -> io::Result<Frame> {
        match self.call(argv).await? {
            Frame::Error(error) => Err(io::Error::other(error)),
            reply => Ok(reply),
        }
    }

    /// Fails if another node has taken the address of the one with this id. A user who may not
    /// ask has to trust the address.
    pub async fn require_node(&mut self, id: &str) -> io::Result<()> {
        match self.call(&["CLUSTER", "MYID"]).await? {
            Frame::Error(error) if error.starts_with("NOPERM") => Ok(()),
            Frame::Error(error) => Err(io::Error::other(error)),
            own if own.as_str() == Some(id) => Ok(()),
            _ => Err(io::Error::other(format!("another node than {id} answers there"))),
        }
    }

    /// Sends all the commands before it reads a reply.
    pub async fn pipeline<W: AsRef<[u8]>>(
        &mut self,
        commands: &[impl AsRef<[W]>],
    ) -> io::Result<Vec<Frame>> {
        self.send(commands.iter().map(AsRef::as_ref)).await?;
        let mut replies = Vec::with_capacity(commands.len());
        for _ in commands {
            replies.push(self.receive().await?);
        }
        Ok(replies)
    }

    /// Does not wait for the replies, which [`Self::receive`] gives one at a time.
    pub async fn send<'a, W: AsRef<[u8]> + 'a>(
        &mut self,
        commands: impl IntoIterator<Item = &'a [W]>,
    ) -> io::Result<()> {
        let mut request = Vec::new();
        commands.into_iter().for_each(|argv| encode_command(&mut request, argv));
        self.send_encoded(&request).await
    }

    async fn send_encoded(&mut self, mut requests: &[u8]) -> io::Result<()> {
        while !requests.is_empty() {
            match within(self.limits.timeout, self.socket.write(requests)).await? {
                0 => return Err(ErrorKind::WriteZero.into()),
                len => requests = &requests[len..],
            }
        }
        Ok(())
    }

    pub async fn receive(&mut self) -> io::Result<Frame> {
        loop {
            if let Some((frame, len)) = Frame::parse(self.unread()).map_err(io::Error::other)? {
                self.consumed += len;
                return Ok(frame);
            }
            self.require_more(self.limits.longest_reply).await?;
        }
    }

    fn unread(&self) -> &[u8] {
        &self.received[self.consumed..]
    }

    /// Reads on in a reply that may be `longest` bytes long.
    async fn require_more(&mut self, longest: usize) -> io::Result<()> {
        if self.unread().len() > longest {
            return Err(io::Error::other("the reply is too long"));
        }
        match self.read_more().await? {
            0 => Err(io::Error::new(ErrorKind::UnexpectedEof, "the connection closed")),
            _ => Ok(()),
        }
    }

    async fn read_more(&mut self) -> io::Result<usize> {
        self.received.drain(..std::mem::take(&mut self.consumed));
        self.received.reserve(self.limits.read_size);
        within(self.limits.timeout, self.socket.read_buf(&mut self.received)).await
    }
}

async fn within<T>(
    timeout: Option<Duration>,
    operation: impl Future<Output = io::Result<T>>,
) -> io::Result<T> {
    match timeout {
        None => operation.await,
        Some(timeout) => tokio::time::timeout(timeout, operation).await?,
    }
}
