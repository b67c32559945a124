//! Publish and subscribe: channels, patterns and shard channels.

use std::collections::BTreeSet;
use std::rc::Rc;

use foldhash::HashMap;
use slotwise_engine::Outcome;
use slotwise_wire::command::{CommandId, Spec};
use slotwise_wire::glob;
use slotwise_wire::resp::{Reply, encode_command};

use crate::client::{Client, ClientId, Kind};
use crate::dispatch::{Request, ServerHandler};
use crate::node::Node;

/// Whether a message reaches the whole cluster, or only the shard that owns its channel's slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    Global,
    Shard,
}

/// What is subscribed to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Topic {
    Channel,
    Pattern,
    ShardChannel,
}

impl Topic {
    const ALL: [Topic; 3] = [Topic::Channel, Topic::Pattern, Topic::ShardChannel];

    fn prefix(self) -> &'static str {
        ["", "p", "s"][self as usize]
    }
}

/// One client's subscriptions.
#[derive(Default)]
pub struct Subscribed {
    names: [BTreeSet<Vec<u8>>; 3],
    total: usize,
}

impl Subscribed {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.total == 0
    }

    pub fn count(&self, topic: Topic) -> usize {
        self.names[topic as usize].len()
    }

    pub fn iter(&self) -> impl Iterator<Item = (Topic, &Vec<u8>)> {
        Topic::ALL
            .into_iter()
            .flat_map(|topic| self.names[topic as usize].iter().map(move |name| (topic, name)))
    }
}

/// The subscribers of each channel, pattern and shard channel.
#[derive(Default)]
pub struct Subscriptions([HashMap<Vec<u8>, BTreeSet<ClientId>>; 3]);

impl Subscriptions {
    pub fn is_empty(&self) -> bool {
        self.0.iter().all(HashMap::is_empty)
    }

    pub fn count(&self, topic: Topic) -> usize {
        self.0[topic as usize].len()
    }

    fn remove(&mut self, topic: Topic, name: &[u8], id: ClientId) {
        let all = &mut self.0[topic as usize];
        if all
            .get_mut(name)
            .is_some_and(|subscribers| subscribers.remove(&id) && subscribers.is_empty())
        {
            all.remove(name);
        }
    }
}

pub fn changes_subscriptions(spec: &Spec) -> bool {
    use CommandId::{Psubscribe, Punsubscribe, Ssubscribe, Subscribe, Sunsubscribe, Unsubscribe};
    matches!(
        spec.id,
        Subscribe | Psubscribe | Ssubscribe | Unsubscribe | Punsubscribe | Sunsubscribe
    )
}

/// In RESP2 a subscriber could not tell other replies from messages.
pub fn check_subscriber_command(client: &Client, spec: &Spec) -> Outcome {
    let harmless = matches!(spec.id, CommandId::Ping | CommandId::Quit | CommandId::Reset);
    if client.reply.is_resp3() || harmless || changes_subscriptions(spec) {
        return Ok(());
    }
    let allowed = "only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / RESET are allowed";
    Err(format!("ERR Can't execute '{}': {allowed} in this context", spec.name).into())
}

/// Records one subscription or its end, and confirms it.
fn confirm(client: &mut Client, topic: Topic, subscribing: bool, name: Option<&[u8]>) {
    let Subscribed { names, total } = &mut client.subscribed;
    match name {
        Some(name) if subscribing => {
            *total += usize::from(names[topic as usize].insert(name.to_vec()))
        }
        Some(name) => *total -= usize::from(names[topic as usize].remove(name)),
        None => {}
    }
    let sharded = names[Topic::ShardChannel as usize].len();
    client.reply.push(3);
    client.reply.bulk([topic.prefix(), if subscribing { "" } else { "un" }, "subscribe"].concat());
    client.reply.optional_bulk(name);
    client.reply.count(if topic == Topic::ShardChannel { sharded } else { *total - sharded });
}

/// Writes an array of bulk strings as a push.
fn push(reply: &mut Reply, array: &[u8]) {
    reply.raw(if reply.is_resp3() { b">" } else { b"*" });
    reply.raw(&array[1..]);
}

impl Node {
    /// Delivers a message to this node's subscribers, and returns how many they are.
    pub fn publish(&mut self, scope: Scope, channel: &[u8], message: &[u8]) -> usize {
        let Node {
            subscriptions: Subscriptions([channels, patterns, shard_channels]),
            clients,
            ..
        } = self;
        let mut receivers = 0;
        let mut send = |subscribers: &BTreeSet<ClientId>, words: &[&[u8]]| {
            let mut array = Vec::new();
            encode_command(&mut array, words);
            let array = Rc::new(array);
            receivers += subscribers.len();
            for &id in subscribers {
                let array = array.clone();
                clients.deliver(id, move |client| push(&mut client.reply, &array));
            }
        };
        if scope == Scope::Shard {
            shard_channels.get(channel).inspect(|to| send(to, &[b"smessage", channel, message]));
            return receivers;
        }
        channels.get(channel).inspect(|to| send(to, &[b"message", channel, message]));
        for (pattern, to) in patterns.iter().filter(|(pattern, _)| glob::matches(pattern, channel))
        {
            send(to, &[b"pmessage", pattern, channel, message]);
        }
        receivers
    }

