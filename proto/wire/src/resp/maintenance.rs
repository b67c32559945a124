//! `CLIENT MAINT_NOTIFICATIONS`, by which a client asks for Redis's maintenance notifications.

const ENDPOINT_TYPES: [&str; 5] =
    ["internal-ip", "internal-fqdn", "external-ip", "external-fqdn", "none"];

/// What a client has asked for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Subscription {
    /// A `MOVING` push is to name the address to which it should go.
    pub wants_endpoint: bool,
}

/// Takes the words after the subcommand. `None` stands for `OFF`.
pub fn parse_request(
    words: &[&[u8]],
    is_resp3: bool,
) -> Result<Option<Subscription>, &'static str> {
    let is = |word: &[u8], name: &str| word.eq_ignore_ascii_case(name.as_bytes());
    let wants_endpoint = match *words {
        [switch] if is(switch, "off") => return Ok(None),
        [switch] if is(switch, "on") => true,
        [switch, option, kind] if is(switch, "on") && is(option, "moving-endpoint-type") => {
            if !ENDPOINT_TYPES.iter().any(|name| is(kind, name)) {
                return Err("ERR moving-endpoint-type must be internal-ip, internal-fqdn, \
                    external-ip, external-fqdn or none");
            }
            !is(kind, "none")
        }
        _ => return Err("ERR syntax error"),
    };
    match is_resp3 {
        true => Ok(Some(Subscription { wants_endpoint })),
        false => Err("ERR Maintenance notifications need RESP3; send HELLO 3 first"),
    }
}
