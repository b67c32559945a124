//! The way between a session and its socket, which is on this thread or on an I/O thread.

use std::cell::{Ref, RefCell};
use std::io::{self, ErrorKind};
use std::pin::Pin;
use std::task::{Context, Poll};

use slotwise_core::platform::Outlet;
use slotwise_transport::net::Socket;
use tokio::io::AsyncWrite;

use super::io_thread::{News, Received, Remote};
use super::reading::read;

/// More than this is likely a pipeline, whose keys are prefetched together anyway.
const FEW_BYTES: usize = 256;

#[derive(Default)]
pub struct Line {
    end: RefCell<End>,
    /// What has been read, until the session wants it.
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
    pub fn is_here(&self) -> bool {
        matches!(*self.end.borrow(), End::Here(_))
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

    /// Reads up to `size` bytes from a socket that is here. It keeps them if they are few, and
    /// otherwise gives them.
    #[inline]
    pub fn fetch<'a>(
        &self,
        cx: &mut Context,
        buffer: &'a mut Vec<u8>,
        size: usize,
    ) -> Option<&'a [u8]> {
        let (end, received) = (&mut *self.end.borrow_mut(), &mut *self.received.borrow_mut());
        let (End::Here(socket), None) = (end, &received) else { return None };
        let bytes = read(socket, cx, buffer, size)?;
        if bytes.len() > FEW_BYTES {
            return Some(bytes);
        }
        *received = Some(Received::unparsed(bytes));
        None
    }

    #[inline]
    pub fn received(&self) -> Option<Ref<'_, Received>> {
        Ref::filter_map(self.received.borrow(), Option::as_ref).ok()
    }

    #[inline]
    pub fn take_received(&self) -> Option<Received> {
        self.received.take()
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

    /// Reads while the runtime is not turning.
    pub fn read_now(&self) -> Option<Received> {
        const SIZE: usize = 4096;
        self.take_received().or_else(|| match &mut *self.end.borrow_mut() {
            End::Here(socket) => {
                let mut buffer = [0; SIZE];
                match socket.read_now(&mut buffer) {
                    Err(error) if error.kind() == ErrorKind::WouldBlock => None,
                    read => Some(Received::unparsed(&buffer[..read.unwrap_or(0)])),
                }
            }
            End::Away(remote) => {
                remote.ask_for_input(SIZE);
                None
            }
            End::Closed => None,
        })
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

    fn io_thread(&self) -> usize {
        if let End::Away(remote) = &*self.end.borrow() { remote.thread_number() } else { 0 }
    }

    fn stop_buffering(&self) {
        if let End::Away(remote) = &mut *self.end.borrow_mut() {
            remote.ask_for_socket();
        }
    }
}
