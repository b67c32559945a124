//! A connection's task: it reads when its session may take more, and gives the session its turns.

use std::cell::RefCell;
use std::future::poll_fn;
use std::rc::Rc;
use std::task::{Context, Poll};

use slotwise_core::{Handle, Input, Next, SessionId};

use crate::platform::SharedSocket;

pub struct Connection {
    node: Handle,
    session: SessionId,
    socket: Rc<SharedSocket>,
    buffer: Rc<RefCell<Vec<u8>>>,
    /// How much the next turn may read.
    read_size: usize,
}

impl Connection {
    pub fn new(
        node: Handle,
        session: SessionId,
        socket: Rc<SharedSocket>,
        buffer: Rc<RefCell<Vec<u8>>>,
    ) -> Connection {
        Connection { node, session, socket, buffer, read_size: 0 }
    }

    pub async fn serve(mut self) {
        while poll_fn(|cx| self.poll_turn(cx)).await != Next::Close {
            tokio::task::yield_now().await;
        }
    }

    fn poll_turn(&mut self, cx: &mut Context) -> Poll<Next> {
        let mut buffer = self.buffer.borrow_mut();
        if buffer.len() < self.read_size {
            buffer.resize(self.read_size, 0);
        }
        let read =
            (self.read_size > 0).then(|| self.socket.poll_fill(cx, &mut buffer[..self.read_size]));
        let input = match read {
            Some(Poll::Ready(0)) => Input::Ended,
            Some(Poll::Ready(len)) => Input::Bytes(&buffer[..len]),
            Some(Poll::Pending) | None => Input::Nothing,
        };
        let turn = self.node.take_turn(self.session, cx.waker(), input);
        self.read_size = turn.read_size;
        match turn.next {
            Next::Wait if turn.read_size == 0 || !self.socket.is_readable(cx) => Poll::Pending,
            next => Poll::Ready(next),
        }
    }
}
