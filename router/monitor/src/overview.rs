//! All that is known about a cluster.

use std::collections::{BTreeMap, VecDeque};
use std::time::Instant;

use slotwise_topology::{Address, Event, Node, NodeId, Topology};
use slotwise_transport::control::{Companion, CoordinatorState, NodeState};

use crate::info::{Info, Span};
use crate::key_survey::KeySurvey;
use crate::reading::Reading;
use crate::standing::{CoordinatorStanding, CoordinatorView, Standing};

#[derive(Default)]
pub struct Overview {
    /// The newest that any process has shown. A standalone node has one of its own, with no shard.
    pub(crate) topology: Topology,
    pub(crate) is_standalone: bool,
    /// The coordinator in whose process this is gathered, if it is in one.
    pub(crate) host: Option<Address>,
    pub(crate) coordinators: Vec<(Address, Answer<CoordinatorView>)>,
    /// As the leader last saw them.
    pub(crate) spares: Vec<Address>,
    pub(crate) companions: Vec<Companion>,
    pub(crate) companions_heard: Option<Instant>,
    pub(crate) events: Vec<Event>,
    /// The revision that `events` go up to.
    pub(crate) events_revision: u64,
    pub(crate) nodes: BTreeMap<NodeId, NodeView>,
}

#[derive(Clone, Default, PartialEq)]
pub enum Answer<T> {
    #[default]
    Awaited,
    Missing,
    Given(T),
}

impl<T> Answer<T> {
    pub fn given(&self) -> Option<&T> {
        if let Answer::Given(value) = self { Some(value) } else { None }
    }
}

impl<T> From<Option<T>> for Answer<T> {
    fn from(answer: Option<T>) -> Self {
        answer.map_or(Answer::Missing, Answer::Given)
    }
}

/// Why a node's engine tells us nothing.
pub enum Trouble {
    Silent,
    Failed(String),
}

#[derive(Default)]
pub struct NodeView {
    /// From its control thread.
    pub state: Answer<NodeState>,
    pub trouble: Option<Trouble>,
    /// The one that this process has for clients' ports.
    pub refuses_password: bool,
    /// The last two reports of its present run, and some fuller ones; oldest first.
    pub pulses: VecDeque<Info>,
    pub readings: VecDeque<Reading>,
    pub key_survey: KeySurvey,
    pub slot_load: Answer<Vec<SlotLoad>>,
}

/// The microseconds of each second that a slot's commands took, in two periods running.
#[derive(Clone, Copy, PartialEq)]
pub struct SlotLoad(pub [f64; 2]);

impl SlotLoad {
    pub fn mean(self) -> f64 {
        f64::midpoint(self.0[0], self.0[1])
    }

    /// Leaves out the one command during which the host ran something else.
    pub fn steady(self) -> f64 {
        self.0[0].min(self.0[1])
    }
}

impl NodeView {
    pub fn pulse(&self) -> Option<Span<'_>> {
        Some(Span { earlier: self.pulses.front()?, now: self.pulses.get(1)? })
    }

    /// The oldest reading and the newest.
    pub fn window(&self) -> Option<(&Reading, &Reading)> {
        self.readings.front().zip(self.readings.back()).filter(|_| self.readings.len() > 1)
    }
}

impl Overview {
    pub(crate) fn new(coordinators: &[Address], topology: Topology) -> Overview {
        let mut overview = Overview { topology, ..Overview::default() };
        overview.set_coordinators(coordinators);
        overview
    }

    pub fn topology(&self) -> &Topology {
        &self.topology
    }

    pub fn spares(&self) -> &[Address] {
        &self.spares
    }

    pub fn is_standby(&self) -> bool {
        self.topology.option("standby").is_some_and(|it| it.eq_ignore_ascii_case("yes"))
    }

    /// The coordinator that gathers this, if it does not lead and no other process answers it.
    pub(crate) fn isolated_host(&self) -> Option<&Address> {
        let (host, nodes) = (self.host.as_ref()?, &self.topology.nodes);
        let is_silent = |node: &Node| self.standing(node) == Standing::Unreachable;
        let is_alone = self.coordinators().all(|(address, standing)| match address == host {
            true => standing != CoordinatorStanding::Leading,
            false => standing == CoordinatorStanding::Unreachable,
        });
        (is_alone && !nodes.is_empty() && nodes.iter().all(is_silent)).then_some(host)
    }

    /// Otherwise an empty topology only means that nobody has told us.
    pub(crate) fn knows_topology(&self) -> bool {
        !self.topology.nodes.is_empty()
            || self.coordinators().any(|(_, standing)| standing == CoordinatorStanding::Leading)
    }

