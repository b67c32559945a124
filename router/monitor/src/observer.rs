//! The tasks that keep an [`Overview`] up to date.

use std::cell::{Ref, RefCell};
use std::collections::{HashMap, VecDeque};
use std::io;
use std::rc::Rc;
use std::time::Duration;

use slotwise_topology::{Address, Identity, Node, NodeId, Topology};
use slotwise_transport::client::{Client, Dialer};
use slotwise_transport::control::node_client::NodeClient;
use slotwise_transport::control::weighing::Measure;
use slotwise_transport::control::{Weighing, channel};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::info::Info;
use crate::key_survey::KeySurvey;
use crate::overview::{Answer, NodeView, Overview, SlotLoad, Trouble};
use crate::reading::{CLIENT_NAME, Reading};
use crate::standing::CoordinatorStanding;
use crate::survey::{call, describe_coordinator, describe_node};

const CONTROL_INTERVAL: Duration = Duration::from_millis(250);
pub const PATIENCE: Duration = Duration::from_secs(2);
const ROSTER_INTERVAL: Duration = Duration::from_millis(50);
const CENSUS_INTERVAL: Duration = Duration::from_secs(10);

/// How often to ask, and how long to wait.
#[derive(Clone, Copy)]
pub struct Pace {
    pub pulse: Duration,
    pub pulses_per_reading: u32,
    pub readings_kept: usize,
    /// How long a process may take to say how it is.
    pub control_patience: Duration,
    /// Between two slices of a survey of keys.
    pub census_pause: Duration,
}

/// Its tasks run on this thread, and end when it is dropped.
pub struct Observer {
    overview: Rc<RefCell<Overview>>,
    tasks: JoinSet<()>,
}

#[derive(Clone)]
struct Context {
    overview: Rc<RefCell<Overview>>,
    pace: Pace,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Subject {
    Coordinator(Address),
    Node(NodeId, Address),
}

impl Observer {
    /// Either argument may be empty.
    pub fn of_cluster(coordinators: &[Address], topology: Topology, pace: Pace) -> Observer {
        Observer::start(Overview::new(coordinators, topology), pace)
    }

    /// Also asks these nodes for the topology, for as long as no coordinator has told it.
    pub(crate) fn with_seeds(mut self, seeds: &[Address]) -> Observer {
        for address in seeds {
            let (address, overview) = (address.clone(), Rc::clone(&self.overview));
            self.tasks.spawn_local(async move {
                while overview.borrow().topology.nodes.is_empty() {
                    let state = describe_node(&mut None, &address, PATIENCE).await;
                    state.iter().for_each(|state| overview.borrow_mut().learn(&state.topology));
                    sleep(CONTROL_INTERVAL).await;
                }
            });
        }
        self
    }

    pub fn of_standalone(address: Address, pace: Pace) -> Observer {
        let node =
            Node { identity: Identity { address, ..Identity::default() }, ..Node::default() };
        let topology = Topology { nodes: vec![node], ..Topology::default() };
        let overview = Overview { topology, is_standalone: true, ..Overview::default() };
        Observer::start(overview, pace)
    }

    pub(crate) fn start(overview: Overview, pace: Pace) -> Observer {
        let (overview, mut tasks) = (Rc::new(RefCell::new(overview)), JoinSet::new());
        tasks.spawn_local(Context { overview: Rc::clone(&overview), pace }.keep_roster());
        Observer { overview, tasks }
    }

    /// Not to be held across an await.
    pub fn overview(&self) -> Ref<'_, Overview> {
        self.overview.borrow()
    }
}

impl Context {
    async fn keep_roster(self) {
        let mut watched = HashMap::new();
        loop {
            let subjects = self.subjects();
            watched.retain(|subject, _| subjects.contains(subject));
            for subject in subjects {
                watched.entry(subject.clone()).or_insert_with(|| self.watch(subject));
            }
            sleep(ROSTER_INTERVAL).await;
        }
    }

    fn subjects(&self) -> Vec<Subject> {
        let Overview { topology, coordinators, nodes, .. } = &mut *self.overview.borrow_mut();
        nodes.retain(|&id, _| topology.node(id).is_some());
        let nodes = topology.nodes.iter().map(|it| Subject::Node(it.id(), it.address().clone()));
        nodes.chain(coordinators.iter().map(|it| Subject::Coordinator(it.0.clone()))).collect()
    }

    fn watch(&self, subject: Subject) -> JoinSet<()> {
        let mut tasks = JoinSet::new();
        match subject {
            Subject::Coordinator(address) => {
                tasks.spawn_local(self.clone().watch_coordinator(address));
            }
            Subject::Node(id, address) => {
                if !self.overview.borrow().is_standalone {
                    tasks.spawn_local(self.clone().watch_control(id, address.clone()));
                }
                tasks.spawn_local(self.clone().watch_engine(id, address.clone()));
                tasks.spawn_local(self.clone().weigh_slots(id, address.clone()));
                tasks.spawn_local(self.clone().count_keys(id, address));
            }
        }
        tasks
    }

    fn update<T>(&self, id: NodeId, change: impl FnOnce(&mut NodeView) -> T) -> T {
        change(self.overview.borrow_mut().nodes.entry(id).or_default())
    }

    async fn watch_coordinator(self, address: Address) {
        let mut link = None;
        loop {
            let state = describe_coordinator(&mut link, &address, self.pace.control_patience).await;
            self.overview.borrow_mut().note_coordinator(&address, state.as_ref());
            // The name may stand for another address by now.
            let is_foreign = |(at, standing): (&Address, _)| {
                *at == address && standing == CoordinatorStanding::Foreign
            };
            link = link.filter(|_| !self.overview.borrow().coordinators().any(is_foreign));
            sleep(CONTROL_INTERVAL).await;
        }
    }

