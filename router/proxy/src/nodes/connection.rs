//! One connection to a node: sending, and cutting what arrives into replies.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use slotwise_topology::{Address, NodeId};
use slotwise_transport::net::Socket;
use tokio::io::AsyncWrite;

use super::greeting::{Fault, Greeting};
use crate::buffer::{self, Buffer};
use crate::frames::Scanner;

const DIAL_TIMEOUT: Duration = Duration::from_secs(2);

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
    pub(super) fn dial(address: Address, node: NodeId, greeting: Greeting) -> Connection {
        let dial = tokio::time::timeout(DIAL_TIMEOUT, greeting.deliver(address, node));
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
