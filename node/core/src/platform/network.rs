//! Connections that carry RESP.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4};
use std::task::{Context, Poll};
use std::time::Duration;

use super::runtime::Task;

/// What `CLIENT LIST` shows of a connection.
#[derive(Clone, Copy, Debug)]
pub struct Endpoints {
    pub peer: SocketAddr,
    pub local: SocketAddr,
    pub descriptor: i32,
}

impl Endpoints {
    /// Both ends of a connection by the Unix socket, which is as local as the loopback interface.
    pub const UNIX: SocketAddr = SocketAddr::V4(SocketAddrV4::new(Ipv4Addr::LOCALHOST, 0));
}

/// Where output goes once the node lets it leave.
pub trait Outlet {
    /// After `Pending`, the next call starts with the same bytes.
    fn poll_write(&self, cx: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>>;

    /// The same while the runtime is not turning; `WouldBlock` stands for `Pending`.
    fn write_now(&self, bytes: &[u8]) -> io::Result<usize>;

    /// The number of the I/O thread that has the socket. The node's own thread is 0.
    fn io_thread(&self) -> usize {
        0
    }

    /// From now on, what has been written survives the process.
    fn stop_buffering(&self) {}
}

/// A replica's connection to its primary.
pub trait Stream: Outlet {
    /// Appends to `buffer`, within its capacity. Zero is the end of the stream.
    fn poll_read(&self, cx: &mut Context, buffer: &mut Vec<u8>) -> Poll<io::Result<usize>>;

    /// Reads what has reached this machine, even if the runtime has yet to hear of it.
    fn read_now(&self, buffer: &mut [u8]) -> io::Result<usize>;

    fn endpoints(&self) -> Option<Endpoints>;
}

pub trait BlockingStream: Read + Write {}

impl<T: Read + Write> BlockingStream for T {}

/// Connections to other servers, by TLS if the node replicates by it.
pub trait Network {
    fn connect(&self, host: &str, port: u16) -> Task<io::Result<Box<dyn Stream>>>;

    /// For `MIGRATE`. `patience` bounds connecting, and each read and write.
    fn connect_blocking(
        &self,
        host: &str,
        port: u16,
        patience: Duration,
    ) -> io::Result<Box<dyn BlockingStream>>;
}
