//! Values on the stack. Tables are accessed raw, so nothing here runs a script's code.

use std::ffi::{CStr, c_char};
use std::fmt::Display;

use mlua_sys as ffi;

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

/// Calls the C API on a stack. `pops => pushes` is what the call does to the top.
macro_rules! api {
    ($lua:ident.$function:ident($($argument:expr),*) $(, $pops:expr => $pushes:expr)?) => {{
        $($lua.will_replace($pops, $pushes);)?
        // SAFETY: the state is live, the call cannot raise, and its slots have passed the checks
        // of `frame.rs`.
        unsafe { ffi::$function($lua.state $(, $argument)*) }
    }};
}

impl<'a> Lua<'a> {
    /// The slot of a table that scripts cannot reach.
    pub const REGISTRY: i32 = ffi::LUA_REGISTRYINDEX;
    /// The slot of the table that newly compiled code takes as its globals.
    pub const GLOBALS: i32 = ffi::LUA_GLOBALSINDEX;

    /// Pops values or pushes nils, until the top is `slot`.
    pub fn set_top(self, slot: i32) {
        let top = self.top();
        api!(self.lua_settop(slot), (top - slot).max(0) => (slot - top).max(0));
    }

    #[inline]
    pub fn pop(self, count: i32) {
        api!(self.lua_settop(-count - 1), count => 0);
    }

    pub fn remove(self, slot: i32) {
        let slot = self.writable(slot);
        api!(self.lua_remove(slot), 1 => 0);
    }

    /// Moves the top value to `slot`, shifting the others up.
    pub fn insert(self, slot: i32) {
        let slot = self.writable(slot);
        api!(self.lua_insert(slot));
    }

    /// Pops a value into `slot`.
    pub fn replace(self, slot: i32) {
        let slot = if slot == Self::GLOBALS {
            self.table(-1);
            slot
        } else {
            self.writable(slot)
        };
        api!(self.lua_replace(slot), 1 => 0);
    }

    /// Makes room for one more level of a nested value, unless the stack is at its limit.
    #[inline]
    pub fn reserve(self) -> bool {
        self.make_room(8)
    }

    #[inline(always)]
    pub fn type_at(self, slot: i32) -> Type {
        let slot = self.absolute(slot);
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

    /// The absolute name of a slot that must hold a table.
    #[inline]
    fn table(self, slot: i32) -> i32 {
        let slot = self.absolute(slot);
        assert!(api!(self.lua_type(slot)) == ffi::LUA_TTABLE, "slot {slot} holds no table");
        slot
    }

    /// The same, for a table that is about to change.
    #[inline]
    fn table_to_change(self, slot: i32) -> i32 {
        self.assert_unscoped();
        self.table(slot)
    }

    pub fn is_truthy(self, slot: i32) -> bool {
        let slot = self.absolute(slot);
        api!(self.lua_toboolean(slot)) != 0
    }

    /// A number, or a string that reads as one; otherwise zero.
    pub fn number(self, slot: i32) -> f64 {
        let slot = self.absolute(slot);
        api!(self.lua_tonumber(slot))
    }

    pub fn is_numeric(self, slot: i32) -> bool {
        let slot = self.absolute(slot);
        api!(self.lua_isnumber(slot)) != 0
    }

    /// A string's bytes. A number is first turned into a string, in its slot.
    ///
    /// # Safety
    /// `slot` is absolute, and keeps its value for `'s`.
    #[inline]
    unsafe fn bytes<'s>(self, slot: i32) -> Option<&'s [u8]> {
        let mut length = 0;
        let start = api!(self.lua_tolstring(slot, &mut length));
        // SAFETY: Lua keeps the bytes in place while the string is on the stack.
        (!start.is_null()).then(|| unsafe { std::slice::from_raw_parts(start.cast(), length) })
    }

    /// The bytes of a string or number, which from now on cannot leave the stack; nor can those
    /// below it.
    #[inline]
    pub fn argument(self, slot: i32) -> Option<&'a [u8]> {
        let slot = self.absolute(slot);
        self.assert_unscoped();
        // SAFETY: the slot is pinned at once, for as long as the frame lives.
        unsafe { self.bytes(slot) }.inspect(|_| self.pin(slot))
    }

    /// Lends `read` the bytes of a string or number.
    #[inline]
    pub fn with_bytes<T>(self, slot: i32, read: impl FnOnce(Option<&[u8]>) -> T) -> T {
        let slot = self.absolute(slot);
        if api!(self.lua_type(slot)) == ffi::LUA_TNUMBER {
            return read(self.copy_bytes(slot).as_deref());
        }
        // SAFETY: the slot is pinned while `read` runs.
        self.pinning(slot, || read(unsafe { self.bytes(slot) }))
    }

    /// The bytes of a string or number. A number stays one, since it may be a traversal's key.
    pub fn copy_bytes(self, slot: i32) -> Option<Vec<u8>> {
        self.push_copy(slot);
        // SAFETY: the bytes are copied before the value is popped.
        let bytes = unsafe { self.bytes(self.top()) }.map(Vec::from);
        self.pop(1);
        bytes
    }

    pub fn push_copy(self, slot: i32) {
        let slot = self.absolute(slot);
        api!(self.lua_pushvalue(slot), 0 => 1);
    }

