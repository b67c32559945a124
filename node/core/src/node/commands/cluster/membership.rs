//! The `CLUSTER` subcommands by which Redis's tools add, move and remove nodes.

use std::time::Duration;

use futures_util::future::join_all;
use slotwise_engine::{Args, Error, Outcome};
use slotwise_topology::control::{Enlistment, NodeState};
use slotwise_topology::{Address, ChangeKind, NodeId, Reassignment, Shard, Slots, Step, Topology};
use slotwise_wire::number::parse_i64;

use super::plan::{Plan, later, now};
use crate::migration::Site;
use crate::node::Handle;
use crate::node::changes::commit;
use crate::node::request::Request;

const ANSWER_LIMIT: Duration = Duration::from_secs(1);

/// CLUSTER MEET ip port [cluster-bus-port]
pub fn meet(Request { node, session, args, spec, .. }: &mut Request) -> Plan {
    if node.acl.secret().is_some() {
        node.acl.require_right_to_secret(session, "show the cluster secret to an address")?;
    }
    let (host, base) = (args.text()?.into_owned(), port(args, "base")?);
    let text = match args.len() {
        0 => format!("{host}:{base}"),
        1 => format!("{host}:{base}@{}", port(args, "bus")?),
        _ => return Err(Error::arity(spec.name)),
    };
    let address: Address =
        text.parse().map_err(|_| format!("ERR Invalid node address specified: {host}:{base}"))?;
    let control = node.cluster().control();
    later(node, async move |node| {
        let NodeState { topology: theirs, .. } = describe(node, &address)
            .await
            .ok_or_else(|| format!("ERR No node that shares our secret answers at {address}"))?;
        if !control.has_coordinators() {
            return Err("ERR the node was started without --coordinators".into());
        }
        let ours = node.inspect(|node| node.cluster().topology().clone());
        let joined = control.enlist(Some(&address), bringing_slots(&theirs, ours.cluster_id)).await;
        let theirs = joined.map_err(|failure| format!("ERR {address}: {}", failure.message()))?;
        node.report().await;
        let joined = control.enlist(None, bringing_slots(&ours, theirs.cluster_id)).await;
        node.adopt(joined.map_err(|failure| format!("ERR This node: {}", failure.message()))?)
            .await;
        await_agreement(node).await;
        Ok(())
    })
}

fn port(args: &mut Args, kind: &str) -> Result<i64, Error> {
    let text = args.text()?;
    Ok(parse_i64(text.as_bytes()).ok_or(format!("ERR Invalid {kind} port specified: {text}"))?)
}

/// A node on its own joins as a primary, with the slots that it has taken.
fn bringing_slots(own: &Topology, cluster_id: u64) -> Enlistment {
    let shards = own.shards.iter().filter(|_| own.cluster_id == 0);
    let slots = shards.flat_map(|shard| &shard.slots).copied().collect();
    Enlistment { cluster_id, replica_of: None, slots }
}

/// CLUSTER FORGET node-id
pub fn forget(Request { node, args, .. }: &mut Request) -> Plan {
    let (cluster, name) = (node.cluster(), args.text()?);
    let id: NodeId = name.parse().map_err(|_| format!("ERR Unknown node {name}"))?;
    if id == cluster.me().node {
        Err("ERR I tried hard but I can't forget myself...".into())
    } else if id == cluster.shard().primary.node {
        Err("ERR Can't forget my master!".into())
    } else if cluster.topology().has_removed(id) {
        now("OK")
    } else {
        later(node, async move |node| change_for_all(node, ChangeKind::Remove(id)).await)
    }
}

/// CLUSTER REPLICATE node-id
pub fn replicate(Request { node, args, .. }: &mut Request) -> Plan {
    let (cluster, name) = (node.cluster(), args.text()?);
    let primary = cluster.named_node(&name).ok_or_else(|| format!("ERR Unknown node {name}"))?;
    if primary.id() == cluster.me().node {
        return Err("ERR Can't replicate myself".into());
    } else if cluster.topology().primary_of(primary.shard) != Some(primary) {
        return Err("ERR I can only replicate a master, not a replica.".into());
    } else if cluster.is_primary()
        && (!cluster.shard().slots.is_empty() || node.db.total_key_count() > 0)
    {
        return Err("ERR To set a master the node must be empty and without assigned slots.".into());
    }
    let change = Reassignment { node: cluster.me().node, shard: primary.shard };
    later(node, async move |node| change_for_all(node, ChangeKind::Reassign(change)).await)
}

