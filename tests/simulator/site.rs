//! Runs the real code that moves slots: its tasks get the model as their store, and the fake clock
//! and network for all that they wait for.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::future::poll_fn;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use slotwise_server::cluster::migration::{Durably, Site};
use slotwise_topology::{Change, Refusal, ShardId};
use slotwise_transport::control::{Errand, Time};
use tonic::Status;

use super::engine::Engine;

const CALL_TIMEOUT: Duration = Duration::from_secs(2);
const SLICE: Duration = Duration::from_micros(400);
const SYNC: Duration = Duration::from_millis(3);

pub type CallId = u32;
type Task = Pin<Box<dyn Future<Output = ()>>>;

/// The outcome of a call, and the revision that the caller must know before it goes on.
pub type Answer = (Result<Result<(), Refusal>, Status>, u64);

pub enum Output {
    Wake(Duration),
    Call(CallId, ShardId, Errand),
    Propose(CallId, Change),
    /// To a call from the node with that index. True if the topology goes with it.
    Reply(usize, CallId, Result<(), Status>, bool),
}

pub struct Inner {
    pub engine: RefCell<Engine>,
    pub now: Cell<Time>,
    pub outputs: RefCell<Vec<Output>>,
    pub answers: RefCell<BTreeMap<CallId, Answer>>,
    spawned: RefCell<Vec<Task>>,
}

#[derive(Clone)]
pub struct Simulated(pub Rc<Inner>);

#[derive(Default)]
pub struct Tasks(Vec<Task>);

impl Tasks {
    /// Every task looks again at what it waits for, until none has changed anything.
    pub fn run(&mut self, site: &Simulated) {
        loop {
            self.0.append(&mut site.0.spawned.borrow_mut());
            let mut context = Context::from_waker(Waker::noop());
            self.0.retain_mut(|task| task.as_mut().poll(&mut context).is_pending());
            let is_stirred = site.with(|engine| std::mem::take(&mut engine.is_stirred));
            if !is_stirred && site.0.spawned.borrow().is_empty() {
                return;
            }
        }
    }
}

impl Simulated {
    pub fn new(engine: Engine) -> Self {
        let (now, outputs, answers, spawned) = Default::default();
        Simulated(Rc::new(Inner { engine: RefCell::new(engine), now, outputs, answers, spawned }))
    }

    pub fn emit(&self, output: Output) {
        self.0.outputs.borrow_mut().push(output);
    }

    async fn ask(
        &self,
        request: impl FnOnce(CallId) -> Output,
    ) -> Result<Result<(), Refusal>, Status> {
        let (id, limit) = (self.with(|engine| engine.next_number()), self.now() + CALL_TIMEOUT);
        self.emit(request(id));
        let (outcome, revision) = poll_fn(|_| match self.0.answers.borrow_mut().remove(&id) {
            Some(answer) => Poll::Ready(answer),
            None if self.now() >= limit => Poll::Ready((Err(Status::unavailable("no answer")), 0)),
            None => Poll::Pending,
        })
        .await;
        wait(|| self.look(|view| view.topology.revision >= revision)).await;
        outcome
    }
}

async fn wait(mut condition: impl FnMut() -> bool) {
    poll_fn(|_| if condition() { Poll::Ready(()) } else { Poll::Pending }).await;
}

impl Site for Simulated {
    type Store = Engine;

    fn with<T>(&self, act: impl FnOnce(&mut Engine) -> T) -> T {
        act(&mut self.0.engine.borrow_mut())
    }

    fn now(&self) -> Time {
        self.0.now.get()
    }

    fn spawn(&self, task: impl Future<Output = ()> + 'static) {
        self.0.spawned.borrow_mut().push(Box::pin(task));
    }

    async fn sleep(&self, duration: Duration) {
        let end = self.now() + duration;
        self.emit(Output::Wake(duration));
        wait(|| self.now() >= end).await;
    }

    async fn pass(&self) {
        self.sleep(SLICE).await;
    }

    async fn changed(&self) {
        let mut has_waited = false;
        wait(|| std::mem::replace(&mut has_waited, true)).await;
    }

    async fn call(&self, shard: ShardId, errand: Errand) -> Result<(), Status> {
        self.ask(|id| Output::Call(id, shard, errand)).await.map(drop)
    }

    async fn propose(&self, change: Change) -> Result<Result<(), Refusal>, Status> {
        self.ask(|id| Output::Propose(id, change)).await
    }

    async fn persist(&self, _: Durably) -> Result<(), Status> {
        self.sleep(SYNC).await;
        Ok(())
    }
}