    async fn watch_control(self, id: NodeId, address: Address) {
        let mut link = None;
        loop {
            let state = describe_node(&mut link, &address, self.pace.control_patience).await;
            self.overview.borrow_mut().note_node(id, state);
            link = link.filter(|_| self.update(id, |view| view.state.given().is_some()));
            sleep(CONTROL_INTERVAL).await;
        }
    }

    async fn connect(&self, id: NodeId, address: &Address) -> io::Result<Client> {
        let is_standalone = self.overview.borrow().is_standalone;
        let dialer = if is_standalone { Dialer::of_client() } else { Dialer::of_member() };
        let mut client = dialer.connect(&address.to_string()).await?;
        client.ask(&["CLIENT", "SETNAME", CLIENT_NAME]).await?;
        if !is_standalone {
            client.require_node(&id.to_string()).await?;
        }
        Ok(client)
    }

    async fn watch_engine(self, id: NodeId, address: Address) {
        loop {
            let Err(trouble) = self.read_engine(id, &address).await;
            self.update(id, |view| {
                (view.trouble, view.pulses, view.readings) =
                    (Some(trouble), VecDeque::new(), VecDeque::new());
            });
            sleep(self.pace.pulse).await;
        }
    }

    /// One connection's worth, which is also at most one run of the node.
    async fn read_engine(
        &self,
        id: NodeId,
        address: &Address,
    ) -> Result<std::convert::Infallible, Trouble> {
        let Pace { pulse, pulses_per_reading, readings_kept, .. } = self.pace;
        let window = pulse * pulses_per_reading * (readings_kept as u32 - 1);
        let (mut client, mut due) = (promptly(self.connect(id, address)).await?, 0);
        // Members sign in with the secret, and would never notice.
        let as_client = promptly(Dialer::of_client().connect(&address.to_string())).await;
        let is_refused = matches!(as_client, Err(Trouble::Failed(it)) if it.contains("WRONGPASS"));
        self.update(id, |view| view.refuses_password = is_refused);
        loop {
            let info = promptly(Info::fetch(&mut client)).await?;
            self.update(id, |view| {
                view.trouble = None;
                keep_last(&mut view.pulses, info.clone(), 2);
            });
            if due == 0 {
                let reading = promptly(Reading::take(&mut client, info, window)).await?;
                self.update(id, |view| keep_last(&mut view.readings, reading, readings_kept));
            }
            due = (due + 1) % pulses_per_reading;
            sleep(pulse).await;
        }
    }

    /// A primary times its slots only for as long as this asks it to.
    async fn weigh_slots(self, id: NodeId, address: Address) {
        let (mut link, mut earlier) = (None, None::<Vec<f64>>);
        let watch = self.pace.pulse * self.pace.pulses_per_reading / 2;
        loop {
            let weighing = Weighing {
                cluster_id: self.overview.borrow().topology.cluster_id,
                measure: Measure::Nanoseconds.into(),
                watch_ms: watch.as_millis() as u32,
            };
            let weigh = |link| async move { NodeClient::new(link).weigh(weighing).await.ok() };
            let is_primary = self.overview.borrow().is_primary(id)
                && self.update(id, |view| view.state != Answer::Missing);
            let weights = match is_primary {
                true => call(&mut link, || channel(&address), watch + PATIENCE, weigh).await,
                false => None,
            };
            let Some(weights) = weights else {
                earlier = None;
                self.update(id, |view| view.slot_load = Answer::Missing);
                sleep(CONTROL_INTERVAL).await;
                continue;
            };
            let micros = |&nanos: &u64| nanos as f64 / 1000.0 / watch.as_secs_f64();
            let load: Vec<_> = weights.get_ref().of_slots.iter().map(micros).collect();
            if let Some(earlier) = earlier.replace(load.clone()) {
                let both = earlier.into_iter().zip(load).map(|(a, b)| SlotLoad([a, b])).collect();
                self.update(id, |view| view.slot_load = Answer::Given(both));
            }
        }
    }

    async fn count_keys(self, id: NodeId, address: Address) {
        loop {
            // A replica has the same keys as its primary.
            let is_wanted =
                self.overview.borrow().is_standalone || self.overview.borrow().is_primary(id);
            let is_counted = is_wanted && self.take_census(id, &address).await.is_ok();
            if !is_counted {
                self.update(id, |view| view.key_survey = KeySurvey::default());
            }
            sleep(if is_counted { CENSUS_INTERVAL } else { CENSUS_INTERVAL / 10 }).await;
        }
    }

    async fn take_census(&self, id: NodeId, address: &Address) -> Result<(), Trouble> {
        let (mut client, mut key_survey) =
            (promptly(self.connect(id, address)).await?, KeySurvey::default());
        while !key_survey.is_complete {
            sleep(self.pace.census_pause).await;
            promptly(key_survey.advance(&mut client)).await?;
            self.update(id, |view| {
                if key_survey.is_complete || !view.key_survey.is_complete {
                    view.key_survey = key_survey.clone();
                }
            });
        }
        Ok(())
    }
}

fn keep_last<T>(kept: &mut VecDeque<T>, newest: T, most: usize) {
    kept.push_back(newest);
    kept.drain(..kept.len().saturating_sub(most));
}

async fn promptly<T>(exchange: impl Future<Output = io::Result<T>>) -> Result<T, Trouble> {
    let outcome = timeout(PATIENCE, exchange).await.map_err(|_| Trouble::Silent)?;
    outcome.map_err(|error| Trouble::Failed(error.to_string()))
}
