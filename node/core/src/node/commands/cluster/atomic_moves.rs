//! Redis's `CLUSTER MIGRATION` and Valkey's `CLUSTER MIGRATESLOTS` with its kin. Both order, stop
//! and show the coordinators' atomic moves.

use slotwise_engine::{Args, Error, Outcome};
use slotwise_topology::{
    ChangeKind, Feature, Mode, Reshard, ReshardOrders, ReshardStep, ShardId, SlotMove, SlotRange,
    Topology,
};
use slotwise_wire::resp::Reply;

use super::plan::require_own_turn;
use super::slots::{primary_named, ranges};
use crate::cluster::Cluster;
use crate::migration::Site;
use crate::node::commands::deferred::answer_later;
use crate::node::request::Request;

/// CLUSTER MIGRATION <IMPORT <first last>... | CANCEL <ID id | ALL> | STATUS <ID id | ALL>>
pub fn migration(request: &mut Request) -> Outcome {
    let action = request.args.keyword();
    match action.as_deref() {
        Some(b"IMPORT") => import(request),
        Some(b"CANCEL") => {
            let running = named(request)?.into_iter().filter(|job| job.ended_ms.is_none());
            cancel(request, running.collect(), Reply::count)
        }
        Some(b"STATUS") => {
            let jobs = named(request)?;
            show(request, &jobs, describe_as_redis)
        }
        _ => Err("ERR unknown argument".into()),
    }
}

fn import(request: &mut Request) -> Outcome {
    if request.args.len() % 2 == 1 {
        return Err(Error::arity(request.spec.name));
    }
    let (slots, cluster) = (ranges(&mut request.args, true)?, request.node.cluster());
    let source =
        sole_owner(cluster, &slots)?.ok_or("ERR slots belong to different source nodes")?;
    let (to_shard, first) = (cluster.shard().id, slots[0].first);
    if source == to_shard {
        return Err("ERR this node is already the owner of the slot range".into());
    }
    let earlier = cluster.topology().last_reshard();
    order(request, vec![SlotMove { slots, to_shard }], move |cluster| {
        let is_it = |job: &&Reshard| job.id > earlier && SlotRange::any_contains(&job.slots, first);
        let job =
            jobs(cluster).find(is_it).ok_or("ERR Another move has taken these slots first")?;
        Ok(Some(name_of(cluster.topology(), job)))
    })
}

/// CLUSTER MIGRATESLOTS <SLOTSRANGE <first last>... NODE id>...
pub fn export(request: &mut Request) -> Outcome {
    let (cluster, args, mut moves) = (request.node.cluster(), &mut request.args, Vec::new());
    while args.accept("SLOTSRANGE") {
        let mut ends = Vec::new();
        while !args.is_empty() && !args.peek().is_some_and(|it| it.eq_ignore_ascii_case(b"node")) {
            ends.push(args.bytes()?);
        }
        if ends.is_empty() {
            return Err("ERR No slot ranges specified".into());
        } else if ends.len() % 2 == 1 {
            return Err("ERR No end slot for final slot range".into());
        }
        let slots = ranges(&mut Args::new(&ends, 0), true)?;
        if sole_owner(cluster, &slots)?.ok_or("ERR Requested slots span multiple shards")?
            != cluster.shard().id
        {
            return Err("ERR Slots are not served by this node.".into());
        }
        if !args.accept("NODE") || args.is_empty() {
            return Err(Error::SYNTAX);
        }
        let to_shard = primary_named(cluster, &args.text()?, "Unknown node name:")?;
        if to_shard == cluster.shard().id {
            return Err("ERR Target node can not be this node.".into());
        }
        moves.push(SlotMove { slots, to_shard });
    }
    args.finish()?;
    order(request, moves, |_| Ok(None))
}

