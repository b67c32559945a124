//! The commands that wait on a node, each on a link of its own.

use std::time::{Duration, Instant};

use slotwise_topology::ShardId;
use slotwise_wire::command::{self, CommandId, Spec};
use slotwise_wire::number::parse_f64;
use slotwise_wire::resp::{Argv, RequestParser};

use super::{Outcome, Request, merge};
use crate::call::{Call, LinkKind, Target, encode};
use crate::client::Session;

/// The position of a request's timeout, and whether that is in milliseconds rather than seconds.
fn timeout_of(spec: &Spec, argv: &[&[u8]]) -> Option<(usize, bool)> {
    match spec.id {
        CommandId::Xread | CommandId::Xreadgroup => {
            let mut at = 1;
            loop {
                at += match &argv.get(at)?.to_ascii_lowercase()[..] {
                    b"block" => return Some((at + 1, true)).filter(|_| at + 1 < argv.len()),
                    b"streams" => return None,
                    b"group" => 3,
                    b"count" | b"claim" => 2,
                    _ => 1,
                }
            }
        }
        CommandId::Blmpop | CommandId::Bzmpop => Some((1, false)),
        id => Some((argv.len() - 1, matches!(id, CommandId::Wait | CommandId::Waitaof))),
    }
}

/// `None` for never, and for what the node will refuse.
fn deadline(Request { spec, argv, .. }: Request, now: Instant) -> Option<Instant> {
    let (at, is_in_ms) = timeout_of(spec, argv)?;
    let seconds = parse_f64(argv[at]).filter(|&it| it > 0.0)? / if is_in_ms { 1000.0 } else { 1.0 };
    now.checked_add(Duration::try_from_secs_f64(seconds).ok()?)
}

/// Leaves a call that is sent again only the time that remains of its timeout.
pub fn count_down(call: &mut Call, deadline: Option<Instant>, now: Instant) {
    let shortened = || {
        let left = deadline?.saturating_duration_since(now).as_millis().max(1);
        let mut parsed = Argv::new();
        RequestParser::new(call.bytes.len()).parse(&call.bytes, &mut parsed).ok()?;
        let (at, is_in_ms) = timeout_of(command::resolve(&parsed).ok()?, &parsed)?;
        let text =
            if is_in_ms { left.to_string() } else { format!("{}.{:03}", left / 1000, left % 1000) };
        let mut argv = parsed.to_vec();
        argv[at] = text.as_bytes();
        Some(encode(&argv))
    };
    if let Some(request) = shortened() {
        call.bytes = request.into();
    }
}

/// BLPOP and its kin, XREAD and XREADGROUP
pub fn block(session: &mut Session, request: Request) -> Outcome {
    let mut call = session.keyed_call(request)?;
    if timeout_of(request.spec, request.argv).is_some() {
        if !session.is_alone() {
            return Ok(false);
        }
        call.link_kind = LinkKind::Blocking;
        session.client.blocked_until = deadline(request, session.router.nodes.now);
    }
    Ok(session.forward_restoring_names(request, call))
}

/// Where a client has written, for `WAIT`.
#[derive(Default)]
pub struct Written {
    /// A bit for each shard, by its id modulo 64.
    shards: u64,
    /// The cluster's epoch at the first write, or at the latest `WAIT`.
    epoch: u64,
}

impl Written {
    #[inline]
    pub fn note(&mut self, shard: ShardId, epoch: u64) {
        if self.shards == 0 {
            self.epoch = epoch;
        }
        self.shards |= 1 << (shard % u64::BITS);
    }

    fn includes(&self, shard: ShardId) -> bool {
        self.shards >> (shard % u64::BITS) & 1 == 1
    }
}

/// WAIT numreplicas timeout, and WAITAOF
pub fn wait(session: &mut Session, request: Request) -> Outcome {
    let Session { client, router } = session;
    let shards = router.nodes.map.routes.iter().map(|route| route.shard);
    let mut targets: Vec<_> =
        shards.filter(|&it| client.written.includes(it)).map(Target::Shard).collect();
    if targets.is_empty() {
        targets.push(Target::Any);
    }
    client.blocked_until = deadline(request, router.nodes.now);
    let (calls, id) =
        (targets.into_iter().map(|it| request.call(it).on(LinkKind::Blocking)), request.spec.id);
    Ok(session.gather(calls, move |Session { client, router }, replies| {
        if merge::has_failed(&mut client.reply, replies) {
            return;
        }
        // A primary that took over since then cannot vouch for the writes.
        let (written, mut routes) = (&mut client.written, router.nodes.map.routes.iter());
        if routes.any(|it| written.includes(it.shard) && it.last_lossy_epoch > written.epoch) {
            client.reply.raw(if id == CommandId::Wait { b":0\r\n" } else { b"*2\r\n:0\r\n:0\r\n" });
        } else {
            merge::least(&mut client.reply, replies);
        }
        written.epoch = router.nodes.map.topology.epoch;
    }))
}
