//! What a node knows about moving slots beyond what the topology says, and what that means for
//! the commands on them.

use std::collections::{BTreeMap, BTreeSet};

use slotwise_topology::control::ReshardProgress;
use slotwise_topology::{Mode, Process, Reshard, Shard, ShardId, SlotRange, Topology};
use slotwise_wire::slot::{Slot, SlotSet};

#[derive(Default)]
pub struct Moves {
    /// Slots whose commands wait, because keys or the slots themselves are changing hands. Holding
    /// a whole slot also covers the keys that a script does not declare.
    holds: BTreeMap<u64, Vec<SlotRange>>,
    /// Slots of which the target may have a copy of any key that we have.
    pub(super) doubtful: BTreeSet<Slot>,
    /// Of the shards to which our slots migrate.
    target_epochs: BTreeMap<ShardId, u64>,
    /// Told to import, but the source has not opened the migration yet. Nothing depends on that
    /// state, so it is not worth a commit.
    expected: BTreeMap<Slot, ShardId>,
    /// The latest shipment that we took for each slot.
    pub(super) received: BTreeMap<Slot, Receipt>,
    /// For each source's epoch, the latest shipment of a migration that has ended. One that is
    /// delayed must not pass for part of the slot's next migration.
    pub(super) outdated: BTreeMap<u64, u64>,
    /// The slots that migrate to our shard, and those that have done so before.
    arriving: Vec<Slot>,
    has_arrived_before: SlotSet,
    /// The atomic moves that are arriving, by their job.
    pub(super) imports: BTreeMap<u64, Import>,
    /// Numbers holds and shipments.
    serial: u64,
    /// For each shard, its epoch and a digest of our scripts when we last shared them.
    pub(super) shared: BTreeMap<ShardId, (u64, u64)>,
    /// Of the job that this node is carrying out.
    pub progress: Option<ReshardProgress>,
    pub(super) is_purging: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Receipt {
    /// The source's epoch, and the sequence within it.
    pub stamp: (u64, u64),
    /// The piece that is to come next, if one is.
    pub awaited: Option<u64>,
    pub generation: u64,
}

pub(super) struct Import {
    pub attempt: u64,
    pub slots: Vec<SlotRange>,
    pub next_sequence: u64,
    pub generation: u64,
    /// All has arrived, so the source may redirect to us before we hear of the commit.
    pub is_sealed: bool,
}

impl Moves {
    pub(super) fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    pub(super) fn hold(&mut self, slots: Vec<SlotRange>) -> u64 {
        let serial = self.next_serial();
        self.holds.insert(serial, slots);
        serial
    }

    pub(super) fn release(&mut self, serial: u64) {
        self.holds.remove(&serial);
    }

    pub fn held(&self) -> impl Iterator<Item = &SlotRange> {
        let sealed = self.imports.values().filter(|import| import.is_sealed);
        self.holds.values().chain(sealed.map(|import| &import.slots)).flatten()
    }

    pub fn is_held(&self, slot: Slot) -> bool {
        self.held().any(|range| range.contains(slot.number().into()))
    }

    pub(super) fn holds_any(&self, slots: &[SlotRange]) -> bool {
        self.held().any(|held| slots.iter().any(|range| range.overlap(*held).is_some()))
    }

    pub fn is_doubtful(&self, slot: Slot) -> bool {
        self.doubtful.contains(&slot)
    }

    pub fn expected(&self) -> impl Iterator<Item = (Slot, ShardId)> {
        self.expected.iter().map(|(&slot, &source)| (slot, source))
    }

    /// Gives the source that was expected until now.
    pub fn expect(&mut self, slot: Slot, source: Option<ShardId>) -> Option<ShardId> {
        match source {
            Some(source) => self.expected.insert(slot, source),
            None => self.expected.remove(&slot),
        }
    }

