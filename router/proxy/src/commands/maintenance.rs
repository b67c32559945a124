//! `CLIENT MAINT_NOTIFICATIONS`

use super::Outcome;
use crate::client::{AuthState, Movable, Session};

const ENDPOINT_TYPES: [&str; 5] =
    ["internal-ip", "internal-fqdn", "external-ip", "external-fqdn", "none"];

fn is(word: &[u8], name: &str) -> bool {
    word.eq_ignore_ascii_case(name.as_bytes())
}

/// The command table does not have this subcommand.
pub fn is_request(argv: &[&[u8]]) -> bool {
    matches!(argv, [first, second, ..] if is(first, "client") && is(second, "maint_notifications"))
}

/// CLIENT MAINT_NOTIFICATIONS ON [moving-endpoint-type type] | OFF
pub fn switch(session: &mut Session, argv: &[&[u8]]) -> Outcome {
    if session.client.auth != AuthState::Authenticated {
        return session.require_admission("NOAUTH Authentication required.");
    }
    if session.client.transaction.is_some() {
        return session.refuse("ERR Command not allowed inside a transaction");
    }
    let movable = match argv[2..] {
        [switch] if is(switch, "off") => None,
        [switch] if is(switch, "on") => Some(Movable { wants_endpoint: true }),
        [switch, option, kind] if is(switch, "on") && is(option, "moving-endpoint-type") => {
            if !ENDPOINT_TYPES.iter().any(|name| is(kind, name)) {
                return Err(format!(
                    "ERR moving-endpoint-type must be {}",
                    ENDPOINT_TYPES.join(", ")
                ));
            }
            Some(Movable { wants_endpoint: !is(kind, "none") })
        }
        _ => return Err("ERR syntax error".into()),
    };
    if movable.is_some() && !session.client.reply.is_resp3() {
        return Err("ERR Maintenance notifications need RESP3; send HELLO 3 first".into());
    }
    session.client.movable = movable;
    session.client.reply.ok();
    Ok(true)
}
