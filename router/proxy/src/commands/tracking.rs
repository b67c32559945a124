//! The commands that set [tracking](crate::client::Tracking) up.

use slotwise_wire::command::CommandId;
use slotwise_wire::tracking::{Mode, Tracker};

use super::{Outcome, Request, merge};
use crate::call::{Call, Target};
use crate::client::{ClientKey, Session};

impl Session<'_> {
    pub(super) fn find_client(&self, id: u64) -> Option<ClientKey> {
        let others = self.router.clients.values().flatten().map(|other| &**other);
        others.chain([&*self.client]).find(|client| client.id == id).map(|client| client.key)
    }

    fn tracker(&self) -> Option<&Tracker> {
        self.client.tracking.as_ref().map(|tracking| &tracking.tracker)
    }
}

/// CLIENT TRACKING ON | OFF [option]...
pub fn switch(session: &mut Session, request: Request) -> Outcome {
    let is_client = |id| session.find_client(id).is_some();
    let Some(tracker) = Tracker::switch(session.tracker(), &request.argv[2..], is_client)? else {
        session.stop_tracking();
        session.client.reply.ok();
        return Ok(true);
    };
    let map = &session.router.nodes.map;
    if !map.has_new_terms {
        return Err("ERR CLIENT TRACKING works through a router once every node and coordinator \
            has been upgraded"
            .into());
    }
    // The reply waits for the links, whose nodes check the client's permission as they open.
    let healthy = map.routes.iter().filter(|route| map.endpoint(route.primary).is_healthy());
    let mut targets: Vec<_> = healthy.map(|route| Target::Shard(route.shard)).collect();
    if tracker.mode != Mode::Broadcast || targets.is_empty() {
        targets = vec![Target::Any];
    }
    let recipient = tracker.redirect.and_then(|id| session.find_client(id));
    let earlier = session.client.tracking.as_ref().map(|it| (it.tracker.clone(), it.recipient));
    session.track(tracker, recipient);
    let fence = session.client.pool.login.fence();
    let calls = targets.into_iter().map(|it| Call::new(it, CommandId::Hello.spec(), &fence));
    Ok(session.gather(calls, |session, replies| {
        match (merge::has_failed(&mut session.client.reply, replies), earlier) {
            (true, Some((tracker, recipient))) => session.track(tracker, recipient),
            (true, None) => session.stop_tracking(),
            (false, _) => {
                session.client.tracking.iter_mut().for_each(|it| it.is_confirmed = true);
                session.client.reply.ok();
            }
        }
    }))
}

/// CLIENT CACHING YES | NO
pub fn caching(Session { client, .. }: &mut Session, request: Request) -> Outcome {
    Tracker::make_exception(client.tracking.as_mut().map(|it| &mut it.tracker), request.argv[2])?;
    client.reply.ok();
    Ok(true)
}

/// CLIENT GETREDIR, and TRACKINGINFO
pub fn describe(Session { client, router }: &mut Session, request: Request) -> Outcome {
    let tracker = client.tracking.as_ref().map(|tracking| &tracking.tracker);
    let recipient = client.tracking.as_ref().and_then(|tracking| tracking.recipient);
    let is_client = |_| recipient.is_some_and(|key| router.clients.contains_key(key));
    match request.spec.id {
        CommandId::ClientGetredir => client.reply.integer(Tracker::redirection(tracker)),
        _ => Tracker::describe(tracker, is_client, &mut client.reply),
    }
    Ok(true)
}
