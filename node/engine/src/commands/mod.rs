//! The handlers of the commands that need nothing but the keyspace.

mod array;
mod bitmap;
mod bloom;
mod geo;
mod hash;
mod hyperloglog;
mod json;
mod key;
mod list;
mod operands;
mod random;
mod set;
mod sort;
mod sorted_set;
mod stream;
mod string;
#[cfg(test)]
mod tests;

use slotwise_wire::command::CommandId;

pub use key::{ScanOptions, TimeFormat};

use crate::Handler;

/// The handler for a command, unless it is the server's.
pub fn handler(id: CommandId) -> Option<Handler> {
    let families = [
        array::handler,
        bitmap::handler,
        bloom::handler,
        geo::handler,
        hash::handler,
        hyperloglog::handler,
        json::handler,
        key::handler,
        list::handler,
        set::handler,
        sort::handler,
        sorted_set::handler,
        stream::handler,
        string::handler,
    ];
    families.iter().find_map(|family| family(id))
}
