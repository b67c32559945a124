//! A real core on the simulated platform, with a task for each of its connections.

use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::rc::Rc;
use std::task::Poll;
use std::time::Duration;

use futures_util::future::ready;
use slotwise_core::config::{Config, Known};
use slotwise_core::platform::{
    BlockingStream, Control, CpuTime, HostMemory, Moment, Network, Platform, Runtime, Stream,
    System, Task,
};
use slotwise_core::{Handle, Input, Next, Replies, Setup};
use slotwise_wire::resp::Outline;
use tracing::level_filters::LevelFilter;

use crate::disk::{Drive, Files};
use crate::network::Host;
use crate::scheduler::{Scheduler, Thread};
use crate::socket::{Ports, Socket};

/// The longest that other tasks and the sockets take when a task lets them pass.
const LONGEST_PASS_MICROS: u64 = 500;

pub type Options = Vec<(&'static str, &'static str)>;

pub struct Launch {
    pub host: Host,
    pub port: u16,
    pub options: Options,
    pub files: Rc<Files>,
    pub control: Option<Rc<dyn Control>>,
    /// The most that a reading of the clock takes, and so how soon slices of work end.
    pub slowness: Duration,
    pub on_exit: Rc<dyn Fn()>,
}

#[derive(Clone)]
pub struct Server {
    pub thread: Rc<Thread>,
    pub core: Handle,
    port: u16,
}

struct Machine {
    scheduler: Rc<Scheduler>,
    ports: Rc<Ports>,
    thread: Rc<Thread>,
    slowness: Duration,
    on_exit: Rc<dyn Fn()>,
}

impl Server {
    pub fn start(ports: &Rc<Ports>, launch: Launch) -> Server {
        let Launch { host, port, options, files, control, slowness, on_exit } = launch;
        let (scheduler, thread) = (ports.network.scheduler.clone(), Thread::on(host));
        let mut config = Config::default();
        for (name, value) in options {
            config.set(Known::find(name).expect(name), value.as_bytes()).expect(name);
        }
        (config.port, config.cluster_enabled) = (port, control.is_some());
        let disk = Rc::new(Drive { files, scheduler: scheduler.clone(), thread: thread.clone() });
        let machine = Rc::new(Machine {
            scheduler: scheduler.clone(),
            ports: ports.clone(),
            thread: thread.clone(),
            slowness,
            on_exit,
        });
        let platform = Platform {
            runtime: machine.clone(),
            disk,
            network: machine.clone(),
            system: machine.clone(),
        };
        let setup = Setup { config, platform, control, secret: None, serve_directly: None };
        let core = scheduler.enter(&thread, || Handle::new(setup)).unwrap();

        let (loader, judge) = (core.clone(), scheduler.clone());
        scheduler.spawn(&thread, async move {
            if let Err(error) = loader.start().await {
                judge.finish(Err(format!("{host:?} cannot start: {error:#}")));
            }
        });
        let listener = core.clone();
        ports.listen(port, thread.clone(), move |socket| {
            scheduler.spawn(&machine.thread, serve(listener.clone(), machine.clone(), socket));
        });
        Server { thread, core, port }
    }

    pub fn kill(self, ports: &Ports) {
        ports.network.scheduler.kill(&self.thread);
        ports.close(self.port);
    }
}

async fn serve(core: Handle, machine: Rc<Machine>, socket: Socket) {
    let socket = Rc::new(socket);
    let id = core
        .with(|node| node.connect(Socket::endpoints(), socket.clone()))
        .expect("there is room for every client");
    let replies = if id.0.is_multiple_of(3) { Replies::InNextTurn } else { Replies::AtOnce };
    let (mut received, mut read_size, mut has_ended) = (Vec::new(), 0, false);
    loop {
        let next = poll_fn(|cx| {
            loop {
                received.clear();
                let may_read = read_size > 0 && !has_ended;
                let read =
                    may_read.then(|| socket.poll_take(Some(cx.waker()), &mut received, read_size));
                // Every other connection has its requests parsed ahead, as by an I/O thread.
                let outline = Outline::of(if id.0.is_multiple_of(2) { &received } else { &[] });
                let input = match read {
                    Some(Poll::Ready(0)) => Input::Ended,
                    Some(Poll::Ready(_)) => Input::Bytes(&received, outline.requests()),
                    _ => Input::Nothing,
                };
                has_ended |= matches!(input, Input::Ended);
                let turn = core.take_turn(id, cx.waker(), input, replies);
                read_size = turn.read_size;
                match turn.next {
                    Next::Wait if read_size > 0 && !has_ended && socket.is_readable(cx.waker()) => {
                    }
                    Next::Wait => return Poll::Pending,
                    next => return Poll::Ready(next),
                }
            }
        });
        match next.await {
            Next::Close => return,
            _ => machine.pass().await,
        }
    }
}

impl Runtime for Machine {
    fn now(&self) -> Moment {
        if !self.slowness.is_zero() {
            self.scheduler.spend(self.scheduler.up_to_micros(self.slowness.as_micros() as u64));
        }
        Moment(self.scheduler.now().as_nanos() as u64)
    }

    fn unix_time(&self) -> Duration {
        self.scheduler.unix_time()
    }

    fn spawn(&self, task: Task) {
        self.scheduler.spawn_boxed(&self.thread, task);
    }

    fn sleep(&self, duration: Duration) -> Task {
        Box::pin(self.scheduler.sleep(duration))
    }

    fn pass(&self) -> Task {
        self.sleep(self.scheduler.up_to_micros(LONGEST_PASS_MICROS))
    }

    fn stall(&self, duration: Duration) {
        self.scheduler.spend(duration);
    }

    fn drop_elsewhere(&self, _: Box<dyn Send>) -> Task {
        Box::pin(ready(()))
    }
}

impl Network for Machine {
    fn connect(&self, _: &str, port: u16) -> Task<io::Result<Box<dyn Stream>>> {
        let (ports, thread) = (self.ports.clone(), self.thread.clone());
        Box::pin(
            async move { Ok(Box::new(ports.connect(&thread, port).await?) as Box<dyn Stream>) },
        )
    }

    fn connect_blocking(
        &self,
        _: &str,
        _: u16,
        _: Duration,
    ) -> io::Result<Box<dyn BlockingStream>> {
        Err(ErrorKind::Unsupported.into())
    }
}

impl System for Machine {
    /// Only the slab can be told apart by node. It holds every key and all small values.
    fn used_memory(&self) -> usize {
        self.scheduler.memory_of(&self.thread).max(0) as usize
    }

    fn resident_memory(&self) -> usize {
        self.used_memory()
    }

    fn host_memory(&self) -> HostMemory {
        HostMemory::default()
    }

    fn cpu_time(&self) -> [Option<CpuTime>; 2] {
        [None; 2]
    }

    fn task_count(&self) -> usize {
        self.scheduler.task_count(&self.thread)
    }

    fn process_id(&self) -> u32 {
        1
    }

    fn executable(&self) -> PathBuf {
        PathBuf::new()
    }

    fn fill_randomly(&self, bytes: &mut [u8]) {
        self.scheduler.random().fill(bytes);
    }

    fn allow_clients(&self, _: usize, _: usize) -> Result<(), usize> {
        Ok(())
    }

    fn set_log_level(&self, _: Option<LevelFilter>) {}

    fn exit(&self) {
        self.thread.fence();
        let on_exit = self.on_exit.clone();
        self.scheduler.after(Duration::ZERO, move || on_exit());
    }
}
