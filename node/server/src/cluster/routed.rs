//! What a node does for a router's connections; [`slotwise_wire::resp::routed`] has the terms.

use foldhash::HashSet;
use slotwise_engine::commands::{self, ScanOptions};
use slotwise_engine::db::KeyCursor;
use slotwise_engine::{Args, Call, Error, Outcome};
use slotwise_topology::ShardId;
use slotwise_wire::colocation::Colocation;
use slotwise_wire::command::{CommandId, Flags, Spec};
use slotwise_wire::resp::routed::{BLOCKED, REFUSED, SlotCursor};
use slotwise_wire::slot::{Slot, crc};

use super::Cluster;
use crate::client::Client;
use crate::dispatch::{LOADING, Refusal, Request};
use crate::node::Node;

const OUT_OF_TURN: Error = Error::fixed("TRYAGAIN An earlier command on this key was turned away");
const NOT_HERE: Error = Error::fixed("TRYAGAIN This node does not serve that now");
const INVALID_CURSOR: Error = Error::fixed("ERR invalid cursor");
const WORTH_RESENDING: [&str; 5] = ["MOVED ", "ASK ", "TRYAGAIN ", "CLUSTERDOWN ", "LOADING "];

#[derive(Default)]
pub struct Routed {
    /// Checksums of the keys of the commands that were turned away. A collision costs a resend.
    refused: HashSet<u16>,
    colocation: Colocation,
}

impl Client {
    /// The `ROUTED` option of `HELLO`, which comes last: `ROUTED [COLOCATE prefix]...`
    pub(crate) fn greet_router(&mut self, args: &mut Args) -> Outcome {
        let routed = self.routed.get_or_insert_default();
        routed.refused.clear();
        while args.accept("COLOCATE") {
            routed.colocation = routed.colocation.with(args.bytes()?).or(Err(Error::SYNTAX))?;
        }
        args.finish()
    }

    pub(crate) fn tell_router_of_wait(&mut self, argv: &[impl AsRef<[u8]>]) {
        if self.routed.is_some() {
            self.reply.raw(BLOCKED);
            self.reply.bulks(argv);
        }
    }

    /// How its scripts are to rename the keys that they make up.
    pub(crate) fn colocation(&self) -> Option<Colocation> {
        self.routed.as_ref().map(|routed| routed.colocation.clone())
    }
}

impl Node {
    /// [`Node::route`] for a router, which may not overtake what it has yet to resend.
    #[inline]
    pub(crate) fn route_in_order(
        &mut self,
        client: &mut Client,
        spec: &Spec,
        argv: &[&[u8]],
        flags: Flags,
    ) -> Result<(), Refusal> {
        let is_loading = self.persistence.is_loading() && !flags.contains(Flags::LOADING);
        let is_out_of_turn = |client: &Client| {
            let refused = client.routed.as_ref().map(|it| &it.refused).filter(|it| !it.is_empty());
            refused.is_some_and(|refused| {
                checksums(client, spec, argv).iter().any(|key| refused.contains(key))
            })
        };
        let routed = match spec.id {
            CommandId::Scan => self.route_scan(client, argv[1]),
            _ => self.route(client, spec, argv, flags),
        };
        let error = match routed {
            Ok(()) if is_loading => LOADING,
            Ok(()) if !self.cluster().is_primary() && needs_primary(client, spec, flags) => {
                NOT_HERE
            }
            Ok(()) if is_out_of_turn(client) => OUT_OF_TURN,
            Err(Refusal::Error(error))
                if WORTH_RESENDING.iter().any(|code| error.text().starts_with(code)) =>
            {
                error
            }
            routed => return routed,
        };
        let keys = checksums(client, spec, argv);
        client.routed.get_or_insert_default().refused.extend(keys);
        client.reply.raw(REFUSED);
        Err(error.into())
    }

    fn route_scan(&self, client: &Client, cursor: &[u8]) -> Result<(), Refusal> {
        let (cluster, cursor) = (self.cluster(), SlotCursor::parse(cursor).ok_or(INVALID_CURSOR)?);
        let slot = cursor.slot;
        let is_ours = cluster.owns(slot) || (client.asking && cluster.view().is_importing(slot));
        if !(is_ours && cluster.is_serving()) || cluster.moves.is_held(slot) {
            return Err(NOT_HERE.into());
        }
        match cluster.view().target_of(slot) {
            Some(target) if cursor.is_on_target => {
                Err(cluster.redirection("ASK", slot, target).into())
            }
            _ => Ok(()),
        }
    }
}

