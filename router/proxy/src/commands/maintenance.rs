//! `CLIENT MAINT_NOTIFICATIONS`

use slotwise_wire::resp::maintenance::parse_request;

use super::{Outcome, Request};
use crate::client::Session;

/// CLIENT MAINT_NOTIFICATIONS ON [MOVING-ENDPOINT-TYPE type] | OFF
pub fn switch(session: &mut Session, Request { argv, .. }: Request) -> Outcome {
    session.client.movable = parse_request(&argv[2..], session.client.reply.is_resp3())?;
    session.client.reply.ok();
    Ok(true)
}
