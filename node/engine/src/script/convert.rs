//! Between RESP replies and Lua values.

use slotwise_wire::number::parse_f64;
use slotwise_wire::resp::{Protocol, Reply};

use super::lua::{Lua, Raised, Type};

/// A returned table that is nested deeper, such as one that holds itself, ends in an error.
const MAX_DEPTH: usize = 1000;

/// Pushes the value of one reply that this server wrote, unless Lua runs out of memory for it.
pub fn push_reply(lua: Lua, mut bytes: &[u8]) -> Result<(), Raised> {
    push_next(lua, &mut bytes)
}

fn take<'a>(bytes: &mut &'a [u8], length: usize) -> &'a [u8] {
    let taken = bytes.get(..length).unwrap_or_default();
    *bytes = bytes.get(length + 2..).unwrap_or_default();
    taken
}

fn integer(digits: &[u8]) -> i64 {
    let (sign, digits) = digits.strip_prefix(b"-").map_or((1, digits), |rest| (-1, rest));
    let append = |number: i64, digit: &u8| number.wrapping_mul(10) + sign * i64::from(digit & 15);
    digits.iter().fold(0, append)
}

fn push_next(lua: Lua, bytes: &mut &[u8]) -> Result<(), Raised> {
    let length = bytes.iter().position(|&byte| byte == b'\r').unwrap_or(0);
    let Some((&marker, line)) = take(bytes, length).split_first() else {
        lua.push_nil();
        return Ok(());
    };
    let count = || integer(line) as usize;
    let text_in = |field: &str| {
        lua.push_bytes(line);
        lua.wrap_in_table(field);
    };
    match marker {
        b'$' | b'*' if line == b"-1" => lua.push_boolean(false),
        b'$' => lua.push_bytes(take(bytes, count())),
        b':' => lua.push_number(integer(line) as f64),
        b'+' => text_in("ok"),
        b'-' => text_in("err"),
        b'(' => text_in("big_number"),
        b'#' => lua.push_boolean(line == b"t"),
        b',' => {
            lua.push_number(parse_f64(line).unwrap_or(f64::NAN));
            lua.wrap_in_table("double");
        }
        b'=' => {
            let text = take(bytes, count());
            lua.push_bytes(text.get(4..).unwrap_or_default());
            lua.wrap_in_table("string");
            lua.push_bytes(text.get(..3).unwrap_or_default());
            lua.set_field(-2, "format");
            lua.wrap_in_table("verbatim_string");
        }
        b'*' | b'>' if lua.reserve() => {
            lua.push_table(count(), 0);
            for index in 1..=count() {
                push_next(lua, bytes)?;
                lua.set_index(-2, index as i32);
                lua.check_memory(0)?;
            }
        }
        b'%' | b'~' | b'|' if lua.reserve() => {
            lua.push_table(0, count());
            for _ in 0..count() {
                push_next(lua, bytes)?;
                if marker == b'~' {
                    lua.push_boolean(true)
                } else {
                    push_next(lua, bytes)?
                }
                lua.set_pair();
                lua.check_memory(0)?;
            }
            lua.wrap_in_table(if marker == b'~' { "set" } else { "map" });
            if marker == b'|' {
                // Scripts do not see attributes, only the reply that follows them.
                lua.pop(1);
                push_next(lua, bytes)?;
            }
        }
        _ => lua.push_nil(),
    }
    Ok(())
}

/// A table can hold another many times over, so a small value can stand for an endless reply.
struct TooLarge;

/// Writes the value on top of the stack as one reply.
pub fn reply_with_top(lua: Lua, reply: &mut Reply) {
    let start = reply.bytes.len();
    if (Writer { lua, end: start + lua.memory_limit(), reply }).value(0).is_err() {
        reply.bytes.truncate(start);
        reply.error("ERR the script's reply is too large");
    }
}

struct Writer<'a> {
    lua: Lua<'a>,
    reply: &'a mut Reply,
    end: usize,
}

