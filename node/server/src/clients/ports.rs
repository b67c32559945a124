//! Listening sockets.

use std::io;
use std::net::{SocketAddr, ToSocketAddrs};

use anyhow::{Context, Result, ensure};
use slotwise_core::config::Config;
use slotwise_transport::net::{Listener, Port, Tls};
use socket2::{Domain, Socket, Type};
use tokio::net::TcpListener;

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
