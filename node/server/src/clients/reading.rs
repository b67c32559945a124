//! All connections of a thread read into one buffer, so an idle one needs none of its own.

use std::pin::Pin;
use std::task::Context;

use slotwise_transport::net::Socket;
use tokio::io::{AsyncRead, ReadBuf};

/// Up to `size` bytes, if any have come. Empty is the end of the stream, or its failure.
#[inline]
pub fn read<'a>(
    socket: &mut Socket,
    cx: &mut Context,
    buffer: &'a mut Vec<u8>,
    size: usize,
) -> Option<&'a [u8]> {
    if size == 0 {
        return None;
    }
    if buffer.len() < size {
        buffer.resize(size, 0);
    }
    let mut room = ReadBuf::new(&mut buffer[..size]);
    let len = Pin::new(socket).poll_read(cx, &mut room).is_ready().then(|| room.filled().len())?;
    Some(&buffer[..len])
}
