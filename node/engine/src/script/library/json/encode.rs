//! `cjson.encode`.

use slotwise_wire::number::Digits;

use super::{ARRAY_MARK, MAX_DEPTH, Switch, expect_one_argument, settings};
use crate::script::library::array_extent;
use crate::script::lua::{Lua, Raised, Type};

pub fn encode(lua: Lua) -> Result<i32, Raised> {
    expect_one_argument(lua)?;
    let mut encoder = Encoder { lua, out: Vec::with_capacity(256) };
    encoder.value(0)?;
    lua.push_bytes(&encoder.out);
    Ok(1)
}

struct Encoder<'a> {
    lua: Lua<'a>,
    out: Vec<u8>,
}

impl Encoder<'_> {
    fn refuse(&self, slot: i32, why: &str) -> Raised {
        self.lua.error(format_args!("Cannot serialise {}: {why}", self.lua.type_at(slot).name()))
    }

    /// Writes the top value, and leaves it there.
    fn value(&mut self, depth: usize) -> Result<(), Raised> {
        let lua = self.lua;
        match lua.type_at(-1) {
            Type::Nil | Type::Null => self.out.extend(b"null"),
            Type::Boolean if lua.is_truthy(-1) => self.out.extend(b"true"),
            Type::Boolean => self.out.extend(b"false"),
            Type::Number => self.number(-1)?,
            Type::String => self.string(-1),
            Type::Table => self.table(depth + 1)?,
            _ => return Err(self.refuse(-1, "type not supported")),
        }
        lua.check_memory(self.out.len())
    }

    fn number(&mut self, slot: i32) -> Result<(), Raised> {
        let (number, settings) = (self.lua.number(slot), settings(self.lua));
        match settings.encode_invalid.get() {
            _ if number.is_finite() => {
                write_general(&mut self.out, number, settings.precision.get())
            }
            Switch::Off => return Err(self.refuse(slot, "must not be NaN or Inf")),
            Switch::On => self.out.extend(number.to_string().to_lowercase().bytes()),
            Switch::Null => self.out.extend(b"null"),
        }
        Ok(())
    }

    fn string(&mut self, slot: i32) {
        let lua = self.lua;
        lua.with_bytes(slot, |text| self.quote(text.unwrap_or_default()));
    }

    fn quote(&mut self, text: &[u8]) {
        self.out.push(b'"');
        let is_escaped = |byte: &u8| matches!(byte, b'"' | b'\\' | b'/' | ..32 | 127);
        let (plain, rest) = text.split_at(text.iter().position(is_escaped).unwrap_or(text.len()));
        self.out.extend_from_slice(plain);
        for &byte in rest {
            match byte {
                b'"' | b'\\' | b'/' => self.out.extend([b'\\', byte]),
                8 | 9 | 10 | 12 | 13 => self.out.extend([b'\\', b"btn fr"[usize::from(byte) - 8]]),
                ..32 | 127 => self.out.extend(format!("\\u{byte:04x}").bytes()),
                _ => self.out.push(byte),
            }
        }
        self.out.push(b'"');
    }

    fn table(&mut self, depth: usize) -> Result<(), Raised> {
        let lua = self.lua;
        if depth > settings(lua).encode_depth.get().min(MAX_DEPTH) || !lua.reserve() {
            return Err(lua.error(format_args!("Cannot serialise, excessive nesting ({depth})")));
        }
        let length = self.array_length()?;
        let (open, close) = if length.is_some() { (b'[', b']') } else { (b'{', b'}') };
        self.out.push(open);
        match length {
            Some(length) => (1..=length as i32).try_for_each(|index| {
                lua.get_index(-1, index);
                self.value(depth)?;
                lua.pop(1);
                self.out.push(b',');
                Ok(())
            })?,
            None => lua.for_each_pair(|| {
                self.key()?;
                self.value(depth)?;
                self.out.push(b',');
                Ok(())
            })?,
        }
        self.out.pop_if(|last| *last == b',');
        self.out.push(close);
        Ok(())
    }

    fn key(&mut self) -> Result<(), Raised> {
        match self.lua.type_at(-2) {
            Type::String => self.string(-2),
            Type::Number => {
                self.out.push(b'"');
                self.number(-2)?;
                self.out.push(b'"');
            }
            _ => return Err(self.refuse(-2, "table key must be a number or string")),
        }
        self.out.push(b':');
        Ok(())
    }

    /// The length of the table on top, if it is to be written as an array.
    fn array_length(&self) -> Result<Option<usize>, Raised> {
        let (lua, settings) = (self.lua, settings(self.lua));
        let Some((largest, count)) = array_extent(lua) else { return Ok(None) };
        if count == 0 {
            let marked = lua.get_metatable(-1) && {
                let marked = lua.get_field(-1, ARRAY_MARK) != Type::Nil;
                lua.pop(2);
                marked
            };
            return Ok(marked.then_some(0));
        }
        let ratio = settings.sparse_ratio.get();
        let sparse = ratio > 0 && largest > count * ratio && largest > settings.sparse_safe.get();
        if sparse && settings.convert_sparse.get() == Switch::Off {
            return Err(self.refuse(-1, "excessively sparse array"));
        }
        Ok((!sparse).then_some(largest))
    }
}

/// Writes a finite number as C's `%g` does with that many significant digits.
fn write_general(out: &mut Vec<u8>, number: f64, digits: usize) {
    let whole = number as i64;
    if (whole as f64).to_bits() == number.to_bits()
        && whole.unsigned_abs() < 10u64.pow(digits as u32)
    {
        return out.extend(itoa::Buffer::new().format(whole).bytes());
    }
    // A short decimal, such as a price, is its own rounding.
    if (1e-4..10f64.powi(digits as i32)).contains(&number.abs())
        && let shortest = Digits::of_f64(number)
        && shortest.len() <= digits
        && !shortest.contains(&b'e')
    {
        return out.extend_from_slice(&shortest);
    }
    fn trimmed(text: &str) -> &str {
        if text.contains('.') { text.trim_end_matches('0').trim_end_matches('.') } else { text }
    }
    let scientific = format!("{number:.0$e}", digits - 1);
    let (mantissa, exponent) = scientific.split_once('e').unwrap_or_default();
    let exponent: i32 = exponent.parse().unwrap_or(0);
    if (-4..digits as i32).contains(&exponent) {
        let decimals = (digits as i32 - 1 - exponent) as usize;
        out.extend(trimmed(&format!("{number:.decimals$}")).bytes());
    } else {
        out.extend(format!("{}e{exponent:+03}", trimmed(mantissa)).bytes());
    }
}
