//! The `CLUSTER` subcommands about single slots.

use std::time::Duration;

use slotwise_engine::{Args, Error, Outcome};
use slotwise_topology::{ShardId, SlotMove, SlotRange, Slots, Step};
use slotwise_wire::command::CommandId;
use slotwise_wire::slot::Slot;

use super::plan::{Plan, hurry, later, now};
use crate::cluster::Cluster;
use crate::failure::Failure;
use crate::migration::{Store, assign, await_vacancy, open, stabilize};
use crate::node::changes::commit;
use crate::node::request::Request;
use crate::node::{Handle, Node};
use crate::observation::slot_meter::parse_slot as slot;

const BAD_ACTION: Error =
    Error::fixed("ERR Invalid CLUSTER SETSLOT action or number of arguments. Try CLUSTER HELP");

type Words<'a> = &'a [&'a [u8]];

/// CLUSTER KEYSLOT key
pub fn keyslot(Request { session, args, .. }: &mut Request) -> Outcome {
    session.reply.count(Slot::of(args.key()?).index());
    Ok(())
}

/// CLUSTER LAYOUT
pub fn layout(Request { node, session, .. }: &mut Request) -> Outcome {
    let (databases, reply) = (node.cluster().databases(), &mut session.reply);
    reply.map(2);
    reply.bulk("homes");
    reply.array(databases.count());
    for number in 0..databases.count() {
        match databases.home(number) {
            Some(home) => reply.count(home.index()),
            None => reply.null(),
        }
    }
    reply.bulk("colocated");
    let prefixes = node.cluster().topology().colocated_prefixes().unwrap_or_default();
    reply.bulks(prefixes.iter().map(String::as_bytes).collect::<Vec<_>>());
    Ok(())
}

/// CLUSTER COUNTKEYSINSLOT slot
pub fn count_keys(Request { node, session, args, .. }: &mut Request) -> Outcome {
    let slot = Slot::new(args.integer()?).ok_or("ERR Invalid slot")?;
    let count = node.db.count_in_slot(session.database, slot);
    session.reply.count(if node.db.is_hidden(slot) { 0 } else { count });
    Ok(())
}

/// CLUSTER GETKEYSINSLOT slot count
pub fn get_keys(Request { node, session, args, .. }: &mut Request) -> Outcome {
    let wanted = Slot::new(args.integer()?).zip(usize::try_from(args.integer()?).ok());
    let (slot, count) = wanted.ok_or("ERR Invalid slot or number of keys")?;
    let count = if node.db.is_hidden(slot) { 0 } else { count };
    let keys = node.db.keys_in_slot(session.database, slot).take(count);
    session.reply.bulks(keys.map(|stored| stored.key()).collect::<Vec<_>>());
    Ok(())
}

/// CLUSTER SLOT-STATS
pub fn statistics(Request { node, session, args, .. }: &mut Request) -> Outcome {
    node.slot_meter.show(&node.db, &node.cluster().shard().slots, session, args)
}

/// CLUSTER ADDSLOTS slot..., and ADDSLOTSRANGE <first last>...
pub fn add(request: &mut Request) -> Plan {
    let step = Step::AddSlots(listed_slots(request)?);
    later(request.node, async move |node| commit(node, |_| Ok(Some(step.clone()))).await)
}

/// CLUSTER DELSLOTS slot..., and DELSLOTSRANGE <first last>...
pub fn remove(request: &mut Request) -> Plan {
    let step = Step::RemoveSlots(listed_slots(request)?);
    later(request.node, async move |node| commit(node, |_| Ok(Some(step.clone()))).await)
}

fn listed_slots(Request { node, args, spec, .. }: &mut Request) -> Result<Slots, Error> {
    let in_pairs =
        matches!(spec.id, CommandId::ClusterAddslotsrange | CommandId::ClusterDelslotsrange);
    if in_pairs && args.len() % 2 == 1 {
        return Err(Error::arity(spec.name));
    }
    let ranges = ranges(args, in_pairs)?;
    match node.cluster().is_primary() {
        true => Ok(Slots { ranges }),
        false => Err("ERR Only a master can be given slots or give them up".into()),
    }
}

/// Reads all remaining arguments as slots, or as the ends of ranges. No slot may come twice.
pub fn ranges(args: &mut Args, in_pairs: bool) -> Result<Vec<SlotRange>, Error> {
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
    Ok(ranges)
}

/// CLUSTER SETSLOT slot <IMPORTING node-id | MIGRATING node-id | NODE node-id | STABLE>
/// [TIMEOUT milliseconds]
pub fn set_slot(request: &mut Request) -> Plan {
    let (argv, timeout) = split_timeout(request.args.all())?;
    request.args = Args::new(argv, 2);
    let work = change_slot(request)?;
    match timeout {
        Some(limit) => hurry(request.node, work, limit),
        None => Ok(work),
    }
}

/// The words of `CLUSTER SETSLOT` before any `TIMEOUT`, and its time unless that is 0.
fn split_timeout(argv: Words<'_>) -> Result<(Words<'_>, Option<Duration>), Error> {
    let Some(at) = (4..argv.len()).find(|&at| argv[at].eq_ignore_ascii_case(b"timeout")) else {
        return Ok((argv, None));
    };
    let mut timeout = Args::new(argv, at + 1);
    if timeout.is_empty() {
        return Err("ERR Missing timeout value".into());
    }
    let millis = timeout.integer().or(Err("ERR timeout is not an integer or out of range"))?;
    let millis = u64::try_from(millis).or(Err("ERR timeout is negative"))?;
    timeout.finish().or(Err(BAD_ACTION))?;
    Ok((&argv[..at], (millis > 0).then(|| Duration::from_millis(millis))))
}

fn change_slot(request: &mut Request) -> Plan {
    let (cluster, args) = (request.node.cluster(), &mut request.args);
    if !cluster.is_primary() {
        return Err("ERR Please use SETSLOT only with masters.".into());
    }
    let (slot, action) = (slot(args)?, args.keyword().ok_or(BAD_ACTION)?);
    let to = move |to_shard| SlotMove { slots: vec![slot.into()], to_shard };
    match (&*action, args.len()) {
        (b"IMPORTING", 1) if cluster.owns(slot) => {
            Err(format!("ERR I'm already the owner of hash slot {slot}").into())
        }
        (b"IMPORTING", 1) => {
            let source = primary_named(cluster, &args.text()?, "I don't know about node")?;
            let epoch = cluster.shard().epoch;
            let expect = move |node: &mut Node| {
                node.change_moves(|it| it.expect(slot, Some(source)));
            };
            if !request.node.db.is_hidden(slot) || request.node.db.total_in_slot(slot) == 0 {
                expect(request.node);
                return now("OK");
            }
            migrate(request, async move |site| {
                await_vacancy(site, epoch, &[slot.into()]).await.map(|()| site.with(expect))
            })
        }
        (b"MIGRATING", 1) if !cluster.owns(slot) => {
            Err(format!("ERR I'm not the owner of hash slot {slot}").into())
        }
        (b"MIGRATING", 1) => {
            let to_shard = primary_named(cluster, &args.text()?, "I don't know about node")?;
            migrate(request, async move |site| open(site, to(to_shard), None).await)
        }
        (b"NODE", 1) => {
            let owner = primary_named(cluster, &args.text()?, "Unknown node")?;
            migrate(request, async move |site| assign(site, to(owner)).await)
        }
        (b"STABLE", 0) => migrate(request, async move |site| stabilize(site, slot).await),
        _ => Err(BAD_ACTION),
    }
}

fn migrate(
    request: &mut Request,
    work: impl AsyncFnOnce(&Handle) -> Result<(), Failure> + 'static,
) -> Plan {
    later(request.node, async move |node| Ok(work(node).await?))
}

/// The shard of which the named node is primary.
pub fn primary_named(cluster: &Cluster, name: &str, unknown: &str) -> Result<ShardId, Error> {
    let node = cluster.named_node(name).ok_or_else(|| format!("ERR {unknown} {name}"))?;
    let shard =
        cluster.topology().shard(node.shard).filter(|shard| shard.primary.node == node.id());
    Ok(shard.ok_or("ERR Target node is not a master")?.id)
}

#[test]
fn setslot_takes_a_timeout_after_its_action() {
    for (action, expected) in [
        ("STABLE", Ok((4, None))),
        ("STABLE timeout 250", Ok((4, Some(250)))),
        ("NODE id TIMEOUT 0", Ok((5, None))),
        ("NODE id TIMEOUT", Err("ERR Missing timeout value")),
        ("NODE id TIMEOUT soon", Err("ERR timeout is not an integer or out of range")),
        ("NODE id TIMEOUT -1", Err("ERR timeout is negative")),
        ("NODE id TIMEOUT 1 2", Err(BAD_ACTION.text())),
    ] {
        let request = format!("CLUSTER SETSLOT 7 {action}");
        let argv = Vec::from_iter(request.split(' ').map(str::as_bytes));
        let split = split_timeout(&argv);
        let found =
            split.as_ref().map(|(words, time)| (words.len(), time.map(|it| it.as_millis())));
        assert_eq!(found.map_err(Error::text), expected, "{action}");
    }
}
