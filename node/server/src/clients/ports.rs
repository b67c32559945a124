//! Listening sockets.

use std::io;
use std::net::{Shutdown, SocketAddr, TcpListener, ToSocketAddrs};

use anyhow::{Context, Result, ensure};
use slotwise_core::config::Config;
use slotwise_transport::net::{Listener, Port, Tls};
use socket2::{Domain, Socket, Type};

/// The node's TCP ports but that for gRPC.
pub struct Ports {
    pub for_clients: Vec<Listener>,
    pub for_http: Vec<Listener>,
    pub closer: Closer,
}

/// Frees the addresses as it is dropped, even while tasks still hold their listeners.
#[derive(Default)]
pub struct Closer(Vec<Socket>);

impl Drop for Closer {
    fn drop(&mut self) {
        self.0.iter().for_each(|socket| drop(socket.shutdown(Shutdown::Both)));
    }
}

impl Ports {
    pub fn open(config: &Config, tls: Option<&Tls>) -> Result<Ports> {
        let mut closer = Closer::default();
        let mut listen = |number, port, tls| {
            let bound = if number == 0 { Vec::new() } else { bind_all(config, number)? };
            let adopt = |tcp: TcpListener| {
                closer.0.push(tcp.try_clone()?.into());
                Ok(Listener::with(tcp.try_into()?, port, tls))
            };
            bound.into_iter().map(adopt).collect::<Result<Vec<_>>>()
        };
        let mut for_clients = listen(config.port, Port::Clients, None)?;
        for_clients.extend(listen(config.tls_port, Port::Clients, tls)?);
        ensure!(
            !for_clients.is_empty() || !config.unixsocket.is_empty(),
            "that leaves nothing to listen on; give a port and a bind address, or a unixsocket"
        );
        let for_http = listen(config.http_port, Port::Web, tls.filter(|_| config.tls_port > 0));
        Ok(Ports { for_clients, for_http: for_http.context("http-port")?, closer })
    }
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
pub fn bind_all(config: &Config, port: u16) -> Result<Vec<TcpListener>> {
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
    ensure!(
        !listeners.is_empty() || config.bind.is_empty(),
        "none of the addresses of 'bind' is on this machine"
    );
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
    Ok(socket.into())
}
