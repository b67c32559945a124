//! `CLUSTER`, `CLUSTERSCAN`, `ASKING`, `READONLY`, `READWRITE`, `MIGRATE` and `TRIMSLOTS`.

mod atomic_moves;
mod flush;
mod membership;
mod migrate;
mod plan;
mod slots;

use std::time::Duration;

use slotwise_engine::{Args, Error, Outcome};
use slotwise_wire::command::{CommandId, Spec};
use slotwise_wire::resp::Reply;

use super::deferred::answer_later;
use crate::node::Node;
use crate::node::changes::{fail_over, switch_over};
use crate::node::request::{Context, NodeHandler, Origin, Request};
use crate::refusal::NO_CLUSTER;
use crate::session::{Kind, Queued, Session};
use crate::user::Place;
use plan::{Plan, Work, later};

pub fn handler(id: CommandId) -> Option<NodeHandler> {
    match id {
        CommandId::Migrate => Some(migrate::migrate),
        CommandId::Readonly | CommandId::Readwrite => Some(read_mode),
        _ => clustered_handler(id).map(|_| run_if_clustered as NodeHandler),
    }
}

fn run_if_clustered(request: &mut Request) -> Outcome {
    if request.session.kind == Kind::Replay {
        return flush::replay(request);
    }
    let handler = clustered_handler(request.spec.id).filter(|_| request.node.cluster.is_some());
    handler.ok_or(NO_CLUSTER)?(request)
}

fn clustered_handler(id: CommandId) -> Option<NodeHandler> {
    Some(match id {
        CommandId::Asking => asking,
        CommandId::ClusterCancelslotmigrations => atomic_moves::cancel_exports,
        CommandId::ClusterCountFailureReports => {
            |it| it.node.cluster().count_failure_reports(it.session, &mut it.args)
        }
        CommandId::ClusterCountkeysinslot => slots::count_keys,
        CommandId::ClusterFlushslot => flush::flush_slot,
        CommandId::ClusterGetkeysinslot => slots::get_keys,
        CommandId::ClusterGetslotmigrations => atomic_moves::list,
        CommandId::ClusterInfo => |it| {
            let db = &it.node.db;
            let hidden = db.hidden_slots().map_or(0, |slots| db.count_in_slots(slots));
            it.node.cluster().show_info(hidden, it.session)
        },
        CommandId::ClusterKeyslot => slots::keyslot,
        CommandId::ClusterLayout => slots::layout,
        CommandId::ClusterLinks => links,
        CommandId::ClusterMigrateslots => atomic_moves::export,
        CommandId::ClusterMigration => atomic_moves::migration,
        CommandId::ClusterMyid => my_id,
        CommandId::ClusterMyshardid => |it| it.node.cluster().show_shard_id(it.session),
        CommandId::ClusterNodes => |it| it.node.cluster().show_nodes(it.session),
        CommandId::ClusterReplicas | CommandId::ClusterSlaves => {
            |it| it.node.cluster().show_replicas(it.session, &mut it.args)
        }
        CommandId::ClusterSecret => secret,
        CommandId::ClusterShards => {
            |it| it.node.cluster().show_shards(it.node.replication.offset(), it.session)
        }
        CommandId::ClusterSlotStats => slots::statistics,
        CommandId::ClusterSlots => |it| it.node.cluster().show_slots(it.session),
        CommandId::ClusterSyncslots => |_| {
            Err("ERR Slotwise nodes move slots by a protocol of their own. Use CLUSTER MIGRATION or CLUSTER MIGRATESLOTS".into())
        },
        CommandId::Clusterscan => {
            |it| it.node.cluster().cluster_scan(&it.node.db, it.session, &mut it.args)
        }
        CommandId::Trimslots => flush::trim_slots,
        _ => return planner(id).map(|_| carry_out as NodeHandler),
    })
}

/// The subcommands that change the topology.
fn planner(id: CommandId) -> Option<fn(&mut Request) -> Plan> {
    Some(match id {
        CommandId::ClusterAddslots | CommandId::ClusterAddslotsrange => slots::add,
        CommandId::ClusterBumpepoch => membership::bump_epoch,
        CommandId::ClusterDelslots | CommandId::ClusterDelslotsrange => slots::remove,
        CommandId::ClusterFailover => failover,
        CommandId::ClusterFlushslots => membership::flush_slots,
        CommandId::ClusterForget => membership::forget,
        CommandId::ClusterMeet => membership::meet,
        CommandId::ClusterReplicate => membership::replicate,
        CommandId::ClusterReset => membership::reset,
        CommandId::ClusterSaveconfig => membership::save_config,
        CommandId::ClusterSetConfigEpoch => membership::set_config_epoch,
        CommandId::ClusterSetslot => slots::set_slot,
        _ => return None,
    })
}

