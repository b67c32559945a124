//! Hash commands.

mod expire;
mod options;
mod read;
#[cfg(test)]
mod tests;
mod write;

use slotwise_wire::command::CommandId;

use super::TimeFormat;
use crate::Handler;
use read::Part;
pub(super) use read::Visible;

pub(super) fn handler(id: CommandId) -> Option<Handler> {
    Some(match id {
        CommandId::Hdel => write::hdel,
        CommandId::Hexists => read::hexists,
        CommandId::Hexpire => |call| expire::hexpire(call, TimeFormat::SECONDS),
        CommandId::Hexpireat => |call| expire::hexpire(call, TimeFormat::UNIX_SECONDS),
        CommandId::Hexpiretime => |call| expire::httl(call, TimeFormat::UNIX_SECONDS),
        CommandId::Hget => read::hget,
        CommandId::Hgetall => |call| read::list(call, Part::Both),
        CommandId::Hgetdel => write::hgetdel,
        CommandId::Hgetex => expire::hgetex,
        CommandId::Hincrby => write::hincrby,
        CommandId::Hincrbyfloat => write::hincrbyfloat,
        CommandId::Hkeys => |call| read::list(call, Part::Names),
        CommandId::Hlen => read::hlen,
        CommandId::Hmget => read::hmget,
        CommandId::Hmset | CommandId::Hset => write::hset,
        CommandId::Hpersist => expire::hpersist,
        CommandId::Hpexpire => |call| expire::hexpire(call, TimeFormat::MILLISECONDS),
        CommandId::Hpexpireat => |call| expire::hexpire(call, TimeFormat::UNIX_MILLISECONDS),
        CommandId::Hpexpiretime => |call| expire::httl(call, TimeFormat::UNIX_MILLISECONDS),
        CommandId::Hpttl => |call| expire::httl(call, TimeFormat::MILLISECONDS),
        CommandId::Hrandfield => read::hrandfield,
        CommandId::Hscan => read::hscan,
        CommandId::Hsetex => expire::hsetex,
        CommandId::Hsetnx => write::hsetnx,
        CommandId::Hstrlen => read::hstrlen,
        CommandId::Httl => |call| expire::httl(call, TimeFormat::SECONDS),
        CommandId::Hvals => |call| read::list(call, Part::Values),
        _ => return None,
    })
}
