//! `cjson`. A stock JSON library will not do: Lua's strings are bytes rather than UTF-8, and
//! scripts depend on this one's number format, settings and error messages.

mod decode;
mod encode;

use std::cell::Cell;
use std::ops::RangeInclusive;

use super::push_library;
use crate::script::lua::{Function, Lua, Raised, Type};

/// Both directions recurse, so a script cannot raise the depth past this.
const MAX_DEPTH: usize = 1000;

/// A field in the metatable of tables that are arrays even when empty.
const ARRAY_MARK: &str = "__is_cjson_array";

#[derive(Clone, Copy, PartialEq)]
enum Switch {
    Off,
    On,
    Null,
}

/// As in Redis, a setting stays for later scripts.
pub struct Settings {
    convert_sparse: Cell<Switch>,
    sparse_ratio: Cell<usize>,
    sparse_safe: Cell<usize>,
    encode_depth: Cell<usize>,
    decode_depth: Cell<usize>,
    precision: Cell<usize>,
    encode_invalid: Cell<Switch>,
    decode_invalid: Cell<Switch>,
    mark_arrays: Cell<Switch>,
    /// Only remembered: there is no buffer to keep.
    keep_buffer: Cell<Switch>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            convert_sparse: Switch::Off.into(),
            sparse_ratio: 2.into(),
            sparse_safe: 10.into(),
            encode_depth: MAX_DEPTH.into(),
            decode_depth: MAX_DEPTH.into(),
            precision: 14.into(),
            encode_invalid: Switch::Off.into(),
            decode_invalid: Switch::On.into(),
            mark_arrays: Switch::Off.into(),
            keep_buffer: Switch::On.into(),
        }
    }
}

const ANY: usize = i32::MAX as usize;

const FUNCTIONS: &[(&str, Function)] = &[
    ("decode", decode::decode),
    ("decode_array_with_array_mt", |lua| switch(lua, &settings(lua).mark_arrays)),
    ("decode_invalid_numbers", |lua| switch(lua, &settings(lua).decode_invalid)),
    ("decode_max_depth", |lua| integer(lua, 1, &settings(lua).decode_depth, 1..=ANY)),
    ("encode", encode::encode),
    ("encode_invalid_numbers", |lua| switch(lua, &settings(lua).encode_invalid)),
    ("encode_keep_buffer", |lua| switch(lua, &settings(lua).keep_buffer)),
    ("encode_max_depth", |lua| integer(lua, 1, &settings(lua).encode_depth, 1..=ANY)),
    ("encode_number_precision", |lua| integer(lua, 1, &settings(lua).precision, 1..=14)),
    ("encode_sparse_array", |lua| {
        lua.set_top(3);
        Ok(switch(lua, &settings(lua).convert_sparse)?
            + integer(lua, 2, &settings(lua).sparse_ratio, 0..=ANY)?
            + integer(lua, 3, &settings(lua).sparse_safe, 0..=ANY)?)
    }),
];

pub fn push(lua: Lua) {
    push_library(lua, FUNCTIONS);
    lua.push_null();
    lua.set_field(-2, "null");
    // Some libraries tell cjson from other modules by these.
    for (name, value) in [("_NAME", "cjson"), ("_VERSION", "2.1.0")] {
        lua.push_bytes(value.as_bytes());
        lua.set_field(-2, name);
    }
}

fn settings<'a>(lua: Lua<'a>) -> &'a Settings {
    &lua.session().json
}

fn expect_one_argument(lua: Lua) -> Result<(), Raised> {
    if lua.top() == 1 { Ok(()) } else { Err(lua.bad_argument(1, "expected 1 argument")) }
}

/// Changes a setting if the argument is given, and pushes its value.
fn integer(
    lua: Lua,
    slot: i32,
    setting: &Cell<usize>,
    allowed: RangeInclusive<usize>,
) -> Result<i32, Raised> {
    if let Some(number) = lua.optional_number_argument(slot)? {
        if number < 0.0 || !allowed.contains(&(number as usize)) {
            let (low, high) = allowed.into_inner();
            return Err(lua.bad_argument(1, format!("expected integer between {low} and {high}")));
        }
        setting.set(number as usize);
    }
    lua.push_number(setting.get() as f64);
    Ok(1)
}

fn switch(lua: Lua, setting: &Cell<Switch>) -> Result<i32, Raised> {
    setting.set(match (lua.type_at(1), lua.argument(1)) {
        (Type::None | Type::Nil, _) => setting.get(),
        (Type::Boolean, _) if lua.is_truthy(1) => Switch::On,
        (_, Some(b"on")) => Switch::On,
        (Type::Boolean, _) | (_, Some(b"off")) => Switch::Off,
        (_, Some(b"null")) => Switch::Null,
        _ => return Err(lua.bad_argument(1, "invalid option")),
    });
    match setting.get() {
        Switch::Null => lua.push_bytes(b"null"),
        switch => lua.push_boolean(switch == Switch::On),
    }
    Ok(1)
}
