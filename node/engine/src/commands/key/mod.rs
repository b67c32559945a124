//! Commands on keys of any type.

mod dump;
mod expire;
mod inspect;
mod scan;
#[cfg(test)]
mod tests;
mod transfer;

use slotwise_wire::command::CommandId;

pub use expire::TimeFormat;
pub(super) use expire::apply_deadline;
pub use scan::ScanOptions;

use crate::Handler;

pub(super) fn handler(id: CommandId) -> Option<Handler> {
    Some(match id {
        CommandId::Copy => transfer::copy,
        CommandId::Dbsize => inspect::dbsize,
        CommandId::Del | CommandId::Unlink => transfer::del,
        CommandId::Dump => dump::dump,
        CommandId::Exists => inspect::exists,
        CommandId::Expire => |call| expire::expire(call, TimeFormat::SECONDS),
        CommandId::Expireat => |call| expire::expire(call, TimeFormat::UNIX_SECONDS),
        CommandId::Expiretime => |call| expire::ttl(call, TimeFormat::UNIX_SECONDS),
        CommandId::Keys => scan::keys,
        CommandId::MemoryUsage => inspect::memory_usage,
        CommandId::Move => transfer::move_key,
        CommandId::ObjectEncoding
        | CommandId::ObjectFreq
        | CommandId::ObjectIdletime
        | CommandId::ObjectRefcount => inspect::object,
        CommandId::Persist => expire::persist,
        CommandId::Pexpire => |call| expire::expire(call, TimeFormat::MILLISECONDS),
        CommandId::Pexpireat => |call| expire::expire(call, TimeFormat::UNIX_MILLISECONDS),
        CommandId::Pexpiretime => |call| expire::ttl(call, TimeFormat::UNIX_MILLISECONDS),
        CommandId::Pttl => |call| expire::ttl(call, TimeFormat::MILLISECONDS),
        CommandId::Randomkey => scan::randomkey,
        CommandId::Rename => transfer::rename,
        CommandId::Renamenx => transfer::renamenx,
        CommandId::Restore | CommandId::RestoreAsking => dump::restore,
        CommandId::Scan => scan::scan,
        CommandId::Touch => inspect::touch,
        CommandId::Ttl => |call| expire::ttl(call, TimeFormat::SECONDS),
        CommandId::Type => inspect::type_of,
        _ => return None,
    })
}
