//! Bytes on their way from or to a socket.

use std::io;
use std::ops::Deref;
use std::pin::Pin;
use std::task::{Context, Poll};

use slotwise_transport::net::Socket;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

/// The most that one turn reads, so that other connections get theirs.
pub const READ_SIZE: usize = 64 << 10;
/// The most that one write offers.
pub const WRITE_SIZE: usize = 256 << 10;
/// A buffer that has grown beyond this is given up once it is empty.
const KEPT_CAPACITY: usize = 64 << 10;

/// A queue of bytes, which reads as those that are left.
#[derive(Default)]
pub struct Buffer {
    bytes: Vec<u8>,
    start: usize,
}

impl Deref for Buffer {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.bytes[self.start..]
    }
}

impl Buffer {
    #[inline]
    pub fn push(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
    }

    pub fn spare(&self) -> usize {
        self.bytes.capacity() - self.bytes.len()
    }

    pub fn consume(&mut self, len: usize) {
        self.start += len;
        // Moving the rest to the front only when it is the smaller part keeps the cost linear.
        if self.start >= self.len() {
            self.bytes.drain(..std::mem::take(&mut self.start));
            if self.bytes.capacity() > KEPT_CAPACITY.max(self.bytes.len() * 4) {
                self.bytes.shrink_to(self.bytes.len());
            }
        }
    }

    /// Appends `received`, shows everything to `take` and drops as much as that returns. What
    /// arrives at an empty buffer and is taken is never copied.
    #[inline]
    pub fn feed(&mut self, received: &[u8], take: impl FnOnce(&[u8]) -> usize) {
        if self.is_empty() {
            let taken = take(received);
            self.push(&received[taken..]);
        } else {
            self.push(received);
            let taken = take(self);
            self.consume(taken);
        }
    }

    /// Writes what the socket takes.
    pub fn write_to(&mut self, socket: &mut Socket, cx: &mut Context) -> io::Result<()> {
        while !self.is_empty() {
            match Pin::new(&mut *socket).poll_write(cx, &self[..self.len().min(WRITE_SIZE)])? {
                Poll::Ready(0) => return Err(io::ErrorKind::WriteZero.into()),
                Poll::Ready(written) => self.consume(written),
                Poll::Pending => break,
            }
        }
        Ok(())
    }
}

/// Reads once, and has the task woken when there is more. `None` at the end of the stream; nothing
/// if nothing has arrived.
pub fn read<'a>(socket: &mut Socket, scratch: &'a mut [u8], cx: &mut Context) -> Option<&'a [u8]> {
    let mut buffer = ReadBuf::new(scratch);
    let len = match Pin::new(&mut *socket).poll_read(cx, &mut buffer) {
        Poll::Pending => return Some(&[]),
        Poll::Ready(Ok(())) if !buffer.filled().is_empty() => buffer.filled().len(),
        Poll::Ready(_) => return None,
    };
    if socket.poll_read_ready(cx).is_ready() {
        cx.waker().wake_by_ref();
    }
    Some(&scratch[..len])
}
