//! Values on the stack. Tables are accessed raw, so nothing here runs a script's code.

use std::ffi::{CStr, c_char};
use std::fmt::Display;

use mlua::ffi;

use super::{Lua, Raised};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    /// Past the last argument.
    None,
    Nil,
    Boolean,
    /// `cjson.null`, the only userdata that a script can get.
    Null,
    Number,
    String,
    Table,
    Function,
    Thread,
}

impl Type {
    pub fn name(self) -> &'static str {
        match self {
            Self::None => "no value",
            Self::Nil => "nil",
            Self::Boolean => "boolean",
            Self::Null => "userdata",
            Self::Number => "number",
            Self::String => "string",
            Self::Table => "table",
            Self::Function => "function",
            Self::Thread => "thread",
        }
    }
}

/// Calls the C API on a stack.
macro_rules! api {
    ($lua:ident.$function:ident($($argument:expr),*)) => {{
        // SAFETY: the state is live, the call cannot raise, and callers keep the stack's
        // discipline, all as the parent module lays out.
        unsafe { ffi::$function($lua.state $(, $argument)*) }
    }};
}

impl<'a> Lua<'a> {
    /// The slot of a table that scripts cannot reach.
    pub const REGISTRY: i32 = ffi::LUA_REGISTRYINDEX;
    /// The slot of the table that newly compiled code takes as its globals.
    pub const GLOBALS: i32 = ffi::LUA_GLOBALSINDEX;

    pub fn top(self) -> i32 {
        api!(self.lua_gettop())
    }

    pub fn set_top(self, slot: i32) {
        api!(self.lua_settop(slot));
    }

    pub fn pop(self, count: i32) {
        self.set_top(-count - 1);
    }

    pub fn remove(self, slot: i32) {
        api!(self.lua_remove(slot));
    }

    /// Moves the top value to `slot`, shifting the others up.
    pub fn insert(self, slot: i32) {
        api!(self.lua_insert(slot));
    }

    /// Pops a value into `slot`.
    pub fn replace(self, slot: i32) {
        api!(self.lua_replace(slot));
    }

    /// Makes room for one more level of a nested value, unless the stack is at its limit.
    pub fn reserve(self) -> bool {
        api!(self.lua_checkstack(8)) != 0
    }

    pub fn type_at(self, slot: i32) -> Type {
        match api!(self.lua_type(slot)) {
            ffi::LUA_TNONE => Type::None,
            ffi::LUA_TNIL => Type::Nil,
            ffi::LUA_TBOOLEAN => Type::Boolean,
            ffi::LUA_TNUMBER => Type::Number,
            ffi::LUA_TSTRING => Type::String,
            ffi::LUA_TTABLE => Type::Table,
            ffi::LUA_TFUNCTION => Type::Function,
            ffi::LUA_TTHREAD => Type::Thread,
            _ => Type::Null,
        }
    }

    pub fn is_truthy(self, slot: i32) -> bool {
        api!(self.lua_toboolean(slot)) != 0
    }

    /// A number, or a string that reads as one; otherwise zero.
    pub fn number(self, slot: i32) -> f64 {
        api!(self.lua_tonumber(slot))
    }

    pub fn is_numeric(self, slot: i32) -> bool {
        api!(self.lua_isnumber(slot)) != 0
    }

