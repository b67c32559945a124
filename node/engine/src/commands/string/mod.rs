//! String commands.

mod compare;
mod counter;
mod get;
mod lcs;
mod options;
mod range;
mod set;
#[cfg(test)]
mod tests;

use slotwise_wire::command::CommandId;

use super::TimeFormat;
use crate::Handler;

pub(super) fn handler(id: CommandId) -> Option<Handler> {
    Some(match id {
        CommandId::Append => range::append,
        CommandId::Decr => |call| counter::incr(call, -1),
        CommandId::Decrby => counter::decrby,
        CommandId::Delex => compare::delex,
        CommandId::Delifeq => compare::delifeq,
        CommandId::Digest => compare::digest,
        CommandId::Get => get::get,
        CommandId::Getdel => get::getdel,
        CommandId::Getex => get::getex,
        CommandId::Getrange | CommandId::Substr => range::getrange,
        CommandId::Getset => set::getset,
        CommandId::Incr => |call| counter::incr(call, 1),
        CommandId::Incrby => counter::incrby,
        CommandId::Incrbyfloat => counter::incrbyfloat,
        CommandId::Increx => counter::increx,
        CommandId::Lcs => lcs::lcs,
        CommandId::Mget => get::mget,
        CommandId::Mset => set::mset,
        CommandId::Msetex => set::msetex,
        CommandId::Msetnx | CommandId::Setnx => set::msetnx,
        CommandId::Psetex => |call| set::setex(call, TimeFormat::MILLISECONDS),
        CommandId::Set => set::set,
        CommandId::Setex => |call| set::setex(call, TimeFormat::SECONDS),
        CommandId::Setrange => range::setrange,
        CommandId::Strlen => get::strlen,
        _ => return None,
    })
}
