//! Connections that behave as TCP's do: bytes keep their order, wait out a cut, and fill a window.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use slotwise_core::platform::{Endpoints, Outlet, Stream};

use crate::network::{Host, Network};
use crate::scheduler::Thread;

const CONNECT_PATIENCE: Duration = Duration::from_millis(300);
const WINDOWS: [usize; 3] = [4 << 10, 64 << 10, 1 << 20];

struct Listener {
    thread: Rc<Thread>,
    accept: Rc<dyn Fn(Socket)>,
}

/// Who listens where.
pub struct Ports {
    pub network: Rc<Network>,
    listeners: RefCell<BTreeMap<u16, Listener>>,
}

/// One direction of a connection.
struct Pipe {
    from: Host,
    to: Host,
    /// How often the sender's host had lost power when this began.
    power_cuts: u32,
    /// `None` is the end of the stream.
    travelling: VecDeque<Option<Vec<u8>>>,
    arrived: VecDeque<u8>,
    room: usize,
    has_ended: bool,
    is_unread: bool,
    reader: Option<Waker>,
    writer: Option<Waker>,
}

pub struct Socket {
    network: Rc<Network>,
    thread: Rc<Thread>,
    incoming: Rc<RefCell<Pipe>>,
    outgoing: Rc<RefCell<Pipe>>,
}

impl Ports {
    pub fn new(network: Rc<Network>) -> Rc<Ports> {
        Rc::new(Ports { network, listeners: RefCell::default() })
    }

    pub fn listen(&self, port: u16, thread: Rc<Thread>, accept: impl Fn(Socket) + 'static) {
        let former =
            self.listeners.borrow_mut().insert(port, Listener { thread, accept: Rc::new(accept) });
        drop(former);
    }

    /// Connections are refused from now on.
    pub fn close(&self, port: u16) {
        let thread = self.listeners.borrow()[&port].thread.clone();
        self.listen(port, thread, drop);
    }

    pub fn close_all(&self) {
        self.listeners.take();
    }

    pub async fn connect(&self, caller: &Rc<Thread>, port: u16) -> io::Result<Socket> {
        let (network, scheduler) = (&self.network, &self.network.scheduler);
        let callee = self.listeners.borrow().get(&port).map(|it| it.thread.host);
        let (from, to) = (caller.host, callee.ok_or(ErrorKind::ConnectionRefused)?);
        scheduler.sleep(network.delay(from, to)).await;
        if !network.is_open(from, to) || !network.is_open(to, from) {
            scheduler.sleep(CONNECT_PATIENCE).await;
            return Err(ErrorKind::TimedOut.into());
        }
        let Listener { thread, accept } = &self.listeners.borrow()[&port];
        if thread.is_dead() {
            return Err(ErrorKind::ConnectionRefused.into());
        }
        let room =
            if [from, to].contains(&Host::Bench) { usize::MAX } else { scheduler.pick(&WINDOWS) };
        let [there, back] = [(from, to), (to, from)].map(|(from, to)| {
            let (travelling, arrived, has_ended, is_unread, reader, writer) = Default::default();
            let power_cuts = network.power_cuts(from);
            let pipe = Pipe {
                from,
                to,
                power_cuts,
                travelling,
                arrived,
                room,
                has_ended,
                is_unread,
                reader,
                writer,
            };
            Rc::new(RefCell::new(pipe))
        });
        let end = |thread: &Rc<Thread>, incoming, outgoing| Socket {
            network: network.clone(),
            thread: thread.clone(),
            incoming,
            outgoing,
        };
        accept(end(thread, there.clone(), back.clone()));
        Ok(end(caller, back, there))
    }
}

impl Socket {
    pub fn endpoints() -> Endpoints {
        let address = SocketAddr::from(([127, 0, 0, 1], 0));
        Endpoints { peer: address, local: address, descriptor: 0 }
    }

