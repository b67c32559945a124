//! The push `SMIGRATED number [[source, target, slots], ...]`.

use slotwise_topology::{SlotRange, Topology};
use slotwise_wire::resp::{Protocol, Reply};

use super::view::View;

/// What an announcement is about. Its number follows from this alone, so all nodes agree on it.
#[derive(Clone, Copy)]
pub enum Occasion {
    /// The primary of this epoch has been replaced.
    EndOfEpoch(u64),
    /// Slots have moved, up to this revision.
    Moves(u64),
}

#[derive(Clone)]
pub struct Transfer {
    pub source: String,
    pub target: String,
    pub slots: Vec<SlotRange>,
}

#[derive(Clone)]
pub struct Announcement {
    number: u64,
    transfers: Vec<Transfer>,
    /// No source answers any more.
    is_abandoned: bool,
}

/// How `slots`, which were at `source`, are shared out now.
pub fn transfers_from(source: &str, slots: &[SlotRange], view: &View) -> Vec<Transfer> {
    let transfers = view.topology.shards.iter().filter_map(|shard| {
        let target = view.endpoint(view.topology.primary_of(shard.id)?);
        let slots = SlotRange::intersection(slots, &shard.slots);
        (!slots.is_empty()).then(|| Transfer { source: source.into(), target, slots })
    });
    transfers.filter(|transfer| transfer.target != source).collect()
}

impl Announcement {
    pub fn new(
        topology: &Topology,
        occasion: Occasion,
        transfers: Vec<Transfer>,
        is_abandoned: bool,
    ) -> Announcement {
        let own = match occasion {
            Occasion::EndOfEpoch(epoch) => epoch << 1,
            Occasion::Moves(revision) => revision << 1 | 1,
        };
        // A client may outlive its cluster. JavaScript's integers have 53 bits.
        let number = (topology.cluster_id % (1 << 13)) << 40 | own;
        Announcement { number, transfers, is_abandoned }
    }

    /// `None` if every slot is with the shard that had it.
    pub fn of_moves(before: &Topology, view: &View) -> Option<Announcement> {
        let (now, mut transfers) = (&view.topology, Vec::new());
        for shard in &before.shards {
            if now.shard(shard.id).is_none_or(|it| it.slots != shard.slots)
                && let Some(source) = now.primary_of(shard.id).or(before.primary_of(shard.id))
            {
                transfers.extend(transfers_from(&view.endpoint(source), &shard.slots, view));
            }
        }
        let occasion = Occasion::Moves(now.revision);
        (!transfers.is_empty()).then(|| Announcement::new(now, occasion, transfers, false))
    }

    /// node-redis cuts an address at its first colon.
    pub fn has_only_plain_hosts(&self) -> bool {
        self.transfers.iter().all(|transfer| transfer.target.matches(':').count() == 1)
    }

    /// Adds that one of the sender's slots has gone from the sender to itself.
    pub fn name_sender(&mut self, view: &View) {
        if let Some((source, shard)) = view.own_endpoint().zip(view.topology.shard_of(view.me)) {
            let slots = shard.slots.iter().take(1).copied().collect();
            self.transfers.push(Transfer { target: source.clone(), source, slots });
        }
    }

    /// redis-py reconnects to every source, which would cost it its watches and messages there.
    pub fn spare_live_sources(&mut self) {
        self.transfers.retain(|_| self.is_abandoned);
    }

    pub fn number(&self) -> u64 {
        self.number
    }

    pub fn write(&self, reply: &mut Reply) {
        reply.push(3);
        reply.bulk("SMIGRATED");
        reply.integer(self.number as i64);
        reply.array(self.transfers.len());
        for Transfer { source, target, slots } in &self.transfers {
            let slots = Vec::from_iter(slots.iter().map(SlotRange::to_string)).join(",");
            reply.bulks([source, target, &slots]);
        }
    }

    /// Puts it ahead of the replies from `start` on.
    pub fn insert(&self, reply: &mut Reply, start: usize) {
        let mut push = Reply::new(Protocol::Resp3);
        self.write(&mut push);
        let start = start.min(reply.bytes.len());
        reply.bytes.splice(start..start, push.bytes);
    }
}
