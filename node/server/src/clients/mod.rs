//! Clients' connections: the sockets behind the core's sessions. One task serves them all, in rounds.

mod certificate_login;
mod connection;
mod io_thread;
mod line;
mod mailbox;
mod ports;
mod reading;
mod round;
mod unix;

use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::time::Duration;

use slotmap::SlotMap;
use slotwise_core::{Handle, Next, Node};
use slotwise_transport::net::descriptors::Refusals;
use slotwise_transport::net::{Listener, Socket};
use tokio::task::coop::unconstrained;
use tokio::task::{AbortHandle, spawn_local};

pub use ports::{Closer, Ports, bind_all, host_to_bind};
pub use unix::UnixSocket;

use crate::platform::endpoints;
use certificate_login::CertificateLogin;
use connection::Connection;
use io_thread::{IoThread, Remote, ToNode};
use line::{End, Line};
use mailbox::{Bell, Mailbox, Token};
use round::Round;

pub struct Clients {
    /// Each belongs to the task that accepts from it.
    listeners: RefCell<Vec<Weak<Listener>>>,
    unix: Option<UnixSocket>,
    refusals: Refusals,
    connections: RefCell<SlotMap<Token, Rc<Connection>>>,
    mailbox: Arc<Mailbox<ToNode>>,
    /// Each is started when it is first needed.
    threads: RefCell<Vec<Rc<IoThread>>>,
    accepted: Cell<usize>,
}

impl Clients {
    pub fn new(unix: Option<UnixSocket>) -> Rc<Clients> {
        Rc::new(Clients {
            listeners: RefCell::default(),
            unix,
            refusals: Refusals::default(),
            connections: RefCell::default(),
            mailbox: Arc::default(),
            threads: RefCell::default(),
            accepted: 0.into(),
        })
    }

    /// Serves connections for `node` from now on.
    pub fn serve(self: &Rc<Self>, node: &Handle) {
        spawn_local(self.clone().accept_by_unix_socket(node.clone()));
        spawn_local(unconstrained(self.clone().serve_in_rounds(node.clone())));
    }

    /// Takes connections until the task is aborted.
    pub fn accept_from(self: &Rc<Self>, listener: Listener, node: &Handle) -> AbortHandle {
        let (clients, node, listener) = (self.clone(), node.clone(), Rc::new(listener));
        self.listeners.borrow_mut().retain(|listener| listener.strong_count() > 0);
        self.listeners.borrow_mut().push(Rc::downgrade(&listener));
        let task = spawn_local(async move {
            loop {
                let (socket, _) = listener.accept().await;
                node.with(|node| clients.add(node, socket));
            }
        });
        task.abort_handle()
    }

    async fn accept_by_unix_socket(self: Rc<Self>, node: Handle) {
        while let Some(unix) = &self.unix {
            match unix.accept().await {
                Ok(socket) => node.with(|node| self.add(node, socket)),
                Err(error) => {
                    tracing::warn!(%error, "cannot accept a connection");
                    // Usually the process is out of descriptors, and retrying at once would spin.
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            }
        }
    }

    fn add(&self, node: &mut Node, mut socket: Socket) {
        let lingering: usize = self.threads.borrow().iter().map(|it| it.lingering()).sum();
        if lingering > 0 && self.connections.borrow().len() + lingering >= node.config().maxclients
        {
            return self.refusals.refuse(socket, Refusals::TOO_MANY_CLIENTS);
        }
        // This fails only on a Unix socket, or on a dead connection, which its first read reports.
        socket.keep_alive(node.config().tcp_keepalive).ok();
        let login = CertificateLogin::expect(node.config(), &mut socket);
        let thread = self.next_thread(node.config().io_threads - 1, &mut socket);
        let (Some(endpoints), line) = (endpoints(&socket), Rc::<Line>::default()) else { return };
        let session = match node.connect(endpoints, line.clone()) {
            Ok(session) => session,
            Err(error) => return self.refusals.refuse(socket, error),
        };
        self.connections.borrow_mut().insert_with_key(|token| {
            line.open(match thread {
                Some(thread) => End::Away(Remote::new(thread, token, socket)),
                None => End::Here(socket),
            });
            let connection = Connection::new(session, line, Bell::new(&self.mailbox, token), login);
            connection.wake();
            Rc::new(connection)
        });
    }

    /// The one of `count` I/O threads whose turn it is, which then watches the socket.
    fn next_thread(&self, count: usize, socket: &mut Socket) -> Option<Rc<IoThread>> {
        let index = self.accepted.replace(self.accepted.get() + 1).checked_rem(count)?;
        let mut threads = self.threads.borrow_mut();
        let mut prepare = || {
            while threads.len() <= index {
                let thread = IoThread::start(threads.len() + 1, self.mailbox.clone())?;
                threads.push(Rc::new(thread));
            }
            threads[index].watch(socket).map(|()| threads[index].clone())
        };
        prepare().inspect_err(|error| tracing::warn!(%error, "a client gets no I/O thread")).ok()
    }

    async fn serve_in_rounds(self: Rc<Self>, node: Handle) {
        let (mut batch, mut due, mut round) = (Vec::new(), Vec::new(), Round::new(node));
        loop {
            self.mailbox.take(&mut batch).await;
            due.extend(batch.drain(..).filter_map(|message| self.deliver(message)));
            for connections in due.chunks(Round::LARGEST) {
                round.serve(connections, |token| drop(self.connections.borrow_mut().remove(token)));
                self.post_orders();
            }
            due.clear();
        }
    }

    #[inline]
    fn deliver(&self, ToNode(token, news): ToNode) -> Option<(Token, Rc<Connection>)> {
        let connection = self.connections.borrow().get(token)?.clone();
        connection.hear(news);
        Some((token, connection))
    }

    fn post_orders(&self) {
        self.threads.borrow().iter().for_each(|thread| thread.post_orders());
    }

    /// Accepts whoever is waiting, and gives each idle client one turn, while a busy script keeps
    /// the runtime from turning. Tokio's view of the sockets is stale then.
    pub fn serve_directly(&self, node: &mut Node) {
        for listener in self.listeners.borrow().iter().filter_map(Weak::upgrade) {
            let waiting = std::iter::from_fn(|| listener.accept_now().ok());
            waiting.take(64).for_each(|socket| self.add(node, socket));
        }
        let waiting = std::iter::from_fn(|| self.unix.as_ref()?.accept_now().ok());
        waiting.take(64).for_each(|socket| self.add(node, socket));
        // Whatever the news calls for beyond a direct turn is left to a later round.
        let addressees = self.mailbox.take_now().into_iter().filter_map(|it| self.deliver(it));
        addressees.for_each(|(_, connection)| connection.wake());
        self.connections.borrow_mut().retain(|_, it| it.take_direct_turn(node) != Next::Close);
        self.post_orders();
    }
}
