//! Publish and subscribe: channels, patterns and shard channels.

use std::collections::BTreeSet;

use slotwise_engine::{Args, Outcome};
use slotwise_wire::command::{CommandId, Spec};
use slotwise_wire::glob;
use slotwise_wire::resp::encode_command;
use slotwise_wire::resp::routed::Notice;

use crate::Map;
use crate::session::{Kind, Session, SessionId, Sessions, Topic};

/// Whether a message reaches the whole cluster, or only the shard that owns its channel's slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    Global,
    Shard,
    /// A keyspace notification, which stays on its node. Routers listen on replicas too, to miss
    /// none in a switchover, and are told only by the primary.
    Node {
        is_primary: bool,
    },
}

/// The subscribers of each channel, pattern and shard channel.
#[derive(Default)]
pub struct Subscriptions([Map<Vec<u8>, BTreeSet<SessionId>>; 3]);

impl Subscriptions {
    pub fn is_empty(&self) -> bool {
        self.0.iter().all(Map::is_empty)
    }

    pub fn count(&self, topic: Topic) -> usize {
        self.0[topic as usize].len()
    }

    fn remove(&mut self, topic: Topic, name: &[u8], id: SessionId) {
        let all = &mut self.0[topic as usize];
        if all
            .get_mut(name)
            .is_some_and(|subscribers| subscribers.remove(&id) && subscribers.is_empty())
        {
            all.remove(name);
        }
    }

    /// Delivers a message to this node's subscribers, and returns how many they are.
    pub fn publish(
        &self,
        sessions: &mut Sessions,
        scope: Scope,
        channel: &[u8],
        message: &[u8],
    ) -> usize {
        self.publish_to(sessions, scope, (channel, message), |_| true)
    }

