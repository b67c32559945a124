//! Partitions that `slotwise up` imposes on its processes, with no help from the kernel.
//!
//! Every connection between two members was opened by one of them, so it is enough that each holds
//! back the traffic of those that it opened. Accepted connections, and so clients, never come here.

use std::fmt;
use std::future::poll_fn;
use std::num::ParseIntError;
use std::str::FromStr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Waker, ready};

use socket2::SockRef;

/// More than a process has connections.
const MOST_WAITING: usize = 1 << 16;

/// Spares a process that has no partition the lock.
static IS_IMPOSED: AtomicBool = AtomicBool::new(false);
static STATE: Mutex<State> =
    Mutex::new(State { partition: Partition::NONE, waiting: Vec::new(), unclosed: Vec::new() });

/// The ports that this process is cut off from.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Partition {
    /// What it sends there is held back.
    pub outbound: Vec<u16>,
    /// What comes from there is held back.
    pub inbound: Vec<u16>,
}

struct State {
    partition: Partition,
    waiting: Vec<Waker>,
    /// Connections that this process is done with, but whose end must not reach their port yet.
    unclosed: Vec<(u16, socket2::Socket)>,
}

impl Partition {
    const NONE: Partition = Partition { outbound: Vec::new(), inbound: Vec::new() };

    /// Replaces the earlier one. What that held back goes on its way.
    pub fn impose(self) {
        let mut state = state();
        IS_IMPOSED.store(self != Partition::NONE, Ordering::Release);
        state.unclosed.retain(|(port, _)| self.outbound.contains(port));
        state.partition = self;
        let waiting = std::mem::take(&mut state.waiting);
        drop(state);
        waiting.into_iter().for_each(Waker::wake);
    }
}

/// One line, such as `7001,17001/7001,17001`.
impl fmt::Display for Partition {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let list = |ports: &[u16]| Vec::from_iter(ports.iter().map(u16::to_string)).join(",");
        write!(f, "{}/{}", list(&self.outbound), list(&self.inbound))
    }
}

impl FromStr for Partition {
    type Err = ParseIntError;

    fn from_str(line: &str) -> Result<Self, Self::Err> {
        let ports =
            |list: &str| list.split_terminator(',').map(str::parse).collect::<Result<_, _>>();
        let (outbound, inbound) = line.split_once('/').unwrap_or((line, ""));
        Ok(Partition { outbound: ports(outbound)?, inbound: ports(inbound)? })
    }
}

fn state() -> MutexGuard<'static, State> {
    STATE.lock().unwrap_or_else(PoisonError::into_inner)
}

#[inline]
fn state_if_imposed() -> Option<MutexGuard<'static, State>> {
    IS_IMPOSED.load(Ordering::Acquire).then(state)
}

#[inline]
fn poll_open(cx: &mut Context, is_cut: impl FnOnce(&Partition) -> bool) -> Poll<()> {
    let Some(mut state) = state_if_imposed().filter(|it| is_cut(&it.partition)) else {
        return Poll::Ready(());
    };
    state.wake_later(cx.waker());
    Poll::Pending
}

impl State {
    #[cold]
    fn wake_later(&mut self, waker: &Waker) {
        // Attempts that timed out leave their wakers behind. Those that still wait come again.
        if self.waiting.len() >= MOST_WAITING {
            self.waiting.drain(..MOST_WAITING / 2).for_each(Waker::wake);
        }
        if !self.waiting.iter().any(|other| other.will_wake(waker)) {
            self.waiting.push(waker.clone());
        }
    }
}

#[inline]
pub(super) fn poll_outbound(port: u16, cx: &mut Context) -> Poll<()> {
    poll_open(cx, |partition| partition.outbound.contains(&port))
}

#[inline]
pub(super) fn poll_inbound(port: u16, cx: &mut Context) -> Poll<()> {
    poll_open(cx, |partition| partition.inbound.contains(&port))
}

/// Returns once a handshake with `port` could complete, or be refused.
pub(crate) async fn await_both_ways(port: u16) {
    poll_fn(|cx| {
        ready!(poll_outbound(port, cx));
        poll_inbound(port, cx)
    })
    .await;
}

/// Keeps a connection that is being dropped open for as long as nothing may reach `port`.
pub(super) fn delay_close(port: u16, socket: SockRef) {
    if let Some(mut state) = state_if_imposed().filter(|it| it.partition.outbound.contains(&port)) {
        state.unclosed.extend(socket.try_clone().map(|socket| (port, socket)));
    }
}

#[test]
fn a_partition_survives_its_line() {
    for partition in [Partition::NONE, Partition { outbound: vec![], inbound: vec![1, 65535] }] {
        assert_eq!(partition.to_string().parse(), Ok(partition));
    }
    assert!("1,x/".parse::<Partition>().is_err());
}
