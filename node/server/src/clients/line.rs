//! The way between a session and its socket, which is on this thread or on an I/O thread.

use std::cell::RefCell;
use std::io::{self, ErrorKind};
use std::pin::Pin;
use std::task::{Context, Poll};

use slotwise_core::Input;
use slotwise_core::platform::Outlet;
use slotwise_transport::net::Socket;
use tokio::io::AsyncWrite;

use super::io_thread::{News, Received, Remote};
use super::reading::read;

#[derive(Default)]
pub struct Line {
    end: RefCell<End>,
    /// What an I/O thread has read, until the session wants it.
    received: RefCell<Option<Received>>,
}

#[derive(Default)]
pub enum End {
    #[default]
    Closed,
    Here(Socket),
    Away(Remote),
}

impl Line {
    pub fn open(&self, end: End) {
        self.end.replace(end);
    }

    pub fn close(&self) {
        if let End::Away(remote) = self.end.take() {
            remote.close();
        }
    }

    #[inline]
    pub fn hear(&self, news: News) {
        let end = &mut *self.end.borrow_mut();
        let End::Away(remote) = end else { return };
        match news {
            News::Look => {}
            News::Received(received) => {
                remote.note_input();
                self.received.replace(Some(received));
            }
            News::Confirmed => remote.note_confirmation(),
            News::Returned(socket) => *end = End::Here(*socket),
        }
    }

    /// Gives `run` up to about `size` bytes, if any have come.
    #[inline]
    pub fn with_input<T>(
        &self,
        cx: &mut Context,
        (buffer, size): (&mut Vec<u8>, usize),
        run: impl FnOnce(Input) -> T,
    ) -> Option<T> {
        let received = self.received.borrow_mut().take_if(|_| size > 0);
        let (bytes, outlined) = match (&received, &mut *self.end.borrow_mut()) {
            (Some(received), _) => (&received.bytes[..], received.outline.requests()),
            (None, End::Here(socket)) => (read(socket, cx, buffer, size)?, Default::default()),
            (None, _) => return None,
        };
        Some(run(if bytes.is_empty() { Input::Ended } else { Input::Bytes(bytes, outlined) }))
    }

    /// If not, the waker is woken or news comes when there is some, of up to `size` bytes.
    #[inline]
    pub fn has_input(&self, cx: &mut Context, size: usize) -> bool {
        match &mut *self.end.borrow_mut() {
            _ if self.received.borrow().is_some() => return true,
            End::Here(socket) => return socket.poll_read_ready(cx).is_ready(),
            End::Away(remote) => remote.ask_for_input(size),
            End::Closed => {}
        }
        false
    }

    /// Reads while the runtime is not turning. An end or a failure is left for a later read to find.
    pub fn read_now(&self) -> Vec<u8> {
        const SIZE: usize = 4096;
        let received = self.received.borrow_mut().take_if(|it| !it.bytes.is_empty());
        match (received, &mut *self.end.borrow_mut()) {
            (Some(received), _) => return received.bytes.into_vec(),
            (None, End::Here(socket)) => {
                let mut buffer = [0; SIZE];
                let len = socket.read_now(&mut buffer).unwrap_or(0);
                return buffer[..len].to_vec();
            }
            (None, End::Away(remote)) if self.received.borrow().is_none() => {
                remote.ask_for_input(SIZE)
            }
            (None, _) => {}
        }
        Vec::new()
    }
}

impl Outlet for Line {
    fn poll_write(&self, cx: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        match &mut *self.end.borrow_mut() {
            End::Here(socket) => Pin::new(socket).poll_write(cx, bytes),
            End::Away(remote) => match remote.write(bytes) {
                0 => Poll::Pending,
                taken => Poll::Ready(Ok(taken)),
            },
            End::Closed => Poll::Ready(Err(ErrorKind::NotConnected.into())),
        }
    }

    fn write_now(&self, bytes: &[u8]) -> io::Result<usize> {
        match &mut *self.end.borrow_mut() {
            End::Here(socket) => socket.write_now(bytes),
            End::Away(remote) => Ok(remote.write(bytes)),
            End::Closed => Err(ErrorKind::NotConnected.into()),
        }
    }

    fn stop_buffering(&self) {
        if let End::Away(remote) = &mut *self.end.borrow_mut() {
            remote.ask_for_socket();
        }
    }
}