/// ASKING
fn asking(Request { session, .. }: &mut Request) -> Outcome {
    session.asking = true;
    session.reply.ok();
    Ok(())
}

/// READONLY, and READWRITE. Outside a cluster they matter only to a client that is redirected.
fn read_mode(Request { node, session, spec, .. }: &mut Request) -> Outcome {
    if node.cluster.is_none() && !session.takes_redirect {
        return Err(NO_CLUSTER);
    }
    session.reads_replicas = spec.id == CommandId::Readonly;
    session.wants_redirection = !session.reads_replicas;
    session.reintroduce();
    session.reply.ok();
    Ok(())
}

/// CLUSTER FAILOVER [FORCE | TAKEOVER]
fn failover(Request { node, args, .. }: &mut Request) -> Plan {
    let takeover = args.accept("TAKEOVER");
    let insists = takeover || args.accept("FORCE");
    args.finish()?;
    let cluster = node.cluster();
    let primary = cluster.topology().primary_of(cluster.shard().id);
    let probe = primary.map(|primary| cluster.control().describe(primary.address()));
    later(node, async move |node| {
        let probe = node.runtime().within(Duration::from_secs(1), async { probe?.await });
        match insists && probe.await.flatten().is_none() {
            true => fail_over(node, takeover).await,
            false => switch_over(node).await,
        }
    })
}

/// CLUSTER MYID
fn my_id(Request { node, session, .. }: &mut Request) -> Outcome {
    session.reply.bulk(node.cluster().me().node.to_string());
    Ok(())
}

/// CLUSTER LINKS. There is no cluster bus.
fn links(Request { session, .. }: &mut Request) -> Outcome {
    session.reply.array(0);
    Ok(())
}

/// CLUSTER SECRET
fn secret(Request { node, session, .. }: &mut Request) -> Outcome {
    node.acl.require_right_to_secret(session, "have the cluster secret")?;
    session.reply.optional_bulk(node.acl.secret().map(|secret| &secret.password));
    Ok(())
}

fn carry_out(request: &mut Request) -> Outcome {
    match planner(request.spec.id).ok_or(Error::SYNTAX)?(request)? {
        Work::Done(status) => request.session.reply.simple(status),
        work => {
            plan::require_own_turn(request)?;
            answer_later(request.node, request.session, async |node| {
                work.finish(node).await.map(|status| move |reply: &mut Reply| reply.simple(status))
            });
        }
    }
    Ok(())
}

pub fn changes_topology_only(node: &Node, transaction: &Queued) -> bool {
    node.cluster.is_some()
        && transaction.len() > 0
        && transaction.specs().all(|spec| planner(spec.id).is_some())
}

/// Runs such a transaction, as `redis-cli --cluster fix` sends it. Each command is a commit of its
/// own, so other clients can see the steps between.
pub fn change_in_turn(node: &mut Node, session: &mut Session, transaction: Queued) {
    let mut caller = Session::internal(Kind::Internal);
    (caller.user, caller.endpoints) = (session.user.clone(), session.endpoints);
    answer_later(node, session, async move |node| {
        let mut replies = Reply::default();
        replies.array(transaction.len());
        for (spec, argv) in transaction.iter() {
            let outcome = async {
                node.with(|node| plan_step(node, &mut caller, spec, &argv))?.finish(node).await
            };
            match outcome.await {
                Ok(status) => replies.simple(status),
                Err(error) => {
                    node.with(|node| node.stats.count_error(error.text()));
                    replies.error(error.text());
                }
            }
        }
        Ok(move |reply: &mut Reply| reply.raw(&replies.bytes))
    });
}

fn plan_step(node: &mut Node, session: &mut Session, spec: &'static Spec, argv: &[&[u8]]) -> Plan {
    node.acl.authorize(session, spec, argv, Place::Exec)?;
    let (args, context) = (Args::new(argv, 2), Context::new(Origin::Exec, node.mode(0)));
    planner(spec.id).ok_or(Error::SYNTAX)?(&mut Request { node, session, spec, args, context })
}