    pub fn coordinators(&self) -> impl Iterator<Item = (&Address, CoordinatorStanding)> {
        use CoordinatorStanding::{Asking, CutOff, Following, Leading, Unreachable};
        let own_word = |view: &CoordinatorView| view.standing_in(self.topology.cluster_id);
        let mut views = self.coordinators.iter().filter_map(|(_, answer)| answer.given());
        let is_led = views.any(|view| own_word(view) == Leading);
        self.coordinators.iter().map(move |(address, answer)| match answer {
            Answer::Awaited => (address, Asking),
            Answer::Missing => (address, Unreachable),
            Answer::Given(view) if is_led && view.lacks_leader && own_word(view) == Following => {
                (address, CutOff)
            }
            Answer::Given(view) => (address, own_word(view)),
        })
    }

    pub fn state_of(&self, node: &Node) -> Option<&NodeState> {
        self.nodes.get(&node.id())?.state.given()
    }

    pub fn standing(&self, node: &Node) -> Standing {
        let known = self.topology.shard(node.shard).zip(self.nodes.get(&node.id()));
        known.map_or(Standing::Asking, |(shard, view)| Standing::of(shard, node, &view.state))
    }

    pub(crate) fn note_coordinator(&mut self, address: &Address, state: Option<&CoordinatorState>) {
        if let Some(CoordinatorState { topology, events, leading, spares, companions, .. }) = state
        {
            self.learn(topology);
            let is_ours = topology.cluster_id == self.topology.cluster_id;
            if is_ours && *leading {
                self.spares = spares.iter().map(|it| it.address.clone()).collect();
                (self.companions, self.companions_heard) =
                    (companions.clone(), Some(Instant::now()));
            }
            if is_ours && topology.revision > self.events_revision {
                (self.events, self.events_revision) = (events.clone(), topology.revision);
            }
        }
        if let Some((_, answer)) = self.coordinators.iter_mut().find(|it| it.0 == *address) {
            *answer = state.map(CoordinatorView::of).into();
        }
    }

    /// Another node at the same address is no answer, nor is this one in another cluster.
    pub(crate) fn note_node(&mut self, id: NodeId, state: Option<NodeState>) {
        let state = state.filter(|state| {
            let (ours, theirs) = (self.topology.cluster_id, state.topology.cluster_id);
            state.identity.process.node == id && (ours == theirs || ours == 0 || theirs == 0)
        });
        state.iter().for_each(|state| self.learn(&state.topology));
        self.nodes.entry(id).or_default().state = state.into();
    }

    pub(crate) fn views(&self) -> impl Iterator<Item = (&Node, &NodeView)> {
        self.topology.nodes.iter().filter_map(|node| Some((node, self.nodes.get(&node.id())?)))
    }

    pub(crate) fn learn(&mut self, topology: &Topology) {
        let known = &self.topology;
        let is_ours = [0, topology.cluster_id].contains(&known.cluster_id);
        let has_first_nodes = known.nodes.is_empty() && !topology.nodes.is_empty();
        if has_first_nodes || (is_ours && topology.revision > known.revision) {
            if !is_ours {
                self.events_revision = 0;
            }
            self.topology = topology.clone();
            if !topology.coordinators.is_empty() {
                self.set_coordinators(&topology.coordinator_addresses(&[]));
            }
        }
    }

    fn set_coordinators(&mut self, group: &[Address]) {
        if !self.coordinators.iter().map(|(address, _)| address).eq(group) {
            let answer = |address: &Address| {
                let known = self.coordinators.iter().find(|it| it.0 == *address);
                known.cloned().unwrap_or((address.clone(), Answer::Awaited))
            };
            self.coordinators = group.iter().map(answer).collect();
        }
    }

    pub(crate) fn is_primary(&self, id: NodeId) -> bool {
        self.topology.shards.iter().any(|shard| shard.primary.node == id)
    }

    /// Whether every process has had its say, or its chance.
    pub fn is_examined(&self) -> bool {
        let is_done = |view: &NodeView| {
            let is_read = view.window().is_some() && view.slot_load != Answer::Awaited;
            (self.is_standalone || view.state != Answer::Awaited)
                && (view.trouble.is_some() || is_read)
        };
        self.topology.nodes.iter().all(|node| self.nodes.get(&node.id()).is_some_and(is_done))
            && self.coordinators.iter().all(|(_, answer)| *answer != Answer::Awaited)
    }

    /// How many of the primaries' keys have been looked at, and how many they have.
    pub fn coverage(&self) -> (u64, u64) {
        let of_node = |view: &NodeView| {
            let info = view.pulses.back().filter(|info| self.is_standalone || info.is_primary())?;
            let KeySurvey { visited, is_complete, .. } = view.key_survey;
            let keys = info.keyspace("keys") as u64;
            Some((visited, if is_complete { visited } else { keys.max(visited) }))
        };
        self.nodes.values().filter_map(of_node).fold((0, 0), |a, b| (a.0 + b.0, a.1 + b.1))
    }

    pub fn node_count(&self) -> usize {
        self.topology.nodes.len()
    }
}
