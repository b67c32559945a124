//! I/O threads, as the node's thread sees them. They get only replies that the core has let go, so
//! they cannot send one too early.

mod messages;
mod remote;
mod worker;

use std::cell::RefCell;
use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use slotwise_transport::net::Socket;
use tokio::runtime::{Builder, Handle};
use tokio::task::coop::unconstrained;

pub use messages::{News, Received, ToNode};
pub use remote::Remote;

use super::mailbox::{Mailbox, Token};
use messages::{Order, ToThread};
use worker::Lingering;

pub struct IoThread {
    number: usize,
    runtime: Handle,
    mailbox: Arc<Mailbox<ToThread>>,
    /// They are posted together, so that the thread is woken once for all.
    orders: RefCell<Vec<ToThread>>,
    lingering: Lingering,
}

impl IoThread {
    pub fn start(number: usize, node: Arc<Mailbox<ToNode>>) -> io::Result<IoThread> {
        let (mailbox, runtime) =
            (Arc::default(), Builder::new_current_thread().enable_all().build()?);
        let (handle, lingering) = (runtime.handle().clone(), Lingering::default());
        let work = worker::work(Arc::clone(&mailbox), node, lingering.clone());
        let thread = std::thread::Builder::new().name(format!("io-{number}"));
        thread.spawn(move || runtime.block_on(runtime.spawn(unconstrained(work))))?;
        Ok(IoThread { number, runtime: handle, mailbox, orders: RefCell::default(), lingering })
    }

    /// The sockets that it keeps open for the last replies of sessions that have ended.
    pub fn lingering(&self) -> usize {
        self.lingering.load(Ordering::Relaxed)
    }

    /// Has this thread watch the socket, instead of the present one.
    pub fn watch(&self, socket: &mut Socket) -> io::Result<()> {
        let _within = self.runtime.enter();
        socket.register_anew()
    }

    #[inline]
    fn order(&self, token: Token, order: Order) {
        self.orders.borrow_mut().push(ToThread(token, order));
    }

    pub fn post_orders(&self) {
        self.mailbox.post_all(&mut self.orders.borrow_mut());
    }
}
