//! A connection: it reads when its session may take more, and gives the session its turns.

use std::cell::{Cell, Ref};
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Waker};

use slotwise_core::{Handle, Input, Next, Node, Replies, SessionId};

use super::certificate_login::CertificateLogin;
use super::io_thread::{News, Received, ToNode};
use super::line::Line;
use super::mailbox::Bell;

pub struct Connection {
    session: SessionId,
    line: Rc<Line>,
    bell: Arc<Bell<ToNode>>,
    waker: Waker,
    /// How much the next turn may read.
    read_size: Cell<usize>,
    login: Option<Box<CertificateLogin>>,
}

impl Connection {
    pub fn new(
        session: SessionId,
        line: Rc<Line>,
        bell: Arc<Bell<ToNode>>,
        login: Option<Box<CertificateLogin>>,
    ) -> Connection {
        Connection { session, line, waker: bell.clone().into(), bell, read_size: 0.into(), login }
    }

    #[inline]
    pub fn hear(&self, news: News) {
        match news {
            News::Look => self.bell.answer(),
            news => self.line.hear(news),
        }
    }

    /// Asks for a turn in the next round.
    pub fn wake(&self) {
        self.waker.wake_by_ref();
    }

    /// Reads. A long input gets its turn at once, while it is in the shared buffer.
    #[inline]
    pub fn fetch(&self, node: &Handle, buffer: &mut Vec<u8>) -> Option<Next> {
        let bytes =
            self.line.fetch(&mut Context::from_waker(&self.waker), buffer, self.read_size.get())?;
        Some(self.take_turn(node, Input::Bytes(bytes, Default::default()), Replies::AtOnce))
    }

    #[inline]
    pub fn received(&self) -> Option<Ref<'_, Received>> {
        self.line.received()
    }

    /// A turn with what has been received, if the session wants it.
    #[inline]
    pub fn take_received(&self, node: &Handle, replies: Replies) -> Option<Next> {
        let received = (self.read_size.get() > 0).then(|| self.line.take_received())??;
        let replies = if self.line.is_here() { replies } else { Replies::AtOnce };
        Some(self.take_turn(node, input(&received), replies))
    }

    #[inline(always)]
    pub fn take_turn(&self, node: &Handle, input: Input, replies: Replies) -> Next {
        if let Some(login) = self.login.as_ref().filter(|login| login.is_due()) {
            node.with(|node| login.complete(node, self.session));
        }
        let turn = node.take_turn(self.session, &self.waker, input, replies);
        self.read_size.set(turn.read_size);
        if turn.next == Next::Close {
            self.line.close();
        } else if turn.read_size > 0
            && self.line.has_input(&mut Context::from_waker(&self.waker), turn.read_size)
        {
            self.wake();
        }
        turn.next
    }

    /// A turn beside a busy script.
    pub fn take_direct_turn(&self, node: &mut Node) -> Next {
        let received = node.takes_input(self.session).then(|| self.line.read_now()).flatten();
        if let Some(login) = self.login.as_ref().filter(|login| login.is_due()) {
            login.complete(node, self.session);
        }
        let next =
            node.take_direct_turn(self.session, received.as_ref().map_or(Input::Nothing, input));
        if next == Next::Close {
            self.line.close();
        }
        next
    }
}

#[inline]
fn input(received: &Received) -> Input<'_> {
    match &received.bytes[..] {
        [] => Input::Ended,
        bytes => Input::Bytes(bytes, received.outline.requests()),
    }
}