    /// A string's bytes. A number is first turned into a string, in its slot.
    pub fn bytes(self, slot: i32) -> Option<&'a [u8]> {
        let mut length = 0;
        let start = api!(self.lua_tolstring(slot, &mut length));
        // SAFETY: Lua keeps the bytes in place while the string is on the stack.
        (!start.is_null()).then(|| unsafe { std::slice::from_raw_parts(start.cast(), length) })
    }

    pub fn push_copy(self, slot: i32) {
        api!(self.lua_pushvalue(slot));
    }

    pub fn push_nil(self) {
        api!(self.lua_pushnil());
    }

    pub fn push_null(self) {
        api!(self.lua_pushlightuserdata(std::ptr::null_mut()));
    }

    pub fn push_boolean(self, value: bool) {
        api!(self.lua_pushboolean(value.into()));
    }

    pub fn push_number(self, value: impl Into<f64>) {
        let value = value.into();
        api!(self.lua_pushnumber(value));
    }

    pub fn push_bytes(self, bytes: &[u8]) {
        api!(self.lua_pushlstring(bytes.as_ptr().cast(), bytes.len()));
    }

    /// Pushes a table with room for that many array elements and other fields.
    pub fn push_table(self, elements: usize, fields: usize) {
        let hint = |count: usize| count.min(1 << 20) as i32;
        api!(self.lua_createtable(hint(elements), hint(fields)));
    }

    /// Pushes `table[index]`.
    pub fn get_index(self, table: i32, index: i32) -> Type {
        api!(self.lua_rawgeti_(table, index));
        self.type_at(-1)
    }

    /// Pops a value into `table[index]`.
    pub fn set_index(self, table: i32, index: i32) {
        api!(self.lua_rawseti_(table, index));
    }

    /// Pushes `table[name]`.
    pub fn get_field(self, table: i32, name: &str) -> Type {
        self.push_bytes(name.as_bytes());
        api!(self.lua_rawget_(below_one_more(table)));
        self.type_at(-1)
    }

    /// Pops a value into `table[name]`.
    pub fn set_field(self, table: i32, name: &str) {
        self.push_bytes(name.as_bytes());
        self.insert(-2);
        api!(self.lua_rawset(below_one_more(table)));
    }

    /// Pops a key and a value into the table below them. False if no table can have that key.
    pub fn set_pair(self) -> bool {
        let key = self.type_at(-2);
        let valid = key != Type::Nil && !(key == Type::Number && self.number(-2).is_nan());
        if valid {
            api!(self.lua_rawset(-3))
        } else {
            self.pop(2)
        }
        valid
    }

    /// Replaces the top value by a table that holds it under `name`.
    pub fn wrap_in_table(self, name: &str) {
        self.push_table(0, 1);
        self.insert(-2);
        self.set_field(-2, name);
    }

    /// Calls `visit` with each key and value of the table on top pushed above it. `visit` leaves
    /// both as they are; after an error they stay below it.
    pub fn for_each_pair<E>(self, mut visit: impl FnMut() -> Result<(), E>) -> Result<(), E> {
        self.push_nil();
        while api!(self.lua_next(-2)) != 0 {
            visit()?;
            self.pop(1);
        }
        Ok(())
    }

    /// Pushes the metatable, if there is one.
    pub fn get_metatable(self, slot: i32) -> bool {
        api!(self.lua_getmetatable(slot)) != 0
    }

    /// Pops a table to be the metatable of `slot`.
    pub fn set_metatable(self, slot: i32) {
        api!(self.lua_setmetatable(slot));
    }

    /// Pops a value into the registry, and gives its index there.
    pub fn keep(self) -> i32 {
        api!(self.luaL_ref(Self::REGISTRY))
    }

    pub fn release(self, index: i32) {
        api!(self.luaL_unref(Self::REGISTRY, index));
    }

    /// Describes the function `level` calls up the stack.
    fn frame(self, level: i32) -> Option<Frame<'a>> {
        // SAFETY: the record is plain data, for which zeros are valid.
        let mut record: ffi::lua_Debug = unsafe { std::mem::zeroed() };
        if api!(self.lua_getstack(level, &mut record)) == 0 {
            return None;
        }
        api!(self.lua_getinfo(c"nSl".as_ptr(), &mut record));
        let text = |text: *const c_char| {
            // SAFETY: Lua gives null, or a C string that lives while the function runs.
            (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) })?.to_str().ok()
        };
        Some(Frame {
            name: text(record.name),
            source: text(record.source),
            line: record.currentline,
        })
    }

    /// The source and line of the innermost code that a client wrote.
    pub fn location(self) -> Option<String> {
        let frames = (0..8).map_while(|level| self.frame(level));
        let mut places = frames.filter_map(|frame| Some((frame.source?, frame.line)));
        let (source, line) = places.find(|(source, _)| source.starts_with("@user_"))?;
        Some(format!("{source}:{line}"))
    }

    /// An error as Lua's own libraries raise it: text that starts with the caller's line.
    pub fn error(self, message: impl Display) -> Raised {
        api!(self.luaL_where(1));
        let text = [self.bytes(-1).unwrap_or_default(), message.to_string().as_bytes()].concat();
        self.push_bytes(&text);
        Raised
    }

    /// An error that reaches the client as `text`.
    pub fn error_reply(self, text: &[u8]) -> Raised {
        self.push_bytes(text);
        self.wrap_in_table("err");
        Raised
    }

    pub fn bad_argument(self, slot: i32, why: impl Display) -> Raised {
        let name = self.frame(0).and_then(|frame| frame.name).unwrap_or("?");
        self.error(format_args!("bad argument #{slot} to '{name}' ({why})"))
    }

    fn expected(self, slot: i32, kind: &str) -> Raised {
        self.bad_argument(slot, format_args!("{kind} expected, got {}", self.type_at(slot).name()))
    }

    pub fn number_argument(self, slot: i32) -> Result<f64, Raised> {
        let numeric = self.is_numeric(slot);
        if numeric { Ok(self.number(slot)) } else { Err(self.expected(slot, "number")) }
    }

    pub fn optional_number_argument(self, slot: i32) -> Result<Option<f64>, Raised> {
        let absent = matches!(self.type_at(slot), Type::None | Type::Nil);
        if absent { Ok(None) } else { self.number_argument(slot).map(Some) }
    }

    pub fn bytes_argument(self, slot: i32) -> Result<&'a [u8], Raised> {
        self.bytes(slot).ok_or_else(|| self.expected(slot, "string"))
    }
}

struct Frame<'a> {
    name: Option<&'a str>,
    source: Option<&'a str>,
    line: i32,
}

/// What a slot is called once one more value is pushed.
fn below_one_more(slot: i32) -> i32 {
    if (Lua::REGISTRY + 1..0).contains(&slot) { slot - 1 } else { slot }
}