    pub fn unsubscribe_from_all(&mut self, client: &mut Client) {
        for (topic, names) in
            Topic::ALL.into_iter().zip(std::mem::take(&mut client.subscribed).names)
        {
            names.iter().for_each(|name| self.subscriptions.remove(topic, name, client.id));
        }
    }

    /// Ends the subscriptions to shard channels that this node no longer serves, and says so.
    pub fn drop_shard_channels(&mut self, is_gone: impl Fn(&[u8]) -> bool) {
        let all = &mut self.subscriptions.0[Topic::ShardChannel as usize];
        for (channel, subscribers) in all.extract_if(|channel, _| is_gone(channel)) {
            for id in subscribers {
                let channel = channel.clone();
                self.clients.deliver(id, move |client| {
                    confirm(client, Topic::ShardChannel, false, Some(&channel))
                });
            }
        }
    }
}

pub fn handler(id: CommandId) -> Option<ServerHandler> {
    Some(match id {
        CommandId::Psubscribe => |request| subscribe(request, Topic::Pattern),
        CommandId::Publish => |request| publish(request, Scope::Global),
        CommandId::PubsubChannels => |request| channels(request, Topic::Channel),
        CommandId::PubsubNumpat => numpat,
        CommandId::PubsubNumsub => |request| numsub(request, Topic::Channel),
        CommandId::PubsubShardchannels => |request| channels(request, Topic::ShardChannel),
        CommandId::PubsubShardnumsub => |request| numsub(request, Topic::ShardChannel),
        CommandId::Punsubscribe => |request| unsubscribe(request, Topic::Pattern),
        CommandId::Spublish => |request| publish(request, Scope::Shard),
        CommandId::Ssubscribe => |request| subscribe(request, Topic::ShardChannel),
        CommandId::Subscribe => |request| subscribe(request, Topic::Channel),
        CommandId::Sunsubscribe => |request| unsubscribe(request, Topic::ShardChannel),
        CommandId::Unsubscribe => |request| unsubscribe(request, Topic::Channel),
        _ => return None,
    })
}

/// SUBSCRIBE channel..., PSUBSCRIBE and SSUBSCRIBE
fn subscribe(Request { node, client, args, .. }: &mut Request, topic: Topic) -> Outcome {
    if client.kind != Kind::Normal || (client.in_exec && topic == Topic::ShardChannel) {
        let name = topic.prefix().to_uppercase();
        return Err(format!("ERR {name}SUBSCRIBE isn't allowed for a DENY BLOCKING client").into());
    }
    for name in args.rest() {
        node.subscriptions.0[topic as usize].entry(name.to_vec()).or_default().insert(client.id);
        confirm(client, topic, true, Some(name));
    }
    Ok(())
}

/// UNSUBSCRIBE [channel...], PUNSUBSCRIBE and SUNSUBSCRIBE
fn unsubscribe(Request { node, client, args, .. }: &mut Request, topic: Topic) -> Outcome {
    let names: Vec<_> = match args.rest() {
        [] => client.subscribed.names[topic as usize].iter().cloned().collect(),
        names => names.iter().map(|name| name.to_vec()).collect(),
    };
    if names.is_empty() {
        confirm(client, topic, false, None);
    }
    for name in names {
        node.subscriptions.remove(topic, &name, client.id);
        confirm(client, topic, false, Some(&name));
    }
    Ok(())
}

/// PUBLISH channel message, and SPUBLISH
fn publish(Request { node, client, args, .. }: &mut Request, scope: Scope) -> Outcome {
    let (channel, message) = (args.bytes()?, args.bytes()?);
    client.reply.count(node.publish(scope, channel, message));
    // In a cluster, a global message goes straight to every node instead.
    if scope == Scope::Shard || !node.config.cluster_enabled {
        node.replicate_only(args.all());
    } else {
        node.relay(channel, message);
    }
    Ok(())
}

/// PUBSUB CHANNELS [pattern], and SHARDCHANNELS
fn channels(request: &mut Request, topic: Topic) -> Outcome {
    let pattern = request.args.optional().unwrap_or(b"*");
    request.args.finish().map_err(|_| request.subcommand_syntax_error())?;
    let names = request.node.subscriptions.0[topic as usize].keys();
    request
        .client
        .reply
        .bulks(names.filter(|name| glob::matches(pattern, name)).collect::<Vec<_>>());
    Ok(())
}

/// PUBSUB NUMSUB [channel...], and SHARDNUMSUB
fn numsub(Request { node, client, args, .. }: &mut Request, topic: Topic) -> Outcome {
    client.reply.array(args.len() * 2);
    for name in args.rest() {
        client.reply.bulk(name);
        client
            .reply
            .count(node.subscriptions.0[topic as usize].get(*name).map_or(0, BTreeSet::len));
    }
    Ok(())
}

/// PUBSUB NUMPAT
fn numpat(Request { node, client, .. }: &mut Request) -> Outcome {
    client.reply.count(node.subscriptions.count(Topic::Pattern));
    Ok(())
}
