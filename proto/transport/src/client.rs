//! An asynchronous connection to one server, for the tools that watch and exercise a cluster.

use std::io::{self, ErrorKind};
use std::net::Ipv4Addr;

use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::net::Socket;
use crate::security::{self, Secret, Security};
use slotwise_wire::resp::{Frame, encode_command};

/// These tools ask for no values, only about them.
const LONGEST_REPLY: usize = 64 << 20;

/// How to reach servers. It uses TLS if this process does.
#[derive(Clone, Default)]
pub struct Dialer {
    /// The command that each connection begins with, if any.
    pub login: Vec<Vec<u8>>,
    /// The local address to connect from.
    pub source: Option<Ipv4Addr>,
}

impl Dialer {
    /// For the nodes of this process's own cluster.
    pub fn of_member() -> Self {
        let login = security::current().login().into_iter().flatten().map(Vec::from).collect();
        Dialer { login, source: None }
    }

    /// For any server: it offers a password, but never the cluster secret.
    pub fn of_client() -> Self {
        let Security { user, password, .. } = Security::clone(&security::current());
        let password = password.or_else(|| std::env::var("REDISCLI_AUTH").ok().map(Secret::new));
        let client = Security { user, password, ..Security::default() };
        Dialer {
            login: client.login().into_iter().flatten().map(Vec::from).collect(),
            source: None,
        }
    }

    /// `address` is `host:port`, as in a redirection. The caller sets any time limit.
    pub async fn connect(&self, address: &str) -> io::Result<Client> {
        let (host, port) = address.rsplit_once(':').ok_or(ErrorKind::InvalidInput)?;
        let (port, security) = (port.parse().map_err(io::Error::other)?, security::current());
        let host = host.trim_matches(['[', ']']);
        let socket = Socket::connect_from(self.source, host, port, security.tls.as_ref()).await?;
        let mut client = Client { socket, received: Vec::new() };
        if !self.login.is_empty() {
            client.ask(&self.login).await?;
        }
        Ok(client)
    }
}

/// After an error, or a call that was not awaited to its end, it is of no further use.
pub struct Client {
    socket: Socket,
    received: Vec<u8>,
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
        self.socket.write_all(&request).await
    }

    pub async fn receive(&mut self) -> io::Result<Frame> {
        loop {
            if let Some((frame, len)) = Frame::parse(&self.received).map_err(io::Error::other)? {
                self.received.drain(..len);
                return Ok(frame);
            }
            if self.received.len() > LONGEST_REPLY {
                return Err(io::Error::other("the reply is too long"));
            }
            self.received.reserve(4 << 10);
            if self.socket.read_buf(&mut self.received).await? == 0 {
                return Err(io::Error::new(ErrorKind::UnexpectedEof, "the connection closed"));
            }
        }
    }
}
