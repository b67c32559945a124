//! What a script can reach: no file, process, bytecode or state that outlives it.
//!
//! Stock Lua has no read-only tables, so every shared table is an empty face whose metatable shows
//! the contents (see `sandbox.lua`). The functions that ignore metatables get a guard here, as do
//! those that Lua 5.1.5 lets overflow.

use super::api;
use super::interpreter::Dialect;
use super::library::{self, push_library};
use super::lua::{Function, Lua, Raised, Type};

const READ_ONLY: &str = "Attempt to modify a readonly table";

/// The matcher recurses on the C stack once for each quantifier and capture of a pattern.
const MAX_PATTERN_DEPTH: usize = 2000;

/// No function can return more values than this.
const MAX_RESULTS: i64 = 8000;

const GUARDS: &[(&str, &str, Function)] = &[
    ("_G", "next", look_through),
    ("_G", "rawget", look_through),
    ("_G", "rawset", refuse_face),
    ("_G", "setmetatable", refuse_face),
    ("_G", "unpack", bound_unpack),
    ("table", "insert", refuse_face),
    ("string", "find", bound_find),
    ("string", "gfind", bound_pattern),
    ("string", "gmatch", bound_pattern),
    ("string", "gsub", bound_pattern),
    ("string", "match", bound_pattern),
    // Each coroutine counts its instructions afresh, so many short ones would never be polled.
    ("coroutine", "create", poll),
    ("coroutine", "wrap", poll),
];

const NATIVE: &[(&str, Function)] = &[
    ("loadstring", loadstring),
    ("pairs", pairs),
    ("random", library::random::random),
    ("randomseed", library::random::seed),
    ("refuse_read", refuse_read),
    ("refuse_write", |lua| Err(lua.error(READ_ONLY))),
    ("show", show),
    ("stopped", |lua| {
        lua.push_boolean(lua.session().stopped.get());
        Ok(1)
    }),
];

/// Replaces the globals. Pushes their contents, and a function that runs a library's top level.
pub fn install(lua: Lua, dialect: Dialect) {
    lua.get_field(Lua::GLOBALS, "next");
    lua.set_field(Lua::REGISTRY, "plain next");
    for &(table, name, check) in GUARDS {
        lua.get_field(Lua::GLOBALS, table);
        lua.get_field(-1, name);
        lua.guard(check);
        lua.set_field(-2, name);
        lua.pop(1);
    }
    lua.get_field(Lua::GLOBALS, "next");
    lua.set_field(Lua::REGISTRY, "guarded next");

    let built = lua.compile(include_bytes!("sandbox.lua"), b"=sandbox").and_then(|()| {
        push_native(lua, dialect);
        lua.call(1, 3, 0)
    });
    assert!(
        built.is_ok(),
        "sandbox.lua failed: {:?}",
        lua.argument(-1).map(String::from_utf8_lossy)
    );
    lua.replace(Lua::GLOBALS);
}

fn push_native(lua: Lua, dialect: Dialect) {
    push_library(lua, NATIVE);
    lua.push_null();
    lua.set_field(-2, "mark");
    api::push_for_loading(lua);
    lua.set_field(-2, "loading");

    lua.push_table(0, 5);
    api::push(lua, dialect);
    lua.set_field(-2, "redis");
    library::json::push(lua);
    lua.set_field(-2, "cjson");
    for (name, functions) in [
        ("bit", library::bit::FUNCTIONS),
        ("cmsgpack", library::msgpack::FUNCTIONS),
        ("struct", library::structs::FUNCTIONS),
    ] {
        push_library(lua, functions);
        lua.set_field(-2, name);
    }
    lua.set_field(-2, "libraries");
}

/// Brings back the full globals, whose contents are in `slot`, after a library's top level.
pub fn end_loading(lua: Lua, slot: i32) {
    set_contents(lua, Lua::GLOBALS, slot);
}

fn show(lua: Lua) -> Result<i32, Raised> {
    set_contents(lua, 1, 2);
    Ok(0)
}

fn set_contents(lua: Lua, face: i32, contents: i32) {
    if lua.get_metatable(face) {
        lua.push_copy(contents);
        lua.set_field(-2, "__index");
        lua.pop(1);
    }
}

/// Whether the first argument is the read-only face of a table.
fn is_face(lua: Lua) -> bool {
    lua.get_metatable(1) && {
        let marked = lua.get_index(-1, 1) == Type::Null;
        lua.pop(2);
        marked
    }
}

fn refuse_face(lua: Lua) -> Result<i32, Raised> {
    if is_face(lua) {
        lua.push_bytes(READ_ONLY.as_bytes());
        return Err(Raised);
    }
    Ok(0)
}

fn look_through(lua: Lua) -> Result<i32, Raised> {
    if is_face(lua) && lua.get_metatable(1) {
        lua.get_field(-1, "__index");
        lua.replace(1);
        lua.pop(1);
    }
    Ok(0)
}

fn pairs(lua: Lua) -> Result<i32, Raised> {
    if lua.type_at(1) != Type::Table {
        return Err(lua.expected(1, "table"));
    }
    lua.get_field(Lua::REGISTRY, if is_face(lua) { "guarded next" } else { "plain next" });
    lua.push_copy(1);
    lua.push_nil();
    Ok(3)
}

fn refuse_read(lua: Lua) -> Result<i32, Raised> {
    let name = String::from_utf8_lossy(lua.argument(2).unwrap_or(b"?"));
    Err(lua.error(format_args!("Script attempted to access nonexistent global variable '{name}'")))
}

fn loadstring(lua: Lua) -> Result<i32, Raised> {
    let source = lua.bytes_argument(1)?;
    if lua.compile(source, lua.argument(2).unwrap_or(source)).is_ok() {
        return Ok(1);
    }
    lua.push_nil();
    lua.insert(-2);
    Ok(2)
}

fn poll(lua: Lua) -> Result<i32, Raised> {
    lua.poll().map(|()| 0)
}

/// `unpack` subtracts its bounds as C `int`s.
fn bound_unpack(lua: Lua) -> Result<i32, Raised> {
    let first = lua.optional_number_argument(2)?.unwrap_or(1.0);
    let last = lua.optional_number_argument(3)?;
    let fits = |bound: f64| bound.abs() < f64::from(i32::MAX);
    let last = last.unwrap_or(0.0);
    if fits(first) && fits(last) && last as i64 - (first as i64) < MAX_RESULTS {
        return Ok(0);
    }
    Err(lua.error("too many results to unpack"))
}

fn bound_find(lua: Lua) -> Result<i32, Raised> {
    let plain_text = lua.is_truthy(4);
    if plain_text { Ok(0) } else { bound_pattern(lua) }
}

fn bound_pattern(lua: Lua) -> Result<i32, Raised> {
    let pattern = lua.argument(2).unwrap_or_default();
    let recursions = || pattern.iter().filter(|byte| b"?*+-(".contains(byte)).count();
    if pattern.len() > MAX_PATTERN_DEPTH && recursions() > MAX_PATTERN_DEPTH {
        return Err(lua.error("pattern too complex"));
    }
    Ok(0)
}
