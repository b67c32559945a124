//! Brings a cluster to its shape, one step at a time.
//!
//! Each step follows from the topology and the spare nodes, so a new leader carries on. None
//! discards the only copy of anything: a node goes when its shard has all its copies without it, or
//! has no slots.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use slotwise_topology::shares::{self, Transfer};
use slotwise_topology::{
    Change, ChangeKind, Identity, Join, Mode, Node, NodeId, Reassignment, Release, ReshardOrders,
    Shape, SlotRange, Slots, Step, Topology, placement,
};
use slotwise_transport::control::Time;
use slotwise_wire::slot::Slot;

use super::layout::{Layout, Lot, sort_by_need};

/// Released nodes come back as spares. All get the time to, so that the same ones are always chosen.
const SPARES_RETURN: Duration = Duration::from_secs(3);
/// After a move that was stopped, for lack of room or by an operator.
const MOVE_PAUSE: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Shaper {
    down_since: BTreeMap<NodeId, Time>,
    spares_are_back: Time,
    /// The shape for which we last ordered moves, and when we last saw any under way.
    moved: Option<(Shape, Time)>,
}

impl Shaper {
    /// The changes apply in order. A switchover among them may have to wait.
    pub fn plan(&mut self, now: Time, topology: &Topology, spares: &[&Identity]) -> Vec<Change> {
        let Some(shape) = topology.maintained_shape() else { return Vec::new() };
        let lost = self.lost_members(now, topology, shape, spares);
        let layout = Layout::of(topology, shape, &lost);
        let mut changes = succeed_lost_members(topology, &lost, spares);
        if changes.is_empty() {
            changes = shed(topology, shape, &layout);
        }
        if changes.iter().any(|change| matches!(change.kind, Some(ChangeKind::Release(_)))) {
            self.spares_are_back = now + SPARES_RETURN;
        }
        if changes.is_empty() && now >= self.spares_are_back {
            changes = place(topology, shape, &layout, spares);
        }
        if changes.is_empty() {
            changes = self.share_slots(now, topology, shape, &layout);
        }
        changes
    }

    /// Those that have been down for too long, or at whose address another node has come.
    fn lost_members(
        &mut self,
        now: Time,
        topology: &Topology,
        shape: Shape,
        spares: &[&Identity],
    ) -> BTreeSet<NodeId> {
        let down = || topology.nodes.iter().filter(|node| node.down);
        let since = |node: &Node| self.down_since.get(&node.id()).copied().unwrap_or(now);
        self.down_since = down().map(|node| (node.id(), since(node))).collect();
        let is_lost = |node: &&Node| {
            let others = topology.members(node.shard).filter(|it| !it.down).map(|it| &it.identity);
            now - self.down_since[&node.id()] >= Duration::from_millis(shape.replace_after_ms())
                || others.chain(spares.iter().copied()).any(|it| it.address == *node.address())
        };
        down().filter(is_lost).map(Node::id).collect()
    }

    fn share_slots(
        &mut self,
        now: Time,
        topology: &Topology,
        shape: Shape,
        Layout { lasting, ending, .. }: &Layout,
    ) -> Vec<Change> {
        if !topology.reshards.is_empty() || !topology.migrations.is_empty() {
            self.moved.iter_mut().for_each(|(_, seen)| *seen = now);
            return Vec::new();
        }
        // A shard that is short of members may get them only from one that has been emptied.
        let is_fit = |lot: &Lot| {
            let shard = lot.shard;
            shard.handover.is_none()
                && topology.primary_of(shard.id).is_some_and(|primary| !primary.down)
                && (shape.replicas == 0 || topology.in_sync_replicas(shard).next().is_some())
        };
        if lasting.len() < shape.shards as usize || !lasting.iter().all(is_fit) {
            return Vec::new();
        }
        let bare = || (0..).zip(lasting).filter(|(_, lot)| lot.shard.slots.is_empty());
        let first_slots = bare().filter_map(|(index, lot)| {
            let share = SlotRange::share(index, shape.shards);
            let mut owned = topology.shards.iter().flat_map(|shard| &shard.slots);
            let step = Step::AddSlots(Slots { ranges: vec![share] });
            owned.all(|it| it.overlap(share).is_none()).then(|| lot.shard.change(step).into())
        });
        let first_slots = Vec::from_iter(first_slots);
        let is_due = bare().next().is_some() || ending.iter().any(|it| !it.shard.slots.is_empty());
        let is_paused = self.moved.is_some_and(|(it, seen)| it == shape && now < seen + MOVE_PAUSE);
        if !first_slots.is_empty() || !is_due || is_paused {
            return first_slots;
        }
        self.moved = Some((shape, now));
        let leaving = Vec::from_iter(ending.iter().map(|lot| lot.shard.id));
        let transfers = shares::plan(&topology.shards, &leaving, &[1; Slot::COUNT]);
        let moves = transfers.iter().map(Transfer::order).collect();
        let orders = ReshardOrders { moves, mode: Mode::Atomic.into(), ..Default::default() };
        vec![ChangeKind::BeginReshards(orders).into()]
    }
}

