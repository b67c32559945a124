//! What the node's thread and an I/O thread tell each other. Small requests and replies lie within
//! the messages, so a batch crosses between cores in one piece.

use slotwise_transport::net::Socket;
use slotwise_wire::resp::Outline;
use smallvec::SmallVec;

use crate::clients::mailbox::Token;

pub struct ToThread(pub Token, pub Order);

pub enum Order {
    /// The socket is ready for something.
    Look,
    Adopt(Box<Socket>),
    /// Read once, and at most so much. So input waits in the kernel until the session wants it.
    Read(usize),
    Write(SmallVec<[u8; 120]>),
    /// Say when all that came before this has been written.
    Confirm,
    /// The same, but give the socket back.
    Return,
    /// The same, but close it.
    Close,
}

pub struct ToNode(pub Token, pub News);

pub enum News {
    /// The socket, or the session, is ready for something.
    Look,
    Received(Received),
    Confirmed,
    Returned(Box<Socket>),
}

/// Empty at the end of the stream.
pub struct Received {
    pub bytes: SmallVec<[u8; 88]>,
    pub outline: Outline,
}

impl Received {
    #[inline]
    pub fn unparsed(bytes: &[u8]) -> Received {
        Received { bytes: SmallVec::from_slice(bytes), outline: Outline::default() }
    }
}

impl From<Token> for ToThread {
    fn from(token: Token) -> Self {
        ToThread(token, Order::Look)
    }
}

impl From<Token> for ToNode {
    fn from(token: Token) -> Self {
        ToNode(token, News::Look)
    }
}
