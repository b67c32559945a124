//! Pub/sub and client-side caching.

use slotwise_engine::Outcome;
use slotwise_topology::control::Publication;
use slotwise_wire::command::CommandId;

use crate::node::request::{NodeHandler, Request};
use crate::pubsub::Scope;
use crate::session::Topic::{Channel, Pattern, ShardChannel};
use crate::tracking;

pub fn handler(id: CommandId) -> Option<NodeHandler> {
    use CommandId::*;
    Some(match id {
        ClientCaching => |it| tracking::caching(it.session, &mut it.args),
        ClientGetredir => redirection,
        ClientTracking => |it| it.node.tracking.switch(&it.node.sessions, it.session, &mut it.args),
        ClientTrackinginfo => |it| tracking::tracking_info(&it.node.sessions, it.session),
        Psubscribe => |it| it.node.subscriptions.subscribe(it.session, &mut it.args, Pattern),
        Publish => |it| publish(it, Scope::Global),
        PubsubChannels => |it| it.node.subscriptions.channels(it.session, &mut it.args, Channel),
        PubsubNumpat => count_patterns,
        PubsubNumsub => |it| it.node.subscriptions.numsub(it.session, &mut it.args, Channel),
        PubsubShardchannels => {
            |it| it.node.subscriptions.channels(it.session, &mut it.args, ShardChannel)
        }
        PubsubShardnumsub => {
            |it| it.node.subscriptions.numsub(it.session, &mut it.args, ShardChannel)
        }
        Punsubscribe => |it| it.node.subscriptions.unsubscribe(it.session, &mut it.args, Pattern),
        Spublish => |it| publish(it, Scope::Shard),
        Ssubscribe => |it| it.node.subscriptions.subscribe(it.session, &mut it.args, ShardChannel),
        Subscribe => |it| it.node.subscriptions.subscribe(it.session, &mut it.args, Channel),
        Sunsubscribe => {
            |it| it.node.subscriptions.unsubscribe(it.session, &mut it.args, ShardChannel)
        }
        Unsubscribe => |it| it.node.subscriptions.unsubscribe(it.session, &mut it.args, Channel),
        _ => return None,
    })
}

/// PUBLISH channel message, and SPUBLISH
fn publish(Request { node, session, args, .. }: &mut Request, scope: Scope) -> Outcome {
    let (channel, message) = (args.bytes()?, args.bytes()?);
    session.reply.count(node.subscriptions.publish(&mut node.sessions, scope, channel, message));
    match &node.cluster {
        // It goes straight to every node, replicas too.
        Some(cluster) if scope == Scope::Global => {
            let message = Publication { channel: channel.into(), payload: message.into() };
            cluster.control().relay(cluster.topology(), message);
        }
        _ if node.has_audience() => node.db.record_keyless(args.all()),
        _ => {}
    }
    Ok(())
}

/// PUBSUB NUMPAT
fn count_patterns(Request { node, session, .. }: &mut Request) -> Outcome {
    session.reply.count(node.subscriptions.count(Pattern));
    Ok(())
}

/// CLIENT GETREDIR
fn redirection(Request { session, .. }: &mut Request) -> Outcome {
    session.reply.integer(session.redirection());
    Ok(())
}