    /// The same for those that `is_meant` accepts, though all are counted.
    pub fn publish_to(
        &self,
        sessions: &mut Sessions,
        scope: Scope,
        (channel, message): (&[u8], &[u8]),
        is_meant: impl Fn(&Session) -> bool + Clone + 'static,
    ) -> usize {
        let [channels, patterns, shard_channels] = &self.0;
        let mut receivers = 0;
        let mut send = |subscribers: &BTreeSet<SessionId>, words: &[&[u8]]| {
            let mut array = Vec::with_capacity(words.iter().map(|word| word.len() + 16).sum());
            encode_command(&mut array, words);
            receivers += subscribers.len();
            for &id in subscribers {
                match sessions.get_mut(id) {
                    Some(session) if is_meant(session) => pass_on(session, scope, &array),
                    Some(_) => {}
                    None => {
                        let (array, is_meant) = (array.clone(), is_meant.clone());
                        sessions.deliver(id, move |session| {
                            is_meant(session).then(|| pass_on(session, scope, &array));
                        });
                    }
                }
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

    pub fn unsubscribe_from_all(&mut self, session: &mut Session) {
        for (topic, name) in std::mem::take(&mut session.subscribed).iter() {
            self.remove(topic, name, session.id);
        }
    }

    /// Ends the subscriptions to shard channels that this node no longer serves, and says so.
    pub fn drop_shard_channels(
        &mut self,
        sessions: &mut Sessions,
        is_gone: impl Fn(&[u8]) -> bool,
    ) {
        let all = &mut self.0[Topic::ShardChannel as usize];
        for (channel, subscribers) in all.extract_if(|channel, _| is_gone(channel)) {
            for id in subscribers {
                let channel = channel.clone();
                sessions.deliver(id, move |session| {
                    confirm(session, Topic::ShardChannel, false, Some(&channel))
                });
            }
        }
    }

    /// SUBSCRIBE channel..., PSUBSCRIBE and SSUBSCRIBE
    pub fn subscribe(&mut self, session: &mut Session, args: &mut Args, topic: Topic) -> Outcome {
        if session.kind != Kind::Normal || (session.in_exec && topic == Topic::ShardChannel) {
            let name = prefix(topic).to_uppercase();
            return Err(
                format!("ERR {name}SUBSCRIBE isn't allowed for a DENY BLOCKING client").into()
            );
        }
        for name in args.rest() {
            self.0[topic as usize].entry(name.to_vec()).or_default().insert(session.id);
            confirm(session, topic, true, Some(name));
        }
        Ok(())
    }

    /// UNSUBSCRIBE [channel...], PUNSUBSCRIBE and SUNSUBSCRIBE
    pub fn unsubscribe(&mut self, session: &mut Session, args: &mut Args, topic: Topic) -> Outcome {
        let names: Vec<_> = match args.rest() {
            [] => session
                .subscribed
                .iter()
                .filter(|it| it.0 == topic)
                .map(|it| it.1.clone())
                .collect(),
            names => names.iter().map(|name| name.to_vec()).collect(),
        };
        if names.is_empty() {
            confirm(session, topic, false, None);
        }
        for name in names {
            self.remove(topic, &name, session.id);
            confirm(session, topic, false, Some(&name));
        }
        Ok(())
    }

    /// PUBSUB CHANNELS [pattern], and SHARDCHANNELS
    pub fn channels(&self, session: &mut Session, args: &mut Args, topic: Topic) -> Outcome {
        let pattern = args.optional().unwrap_or(b"*");
        args.finish().map_err(|_| args.subcommand_syntax_error())?;
        let names = self.0[topic as usize].keys();
        session.reply.bulks(names.filter(|name| glob::matches(pattern, name)).collect::<Vec<_>>());
        Ok(())
    }

    /// PUBSUB NUMSUB [channel...], and SHARDNUMSUB
    pub fn numsub(&self, session: &mut Session, args: &mut Args, topic: Topic) -> Outcome {
        session.reply.array(args.len() * 2);
        for name in args.rest() {
            session.reply.bulk(name);
            session.reply.count(self.0[topic as usize].get(*name).map_or(0, BTreeSet::len));
        }
        Ok(())
    }
}

fn prefix(topic: Topic) -> &'static str {
    ["", "p", "s"][topic as usize]
}

pub fn changes_subscriptions(spec: &Spec) -> bool {
    use CommandId::{Psubscribe, Punsubscribe, Ssubscribe, Subscribe, Sunsubscribe, Unsubscribe};
    matches!(
        spec.id,
        Subscribe | Psubscribe | Ssubscribe | Unsubscribe | Punsubscribe | Sunsubscribe
    )
}

/// In RESP2 a subscriber could not tell other replies from messages.
pub fn check_subscriber_command(session: &Session, spec: &Spec) -> Outcome {
    let harmless = matches!(spec.id, CommandId::Ping | CommandId::Quit | CommandId::Reset);
    if session.reply.is_resp3() || harmless || changes_subscriptions(spec) {
        return Ok(());
    }
    let allowed = "only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / RESET are allowed";
    Err(format!("ERR Can't execute '{}': {allowed} in this context", spec.name).into())
}

/// Records one subscription or its end, and confirms it.
fn confirm(session: &mut Session, topic: Topic, subscribing: bool, name: Option<&[u8]>) {
    let Session { subscribed, reply, .. } = session;
    name.inspect(|name| subscribed.set(topic, name, subscribing));
    reply.push(3);
    reply.bulk([prefix(topic), if subscribing { "" } else { "un" }, "subscribe"].concat());
    reply.optional_bulk(name);
    reply.count(match topic {
        Topic::ShardChannel => subscribed.count(topic),
        _ => subscribed.count(Topic::Channel) + subscribed.count(Topic::Pattern),
    });
}

/// Gives a subscriber an array of bulk strings as a push.
#[inline]
fn pass_on(session: &mut Session, scope: Scope, array: &[u8]) {
    session.waker.wake_by_ref();
    match scope {
        Scope::Node { is_primary: false } if session.takes_notices() => return,
        Scope::Node { .. } if session.takes_notices() => {
            Notice::Notification.write(&mut session.reply)
        }
        _ => {}
    }
    let reply = &mut session.reply;
    reply.raw(if reply.is_resp3() { b">" } else { b"*" });
    reply.raw(&array[1..]);
}
