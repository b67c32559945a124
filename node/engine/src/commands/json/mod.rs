//! JSON commands, with the replies and error texts of RedisJSON.
//!
//! For a JSONPath, a command gives one result for each match, and null where a value has the wrong
//! type. For a legacy path it gives a single result, or an error.

mod array;
mod format;
mod get;
mod inspect;
mod remove;
mod scalar;
mod set;
mod target;
#[cfg(test)]
mod tests;

use slotwise_wire::command::CommandId;

use crate::Handler;
use crate::value::json::Number;

pub(super) fn handler(id: CommandId) -> Option<Handler> {
    Some(match id {
        CommandId::JsonArrappend => array::arrappend,
        CommandId::JsonArrindex => array::arrindex,
        CommandId::JsonArrinsert => array::arrinsert,
        CommandId::JsonArrlen => inspect::arrlen,
        CommandId::JsonArrpop => array::arrpop,
        CommandId::JsonArrtrim => array::arrtrim,
        CommandId::JsonClear => remove::clear,
        CommandId::JsonDebugMemory => inspect::memory,
        CommandId::JsonDel | CommandId::JsonForget => remove::del,
        CommandId::JsonGet => get::get,
        CommandId::JsonMerge => set::merge,
        CommandId::JsonMget => get::mget,
        CommandId::JsonMset => set::mset,
        CommandId::JsonNumincrby => |call| scalar::calculate(call, "json.numincrby", Number::plus),
        CommandId::JsonNummultby => |call| scalar::calculate(call, "json.nummultby", Number::times),
        CommandId::JsonNumpowby => {
            |call| scalar::calculate(call, "json.numpowby", Number::to_the_power)
        }
        CommandId::JsonObjkeys => inspect::objkeys,
        CommandId::JsonObjlen => inspect::objlen,
        CommandId::JsonResp => get::resp,
        CommandId::JsonSet => set::set,
        CommandId::JsonStrappend => scalar::strappend,
        CommandId::JsonStrlen => inspect::strlen,
        CommandId::JsonToggle => scalar::toggle,
        CommandId::JsonType => inspect::type_of,
        _ => return None,
    })
}