    pub fn push_nil(self) {
        api!(self.lua_pushnil(), 0 => 1);
    }

    pub fn push_null(self) {
        api!(self.lua_pushlightuserdata(std::ptr::null_mut()), 0 => 1);
    }

    pub fn push_boolean(self, value: bool) {
        api!(self.lua_pushboolean(value.into()), 0 => 1);
    }

    pub fn push_number(self, value: impl Into<f64>) {
        let value = value.into();
        api!(self.lua_pushnumber(value), 0 => 1);
    }

    #[inline]
    pub fn push_bytes(self, bytes: &[u8]) {
        api!(self.lua_pushlstring(bytes.as_ptr().cast(), bytes.len()), 0 => 1);
    }

    /// Pushes a table with room for that many array elements and other fields.
    pub fn push_table(self, elements: usize, fields: usize) {
        let hint = |count: usize| count.min(1 << 20) as i32;
        api!(self.lua_createtable(hint(elements), hint(fields)), 0 => 1);
    }

    /// Pushes `table[index]`.
    #[inline]
    pub fn get_index(self, table: i32, index: i32) -> Type {
        let table = self.table(table);
        api!(self.lua_rawgeti_(table, index), 0 => 1);
        self.type_at(-1)
    }

    /// Pops a value into `table[index]`.
    #[inline]
    pub fn set_index(self, table: i32, index: i32) {
        let table = self.table_to_change(table);
        api!(self.lua_rawseti_(table, index), 1 => 0);
    }

    /// Pushes `table[name]`.
    pub fn get_field(self, table: i32, name: &str) -> Type {
        let table = self.table(table);
        self.push_bytes(name.as_bytes());
        api!(self.lua_rawget_(table));
        self.type_at(-1)
    }

    /// Pops a value into `table[name]`.
    pub fn set_field(self, table: i32, name: &str) {
        let table = self.table_to_change(table);
        assert!(table < self.top(), "the value lies above its table");
        self.push_bytes(name.as_bytes());
        self.insert(-2);
        api!(self.lua_rawset(table), 2 => 0);
    }

    /// Pops a key and a value into the table below them. False if no table can have that key.
    pub fn set_pair(self) -> bool {
        let key = self.type_at(-2);
        let valid = key != Type::Nil && !(key == Type::Number && self.number(-2).is_nan());
        if valid {
            let table = self.table_to_change(-3);
            api!(self.lua_rawset(table), 2 => 0)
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
        let table = self.table(-1);
        self.push_nil();
        while api!(self.lua_next(table), 1 => 2) != 0 {
            self.pinning(table + 1, &mut visit)?;
            self.set_top(table + 1);
        }
        self.recount();
        Ok(())
    }

    /// Pushes the metatable, if there is one.
    pub fn get_metatable(self, slot: i32) -> bool {
        let slot = self.absolute(slot);
        let exists = api!(self.lua_getmetatable(slot), 0 => 1) != 0;
        self.recount();
        exists
    }

    /// Pops a table to be the metatable of the table in `slot`.
    pub fn set_metatable(self, slot: i32) {
        let (slot, _) = (self.table_to_change(slot), self.table(-1));
        api!(self.lua_setmetatable(slot), 1 => 0);
    }

    /// Pops a value into the registry, and gives its index there.
    pub fn keep(self) -> i32 {
        let registry = self.registry_to_change();
        api!(self.luaL_ref(registry), 1 => 0)
    }

    pub fn release(self, index: i32) {
        let registry = self.registry_to_change();
        api!(self.luaL_unref(registry, index));
    }

    /// Its list of free indexes is kept with the help of one more slot.
    fn registry_to_change(self) -> i32 {
        assert!(self.make_room(1), "the Lua stack is full");
        self.table_to_change(Self::REGISTRY)
    }

    /// Describes the function `level` calls up the stack.
    fn caller(self, level: i32) -> Option<Caller<'a>> {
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
        Some(Caller {
            name: text(record.name),
            source: text(record.source),
            line: record.currentline,
        })
    }

    /// The source and line of the innermost code that a client wrote.
    pub fn location(self) -> Option<String> {
        let frames = (0..8).map_while(|level| self.caller(level));
        let mut places = frames.filter_map(|frame| Some((frame.source?, frame.line)));
        let (source, line) = places.find(|(source, _)| source.starts_with("@user_"))?;
        Some(format!("{source}:{line}"))
    }

    /// An error as Lua's own libraries raise it: text that starts with the caller's line.
    pub fn error(self, message: impl Display) -> Raised {
        api!(self.luaL_where(1), 0 => 1);
        let mut text = self.copy_bytes(-1).unwrap_or_default();
        text.extend(message.to_string().bytes());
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
        let name = self.caller(0).and_then(|frame| frame.name).unwrap_or("?");
        self.error(format_args!("bad argument #{slot} to '{name}' ({why})"))
    }

    /// The error for an argument that is not of this kind.
    pub fn expected(self, slot: i32, kind: &str) -> Raised {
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
        self.argument(slot).ok_or_else(|| self.expected(slot, "string"))
    }
}

struct Caller<'a> {
    name: Option<&'a str>,
    source: Option<&'a str>,
    line: i32,
}