    /// For a new primary, which cannot know what was in transit.
    pub fn inherit(&mut self, topology: &Topology, shard: ShardId) {
        let outgoing = topology.migrations.iter().filter(|open| open.source == shard);
        self.doubtful = outgoing.filter_map(|open| Slot::new(open.slot)).collect();
        self.received.clear();
    }

    /// Forgets what a new topology has overtaken.
    pub fn refresh(&mut self, topology: &Topology, shard: &Shard, me: Process) {
        self.refresh_outgoing(topology, shard);
        self.refresh_receipts(topology, shard.primary == me);
        let migration = |slot: Slot| topology.migration(slot.number().into());
        let is_arriving = |slot| migration(slot).is_some_and(|open| open.target == shard.id);
        let arriving = topology.migrations.iter().filter(|open| open.target == shard.id);
        let arriving = arriving.filter_map(|open| Slot::new(open.slot)).collect();
        for slot in std::mem::replace(&mut self.arriving, arriving) {
            if !is_arriving(slot) {
                self.has_arrived_before.insert(slot, slot);
            }
        }
        self.imports.retain(|&reshard, import| topology.is_open(reshard, import.attempt));
        self.expected.retain(|&slot, _| {
            shard.primary == me && !shard.owns(slot.number().into()) && !is_arriving(slot)
        });
    }

    fn refresh_outgoing(&mut self, topology: &Topology, shard: &Shard) {
        self.doubtful.retain(|&slot| {
            topology.migration(slot.number().into()).is_some_and(|open| open.source == shard.id)
        });
        // A target that has lost its newest copy may be back with keys from an earlier stay.
        let known = std::mem::take(&mut self.target_epochs);
        for open in topology.migrations.iter().filter(|open| open.source == shard.id) {
            let epoch = topology.shard(open.target).map_or(0, |target| target.epoch);
            self.target_epochs.insert(open.target, epoch);
            let has_changed = known.get(&open.target).is_some_and(|&known| known != epoch);
            self.doubtful.extend(Slot::new(open.slot).filter(|_| has_changed));
        }
    }

    fn refresh_receipts(&mut self, topology: &Topology, is_primary: bool) {
        let is_over = |slot: &Slot, _: &mut _| {
            topology.migration(slot.number().into()).is_none() || !is_primary
        };
        for (_, Receipt { stamp: (epoch, sequence), .. }) in self.received.extract_if(.., is_over) {
            let latest = self.outdated.entry(epoch).or_default();
            *latest = sequence.max(*latest);
        }
        self.outdated.retain(|&epoch, _| topology.shards.iter().any(|it| it.epoch == epoch));
    }
}

/// A node's knowledge at one moment.
#[derive(Clone, Copy)]
pub struct View<'a> {
    pub me: Process,
    pub topology: &'a Topology,
    pub shard: &'a Shard,
    pub moves: &'a Moves,
}

/// Whether a command on a slot is for this shard.
#[derive(Clone, Copy, PartialEq)]
pub enum Gate {
    Owned,
    Imported,
    Hold,
    Moved,
}

/// Which keys of its slot a command or transaction may touch.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reach {
    OneKey,
    SeveralKeys,
    /// A script or a `SORT` with patterns, whose keys show only as it runs.
    WholeSlot,
}

/// How many of those keys a node has.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Presence {
    All,
    Some,
    None,
}

/// What becomes of a command that has passed the [`Gate`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Course {
    Run,
    Ask(ShardId),
    TryAgain,
    /// Hold it while its keys go to the target.
    SendAhead,
    /// Hold it until the source has none of its keys. An `ASK` may have been about one alone.
    Fetch,
    /// A replica cannot tell whether the keys have just left.
    AskPrimary,
}

impl<'a> View<'a> {
    pub fn is_primary(self) -> bool {
        self.shard.primary == self.me
    }

    pub(super) fn is_primary_in(self, epoch: u64) -> bool {
        self.is_primary() && self.shard.epoch == epoch
    }

    pub fn is_importing(self, slot: Slot) -> bool {
        self.is_arriving(slot) || self.moves.expected.contains_key(&slot)
    }

