//! Clients' connections: the sockets behind the core's sessions.

mod connection;
mod ports;

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use slotwise_core::platform::Stream;
use slotwise_core::{Handle, Node, SessionId};
use slotwise_transport::net::descriptors::Refusals;
use slotwise_transport::net::{Listener, Socket};
use tokio::task::spawn_local;

pub use ports::{host_to_bind, listen, listen_for_http};

use crate::platform::SharedSocket;
use connection::Connection;

pub struct Clients {
    listeners: Vec<Listener>,
    node: OnceCell<Handle>,
    refusals: Refusals,
    sockets: RefCell<BTreeMap<SessionId, Rc<SharedSocket>>>,
    /// Every connection reads into this, so an idle one needs no buffer of its own.
    read_buffer: Rc<RefCell<Vec<u8>>>,
}

impl Clients {
    pub fn new(listeners: Vec<Listener>) -> Rc<Clients> {
        Rc::new(Clients {
            listeners,
            node: OnceCell::new(),
            refusals: Refusals::default(),
            sockets: RefCell::default(),
            read_buffer: Rc::default(),
        })
    }

    /// Takes connections for `node` from now on.
    pub fn serve(self: &Rc<Self>, node: &Handle) {
        self.node.get_or_init(|| node.clone());
        for index in 0..self.listeners.len() {
            let (clients, node) = (self.clone(), node.clone());
            spawn_local(async move {
                loop {
                    let (socket, _) = clients.listeners[index].accept().await;
                    node.with(|node| clients.add(node, socket));
                }
            });
        }
    }

    fn add(self: &Rc<Self>, node: &mut Node, socket: Socket) {
        // This fails only on a dead connection, which its first read reports.
        socket.keep_alive(node.config().tcp_keepalive).ok();
        let socket = Rc::new(SharedSocket::new(socket));
        let Some((endpoints, handle)) = socket.endpoints().zip(self.node.get()) else { return };
        let id = match node.connect(endpoints, socket.clone()) {
            Ok(id) => id,
            Err(error) => {
                let socket = Rc::into_inner(socket).map(SharedSocket::into_inner);
                return socket.into_iter().for_each(|socket| self.refusals.refuse(socket, error));
            }
        };
        self.sockets.borrow_mut().insert(id, socket.clone());
        let (clients, connection) =
            (self.clone(), Connection::new(handle.clone(), id, socket, self.read_buffer.clone()));
        spawn_local(async move {
            connection.serve().await;
            clients.sockets.borrow_mut().remove(&id);
        });
    }

    /// Accepts whoever is waiting, and gives each idle client one turn, while a busy script keeps
    /// the runtime from turning. Tokio's view of the sockets is stale then.
    pub fn serve_directly(self: &Rc<Self>, node: &mut Node) {
        for listener in &self.listeners {
            let waiting = std::iter::from_fn(|| listener.accept_now().ok());
            waiting.take(64).for_each(|socket| self.add(node, socket));
        }
        let mut buffer = [0; 4096];
        for (&id, socket) in &*self.sockets.borrow() {
            // A failed or closed socket is left for the connection's own task to find.
            let read =
                if node.takes_input(id) { socket.read_now(&mut buffer).unwrap_or(0) } else { 0 };
            node.take_direct_turn(id, &buffer[..read]);
        }
    }
}