fn join(node: &Identity, replica_of: Option<NodeId>) -> Change {
    ChangeKind::Join(Join { identity: node.clone(), replica_of, slots: Vec::new() }).into()
}

/// A member that has lost its directory comes back as a spare at the same address.
fn succeed_lost_members(
    topology: &Topology,
    lost: &BTreeSet<NodeId>,
    spares: &[&Identity],
) -> Vec<Change> {
    let succession = |spare: &&Identity| {
        let mut namesakes = topology.nodes.iter().filter(|it| *it.address() == spare.address);
        let former = namesakes.clone().next_back()?.id();
        namesakes.all(|it| lost.contains(&it.id())).then(|| join(spare, Some(former)))
    };
    spares.iter().filter_map(succession).collect()
}

/// Takes one member from each shard that can do without it, for another shard or for good.
fn shed(topology: &Topology, shape: Shape, Layout { lasting, ending, .. }: &Layout) -> Vec<Change> {
    let is_empty = |lot: &&Lot| lot.shard.slots.is_empty() && topology.reshards.is_empty();
    let givers = lasting.iter().filter(|lot| lot.has_copies(shape.copies()));
    let vacancies =
        lasting.iter().flat_map(|lot| (lot.kept.len()..shape.copies()).map(move |_| lot));
    let mut vacancies = Vec::from_iter(vacancies);
    let has_unneeded = lasting.iter().chain(ending).any(|lot| !lot.unneeded.is_empty());
    let mut changes = Vec::new();
    for Lot { shard, kept, movable, unneeded } in givers.chain(ending.iter().filter(is_empty)) {
        let is_primary = |node: &&&Node| node.id() == shard.primary.node;
        let Some(node) = unneeded.iter().chain(movable).min_by_key(is_primary) else { continue };
        if is_primary(&node) && !kept.is_empty() {
            let successor = topology.successors(shard).first().map(|it| it.process());
            changes.extend(successor.map(|it| shard.change(Step::BeginSwitchover(it)).into()));
            continue;
        }
        let (id, is_needed) = (node.id(), movable.contains(node));
        let best = (0..vacancies.len()).min_by_key(|&at| vacancies[at].closeness(&node.identity));
        let change = match best.filter(|_| is_needed).map(|at| vacancies.remove(at)) {
            Some(lot) => ChangeKind::Reassign(Reassignment { node: id, shard: lot.shard.id }),
            // It is to come back for a new shard. If it went first, another would be kept instead.
            None if is_needed && has_unneeded => continue,
            None => ChangeKind::Release(Release { node: id, version: shard.version }),
        };
        changes.push(change.into());
    }
    changes
}

/// Gives spares to the shards that are short of members. New shards are made only when all of them
/// can be, since that allows the best spread.
fn place(topology: &Topology, shape: Shape, layout: &Layout, spares: &[&Identity]) -> Vec<Change> {
    let is_free = |spare: &&Identity| {
        !topology.is_drained(spare)
            && topology.nodes.iter().all(|it| *it.address() != spare.address)
    };
    if layout.vacancies == 0 {
        return Vec::new();
    }
    let mut free = Vec::from_iter(spares.iter().copied().filter(is_free));
    sort_by_need(&mut free, shape);
    let short = layout.lasting.iter().map(|lot| shape.copies() - lot.kept.len()).sum::<usize>();
    let lacking = shape.shards as usize - layout.lasting.len();
    let for_all = short + lacking * shape.copies();
    let new_shards = if free.len().min(layout.vacancies) >= for_all { lacking } else { 0 };
    free.truncate(layout.vacancies.min(short + new_shards * shape.copies()));

    let present = layout.lasting.iter().filter_map(|lot| topology.primary_of(lot.shard.id));
    let present = Vec::from_iter(present.map(|primary| &primary.identity));
    let primaries = placement::take_primaries(&present, &mut free, new_shards);
    let members = layout.lasting.iter().map(|lot| lot.kept.iter().map(|it| &it.identity).collect());
    let members = Vec::from_iter(members.chain(primaries.iter().map(|&primary| vec![primary])));
    let leaders = Vec::from_iter(present.iter().chain(&primaries).map(|it| it.process.node));
    let homes = free.iter().zip(placement::place(&members, &free));
    let replicas = homes.map(|(replica, home)| join(replica, Some(leaders[home])));
    primaries.iter().map(|primary| join(primary, None)).chain(replicas).collect()
}
