//! Deleting the keys of whole slots.

use slotwise_engine::db::KeyCursor;
use slotwise_engine::{Args, Db, Error, Outcome};
use slotwise_topology::SlotRange;
use slotwise_wire::command::CommandId;
use slotwise_wire::slot::{Slot, SlotSet};

use super::slots::ranges;
use crate::node::request::{Origin, Request};
use crate::observation::slot_meter::parse_slot;
use crate::session::{Kind, Session};

const KEYS_PER_UNLINK: usize = 256;

/// CLUSTER FLUSHSLOT slot [ASYNC | SYNC]. Either way the keys go at once.
pub fn flush_slot(request: &mut Request) -> Outcome {
    let (slot, cluster) = (flushed_slot(&mut request.args)?, request.node.cluster());
    if !cluster.is_at_rest(slot) {
        return Err(format!("TRYAGAIN Slot {slot} is moving").into());
    }
    // The keys of another shard's slot are on their way in or out, and not ours to delete.
    if cluster.owns(slot) {
        let deleted = delete(request, &[slot.into()])?;
        let command = format!("CLUSTER FLUSHSLOT {slot}");
        request.node.cluster_mut().report_flush(request.session, &command, deleted);
    }
    request.session.reply.ok();
    Ok(())
}

/// TRIMSLOTS RANGES count <first last>... A node hides and deletes such keys unasked, so this only
/// checks.
pub fn trim_slots(Request { node, session, args, .. }: &mut Request) -> Outcome {
    let slots = trimmed_slots(args)?;
    if let Some(slot) = SlotRange::each(&slots).find(|&slot| node.cluster().owns(slot)) {
        return Err(format!("ERR the slot {slot} is served by this node").into());
    }
    session.reply.ok();
    Ok(())
}

/// For a cluster command in the stream of a Redis or Valkey primary. Only two change data.
pub fn replay(request: &mut Request) -> Outcome {
    let slots = match request.spec.id {
        CommandId::ClusterFlushslot => vec![flushed_slot(&mut request.args)?.into()],
        CommandId::Trimslots => trimmed_slots(&mut request.args)?,
        _ => return Ok(()),
    };
    delete(request, &slots).map(drop)
}

fn flushed_slot(args: &mut Args) -> Result<Slot, Error> {
    if args.len() > 2 {
        return Err(args.subcommand_syntax_error());
    }
    let slot = parse_slot(args)?;
    if !args.accept("ASYNC") {
        args.accept("SYNC");
    }
    args.finish().map(|()| slot)
}

fn trimmed_slots(args: &mut Args) -> Result<Vec<SlotRange>, Error> {
    if !args.accept("RANGES") {
        return Err("ERR missing ranges argument".into());
    }
    if args.integer()?.checked_mul(2) != Some(args.len() as i64) {
        return Err("ERR invalid number of ranges".into());
    }
    ranges(args, true)
}

/// By `UNLINK`s, so that replicas, moves and listeners need know nothing else. Counts the keys.
fn delete(
    Request { node, context, .. }: &mut Request,
    slots: &[SlotRange],
) -> Result<usize, Error> {
    let (mut session, mut deleted) = (Session::internal(Kind::Internal), 0);
    for database in 0..node.db.database_count() {
        let keys: Vec<_> = match node.cluster {
            Some(_) => {
                let stored =
                    SlotRange::each(slots).flat_map(|it| node.db.keys_in_slot(database, it));
                stored.map(|stored| stored.key().to_vec()).collect()
            }
            None => node.db.within(database, |db| keys_hashing_to(db, slots)),
        };
        session.database = database;
        for keys in keys.chunks(KEYS_PER_UNLINK) {
            let argv: Vec<_> =
                [&b"UNLINK"[..]].into_iter().chain(keys.iter().map(Vec::as_slice)).collect();
            let context = node.context_within(context, Origin::Node, &session);
            node.run(context, &mut session, CommandId::Unlink.spec(), &argv).unwrap_or(Ok(()))?;
        }
        deleted += keys.len();
    }
    node.db.enter(context.mode);
    node.work.wake();
    Ok(deleted)
}

/// A standalone node does not keep its keys by slot.
fn keys_hashing_to(db: &Db, slots: &[SlotRange]) -> Vec<Vec<u8>> {
    let (slots, mut keys) = (SlotSet::from_iter(slots), Vec::new());
    let mut cursor = Some(KeyCursor::default());
    while let Some(from) = cursor {
        cursor = db.scan(from, KEYS_PER_UNLINK, |stored| {
            if slots.contains(Slot::of(stored.key())) {
                keys.push(stored.key().to_vec());
            }
        });
    }
    keys
}