/// Routing lets a replica answer a command without keys, but the router meant the shard's primary.
fn needs_primary(client: &Client, spec: &Spec, flags: Flags) -> bool {
    let uses_data = Flags::WRITE | Flags::READONLY | Flags::MAY_REPLICATE | Flags::BLOCKING;
    !client.reads_replicas && flags.intersects(uses_data) && spec.id != CommandId::Publish
}

/// Of the keys of a command, or for `EXEC` of its transaction.
#[cold]
fn checksums(client: &Client, spec: &Spec, argv: &[&[u8]]) -> Vec<u16> {
    let of = |spec: &Spec, argv: &[&[u8]]| -> Vec<u16> {
        spec.key_positions(argv).map(|at| crc(argv[at])).collect()
    };
    let queued = client.transaction.iter().flat_map(|transaction| &transaction.commands);
    let queued = queued
        .flat_map(|(spec, words)| of(spec, &words.iter().map(Vec::as_slice).collect::<Vec<_>>()));
    queued.chain(of(spec, argv)).collect()
}

impl Cluster {
    /// Changes whenever another process takes the owner's part in scanning `slot`, or the target's.
    fn scan_stamp(&self, slot: Slot, is_on_target: bool) -> u8 {
        let epoch = |shard: ShardId| self.topology.shard(shard).map_or(0, |shard| shard.epoch);
        match self.topology.migration(slot.number().into()).filter(|_| is_on_target) {
            Some(open) => (epoch(open.source) * 17 + epoch(open.target)) as u8,
            None => self.shard.epoch as u8,
        }
    }
}

/// SCAN, which for a router walks only as far as this node has the slots to itself. A slot that has
/// changed hands under the cursor starts again. A migrating one is scanned on its source and then
/// on its target, which is the way that its keys go.
pub fn scan(Request { node, client, spec, args }: &mut Request) -> Outcome {
    if client.routed.is_none() {
        let handler = commands::handler(spec.id).expect("the engine serves SCAN");
        return Call::new(spec, args.all(), &mut node.db, &mut client.reply).run(handler).map(drop);
    }
    let mut from = SlotCursor::parse(args.bytes()?).ok_or(INVALID_CURSOR)?;
    let options = ScanOptions::parse(args, spec.id)?;
    let (cluster, slot) = (node.cluster(), from.slot);
    let is_migrating = cluster.topology.migration(slot.number().into()).is_some();
    let is_target = !cluster.owns(slot);
    if from.stamp != cluster.scan_stamp(slot, is_target) || from.is_on_target != is_target {
        from = SlotCursor::at_start_of(slot);
    }
    let stamped = |slot, is_on_target, place| SlotCursor {
        slot,
        is_on_target,
        stamp: cluster.scan_stamp(slot, is_on_target),
        place,
    };
    let is_plain = |slot: &&bool| **slot && !is_migrating;
    let end =
        slot.index() + 1 + cluster.plain[slot.index() + 1..].iter().take_while(is_plain).count();

    let (mut keys, mut cursor) = (Vec::new(), KeyCursor::in_slot(slot, from.place));
    let next = loop {
        if is_target && !from.is_on_target {
            // Back to the source. 0 would end the scan, so it carries a stamp.
            break Some(SlotCursor { stamp: 1, ..from });
        }
        let reached = node.db.scan(cursor, options.count, |stored| {
            if Slot::of(stored.key()).index() < end && options.selects(stored) {
                keys.push(stored.key());
            }
        });
        let Some(reached) = reached.filter(|reached| reached.slot_and_place().0 < end) else {
            break match is_migrating && !is_target {
                true => Some(stamped(slot, true, 0)),
                false => Slot::new(end).map(SlotCursor::at_start_of),
            };
        };
        let (index, place) = reached.slot_and_place();
        let next = Slot::new(index).map(|slot| stamped(slot, is_target, place));
        // A cursor drops the low bits of its place, and must still move.
        if next.map(SlotCursor::number) != Some(stamped(slot, is_target, from.place).number()) {
            break next;
        }
        cursor = reached;
    };
    ScanOptions::begin_reply(&mut client.reply, next.map_or(0, SlotCursor::number));
    client.reply.bulks(keys);
    Ok(())
}