/// CLUSTER CANCELSLOTMIGRATIONS
pub fn cancel_exports(request: &mut Request) -> Outcome {
    let cluster = request.node.cluster();
    let is_export = |job: &&Reshard| job.source == cluster.shard().id && job.ended_ms.is_none();
    let exports: Vec<_> = jobs(cluster).filter(is_export).cloned().collect();
    if exports.is_empty() {
        return Err("ERR No migrations ongoing".into());
    }
    cancel(request, exports, |reply, _| reply.ok())
}

/// CLUSTER GETSLOTMIGRATIONS
pub fn list(request: &mut Request) -> Outcome {
    let jobs: Vec<_> = jobs(request.node.cluster()).cloned().collect();
    show(request, &jobs, describe_as_valkey)
}

/// The shard that has all of these slots, none of which may be moving. `None` if several have them.
fn sole_owner(cluster: &Cluster, slots: &[SlotRange]) -> Result<Option<ShardId>, Error> {
    let (topology, mut sole) = (cluster.topology(), None);
    for slot in slots.iter().flat_map(|range| range.slots()) {
        let owner = topology.owner(slot).ok_or_else(|| format!("ERR Slot {slot} has no owner"))?;
        if topology.reshard_of(slot).is_some() || topology.migration(slot).is_some() {
            return Err(format!("ERR Slot {slot} is already being migrated").into());
        } else if *sole.get_or_insert(owner.id) != owner.id {
            return Ok(None);
        }
    }
    Ok(sole)
}

/// Has the coordinators start the moves. The reply is the name that `name` then gives, or `OK`.
fn order(
    request: &mut Request,
    moves: Vec<SlotMove>,
    name: impl FnOnce(&Cluster) -> Result<Option<String>, Error> + 'static,
) -> Outcome {
    let cluster = request.node.cluster();
    if !cluster.is_primary() {
        return Err("ERR Slot migration can only be used on primary nodes.".into());
    }
    // Otherwise nobody could learn how a move has ended.
    if !cluster.topology().has(Feature::PastReshards) {
        return Err("ERR This stays off until every node and coordinator has been upgraded. Use `slotwise reshard`".into());
    }
    require_own_turn(request)?;
    let orders = ReshardOrders { moves, mode: Mode::Atomic.into(), ..Default::default() };
    answer_later(request.node, request.session, async move |node| {
        let verdict = node.propose(ChangeKind::BeginReshards(orders).into()).await?;
        verdict.map_err(|refusal| format!("ERR {refusal}"))?;
        let name = node.inspect(|node| name(node.cluster()))?;
        Ok(move |reply: &mut Reply| match name {
            Some(name) => reply.bulk(name),
            None => reply.ok(),
        })
    });
    Ok(())
}

/// `answer` gets the number of jobs that had not ended first.
fn cancel(request: &mut Request, jobs: Vec<Reshard>, answer: fn(&mut Reply, usize)) -> Outcome {
    require_own_turn(request)?;
    answer_later(request.node, request.session, async move |node| {
        let mut cancelled = 0;
        // The last first, so that none starts because the one before it has gone.
        for job in jobs {
            let stop = job.change(ReshardStep::Stop(Reshard::CANCELLED.into()));
            cancelled += usize::from(node.propose(stop).await?.is_ok());
        }
        Ok(move |reply: &mut Reply| answer(reply, cancelled))
    });
    Ok(())
}

/// The atomic moves from and to this shard: the running ones and then the past ones, latest first.
fn jobs(cluster: &Cluster) -> impl Iterator<Item = &Reshard> {
    let (topology, shard) = (cluster.topology(), cluster.shard().id);
    let all = topology.past_reshards.iter().chain(&topology.reshards).rev();
    all.filter(move |job| job.mode() == Mode::Atomic && [job.source, job.target].contains(&shard))
}

/// Reads `ID id` or `ALL`.
fn named(Request { node, spec, args, .. }: &mut Request) -> Result<Vec<Reshard>, Error> {
    let name = match (args.keyword().as_deref(), args.rest()) {
        (Some(b"ALL"), []) => None,
        (Some(b"ID"), [name]) => Some(*name),
        (Some(b"ALL" | b"ID"), _) => return Err(Error::arity(spec.name)),
        _ => return Err("ERR unknown argument".into()),
    };
    let cluster = node.cluster();
    let is_named =
        |job: &&Reshard| name.is_none_or(|it| it == name_of(cluster.topology(), job).as_bytes());
    Ok(jobs(cluster).filter(is_named).cloned().collect())
}

