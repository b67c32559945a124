//! The handlers of the commands that need nothing but the keyspace.

mod hash;
mod key;
mod list;
mod operands;
mod random;
mod set;
mod sort;
mod sorted_set;
mod string;

use slotwise_proto::command::CommandId;

pub use key::{ScanOptions, TimeFormat};

use crate::Handler;

/// The handler for a command, unless it is the server's.
pub fn handler(id: CommandId) -> Option<Handler> {
    let families = [
        hash::handler,
        key::handler,
        list::handler,
        set::handler,
        sort::handler,
        sorted_set::handler,
        string::handler,
    ];
    families.iter().find_map(|family| family(id))
}
