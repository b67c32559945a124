//! Why a command failed, as the text of its error reply.

use std::borrow::Cow;
use std::fmt::Display;

/// What a handler returns. On an error, whatever it had written to the reply is taken back.
pub type Outcome = Result<(), Error>;

/// The text of an error reply, starting with its code.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Error(Cow<'static, str>);

impl Error {
    pub const SYNTAX: Error = Error::fixed("ERR syntax error");
    pub const WRONG_TYPE: Error =
        Error::fixed("WRONGTYPE Operation against a key holding the wrong kind of value");
    pub const NOT_INTEGER: Error = Error::fixed("ERR value is not an integer or out of range");
    pub const NOT_FLOAT: Error = Error::fixed("ERR value is not a valid float");
    pub const NOT_POSITIVE: Error = Error::fixed("ERR value is out of range, must be positive");
    pub const OVERFLOW: Error = Error::fixed("ERR increment or decrement would overflow");
    pub const NOT_FINITE: Error = Error::fixed("ERR increment would produce NaN or Infinity");
    pub const NO_SUCH_KEY: Error = Error::fixed("ERR no such key");
    pub const NO_SUCH_DATABASE: Error = Error::fixed("ERR DB index is out of range");
    pub const BAD_PAYLOAD: Error = Error::fixed("ERR DUMP payload version or checksum are wrong");
    pub const STRING_TOO_LONG: Error =
        Error::fixed("ERR string exceeds maximum allowed size (proto-max-bulk-len)");

    pub const fn fixed(text: &'static str) -> Error {
        Error(Cow::Borrowed(text))
    }

    pub fn new(text: impl Display) -> Error {
        Error(Cow::Owned(text.to_string()))
    }

    pub fn arity(command: &str) -> Error {
        Error::new(format_args!("ERR wrong number of arguments for '{command}' command"))
    }

    pub fn expire_time(command: &str) -> Error {
        Error::new(format_args!("ERR invalid expire time in '{command}' command"))
    }

    pub fn text(&self) -> &str {
        &self.0
    }
}

impl From<&'static str> for Error {
    fn from(text: &'static str) -> Error {
        Error::fixed(text)
    }
}

impl From<String> for Error {
    fn from(text: String) -> Error {
        Error(Cow::Owned(text))
    }
}
