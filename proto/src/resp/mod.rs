//! RESP, the Redis wire protocol, in versions 2 and 3.

mod frame;
mod reply;
mod request;
mod words;

pub use frame::{Frame, MalformedFrame};
pub use reply::{Deferred, Protocol, Reply, encode_command};
pub use request::{Argv, Parsed, ProtocolError, RequestParser};
pub use words::{quoted, split_words};
