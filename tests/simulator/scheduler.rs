//! The clock, the dice and the tasks of all simulated processes, which take turns on one real thread.

use std::cell::{Cell, RefCell, RefMut};
use std::collections::{BTreeMap, VecDeque};
use std::pin::Pin;
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use fastrand::Rng;
use slotmap::{DefaultKey, SlotMap};
use slotwise_collections::slab;
use slotwise_core::platform::Task;

use crate::diary;
use crate::network::Host;

/// Since the simulation began.
pub type Time = Duration;

/// The wall clock at that moment, on every host.
const START: Duration = Duration::from_secs(1_800_000_000);
/// So many turns without a timer mean that tasks wake each other for ever.
const MOST_TURNS_AT_ONCE: u32 = 1_000_000;

/// A thread of a simulated process.
pub struct Thread {
    pub host: Host,
    pub paused_until: Cell<Time>,
    is_dead: Cell<bool>,
    /// What its turns have added to the slab, which all threads share here.
    memory: Cell<isize>,
}

struct Entry {
    /// `None` while it runs.
    task: Option<Task>,
    thread: Rc<Thread>,
    signal: Arc<Signal>,
}

struct Signal {
    key: DefaultKey,
    is_queued: AtomicBool,
    ready: Arc<Mutex<VecDeque<DefaultKey>>>,
}

enum Timer {
    Wake(Waker),
    Call(Box<dyn FnOnce()>),
}

#[derive(Default)]
pub struct Scheduler {
    now: Cell<Time>,
    random: RefCell<Rng>,
    tasks: RefCell<SlotMap<DefaultKey, Entry>>,
    ready: Arc<Mutex<VecDeque<DefaultKey>>>,
    timers: RefCell<BTreeMap<(Time, u64), Timer>>,
    timers_set: Cell<u64>,
    /// The slab's count when the running turn began.
    memory_mark: Cell<usize>,
    outcome: RefCell<Option<Result<(), String>>>,
}

impl Thread {
    pub fn on(host: Host) -> Rc<Thread> {
        let (paused_until, is_dead, memory) = Default::default();
        Rc::new(Thread { host, paused_until, is_dead, memory })
    }

    pub fn is_dead(&self) -> bool {
        self.is_dead.get()
    }

    /// Nothing that it still does has an effect. [`Scheduler::kill`] then drops its tasks.
    pub fn fence(&self) {
        self.is_dead.set(true);
    }
}

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        if !self.is_queued.swap(true, Ordering::Relaxed) {
            self.ready.lock().unwrap().push_back(self.key);
        }
    }
}

impl Scheduler {
    pub fn new(seed: u64) -> Rc<Scheduler> {
        Rc::new(Scheduler { random: Rng::with_seed(seed).into(), ..Scheduler::default() })
    }

    pub fn now(&self) -> Time {
        self.now.get()
    }

    pub fn unix_time(&self) -> Duration {
        START + self.now()
    }

    /// Time passes within a turn, for everyone.
    pub fn spend(&self, duration: Duration) {
        self.now.set(self.now() + duration);
    }