/// Forty digits, like the names that Redis and Valkey give.
fn name_of(topology: &Topology, job: &Reshard) -> String {
    format!("{:016x}{:024x}", topology.cluster_id, job.id)
}

/// A job as both peers' replies need it.
struct Summary<'a> {
    job: &'a Reshard,
    name: String,
    slots: String,
    /// The ids of the two shards' present primaries.
    source: String,
    target: String,
    is_import: bool,
    failure: Option<&'a str>,
}

impl Summary<'_> {
    fn state<'a>(&self, [running, done, cancelled, failed]: [&'a str; 4]) -> &'a str {
        match (self.job.ended_ms, &self.job.stopping, self.failure) {
            (None, ..) => running,
            (_, None, _) => done,
            (_, _, None) => cancelled,
            _ => failed,
        }
    }
}

fn show(
    Request { node, session, .. }: &mut Request,
    jobs: &[Reshard],
    describe: fn(&Summary, &mut Reply),
) -> Outcome {
    let (topology, shard) = (node.cluster().topology(), node.cluster().shard().id);
    let primary =
        |shard| topology.primary_of(shard).map(|it| it.id().to_string()).unwrap_or_default();
    session.reply.array(jobs.len());
    for job in jobs {
        let slots: Vec<_> =
            job.slots.iter().map(|it| format!("{}-{}", it.first, it.last)).collect();
        let summary = Summary {
            job,
            name: name_of(topology, job),
            slots: slots.join(" "),
            source: primary(job.source),
            target: primary(job.target),
            is_import: job.target == shard,
            failure: job.stopping.as_deref().filter(|&reason| reason != Reshard::CANCELLED),
        };
        describe(&summary, &mut session.reply);
    }
    Ok(())
}

fn describe_as_redis(summary: &Summary, reply: &mut Reply) {
    let Summary { job, name, slots, source, target, is_import, failure } = summary;
    let texts = [
        ("id", &name[..]),
        ("slots", slots),
        ("source", source),
        ("dest", target),
        ("operation", if *is_import { "import" } else { "migrate" }),
        ("state", summary.state(["in_progress", "completed", "canceled", "failed"])),
        ("last_error", failure.unwrap_or_default()),
    ];
    let numbers = [
        ("retries", job.attempt as i64 - 1),
        ("create_time", job.began_ms() as i64),
        ("start_time", job.began_ms() as i64),
        ("end_time", job.ended_ms.map_or(-1, |it| it as i64)),
    ];
    write_fields(reply, &texts, &numbers);
}

fn describe_as_valkey(summary: &Summary, reply: &mut Reply) {
    let Summary { job, name, slots, source, target, is_import, failure } = summary;
    let texts = [
        ("name", &name[..]),
        ("operation", if *is_import { "IMPORT" } else { "EXPORT" }),
        ("slot_ranges", slots),
        ("target_node", target),
        ("source_node", source),
        ("state", summary.state(["in-progress", "success", "cancelled", "failed"])),
        ("message", failure.unwrap_or_default()),
    ];
    let numbers = [
        ("create_time", job.began_ms() as i64 / 1000),
        ("last_update_time", job.ended_ms.unwrap_or(job.began_ms()) as i64 / 1000),
    ];
    write_fields(reply, &texts, &numbers);
}

fn write_fields(reply: &mut Reply, texts: &[(&str, &str)], numbers: &[(&str, i64)]) {
    reply.map(texts.len() + numbers.len());
    for (field, text) in texts {
        reply.bulk(field);
        reply.bulk(text);
    }
    for (field, number) in numbers {
        reply.bulk(field);
        reply.integer(*number);
    }
}
