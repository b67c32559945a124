//! The node's end of a connection whose socket is on an I/O thread.

use std::rc::Rc;

use slotwise_transport::net::Socket;
use smallvec::SmallVec;

use super::IoThread;
use super::messages::Order;
use crate::clients::mailbox::Token;

/// The most output that the thread holds for one connection. The rest stays with the session, where
/// `client-output-buffer-limit` sees it.
const WINDOW: usize = 256 << 10;

pub struct Remote {
    thread: Rc<IoThread>,
    token: Token,
    is_reading: bool,
    /// The output that may not have been written yet.
    in_flight: usize,
    /// How much of that the thread has been asked to confirm.
    confirming: usize,
    is_returning: bool,
}

impl Remote {
    pub fn new(thread: Rc<IoThread>, token: Token, socket: Socket) -> Remote {
        thread.order(token, Order::Adopt(Box::new(socket)));
        Remote {
            thread,
            token,
            is_reading: false,
            in_flight: 0,
            confirming: 0,
            is_returning: false,
        }
    }

    pub fn thread_number(&self) -> usize {
        self.thread.number
    }

    #[inline]
    pub fn ask_for_input(&mut self, size: usize) {
        if !self.is_returning && !std::mem::replace(&mut self.is_reading, true) {
            self.thread.order(self.token, Order::Read(size));
        }
    }

    pub fn note_input(&mut self) {
        self.is_reading = false;
    }

    /// How many of the bytes it has taken. If not all, news will come once there is room.
    #[inline]
    pub fn write(&mut self, bytes: &[u8]) -> usize {
        let taken = if self.is_returning { 0 } else { bytes.len().min(WINDOW - self.in_flight) };
        if taken > 0 {
            self.thread.order(self.token, Order::Write(SmallVec::from_slice(&bytes[..taken])));
            self.in_flight += taken;
            self.ask_for_confirmation();
        }
        taken
    }

    #[inline]
    fn ask_for_confirmation(&mut self) {
        if self.confirming == 0 && self.in_flight >= WINDOW / 2 {
            self.confirming = self.in_flight;
            self.thread.order(self.token, Order::Confirm);
        }
    }

    pub fn note_confirmation(&mut self) {
        self.in_flight -= std::mem::take(&mut self.confirming);
        self.ask_for_confirmation();
    }

    pub fn ask_for_socket(&mut self) {
        self.is_returning = true;
        self.thread.order(self.token, Order::Return);
    }

    pub fn close(&self) {
        self.thread.order(self.token, Order::Close);
    }
}
