//! `CLIENT MAINT_NOTIFICATIONS`

use slotwise_wire::resp::maintenance::{Subscription, parse_request};

use super::{Outcome, Request};
use crate::client::{Movable, Session};

/// CLIENT MAINT_NOTIFICATIONS ON [MOVING-ENDPOINT-TYPE type] | OFF
pub fn switch(session: &mut Session, Request { argv, .. }: Request) -> Outcome {
    let request = parse_request(&argv[2..], session.client.reply.is_resp3())?;
    session.client.movable =
        request.map(|Subscription { wants_endpoint }| Movable { wants_endpoint });
    session.client.reply.ok();
    Ok(true)
}