impl Writer<'_> {
    /// Writes the top value, and leaves it there.
    fn value(&mut self, depth: usize) -> Result<(), TooLarge> {
        let (lua, reply) = (self.lua, &mut *self.reply);
        match lua.type_at(-1) {
            Type::String => lua.with_bytes(-1, |text| reply.bulk(text.unwrap_or_default())),
            Type::Number => {
                let number = lua.number(-1);
                reply.integer(if number < i64::MAX as f64 { number as i64 } else { i64::MIN });
            }
            Type::Boolean if lua.session().protocol.get() == Protocol::Resp3 => {
                reply.boolean(lua.is_truthy(-1));
            }
            Type::Boolean if lua.is_truthy(-1) => reply.integer(1),
            Type::Table if depth >= MAX_DEPTH || !lua.reserve() => {
                reply.error("ERR reached lua stack limit");
            }
            Type::Table => {
                let top = lua.top();
                if !self.tagged(depth + 1)? {
                    self.array(depth + 1)?;
                }
                lua.set_top(top);
            }
            _ => reply.null(),
        }
        let is_too_large = self.reply.bytes.len() > self.end || self.reply.has_overflowed();
        if is_too_large { Err(TooLarge) } else { Ok(()) }
    }

    /// Writes a table such as `{ok = ...}` that stands for another type; false if it is not one.
    fn tagged(&mut self, depth: usize) -> Result<bool, TooLarge> {
        let (lua, reply) = (self.lua, &mut *self.reply);
        let has = |field: &str, kind: Type| {
            let found = lua.get_field(-1, field) == kind;
            if !found {
                lua.pop(1);
            }
            found
        };
        let text = || lua.copy_bytes(-1).unwrap_or_default();
        if has("err", Type::String) {
            reply.error(text());
        } else if has("ok", Type::String) {
            reply.simple(text());
        } else if has("double", Type::Number) {
            reply.double(lua.number(-1));
        } else if has("big_number", Type::String) {
            let on_one_line = |&byte: &u8| if b"\r\n".contains(&byte) { b' ' } else { byte };
            reply.big_number(&text().iter().map(on_one_line).collect::<Vec<_>>());
        } else if has("verbatim_string", Type::Table) {
            if (lua.get_field(-1, "format"), lua.get_field(-2, "string"))
                != (Type::String, Type::String)
            {
                lua.pop(3);
                return Ok(false);
            }
            let format = lua.copy_bytes(-2).unwrap_or_default();
            reply.verbatim(&std::array::from_fn(|at| *format.get(at).unwrap_or(&b' ')), text());
        } else if has("map", Type::Table) {
            self.pairs(depth, &[-2, -1], Reply::map)?;
        } else if has("set", Type::Table) {
            self.pairs(depth, &[-2], Reply::set)?;
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    /// Writes `slots` (the key, the value or both) of each pair.
    fn pairs(
        &mut self,
        depth: usize,
        slots: &[i32],
        header: fn(&mut Reply, usize),
    ) -> Result<(), TooLarge> {
        let (lua, start, mut count) = (self.lua, self.reply.defer(), 0);
        lua.for_each_pair(|| {
            count += 1;
            slots.iter().try_for_each(|&slot| {
                lua.push_copy(slot);
                self.value(depth).map(|()| lua.pop(1))
            })
        })?;
        self.reply.finish(start, |reply| header(reply, count));
        Ok(())
    }

    /// Writes the elements up to the first nil.
    fn array(&mut self, depth: usize) -> Result<(), TooLarge> {
        let (lua, start, mut count) = (self.lua, self.reply.defer(), 0);
        while lua.get_index(-1, count + 1) != Type::Nil {
            self.value(depth)?;
            lua.pop(1);
            count += 1;
        }
        self.reply.finish(start, |reply| reply.array(count as usize));
        Ok(())
    }
}
