//! `bit`: operations on signed 32-bit integers, as in LuaBitOp.

use crate::script::lua::{Function, Lua, Raised, Type};

pub const FUNCTIONS: &[(&str, Function)] = &[
    ("arshift", |lua| shift(lua, |bits, by| (bits as i32 >> by) as u32)),
    ("band", |lua| fold(lua, |a, b| a & b)),
    ("bnot", |lua| give(lua, !bits(lua, 1)?)),
    ("bor", |lua| fold(lua, |a, b| a | b)),
    ("bswap", |lua| give(lua, bits(lua, 1)?.swap_bytes())),
    ("bxor", |lua| fold(lua, |a, b| a ^ b)),
    ("lshift", |lua| shift(lua, |bits, by| bits << by)),
    ("rol", |lua| shift(lua, u32::rotate_left)),
    ("ror", |lua| shift(lua, u32::rotate_right)),
    ("rshift", |lua| shift(lua, |bits, by| bits >> by)),
    ("tobit", |lua| give(lua, bits(lua, 1)?)),
    ("tohex", tohex),
];

/// An argument, rounded and taken modulo 2^32.
fn bits(lua: Lua, slot: i32) -> Result<u32, Raised> {
    Ok(lua.number_argument(slot)?.round_ties_even() as i64 as u32)
}

fn give(lua: Lua, bits: u32) -> Result<i32, Raised> {
    lua.push_number(bits as i32);
    Ok(1)
}

fn shift(lua: Lua, operation: fn(u32, u32) -> u32) -> Result<i32, Raised> {
    give(lua, operation(bits(lua, 1)?, bits(lua, 2)? % 32))
}

fn fold(lua: Lua, operation: fn(u32, u32) -> u32) -> Result<i32, Raised> {
    let step = |result, slot| Ok(operation(result, bits(lua, slot)?));
    give(lua, (2..=lua.top()).try_fold(bits(lua, 1)?, step)?)
}

/// A negative width asks for capitals.
fn tohex(lua: Lua) -> Result<i32, Raised> {
    let value = bits(lua, 1)?;
    let width = if lua.type_at(2) == Type::None { 8 } else { bits(lua, 2)? as i32 };
    let digits = if width < 0 { format!("{value:08X}") } else { format!("{value:08x}") };
    lua.push_bytes(&digits.as_bytes()[8 - width.unsigned_abs().min(8) as usize..]);
    Ok(1)
}
