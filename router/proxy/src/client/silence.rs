//! `CLIENT REPLY`. Nodes always answer, and the router drops what its client does not want.

use slotwise_wire::command::{Flags, Spec};

use super::Session;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ReplyMode {
    On,
    Off,
    /// Silent for this many more requests, the present one included.
    Skip(u8),
}

impl Session<'_> {
    /// Drops the reply to the request just taken, which made the calls from index `first` on.
    #[cold]
    pub fn silence(&mut self, spec: Option<&Spec>, first: usize) {
        let client = &mut *self.client;
        if let ReplyMode::Skip(requests) = client.reply_mode {
            client.reply_mode =
                if requests > 1 { ReplyMode::Skip(requests - 1) } else { ReplyMode::On };
        }
        // A change of subscriptions answers with pushes, which are not replies.
        if spec.is_some_and(|spec| spec.flags.contains(Flags::PUBSUB | Flags::NOSCRIPT)) {
            return;
        }
        client.reply.bytes.clear();
        let Some(call) = client.calls.get_mut(first) else { return };
        let was_part = std::mem::replace(&mut call.is_part, true);
        let (count, merge) = match client.merges.pop_back_if(|_| was_part) {
            Some((count, merge)) => (count, Some(merge)),
            None => (1, None),
        };
        let silently = move |session: &mut Session, replies: &[_]| {
            merge.into_iter().for_each(|merge| merge(session, replies));
            session.client.reply.bytes.clear();
        };
        client.merges.push_back((count, Box::new(silently)));
    }
}
