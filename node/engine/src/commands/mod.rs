//! The handlers of the commands that need nothing but the keyspace.

mod key;
mod string;

use slotwise_proto::command::CommandId;

pub use key::{ScanOptions, TimeFormat};

use crate::Handler;

/// The handler for a command, unless it is the server's.
pub fn handler(id: CommandId) -> Option<Handler> {
    let families = [key::handler, string::handler];
    families.iter().find_map(|family| family(id))
}
