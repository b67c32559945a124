//! The simulated world as the mixed workload sees it.

use std::cell::Cell;
use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::rc::Rc;
use std::time::Duration;

use event_listener::Event;
use slotwise_core::platform::{Outlet, first_of};
use slotwise_wire::resp::{Frame, encode_command};
use slotwise_workload::{Command, Connection, Environment, Failover, Time};

use crate::network::Host;
use crate::scheduler::Thread;
use crate::socket::Socket;
use crate::world::World;

/// Beyond those of any cluster's nodes.
pub const MODEL_PORT: u16 = 10_000;

pub struct Clients {
    world: Rc<World>,
    thread: Rc<Thread>,
    busy_until: Cell<Duration>,
    rush: Event,
}

pub struct Caller {
    socket: Socket,
    received: Vec<u8>,
}

impl Clients {
    pub fn new(world: Rc<World>) -> Rc<Clients> {
        let (thread, busy_until, rush) = (Thread::on(Host::Clients), Cell::default(), Event::new());
        Rc::new(Clients { world, thread, busy_until, rush })
    }

    /// Commands cost time to simulate, so most are sent while something is going on.
    pub fn hurry_for(&self, duration: Duration) {
        self.busy_until.set(self.world.scheduler.now() + duration);
        self.rush.notify(usize::MAX);
    }
}

impl Environment for Clients {
    type Connection = Caller;

    async fn connect(&self, address: &str) -> io::Result<Caller> {
        let port = address.rsplit_once(':').and_then(|(_, port)| port.parse().ok());
        Caller::connect(&self.world, &self.thread, port.ok_or(ErrorKind::InvalidInput)?).await
    }

    async fn connect_to_model(&self) -> io::Result<Caller> {
        Caller::connect(&self.world, &self.thread, MODEL_PORT).await
    }

    fn now(&self) -> Time {
        self.world.scheduler.unix_time()
    }

    async fn sleep(&self, duration: Duration) {
        self.world.scheduler.sleep(duration).await;
    }

    async fn pace(&self) {
        let scheduler = &self.world.scheduler;
        if scheduler.now() > self.busy_until.get() {
            first_of(self.rush.listen(), self.sleep(scheduler.up_to(1500))).await;
        }
        self.sleep(scheduler.up_to(20)).await;
    }

    async fn failovers(&self) -> Vec<Failover> {
        self.world.promises.borrow().failovers.clone()
    }

    /// A shard may yet lose all its copies.
    fn safe_until(&self) -> Time {
        Time::ZERO
    }
}

impl Caller {
    pub async fn connect(world: &World, from: &Rc<Thread>, port: u16) -> io::Result<Caller> {
        Ok(Caller { socket: world.ports.connect(from, port).await?, received: Vec::new() })
    }

    async fn receive(&mut self) -> io::Result<Frame> {
        let Caller { socket, received } = self;
        loop {
            if let Some((frame, len)) = Frame::parse(received).expect("a node speaks RESP") {
                received.drain(..len);
                return Ok(frame);
            }
            if poll_fn(|cx| socket.poll_take(Some(cx.waker()), received, usize::MAX)).await == 0 {
                return Err(ErrorKind::UnexpectedEof.into());
            }
        }
    }
}

impl Connection for Caller {
    async fn exchange(&mut self, commands: &[Command]) -> io::Result<Vec<Frame>> {
        let (mut request, mut sent) = (Vec::new(), 0);
        commands.iter().for_each(|words| encode_command(&mut request, words));
        while sent < request.len() {
            sent += poll_fn(|cx| self.socket.poll_write(cx, &request[sent..])).await?;
        }
        let mut replies = Vec::with_capacity(commands.len());
        for _ in commands {
            replies.push(self.receive().await?);
        }
        Ok(replies)
    }
}
