//! The `CLUSTER` subcommands about single slots.

use slotwise_engine::{Args, Error, Outcome};
use slotwise_proto::command::CommandId;
use slotwise_proto::number::parse_i64;
use slotwise_proto::slot::Slot;
use slotwise_proto::topology::{ShardId, SlotMove, SlotRange, Slots, Step};

use super::change;
use crate::cluster::Cluster;
use crate::cluster::changes::commit;
use crate::cluster::migration::{assign, share_scripts};
use crate::dispatch::Request;

const BAD_ACTION: Error =
    Error::fixed("ERR Invalid CLUSTER SETSLOT action or number of arguments. Try CLUSTER HELP");

fn slot(args: &mut Args) -> Result<Slot, Error> {
    Ok(parse_i64(args.bytes()?).and_then(Slot::new).ok_or("ERR Invalid or out of range slot")?)
}

/// CLUSTER KEYSLOT key
pub fn keyslot(Request { client, args, .. }: &mut Request) -> Outcome {
    client.reply.count(Slot::of(args.key()?).index());
    Ok(())
}

/// CLUSTER COUNTKEYSINSLOT slot
pub fn count_keys(Request { node, client, args, .. }: &mut Request) -> Outcome {
    client
        .reply
        .count(node.db.count_in_slot(Slot::new(args.integer()?).ok_or("ERR Invalid slot")?));
    Ok(())
}

/// CLUSTER GETKEYSINSLOT slot count
pub fn get_keys(Request { node, client, args, .. }: &mut Request) -> Outcome {
    let wanted = Slot::new(args.integer()?).zip(usize::try_from(args.integer()?).ok());
    let (slot, count) = wanted.ok_or("ERR Invalid slot or number of keys")?;
    client.reply.bulks(
        node.db.keys_in_slot(slot).take(count).map(|stored| stored.key()).collect::<Vec<_>>(),
    );
    Ok(())
}

/// CLUSTER ADDSLOTS slot..., and ADDSLOTSRANGE <first last>...
pub fn add(request: &mut Request) -> Outcome {
    let step = Step::AddSlots(listed_slots(request)?);
    change(request, async move |node| Ok(commit(node, |_| Ok(Some(step.clone()))).await?))
}

/// CLUSTER DELSLOTS slot..., and DELSLOTSRANGE <first last>...
pub fn remove(request: &mut Request) -> Outcome {
    let step = Step::RemoveSlots(listed_slots(request)?);
    change(request, async move |node| Ok(commit(node, |_| Ok(Some(step.clone()))).await?))
}

fn listed_slots(Request { node, args, spec, .. }: &mut Request) -> Result<Slots, Error> {
    let in_pairs =
        matches!(spec.id, CommandId::ClusterAddslotsrange | CommandId::ClusterDelslotsrange);
    if in_pairs && args.len() % 2 == 1 {
        return Err(Error::arity(spec.name));
    }
    let (mut ranges, mut seen) = (Vec::<SlotRange>::new(), vec![false; Slot::COUNT]);
    while !args.is_empty() {
        let first = u32::from(slot(args)?.number());
        let last = if in_pairs { slot(args)?.number().into() } else { first };
        if first > last {
            return Err(format!(
                "ERR start slot number {first} is greater than end slot number {last}"
            )
            .into());
        }
        if let Some(again) =
            (first..=last).find(|&slot| std::mem::replace(&mut seen[slot as usize], true))
        {
            return Err(format!("ERR Slot {again} specified multiple times").into());
        }
        match ranges.last_mut().filter(|previous| previous.last + 1 == first) {
            Some(previous) => previous.last = last,
            None => ranges.push(SlotRange { first, last }),
        }
    }
    match node.cluster().is_primary() {
        true => Ok(Slots { ranges }),
        false => Err("ERR Only a master can be given slots or give them up".into()),
    }
}

/// CLUSTER SETSLOT slot <IMPORTING node-id | MIGRATING node-id | NODE node-id | STABLE>
pub fn set_slot(request: &mut Request) -> Outcome {
    let (cluster, args) = (request.node.cluster(), &mut request.args);
    if !cluster.is_primary() {
        return Err("ERR Please use SETSLOT only with masters.".into());
    }
    let (slot, action) = (slot(args)?, args.keyword().ok_or(BAD_ACTION)?);
    match (&*action, args.len()) {
        (b"IMPORTING", 1) if cluster.owns(slot) => {
            Err(format!("ERR I'm already the owner of hash slot {slot}").into())
        }
        (b"IMPORTING", 1) => {
            let source = primary_named(cluster, &args.text()?, "I don't know about node")?;
            request.node.cluster_mut().moves.expect(slot, Some(source));
            request.node.refresh_moves();
            request.client.reply.ok();
            Ok(())
        }
        (b"MIGRATING", 1) if !cluster.owns(slot) => {
            Err(format!("ERR I'm not the owner of hash slot {slot}").into())
        }
        (b"MIGRATING", 1) => {
            let to_shard = primary_named(cluster, &args.text()?, "I don't know about node")?;
            let step = Step::OpenMigration(SlotMove { slot: slot.number().into(), to_shard });
            change(request, async move |node| {
                share_scripts(node, to_shard).await?;
                Ok(commit(node, |_| Ok(Some(step.clone()))).await?)
            })
        }
        (b"NODE", 1) => {
            let owner = primary_named(cluster, &args.text()?, "Unknown node")?;
            change(request, async move |node| assign(node, slot, owner).await)
        }
        (b"STABLE", 0) => {
            let source = cluster.topology.migration(slot.number().into()).map(|open| open.source);
            change(request, async move |node| {
                node.borrow_mut().cluster_mut().moves.expect(slot, None);
                match source {
                    Some(source) => assign(node, slot, source).await,
                    None => Ok(()),
                }
            })
        }
        _ => Err(BAD_ACTION),
    }
}

/// The shard of which the named node is primary.
fn primary_named(cluster: &Cluster, name: &str, unknown: &str) -> Result<ShardId, Error> {
    let node = cluster.named_node(name).ok_or_else(|| format!("ERR {unknown} {name}"))?;
    let shard = cluster.topology.shard(node.shard).filter(|shard| shard.primary.node == node.id());
    Ok(shard.ok_or("ERR Target node is not a master")?.id)
}
