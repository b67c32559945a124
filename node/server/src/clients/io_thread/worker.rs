//! What runs on an I/O thread: reading, parsing, writing and TLS.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use foldhash::HashMap;
use slotwise_transport::net::Socket;
use slotwise_wire::resp::Outline;
use smallvec::SmallVec;
use tokio::io::AsyncWrite;
use tokio::time::{Sleep, sleep};

use super::messages::{News, Order, Received, ToNode, ToThread};
use crate::clients::mailbox::{Bell, Mailbox, Token};
use crate::clients::reading::read;

/// How long the last replies of a session that has ended wait for a client that does not read.
const LINGER: Duration = Duration::from_secs(10);

/// How many connections wait for that.
pub type Lingering = Arc<AtomicUsize>;

struct Connection {
    socket: Box<Socket>,
    bell: Arc<Bell<ToThread>>,
    waker: Waker,
    read_size: usize,
    unsent: Vec<u8>,
    must_confirm: bool,
    ending: Option<Ending>,
}

enum Ending {
    Return,
    Close(Pin<Box<Sleep>>),
}

pub async fn work(
    orders: Arc<Mailbox<ToThread>>,
    node: Arc<Mailbox<ToNode>>,
    lingering: Lingering,
) {
    let mut connections = HashMap::<Token, Connection>::default();
    let (mut batch, mut news, mut buffer) = (Vec::new(), Vec::new(), Vec::new());
    loop {
        orders.take(&mut batch).await;
        for ToThread(token, order) in batch.drain(..) {
            if let Order::Adopt(socket) = order {
                connections.insert(token, Connection::new(socket, Bell::new(&orders, token)));
                continue;
            }
            let Some(connection) = connections.get_mut(&token) else { continue };
            let was_closing = connection.is_closing();
            connection.obey(order);
            if connection.is_done() {
                if was_closing {
                    lingering.fetch_sub(1, Ordering::Relaxed);
                }
                let done = connections.remove(&token);
                if let Some(Connection { socket, ending: Some(Ending::Return), .. }) = done {
                    news.push(ToNode(token, News::Returned(socket)));
                }
                continue;
            }
            if connection.is_closing() && !was_closing {
                lingering.fetch_add(1, Ordering::Relaxed);
            }
            if connection.must_confirm && connection.unsent.is_empty() {
                connection.must_confirm = false;
                news.push(ToNode(token, News::Confirmed));
            }
            news.extend(connection.read(&mut buffer).map(|it| ToNode(token, News::Received(it))));
        }
        node.post_all(&mut news);
    }
}

impl Connection {
    fn new(socket: Box<Socket>, bell: Arc<Bell<ToThread>>) -> Connection {
        Connection {
            socket,
            waker: bell.clone().into(),
            bell,
            read_size: 0,
            unsent: Vec::new(),
            must_confirm: false,
            ending: None,
        }
    }

    fn obey(&mut self, order: Order) {
        match order {
            Order::Look => {
                self.bell.answer();
                let unsent = std::mem::take(&mut self.unsent);
                self.write(&unsent);
            }
            Order::Write(bytes) if self.unsent.is_empty() => self.write(&bytes),
            Order::Write(bytes) => self.unsent.extend_from_slice(&bytes),
            Order::Read(size) => self.read_size = size,
            Order::Confirm => self.must_confirm = true,
            Order::Return => self.ending = Some(Ending::Return),
            Order::Close => {
                (self.ending, self.read_size) = (Some(Ending::Close(Box::pin(sleep(LINGER)))), 0)
            }
            Order::Adopt(_) => {}
        }
    }

    /// Keeps what the socket does not take. If it has failed, the next read says so.
    fn write(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            match Pin::new(&mut *self.socket)
                .poll_write(&mut Context::from_waker(&self.waker), bytes)
            {
                Poll::Ready(Ok(written @ 1..)) => bytes = &bytes[written..],
                Poll::Ready(_) => return,
                Poll::Pending => return self.unsent = bytes.to_vec(),
            }
        }
    }

    fn is_closing(&self) -> bool {
        matches!(self.ending, Some(Ending::Close(_)))
    }

    fn is_done(&mut self) -> bool {
        match &mut self.ending {
            None => false,
            Some(_) if self.unsent.is_empty() => true,
            Some(Ending::Return) => false,
            Some(Ending::Close(limit)) => {
                limit.as_mut().poll(&mut Context::from_waker(&self.waker)).is_ready()
            }
        }
    }

    fn read(&mut self, buffer: &mut Vec<u8>) -> Option<Received> {
        let mut cx = Context::from_waker(&self.waker);
        let bytes = read(&mut self.socket, &mut cx, buffer, self.read_size)?;
        self.read_size = 0;
        Some(Received { bytes: SmallVec::from_slice(bytes), outline: Outline::of(bytes) })
    }
}
