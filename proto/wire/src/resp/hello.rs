//! `HELLO`, with which a client chooses its protocol, logs in and names itself.

use super::{Protocol, Reply};
use crate::command::module;
use crate::number::parse_i64;

/// The Redis version whose commands are all here, as clients and scripts are told.
pub const REDIS_VERSION: &str = "8.8.0";

/// HELLO [version [AUTH username password] [SETNAME name]]
#[derive(Default)]
pub struct Hello<'a> {
    pub protocol: Option<Protocol>,
    pub credentials: Option<(&'a [u8], &'a [u8])>,
    pub name: Option<String>,
}

impl<'a> Hello<'a> {
    /// The answer to one without credentials, where they are needed.
    pub const NEEDS_CREDENTIALS: &'static str = "NOAUTH HELLO must be called with the client \
        already authenticated, otherwise the HELLO <proto> AUTH <user> <pass> option can be used \
        to authenticate the client and select the RESP protocol version at the same time";

    /// Reads what follows the command's name. The error is the reply.
    pub fn parse(arguments: &[&'a [u8]]) -> Result<Self, String> {
        Hello::parse_until(arguments, |_| false).map(|(hello, _)| hello)
    }

    /// Stops at an option that `is_callers` accepts, and returns the words from there on.
    pub fn parse_until<'b>(
        arguments: &'b [&'a [u8]],
        is_callers: impl Fn(&[u8]) -> bool,
    ) -> Result<(Self, &'b [&'a [u8]]), String> {
        let mut hello = Hello::default();
        let Some((version, mut options)) = arguments.split_first() else {
            return Ok((hello, arguments));
        };
        hello.protocol = Some(match parse_i64(version) {
            Some(2) => Protocol::Resp2,
            Some(3) => Protocol::Resp3,
            Some(_) => return Err("NOPROTO unsupported protocol version".into()),
            None => return Err("ERR Protocol version is not an integer or out of range".into()),
        });
        loop {
            options = match options {
                [] => return Ok((hello, options)),
                [word, ..] if is_callers(word) => return Ok((hello, options)),
                [word, user, password, rest @ ..] if word.eq_ignore_ascii_case(b"auth") => {
                    hello.credentials = Some((user, password));
                    rest
                }
                [word, name, rest @ ..] if word.eq_ignore_ascii_case(b"setname") => {
                    hello.name = Some(label(name, "Client names")?);
                    rest
                }
                [word, ..] => {
                    let word = String::from_utf8_lossy(word);
                    return Err(format!("ERR Syntax error in HELLO option '{word:.128}'"));
                }
            };
        }
    }

    /// Describes the server, in the protocol that `reply` has. A Sentinel has no `role`.
    pub fn answer(reply: &mut Reply, client_id: u64, mode: &str, role: Option<&str>) {
        Hello::answer_with(reply, client_id, mode, role.map(|role| ["role", role]).as_slice());
    }

    /// The same with other fields in place of the role.
    pub fn answer_with(reply: &mut Reply, client_id: u64, mode: &str, fields: &[[&str; 2]]) {
        reply.map(6 + fields.len());
        ["server", "redis", "version", REDIS_VERSION, "proto"].iter().for_each(|it| reply.bulk(it));
        reply.count(if reply.is_resp3() { 3 } else { 2 });
        reply.bulk("id");
        reply.integer(client_id as i64);
        let fields = ["mode", mode].into_iter().chain(fields.as_flattened().iter().copied());
        fields.chain(["modules"]).for_each(|it| reply.bulk(it));
        module::list(reply);
    }
}

/// A client's name or library, which must keep `CLIENT LIST` readable. The error is the reply.
pub fn label(text: &[u8], subject: &str) -> Result<String, String> {
    match text.iter().all(u8::is_ascii_graphic) {
        true => Ok(String::from_utf8_lossy(text).into()),
        false => {
            Err(format!("ERR {subject} cannot contain spaces, newlines or special characters."))
        }
    }
}
