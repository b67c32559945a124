//! Listening sockets, and the decision to take a connection.

use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use slotwise_transport::net::{self, Listener, Port, Tls};
use socket2::{Domain, SockRef, Socket, TcpKeepalive, Type};
use tokio::net::{TcpListener, TcpStream};

use super::{Client, Closing, Kind, connection};
use crate::config::Config;
use crate::node::{Node, Shared};

const PROTECTED: &str = "DENIED This node is in protected mode: it has no password, so it serves \
    only its own machine. Start it with --requirepass, or with --protected-mode no on a network \
    that you trust.";

pub fn listen(config: &Config, tls: Option<&Tls>) -> Result<Vec<Listener>> {
    let mut listeners = Vec::new();
    for (port, tls) in
        [(config.port, None), (config.tls_port, tls)].into_iter().filter(|(port, _)| *port > 0)
    {
        let bound = bind_all(config, port)?.into_iter();
        listeners.extend(bound.map(|tcp| Listener::with(tcp, Port::Clients, tls)));
    }
    Ok(listeners)
}

pub fn listen_for_http(config: &Config, tls: Option<&Tls>) -> Result<Vec<Listener>> {
    let bound = match config.http_port {
        0 => Vec::new(),
        port => bind_all(config, port).context("http-port")?,
    };
    let tls = tls.filter(|_| config.tls_port > 0);
    Ok(bound.into_iter().map(|tcp| Listener::with(tcp, Port::Web, tls)).collect())
}

/// The host that an entry of `bind` stands for.
pub fn host_to_bind(entry: &str) -> &str {
    match entry.trim_start_matches('-') {
        "*" => "0.0.0.0",
        "::*" => "::",
        host => host,
    }
}

/// Binds every address of `bind`. One that starts with a dash may be missing from this machine.
fn bind_all(config: &Config, port: u16) -> Result<Vec<TcpListener>> {
    let mut listeners = Vec::new();
    for entry in &config.bind {
        let host = host_to_bind(entry);
        let address = (host, port)
            .to_socket_addrs()
            .and_then(|mut found| found.next().ok_or(io::ErrorKind::AddrNotAvailable.into()));
        match address.and_then(|address| bind(address, config.tcp_backlog)) {
            Err(error) if entry.starts_with('-') && error.kind() != io::ErrorKind::AddrInUse => {}
            outcome => listeners.push(outcome.with_context(|| {
                format!("cannot listen on {host}:{port}; choose another --port or --bind")
            })?),
        }
    }
    ensure!(!listeners.is_empty(), "none of the addresses of 'bind' is on this machine");
    Ok(listeners)
}

fn bind(address: SocketAddr, backlog: i32) -> io::Result<TcpListener> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    if address.is_ipv6() {
        socket.set_only_v6(true)?;
    }
    socket.set_reuse_address(true)?;
    socket.set_nonblocking(true)?;
    socket.bind(&address.into())?;
    socket.listen(backlog)?;
    TcpListener::from_std(socket.into())
}

pub async fn accept_clients(node: Shared, listener: Listener) {
    let listener = Rc::new(listener);
    node.borrow_mut().clients.listeners.push(listener.clone());
    loop {
        let (socket, _) = listener.accept().await;
        node.borrow_mut().add_connection(socket);
    }
}

impl Node {
    /// Starts serving a new connection, if only to say why it is refused.
    pub fn add_connection(&mut self, socket: net::Socket) {
        let Ok(addresses) = socket.tcp().and_then(|tcp| self.tune(tcp)) else { return };
        let mut client = Box::new(Client::new(self.clients.next_id(), Kind::Normal));
        (client.socket, client.addresses) = (Some(socket), Some(addresses));
        self.acl.sign_out(&mut client);
        let refusal = if self.clients.len() >= self.config.maxclients {
            Some("ERR max number of clients reached")
        } else {
            (self.config.protected_mode && client.authenticated && !client.is_local())
                .then_some(PROTECTED)
        };
        if let Some(refusal) = refusal {
            self.stats.connections_rejected += 1;
            client.reply.error(refusal);
            client.close(Closing::AfterReply);
        } else {
            self.stats.connections_received += 1;
        }
        tokio::task::spawn_local(connection::serve(self.shared(), client.id));
        self.clients.check_in(client);
    }

    fn tune(&self, socket: &TcpStream) -> io::Result<(SocketAddr, SocketAddr)> {
        if self.config.tcp_keepalive > 0 {
            let time = Duration::from_secs(self.config.tcp_keepalive);
            SockRef::from(socket).set_tcp_keepalive(&TcpKeepalive::new().with_time(time))?;
        }
        Ok((socket.peer_addr()?, socket.local_addr()?))
    }
}
