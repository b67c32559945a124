//! List commands.

mod edit;
mod pop;
mod read;
#[cfg(test)]
mod tests;

use slotwise_wire::command::CommandId;

use crate::Handler;
use crate::value::List;
use crate::value::list::End;

pub(super) fn handler(id: CommandId) -> Option<Handler> {
    Some(match id {
        CommandId::Blmpop => pop::blmpop,
        CommandId::Blpop => |call| pop::blocking_pop(call, End::Front),
        CommandId::Brpop => |call| pop::blocking_pop(call, End::Back),
        CommandId::Lindex => read::lindex,
        CommandId::Linsert => edit::linsert,
        CommandId::Llen => read::llen,
        CommandId::Lmove | CommandId::Blmove => |call| pop::lmove(call, None),
        CommandId::Lmpop => pop::lmpop,
        CommandId::Lpop => |call| pop::pop(call, End::Front),
        CommandId::Lpos => read::lpos,
        CommandId::Lpush => |call| edit::push(call, End::Front, true),
        CommandId::Lpushx => |call| edit::push(call, End::Front, false),
        CommandId::Lrange => read::lrange,
        CommandId::Lrem => edit::lrem,
        CommandId::Lset => edit::lset,
        CommandId::Ltrim => edit::ltrim,
        CommandId::Rpop => |call| pop::pop(call, End::Back),
        CommandId::Rpoplpush | CommandId::Brpoplpush => {
            |call| pop::lmove(call, Some((End::Back, End::Front)))
        }
        CommandId::Rpush => |call| edit::push(call, End::Back, true),
        CommandId::Rpushx => |call| edit::push(call, End::Back, false),
        _ => return None,
    })
}

/// An index that counts from the back if it is negative, if the list has it.
fn existing_index(list: &List, index: i64) -> Option<usize> {
    let index = if index < 0 { index + list.len() as i64 } else { index };
    usize::try_from(index).ok().filter(|&index| index < list.len())
}

fn push_event(end: End) -> &'static str {
    if end == End::Front { "lpush" } else { "rpush" }
}

/// The end that a count or rank of this sign starts from.
fn end_of_sign(number: i64) -> End {
    if number < 0 { End::Back } else { End::Front }
}
