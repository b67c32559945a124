//! What lies between the hosts. The control plane's messages may be delayed, overtaken, repeated,
//! lost or cut off. Sockets only wait.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Duration;

use crate::scheduler::Scheduler;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Host {
    Coordinator(usize),
    Node(usize),
    Clients,
    /// Holds the model and the simulator's own tools. It reaches everything at once.
    Bench,
}

/// Each is a share of all messages.
#[derive(Clone, Copy, Default)]
pub struct Weather {
    pub loss: f64,
    /// These take very long.
    pub congestion: f64,
}

pub struct Network {
    pub scheduler: Rc<Scheduler>,
    pub weather: Cell<Weather>,
    /// The share of requests that arrive once more, much later.
    pub echoes: Cell<f64>,
    /// The time that every message takes, so that none overtakes another.
    pub fixed_delay: Cell<Option<Duration>>,
    /// Directions in which nothing gets through.
    cuts: RefCell<BTreeSet<(Host, Host)>>,
    /// Calls to these time out instead of being refused.
    unplugged: RefCell<BTreeSet<Host>>,
    power_cuts: RefCell<BTreeMap<Host, u32>>,
    /// What to try again when a way may have opened.
    held: RefCell<Vec<Box<dyn FnOnce()>>>,
}

impl Network {
    pub fn new(scheduler: Rc<Scheduler>) -> Rc<Network> {
        let (weather, echoes, fixed_delay, cuts, unplugged, power_cuts, held) = Default::default();
        Rc::new(Network {
            scheduler,
            weather,
            echoes,
            fixed_delay,
            cuts,
            unplugged,
            power_cuts,
            held,
        })
    }

    pub fn is_open(&self, from: Host, to: Host) -> bool {
        let unplugged = self.unplugged.borrow();
        !self.cuts.borrow().contains(&(from, to))
            && !unplugged.contains(&from)
            && !unplugged.contains(&to)
    }

    pub fn cut(&self, ways: impl IntoIterator<Item = (Host, Host)>) {
        self.cuts.borrow_mut().extend(ways);
    }

    pub fn heal(&self) {
        self.cuts.take();
        self.weather.take();
        self.release();
    }

    pub fn unplug(&self, host: Host) {
        self.unplugged.borrow_mut().insert(host);
        *self.power_cuts.borrow_mut().entry(host).or_default() += 1;
    }

    pub fn plug_in(&self, host: Host) {
        if self.unplugged.borrow_mut().remove(&host) {
            self.release();
        }
    }

    pub fn power_cuts(&self, host: Host) -> u32 {
        self.power_cuts.borrow().get(&host).copied().unwrap_or(0)
    }

    pub fn when_a_way_opens(&self, retry: impl FnOnce() + 'static) {
        self.held.borrow_mut().push(Box::new(retry));
    }

    pub fn release(&self) {
        for retry in self.held.take() {
            self.scheduler.after(self.scheduler.up_to(20), retry);
        }
    }

    pub fn delay(&self, from: Host, to: Host) -> Duration {
        if [from, to].contains(&Host::Bench) {
            return Duration::ZERO;
        }
        let longest = if self.scheduler.chance(self.weather.get().congestion) { 1000 } else { 2 };
        self.fixed_delay.get().unwrap_or_else(|| self.scheduler.up_to(longest))
    }

    pub fn send(&self, from: Host, to: Host, arrive: impl FnOnce() + 'static) {
        let is_lost = from != Host::Bench && self.scheduler.chance(self.weather.get().loss);
        if self.is_open(from, to) && !is_lost {
            self.scheduler.after(self.delay(from, to), arrive);
        }
    }

    /// What a connection still held when its sender gave up on it can arrive after all that was
    /// sent on the next.
    pub fn echo(&self, from: Host, to: Host, arrive: impl FnOnce() + 'static) {
        if self.is_open(from, to) && self.scheduler.chance(self.echoes.get()) {
            self.scheduler.after(self.scheduler.up_to(4000), arrive);
        }
    }
}