    pub fn random(&self) -> RefMut<'_, Rng> {
        self.random.borrow_mut()
    }

    pub fn chance(&self, probability: f64) -> bool {
        probability > 0.0 && self.random().f64() < probability
    }

    pub fn below(&self, count: usize) -> usize {
        self.random().usize(..count)
    }

    pub fn pick<T: Clone>(&self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }

    pub fn up_to_micros(&self, microseconds: u64) -> Duration {
        Duration::from_micros(self.random().u64(1..=microseconds))
    }

    pub fn up_to(&self, milliseconds: u64) -> Duration {
        self.up_to_micros(milliseconds * 1000)
    }

    pub fn after(&self, delay: Duration, call: impl FnOnce() + 'static) {
        self.set_timer(self.now() + delay, Timer::Call(Box::new(call)));
    }

    pub fn sleep(self: &Rc<Self>, duration: Duration) -> Sleep {
        Sleep { scheduler: self.clone(), until: self.now().saturating_add(duration), timer: None }
    }

    pub fn spawn(&self, thread: &Rc<Thread>, task: impl Future<Output = ()> + 'static) {
        self.spawn_boxed(thread, Box::pin(task));
    }

    pub fn spawn_boxed(&self, thread: &Rc<Thread>, task: Task) {
        if thread.is_dead() {
            return;
        }
        self.tasks.borrow_mut().insert_with_key(|key| {
            let signal =
                Arc::new(Signal { key, is_queued: false.into(), ready: self.ready.clone() });
            signal.wake_by_ref();
            Entry { task: Some(task), thread: thread.clone(), signal }
        });
    }

    pub fn task_count(&self, thread: &Rc<Thread>) -> usize {
        self.tasks.borrow().values().filter(|entry| Rc::ptr_eq(&entry.thread, thread)).count()
    }

    pub fn kill(&self, thread: &Rc<Thread>) {
        thread.fence();
        self.drop_tasks(|owner| Rc::ptr_eq(owner, thread));
    }

    /// Runs `turn` on behalf of `thread`.
    pub fn enter<T>(&self, thread: &Thread, turn: impl FnOnce() -> T) -> T {
        diary::turn_to(self.now(), thread.host);
        self.memory_mark.set(slab::used_bytes());
        let outcome = turn();
        thread.memory.set(self.memory_of(thread));
        self.memory_mark.set(slab::used_bytes());
        outcome
    }

    /// Of the thread that is running.
    pub fn memory_of(&self, thread: &Thread) -> isize {
        thread.memory.get() + slab::used_bytes() as isize - self.memory_mark.get() as isize
    }

    /// Ends [`Self::run`], unless it is ending already.
    pub fn finish(&self, outcome: Result<(), String>) {
        let stamped = outcome.map_err(|fault| format!("at {:.3?}: {fault}", self.now()));
        self.outcome.borrow_mut().get_or_insert(stamped);
    }

    /// Runs until someone calls [`Self::finish`], and then drops every task and timer.
    pub fn run(&self) -> Result<(), String> {
        let mut turns = 0;
        while self.outcome.borrow().is_none() {
            let ready = self.ready.lock().unwrap().pop_front();
            turns = if ready.is_some() { turns + 1 } else { 0 };
            match ready {
                Some(_) if turns > MOST_TURNS_AT_ONCE => self.finish(Err("a task spins".into())),
                Some(key) => self.poll(key),
                None => self.fire_timer(),
            }
        }
        self.tasks.borrow().values().for_each(|entry| entry.thread.fence());
        self.drop_tasks(|_| true);
        self.outcome.take().unwrap()
    }

    /// What is dropped may set timers, so this comes last.
    pub fn clear_timers(&self) {
        while !self.timers.take().is_empty() {}
    }

    fn poll(&self, key: DefaultKey) {
        let mut tasks = self.tasks.borrow_mut();
        let Some(Entry { task, thread, signal }) = tasks.get_mut(key) else { return };
        signal.is_queued.store(false, Ordering::Relaxed);
        let (waker, thread) = (Waker::from(signal.clone()), thread.clone());
        if self.now() < thread.paused_until.get() {
            self.set_timer(thread.paused_until.get(), Timer::Wake(waker));
            return;
        }
        let Some(mut task) = task.take_if(|_| !thread.is_dead()) else { return };
        drop(tasks);
        self.enter(&thread, || {
            let is_over = task.as_mut().poll(&mut Context::from_waker(&waker)).is_ready();
            let mut tasks = self.tasks.borrow_mut();
            match tasks.get_mut(key) {
                Some(entry) if !is_over => entry.task = Some(task),
                _ => drop((tasks.remove(key), tasks, task)),
            }
        });
    }

    fn fire_timer(&self) {
        let next = self.timers.borrow_mut().pop_first();
        let Some(((at, _), timer)) = next else { return self.finish(Err("all is still".into())) };
        self.now.set(self.now().max(at));
        match timer {
            Timer::Wake(waker) => waker.wake(),
            Timer::Call(call) => call(),
        }
    }

    fn set_timer(&self, at: Time, timer: Timer) -> (Time, u64) {
        self.timers_set.update(|count| count + 1);
        let key = (at, self.timers_set.get());
        self.timers.borrow_mut().insert(key, timer);
        key
    }

    fn drop_tasks(&self, is_doomed: impl Fn(&Rc<Thread>) -> bool) {
        let mut tasks = self.tasks.borrow_mut();
        let keys = Vec::from_iter(tasks.iter().filter(|it| is_doomed(&it.1.thread)).map(|it| it.0));
        let doomed = Vec::from_iter(keys.into_iter().map(|key| tasks.remove(key)));
        // Their destructors call back.
        drop((tasks, doomed));
    }
}

/// It yields at least once, and ends in its turn among the timers.
pub struct Sleep {
    scheduler: Rc<Scheduler>,
    until: Time,
    timer: Option<(Time, u64)>,
}

impl Future for Sleep {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<()> {
        let Some(key) = self.timer else {
            self.timer =
                Some(self.scheduler.set_timer(self.until, Timer::Wake(cx.waker().clone())));
            return Poll::Pending;
        };
        match self.scheduler.timers.borrow_mut().get_mut(&key) {
            Some(Timer::Wake(waker)) => waker.clone_from(cx.waker()),
            _ => return Poll::Ready(()),
        }
        Poll::Pending
    }
}

impl Drop for Sleep {
    fn drop(&mut self) {
        if let Some(key) = self.timer {
            self.scheduler.timers.borrow_mut().remove(&key);
        }
    }
}
