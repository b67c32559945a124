//! RESP, the Redis wire protocol, in versions 2 and 3.

mod error_code;
mod frame;
mod hello;
pub mod maintenance;
mod outline;
mod reply;
mod request;
pub mod routed;
mod words;

pub use error_code::{ErrorCode, asked_address};
pub use frame::{Frame, MalformedFrame};
pub use hello::{Hello, REDIS_VERSION, label};
pub use outline::{Outline, Outlined};
pub use reply::{Deferred, Protocol, Reply, encode_command, write_bulk, write_header};

pub use request::{Argv, Parsed, ProtocolError, RequestParser, is_http};
pub use words::{quoted, split_words};

/// The newest Valkey whose snapshots we read, as a replica tells its primary.
pub const VALKEY_VERSION: &str = "9.1.0";