    /// If not, `waker` is woken when it is.
    pub fn is_readable(&self, waker: &Waker) -> bool {
        let pipe = &mut *self.incoming.borrow_mut();
        pipe.reader = Some(waker.clone());
        !pipe.arrived.is_empty() || pipe.has_ended
    }

    /// Appends at most `limit` bytes. Zero is the end of the stream.
    pub fn poll_take(
        &self,
        waker: Option<&Waker>,
        buffer: &mut Vec<u8>,
        limit: usize,
    ) -> Poll<usize> {
        let pipe = &mut *self.incoming.borrow_mut();
        if pipe.arrived.is_empty() && !pipe.has_ended {
            pipe.reader = waker.cloned().or(pipe.reader.take());
            return Poll::Pending;
        }
        let len = pipe.arrived.len().min(limit);
        buffer.extend_from_slice(&pipe.arrived.make_contiguous()[..len]);
        pipe.arrived.drain(..len);
        pipe.make_room(len);
        Poll::Ready(len)
    }

    fn dispatch(&self, segment: Option<Vec<u8>>) {
        let (network, shared) = (self.network.clone(), self.outgoing.clone());
        let mut pipe = self.outgoing.borrow_mut();
        pipe.travelling.push_back(segment);
        // Whichever timer comes first delivers the oldest segment.
        let delay = network.delay(pipe.from, pipe.to);
        self.network.scheduler.after(delay, move || deliver(network, shared));
    }
}

fn deliver(network: Rc<Network>, shared: Rc<RefCell<Pipe>>) {
    let mut pipe = shared.borrow_mut();
    if !network.is_open(pipe.from, pipe.to) {
        drop(pipe);
        return network.clone().when_a_way_opens(move || deliver(network, shared));
    }
    match pipe.travelling.pop_front().flatten() {
        None => pipe.has_ended = true,
        Some(bytes) if pipe.is_unread => pipe.make_room(bytes.len()),
        Some(_) if network.power_cuts(pipe.from) > pipe.power_cuts => {}
        Some(bytes) => pipe.arrived.extend(bytes),
    }
    pipe.reader.take().into_iter().for_each(Waker::wake);
}

impl Pipe {
    fn make_room(&mut self, len: usize) {
        self.room += len;
        self.writer.take().into_iter().for_each(Waker::wake);
    }
}

impl Outlet for Socket {
    fn poll_write(&self, cx: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        match self.write_now(bytes) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                self.outgoing.borrow_mut().writer = Some(cx.waker().clone());
                Poll::Pending
            }
            outcome => Poll::Ready(outcome),
        }
    }

    fn write_now(&self, bytes: &[u8]) -> io::Result<usize> {
        if self.thread.is_dead() || self.incoming.borrow().has_ended {
            return Err(ErrorKind::BrokenPipe.into());
        }
        let len = self.outgoing.borrow().room.min(bytes.len());
        if len == 0 && !bytes.is_empty() {
            return Err(ErrorKind::WouldBlock.into());
        }
        self.outgoing.borrow_mut().room -= len;
        self.dispatch(Some(bytes[..len].into()));
        Ok(len)
    }
}

impl Stream for Socket {
    fn poll_read(&self, cx: &mut Context, buffer: &mut Vec<u8>) -> Poll<io::Result<usize>> {
        let room = buffer.capacity() - buffer.len();
        self.poll_take(Some(cx.waker()), buffer, room).map(Ok)
    }

    fn read_now(&self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut taken = Vec::new();
        let Poll::Ready(len) = self.poll_take(None, &mut taken, buffer.len()) else {
            return Err(ErrorKind::WouldBlock.into());
        };
        buffer[..len].copy_from_slice(&taken);
        Ok(len)
    }

    fn endpoints(&self) -> Option<Endpoints> {
        Some(Socket::endpoints())
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        let mut incoming = self.incoming.borrow_mut();
        let unread = std::mem::take(&mut incoming.arrived).len();
        incoming.is_unread = true;
        incoming.make_room(unread);
        self.dispatch(None);
    }
}