/// CLUSTER RESET [HARD | SOFT]. A member leaves for good, so it gets a new id either way.
pub fn reset(Request { node, args, .. }: &mut Request) -> Plan {
    let is_hard = args.accept("HARD");
    if !is_hard {
        args.accept("SOFT");
    }
    args.finish()?;
    let cluster = node.cluster();
    let (me, topology) = (cluster.me().node, cluster.topology());
    let is_primary = cluster.shard().primary.node == me;
    if is_primary && node.db.total_key_count() > 0 {
        return Err("ERR CLUSTER RESET can't be called with master nodes containing keys".into());
    } else if is_primary && topology.members(cluster.shard().id).count() > 1 {
        return Err("ERR This master has replicas; reset those first".into());
    }
    let (is_alone, control) = (topology.cluster_id == 0, cluster.control());
    later(node, async move |node| {
        if is_primary {
            commit(node, |view| Ok(giving_up_slots(view.shard))).await?;
        }
        if is_alone && !is_hard {
            return Ok(());
        }
        if node.look(|view| !is_alone && view.topology.node(me).is_some()) {
            change_for_all(node, ChangeKind::Remove(me)).await?;
        }
        control.start_afresh().await?;
        node.until(|node| {
            let is_new = node.cluster().me().node != me && node.cluster().is_leading();
            is_new.then(|| node.run_own(0, &[b"FLUSHALL"]))
        })
        .await
    })
}

/// CLUSTER FLUSHSLOTS
pub fn flush_slots(Request { node, .. }: &mut Request) -> Plan {
    if node.db.total_key_count() > 0 {
        return Err("ERR DB must be empty to perform CLUSTER FLUSHSLOTS.".into());
    }
    later(node, async |node| {
        commit(node, |view| Ok(giving_up_slots(view.shard).filter(|_| view.is_primary()))).await
    })
}

fn giving_up_slots(shard: &Shard) -> Option<Step> {
    (!shard.slots.is_empty()).then(|| Step::RemoveSlots(Slots { ranges: shard.slots.clone() }))
}

/// CLUSTER SET-CONFIG-EPOCH epoch. The coordinators give out epochs, so this only checks.
pub fn set_config_epoch(Request { node, args, .. }: &mut Request) -> Plan {
    match args.integer()? {
        epoch if epoch < 0 => Err(format!("ERR Invalid config epoch specified: {epoch}").into()),
        _ if node.cluster().topology().nodes.len() > 1 => Err(
            "ERR The user can assign a config epoch only when the node does not know any other node."
                .into(),
        ),
        _ => now("OK"),
    }
}

/// CLUSTER BUMPEPOCH. No two shards ever share an epoch, so there is nothing to settle.
pub fn bump_epoch(Request { node, .. }: &mut Request) -> Plan {
    now(format!("STILL {}", node.cluster().shard().epoch))
}

/// CLUSTER SAVECONFIG
pub fn save_config(Request { node, .. }: &mut Request) -> Plan {
    let control = node.cluster().control();
    later(node, async move |_| {
        let saved = control.save().await;
        Ok(saved.map_err(|error| {
            format!("ERR error saving the cluster node config: {}", error.message())
        })?)
    })
}

async fn change_for_all(node: &Handle, change: ChangeKind) -> Outcome {
    let verdict = node.propose(change.into()).await?;
    verdict.map_err(|refusal| format!("ERR {refusal}"))?;
    await_agreement(node).await;
    Ok(())
}

/// Gives the other nodes a moment to learn what we know, since a script's next step may ask any.
async fn await_agreement(node: &Handle) {
    let topology = node.inspect(|node| node.cluster().topology().clone());
    let await_node = |member: &slotwise_topology::Node| {
        let (address, known) = (member.address().clone(), (topology.cluster_id, topology.revision));
        let lags = move |NodeState { topology, .. }| {
            topology.cluster_id == 0
                || (topology.cluster_id == known.0 && topology.revision < known.1)
        };
        async move {
            while describe(node, &address).await.is_some_and(lags) {
                node.sleep(Duration::from_millis(2)).await;
            }
        }
    };
    let nodes = topology.nodes.iter().filter(|it| !it.down).map(await_node);
    node.runtime().within(ANSWER_LIMIT, join_all(nodes)).await;
}

async fn describe(node: &Handle, address: &Address) -> Option<NodeState> {
    let state = node.inspect(|node| node.cluster().control().describe(address));
    node.runtime().within(ANSWER_LIMIT, state).await?
}
