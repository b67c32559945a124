//! Sockets that the core writes to.

use std::cell::RefCell;
use std::io;
use std::os::fd::AsRawFd;
use std::pin::{Pin, pin};
use std::task::{Context, Poll};
use std::time::Duration;

use slotwise_core::platform::{BlockingStream, Endpoints, Network, Outlet, Stream, Task};
use slotwise_transport::net::{Blocking, Socket, Tls};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, ReadBuf};

pub struct Tcp(pub Option<Tls>);

impl Network for Tcp {
    fn connect(&self, host: &str, port: u16) -> Task<io::Result<Box<dyn Stream>>> {
        let (host, tls) = (host.to_owned(), self.0.clone());
        Box::pin(async move {
            let socket = Socket::connect(&host, port, tls.as_ref()).await?;
            Ok(Box::new(SharedSocket::new(socket)) as _)
        })
    }

    fn connect_blocking(
        &self,
        host: &str,
        port: u16,
        patience: Duration,
    ) -> io::Result<Box<dyn BlockingStream>> {
        Ok(Box::new(Blocking::connect(host, port, self.0.as_ref(), patience)?))
    }
}

/// One that is read by its own task, and written by whichever has output for it.
pub struct SharedSocket(RefCell<Socket>);

impl SharedSocket {
    pub fn new(socket: Socket) -> SharedSocket {
        SharedSocket(RefCell::new(socket))
    }

    pub fn into_inner(self) -> Socket {
        self.0.into_inner()
    }

    /// Zero is the end of the stream, or its failure.
    #[inline]
    pub fn poll_fill(&self, cx: &mut Context, buffer: &mut [u8]) -> Poll<usize> {
        let mut buffer = ReadBuf::new(buffer);
        Pin::new(&mut *self.0.borrow_mut())
            .poll_read(cx, &mut buffer)
            .map(|_| buffer.filled().len())
    }

    /// If not, the task is woken when it is.
    #[inline]
    pub fn is_readable(&self, cx: &mut Context) -> bool {
        self.0.borrow().poll_read_ready(cx).is_ready()
    }
}

impl Outlet for SharedSocket {
    fn poll_write(&self, cx: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut *self.0.borrow_mut()).poll_write(cx, bytes)
    }

    fn write_now(&self, bytes: &[u8]) -> io::Result<usize> {
        self.0.borrow_mut().write_now(bytes)
    }
}

impl Stream for SharedSocket {
    fn poll_read(&self, cx: &mut Context, buffer: &mut Vec<u8>) -> Poll<io::Result<usize>> {
        pin!(self.0.borrow_mut().read_buf(buffer)).poll(cx)
    }

    fn read_now(&self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.borrow_mut().read_now(buffer)
    }

    fn endpoints(&self) -> Option<Endpoints> {
        let socket = self.0.borrow();
        let tcp = socket.tcp().ok()?;
        Some(Endpoints {
            peer: tcp.peer_addr().ok()?,
            local: tcp.local_addr().ok()?,
            descriptor: tcp.as_raw_fd(),
        })
    }
}
