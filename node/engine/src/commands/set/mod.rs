//! Set commands.

mod combine;
mod member;
#[cfg(test)]
mod tests;

use slotwise_wire::command::CommandId;

use super::operands::Operation;
use crate::Handler;

pub(super) fn handler(id: CommandId) -> Option<Handler> {
    Some(match id {
        CommandId::Sadd => member::sadd,
        CommandId::Scard => member::scard,
        CommandId::Sdiff => |call| combine::combine(call, Operation::Difference),
        CommandId::Sdiffstore => |call| combine::store(call, Operation::Difference),
        CommandId::Sinter => |call| combine::combine(call, Operation::Intersection),
        CommandId::Sintercard => combine::sintercard,
        CommandId::Sinterstore => |call| combine::store(call, Operation::Intersection),
        CommandId::Sismember => member::sismember,
        CommandId::Smembers => member::smembers,
        CommandId::Smismember => member::smismember,
        CommandId::Smove => member::smove,
        CommandId::Spop => member::spop,
        CommandId::Srandmember => member::srandmember,
        CommandId::Srem => member::srem,
        CommandId::Sscan => member::sscan,
        CommandId::Sunion => |call| combine::combine(call, Operation::Union),
        CommandId::Sunionstore => |call| combine::store(call, Operation::Union),
        _ => return None,
    })
}
