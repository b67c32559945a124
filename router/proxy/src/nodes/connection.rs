//! One connection to a node: dialling, logging in, and cutting what arrives into replies.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use slotwise_topology::Address;
use slotwise_transport::net::{self, Socket};
use slotwise_wire::colocation::Colocation;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::buffer::{self, Buffer, READ_SIZE};
use crate::call::encode;
use crate::frames::{Scanner, is_error};

const DIAL_TIMEOUT: Duration = Duration::from_secs(2);
/// A node takes ten words from a client that has not logged in yet.
const PREFIXES_WITH_LOGIN: usize = 2;

/// What the clients that share a connection have in common.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Login {
    pub user: Vec<u8>,
    pub password: Vec<u8>,
    pub is_resp3: bool,
}

/// That of a new client. It is good only while the default user needs no password.
impl Default for Login {
    fn default() -> Login {
        Login { user: b"default".into(), password: Vec::new(), is_resp3: false }
    }
}

impl Login {
    fn version(&self) -> &'static [u8] {
        if self.is_resp3 { b"3" } else { b"2" }
    }

    /// Tells the node that we know of all that it has turned away so far.
    pub fn fence(&self) -> Vec<u8> {
        encode(&[b"HELLO", self.version(), b"ROUTED"])
    }

    /// Commands of which each must be answered before the next is sent.
    fn greetings(&self, colocation: &Colocation) -> Vec<Vec<u8>> {
        let options: Vec<&[u8]> =
            colocation.prefixes().flat_map(|prefix| [&b"COLOCATE"[..], prefix]).collect();
        let (early, late) = options.split_at(options.len().min(2 * PREFIXES_WITH_LOGIN));
        let login: &[&[u8]] =
            &[b"HELLO", self.version(), b"AUTH", &self.user, &self.password, b"ROUTED"];
        let mut greetings = vec![encode(&[login, early].concat())];
        if !late.is_empty() {
            let hello: &[&[u8]] = &[b"HELLO", self.version(), b"ROUTED"];
            greetings.push(encode(&[hello, late].concat()));
        }
        greetings
    }
}

pub enum Fault {
    /// Nothing was sent.
    Unreachable,
    /// Nothing was sent, as the node answered our greeting with this error.
    Denied(Vec<u8>),
    Closed,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Fault::Unreachable => f.write_str("the node cannot be reached"),
            Fault::Denied(error) => error.trim_ascii_end().escape_ascii().fmt(f),
            Fault::Closed => f.write_str("it was closed"),
        }
    }
}

enum Stage {
    Dialling(Pin<Box<dyn Future<Output = Result<Socket, Fault>>>>),
    Open(Socket),
}

pub struct Connection {
    stage: Stage,
    /// Leaves only after the login has succeeded.
    pub output: Buffer,
    input: Buffer,
    scanner: Scanner,
}

impl Connection {
    pub fn dial(address: Address, login: &Login, colocation: &Colocation) -> Connection {
        let dial = tokio::time::timeout(DIAL_TIMEOUT, log_in(address, login.greetings(colocation)));
        let stage = Stage::Dialling(Box::pin(async { dial.await.or(Err(Fault::Unreachable))? }));
        Connection {
            stage,
            output: Buffer::default(),
            input: Buffer::default(),
            scanner: Scanner::default(),
        }
    }

    pub fn is_open(&self) -> bool {
        matches!(self.stage, Stage::Open(_))
    }

    /// Reads once, and visits each reply that is complete. Returns whether anything arrived. After
    /// a fault the connection must be dropped.
    #[inline]
    pub fn receive(
        &mut self,
        cx: &mut Context,
        scratch: &mut [u8],
        mut visit: impl FnMut(&[u8]),
    ) -> Result<bool, Fault> {
        if let Stage::Dialling(dial) = &mut self.stage
            && let Poll::Ready(socket) = dial.as_mut().poll(cx)?
        {
            self.stage = Stage::Open(socket);
        }
        let Stage::Open(socket) = &mut self.stage else { return Ok(false) };
        let received = buffer::read(socket, scratch, cx).ok_or(Fault::Closed)?;
        if received.is_empty() {
            return Ok(false);
        }
        let mut outcome = Ok(true);
        self.input.feed(received, |input| {
            let mut used = 0;
            loop {
                match self.scanner.reply_len(&input[used..]) {
                    Ok(Some(len)) => {
                        visit(&input[used..used + len]);
                        used += len;
                    }
                    Ok(None) => return used,
                    Err(_) => {
                        outcome = Err(Fault::Closed);
                        return used;
                    }
                }
            }
        });
        outcome
    }

    pub fn send(&mut self, cx: &mut Context) -> Result<(), Fault> {
        let Stage::Open(socket) = &mut self.stage else { return Ok(()) };
        self.output.write_to(socket, cx).or(Err(Fault::Closed))
    }
}

async fn log_in(address: Address, greetings: Vec<Vec<u8>>) -> Result<Socket, Fault> {
    let connecting = net::connect(&address.host, address.port as u16);
    let mut socket = connecting.await.or(Err(Fault::Unreachable))?;
    for greeting in greetings {
        greet(&mut socket, &greeting).await?;
    }
    Ok(socket)
}

async fn greet(socket: &mut Socket, greeting: &[u8]) -> Result<(), Fault> {
    socket.write_all(greeting).await.or(Err(Fault::Unreachable))?;
    let (mut reply, mut scanner) = (Vec::with_capacity(256), Scanner::default());
    while scanner.reply_len(&reply).or(Err(Fault::Unreachable))?.is_none() {
        if !matches!(socket.read_buf(&mut reply).await, Ok(1..)) || reply.len() > READ_SIZE {
            return Err(Fault::Unreachable);
        }
    }
    if is_error(&reply) { Err(Fault::Denied(reply)) } else { Ok(()) }
}
