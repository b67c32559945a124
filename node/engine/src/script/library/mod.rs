//! The libraries that scripts expect besides Lua's own.

pub mod bit;
pub mod json;
pub mod msgpack;
pub mod random;
pub mod structs;

use super::lua::{Function, Lua, Type};

/// Pushes a new table of functions.
pub fn push_library(lua: Lua, functions: &[(&str, Function)]) {
    lua.push_table(0, functions.len());
    set_functions(lua, functions);
}

/// Adds functions to the table on top.
pub fn set_functions(lua: Lua, functions: &[(&str, Function)]) {
    for &(name, function) in functions {
        lua.push_function(function);
        lua.set_field(-2, name);
    }
}

/// The largest key and the number of keys of the table on top, if all are positive integers.
fn array_extent(lua: Lua) -> Option<(usize, usize)> {
    let (top, mut largest, mut count) = (lua.top(), 0, 0);
    let outcome = lua.for_each_pair(|| {
        let key = lua.number(-2);
        let is_index =
            lua.type_at(-2) == Type::Number && key >= 1.0 && f64::from(key as i32) == key;
        (largest, count) = (largest.max(key as usize), count + 1);
        if is_index { Ok(()) } else { Err(()) }
    });
    lua.set_top(top);
    outcome.ok().map(|()| (largest, count))
}
