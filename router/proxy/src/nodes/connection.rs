//! One connection to a node: dialling, logging in, and cutting what arrives into replies.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use slotwise_topology::Address;
use slotwise_transport::net::{self, Socket};
use tokio::io::{AsyncReadExt, AsyncWrite, AsyncWriteExt};

use crate::buffer::{self, Buffer, READ_SIZE};
use crate::frames::{Scanner, elements, integer, is_error, text};

const DIAL_TIMEOUT: Duration = Duration::from_secs(2);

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

/// Gives a socket that has logged in, and its id on the node.
type Dial = Pin<Box<dyn Future<Output = Result<(Socket, i64), Fault>>>>;

enum Stage {
    Dialling(Dial),
    Open(Socket),
}

pub struct Connection {
    stage: Stage,
    /// Its `CLIENT ID` on the node.
    pub id_on_node: i64,
    /// Leaves only after the login has succeeded.
    pub output: Buffer,
    input: Buffer,
    scanner: Scanner,
}

impl Connection {
    /// Each of the `greetings` must succeed before the next is sent. The first is `HELLO`.
    pub fn dial(address: Address, greetings: Vec<Vec<u8>>) -> Connection {
        let dial = tokio::time::timeout(DIAL_TIMEOUT, log_in(address, greetings));
        let stage = Stage::Dialling(Box::pin(async { dial.await.or(Err(Fault::Unreachable))? }));
        Connection {
            stage,
            id_on_node: 0,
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
            && let Poll::Ready((socket, id)) = dial.as_mut().poll(cx)?
        {
            (self.stage, self.id_on_node) = (Stage::Open(socket), id);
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

    /// Sends the end of the stream. Replies still arrive.
    pub fn send_end(&mut self, cx: &mut Context) {
        if let Stage::Open(socket) = &mut self.stage {
            // The next read reports a failure.
            drop(Pin::new(socket).poll_shutdown(cx));
        }
    }
}

async fn log_in(address: Address, greetings: Vec<Vec<u8>>) -> Result<(Socket, i64), Fault> {
    let connecting = net::connect(&address.host, address.port as u16);
    let mut socket = connecting.await.or(Err(Fault::Unreachable))?;
    let mut id = None;
    for greeting in greetings {
        let reply = greet(&mut socket, &greeting).await?;
        id = id
            .or_else(|| integer(elements(&reply).skip_while(|it| text(it) != Some(b"id")).nth(1)?));
    }
    Ok((socket, id.unwrap_or(0)))
}

async fn greet(socket: &mut Socket, greeting: &[u8]) -> Result<Vec<u8>, Fault> {
    socket.write_all(greeting).await.or(Err(Fault::Unreachable))?;
    let (mut reply, mut scanner) = (Vec::with_capacity(256), Scanner::default());
    while scanner.reply_len(&reply).or(Err(Fault::Unreachable))?.is_none() {
        if !matches!(socket.read_buf(&mut reply).await, Ok(1..)) || reply.len() > READ_SIZE {
            return Err(Fault::Unreachable);
        }
    }
    if is_error(&reply) { Err(Fault::Denied(reply)) } else { Ok(reply) }
}