    /// Whether a migration of `slot` to our shard is open.
    pub(super) fn is_arriving(self, slot: Slot) -> bool {
        let migration = self.topology.migration(slot.number().into());
        migration.is_some_and(|open| open.target == self.shard.id)
    }

    /// Where `slot` is going, if it is leaving our shard key by key.
    pub fn target_of(self, slot: Slot) -> Option<ShardId> {
        let migration = self.topology.migration(slot.number().into());
        migration.filter(|open| open.source == self.shard.id).map(|open| open.target)
    }

    fn reshard_of(self, slot: Slot) -> Option<&'a Reshard> {
        self.topology.reshard_of(slot.number().into())
    }

    /// The slots of other shards, less those that come here key by key.
    fn foreign(self) -> SlotSet {
        let others = self.topology.shards.iter().filter(|other| other.id != self.shard.id);
        let mut slots: SlotSet = others.flat_map(|other| &other.slots).collect();
        let arriving = self.topology.migrations.iter().filter(|open| open.target == self.shard.id);
        let arriving = arriving.filter_map(|open| Slot::new(open.slot));
        arriving.chain(self.moves.expected.keys().copied()).for_each(|slot| slots.remove(slot));
        slots
    }

    /// The slots whose keys nothing may list, expire or evict. That also protects a large value
    /// between its pieces.
    pub fn hidden(self) -> SlotSet {
        let mut slots = self.foreign();
        let unfinished = self.moves.received.iter().filter(|(_, it)| it.awaited.is_some());
        unfinished.for_each(|(&slot, _)| slots.insert(slot, slot));
        slots
    }

    /// The slots whose keys a serving primary deletes. It knows of every commit that gave slots to
    /// its shard, or is still importing them: only an attempt made with it can be committed.
    pub(super) fn abandoned(self) -> SlotSet {
        let mut slots = self.foreign();
        slots.remove_all(&self.moves.imports.values().flat_map(|it| &it.slots).collect());
        slots
    }

    pub fn gate(self, slot: Slot, is_asking: bool) -> Gate {
        let comes_here = |job: &Reshard| job.target == self.shard.id && job.mode() == Mode::Keys;
        if self.moves.is_held(slot) {
            Gate::Hold
        } else if self.shard.owns(slot.number().into()) {
            Gate::Owned
        } else if is_asking && self.is_importing(slot) {
            Gate::Imported
        } else if is_asking && self.reshard_of(slot).is_some_and(comes_here) {
            // The source has heard before us that the migration is open.
            Gate::Hold
        } else {
            Gate::Moved
        }
    }

    /// A job spares clients `TRYAGAIN`, which many do not retry.
    pub fn course(
        self,
        slot: Slot,
        gate: Gate,
        reach: Reach,
        presence: impl Fn() -> Presence,
    ) -> Course {
        let is_in_job = self.reshard_of(slot).is_some();
        if gate == Gate::Imported {
            // The `ASK` may be from that earlier time, and say nothing of where the key is now.
            let may_be_stale = self.moves.has_arrived_before.contains(slot);
            return match reach {
                Reach::OneKey if !may_be_stale || presence() == Presence::All => Course::Run,
                Reach::SeveralKeys if !is_in_job && presence() != Presence::All => Course::TryAgain,
                _ if self.is_primary() => Course::Fetch,
                _ => Course::AskPrimary,
            };
        }
        let Some(target) = self.target_of(slot) else {
            let is_unsure = is_in_job && !self.is_primary() && presence() != Presence::All;
            return if is_unsure { Course::AskPrimary } else { Course::Run };
        };
        match presence() {
            Presence::None => Course::Ask(target),
            _ if self.is_primary() && self.moves.is_doubtful(slot) => Course::SendAhead,
            Presence::All => Course::Run,
            Presence::Some if !is_in_job && reach != Reach::WholeSlot => Course::TryAgain,
            Presence::Some if self.is_primary() => Course::SendAhead,
            Presence::Some => Course::AskPrimary,
        }
    }
}
