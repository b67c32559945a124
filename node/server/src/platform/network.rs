//! Sockets that the core writes to.

use std::cell::RefCell;
use std::io;
use std::os::fd::AsRawFd;
use std::pin::{Pin, pin};
use std::task::{Context, Poll};
use std::time::Duration;

use slotwise_core::platform::{BlockingStream, Endpoints, Network, Outlet, Stream, Task};
use slotwise_transport::net::{self, Blocking, Socket};
use slotwise_transport::security;
use socket2::SockRef;
use tokio::io::{AsyncReadExt, AsyncWrite};

pub struct Tcp;

impl Network for Tcp {
    fn connect(&self, host: &str, port: u16) -> Task<io::Result<Box<dyn Stream>>> {
        let host = host.to_owned();
        Box::pin(async move {
            let socket = net::connect(&host, port).await?;
            Ok(Box::new(Link(RefCell::new(socket))) as _)
        })
    }

    fn connect_blocking(
        &self,
        host: &str,
        port: u16,
        patience: Duration,
    ) -> io::Result<Box<dyn BlockingStream>> {
        Ok(Box::new(Blocking::connect(host, port, security::current().tls.as_ref(), patience)?))
    }
}

/// A replica's connection to its primary.
struct Link(RefCell<Socket>);

impl Outlet for Link {
    fn poll_write(&self, cx: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut *self.0.borrow_mut()).poll_write(cx, bytes)
    }

    fn write_now(&self, bytes: &[u8]) -> io::Result<usize> {
        self.0.borrow_mut().write_now(bytes)
    }
}

impl Stream for Link {
    fn poll_read(&self, cx: &mut Context, buffer: &mut Vec<u8>) -> Poll<io::Result<usize>> {
        pin!(self.0.borrow_mut().read_buf(buffer)).poll(cx)
    }

    fn read_now(&self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.borrow_mut().read_now(buffer)
    }

    fn endpoints(&self) -> Option<Endpoints> {
        endpoints(&self.0.borrow())
    }
}

pub fn endpoints(socket: &Socket) -> Option<Endpoints> {
    let tcp = socket.tcp().ok()?;
    let (peer, local) = match SockRef::from(tcp).local_addr().ok()?.as_socket() {
        Some(local) => (tcp.peer_addr().ok()?, local),
        None => (Endpoints::UNIX, Endpoints::UNIX),
    };
    Some(Endpoints { peer, local, descriptor: tcp.as_raw_fd() })
}
