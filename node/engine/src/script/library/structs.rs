//! `struct`: numbers and strings to and from binary records, by a format string.

use crate::script::lua::{Function, Lua, Raised};

const MAX_INTEGER_BYTES: usize = 32;

pub const FUNCTIONS: &[(&str, Function)] = &[("pack", pack), ("size", size), ("unpack", unpack)];

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Signed,
    Unsigned,
    Float,
    Padding,
    /// `cN`; `c0` takes its size from the data.
    Characters,
    /// `s`, which ends with a zero byte.
    Terminated,
}

struct Format<'a> {
    lua: Lua<'a>,
    rest: &'a [u8],
    big_endian: bool,
    max_alignment: usize,
}

impl<'a> Format<'a> {
    fn of(lua: Lua<'a>) -> Result<Self, Raised> {
        let big_endian = cfg!(target_endian = "big");
        Ok(Self { lua, rest: lua.bytes_argument(1)?, big_endian, max_alignment: 1 })
    }

    fn number_or(&mut self, default: usize) -> Result<usize, Raised> {
        let length = self.rest.iter().take_while(|byte| byte.is_ascii_digit()).count();
        let Some(digits @ [_, ..]) = self.rest.split_off(..length) else { return Ok(default) };
        let number = str::from_utf8(digits).ok().and_then(|digits| digits.parse::<i32>().ok());
        number.map(|number| number as usize).ok_or_else(|| self.lua.error("integral size overflow"))
    }

    /// The next item's kind and size, and where it starts in a record that has reached `offset`.
    fn next(&mut self, offset: usize) -> Result<Option<(Kind, usize, usize)>, Raised> {
        while let Some(&option) = self.rest.split_off_first() {
            let integer = if option.is_ascii_lowercase() { Kind::Signed } else { Kind::Unsigned };
            let (kind, size) = match option {
                b'b' | b'B' => (integer, 1),
                b'h' | b'H' => (integer, 2),
                b'l' | b'L' | b'T' => (integer, 8),
                b'i' | b'I' => (integer, self.integer_size()?),
                b'f' => (Kind::Float, 4),
                b'd' => (Kind::Float, 8),
                b'x' => (Kind::Padding, 1),
                b'c' => (Kind::Characters, self.number_or(1)?),
                b's' => (Kind::Terminated, 0),
                _ => {
                    self.control(option)?;
                    continue;
                }
            };
            let alignment =
                if kind == Kind::Characters { 1 } else { size.clamp(1, self.max_alignment) };
            return Ok(Some((kind, size, offset.next_multiple_of(alignment))));
        }
        Ok(None)
    }

    fn integer_size(&mut self) -> Result<usize, Raised> {
        match self.number_or(4)? {
            size @ ..=MAX_INTEGER_BYTES => Ok(size),
            size => Err(self.lua.error(format_args!(
                "integral size {size} is larger than limit of {MAX_INTEGER_BYTES}"
            ))),
        }
    }

    fn control(&mut self, option: u8) -> Result<(), Raised> {
        match option {
            b' ' => {}
            b'<' | b'>' => self.big_endian = option == b'>',
            b'!' => match self.number_or(8)? {
                alignment if alignment.is_power_of_two() => self.max_alignment = alignment,
                other => {
                    return Err(self.lua.error(format!("alignment {other} is not a power of 2")));
                }
            },
            _ => {
                let why = format!("invalid format option '{}'", char::from(option));
                return Err(self.lua.bad_argument(1, why));
            }
        }
        Ok(())
    }

    fn write(&self, word: u64, size: usize, out: &mut Vec<u8>) {
        let start = out.len();
        out.extend(word.to_le_bytes());
        out.resize(start + size, 0);
        if self.big_endian {
            out[start..].reverse();
        }
    }

    fn read(&self, bytes: &[u8]) -> u64 {
        let append = |word: u64, byte: &u8| word << 8 | u64::from(*byte);
        if self.big_endian { bytes.iter().fold(0, append) } else { bytes.iter().rfold(0, append) }
    }
}

fn pack(lua: Lua) -> Result<i32, Raised> {
    let (mut format, mut out, mut slot) = (Format::of(lua)?, Vec::new(), 1);
    while let Some((kind, size, start)) = format.next(out.len())? {
        out.resize(start, 0);
        slot += i32::from(kind != Kind::Padding);
        match kind {
            Kind::Padding => out.push(0),
            Kind::Signed | Kind::Unsigned => {
                format.write(lua.number_argument(slot)? as i128 as u64, size, &mut out);
            }
            Kind::Float => {
                let number = lua.number_argument(slot)?;
                let word =
                    if size == 4 { (number as f32).to_bits().into() } else { number.to_bits() };
                format.write(word, size, &mut out);
            }
            Kind::Characters | Kind::Terminated => {
                let text = lua.bytes_argument(slot)?;
                let text = if size == 0 { Some(text) } else { text.get(..size) };
                out.extend(text.ok_or_else(|| lua.bad_argument(slot + 1, "string too short"))?);
                out.extend((kind == Kind::Terminated).then_some(0));
            }
        }
        lua.check_memory(out.len())?;
    }
    lua.push_bytes(&out);
    Ok(1)
}

/// Gives the values, and then the position after them.
fn unpack(lua: Lua) -> Result<i32, Raised> {
    let (mut format, data) = (Format::of(lua)?, lua.bytes_argument(2)?);
    let position = lua.optional_number_argument(3)?.unwrap_or(1.0) as usize;
    let mut offset = (position.min(data.len() + 2).checked_sub(1))
        .ok_or_else(|| lua.bad_argument(3, "offset must be 1 or greater"))?;
    let (base, too_short) = (lua.top(), || lua.bad_argument(2, "data string too short"));
    while let Some((kind, mut size, start)) = format.next(offset)? {
        if !lua.reserve() {
            return Err(lua.error("too many results"));
        }
        let rest = data.get(start..).ok_or_else(too_short)?;
        if kind == Kind::Terminated {
            size = 1 + memchr::memchr(0, rest)
                .ok_or_else(|| lua.error("unfinished string in data"))?;
        } else if kind == Kind::Characters && size == 0 {
            if lua.top() == base || !lua.is_numeric(-1) {
                return Err(lua.error("format 'c0' needs a previous size"));
            }
            size = lua.number(-1) as i64 as usize;
            lua.pop(1);
        }
        let bytes = rest.get(..size).ok_or_else(too_short)?;
        match kind {
            Kind::Padding => {}
            Kind::Unsigned => lua.push_number(format.read(bytes) as f64),
            Kind::Signed => {
                let spare = 64 - 8 * size.clamp(1, 8);
                lua.push_number(((format.read(bytes) << spare) as i64 >> spare) as f64);
            }
            Kind::Float if size == 4 => lua.push_number(f32::from_bits(format.read(bytes) as u32)),
            Kind::Float => lua.push_number(f64::from_bits(format.read(bytes))),
            Kind::Characters => lua.push_bytes(bytes),
            Kind::Terminated => lua.push_bytes(&bytes[..size - 1]),
        }
        offset = start + size;
    }
    lua.push_number(offset as f64 + 1.0);
    Ok(lua.top() - base)
}

fn size(lua: Lua) -> Result<i32, Raised> {
    let (mut format, mut offset) = (Format::of(lua)?, 0);
    while let Some((kind, size, start)) = format.next(offset)? {
        match (kind, size) {
            (Kind::Terminated, _) => {
                return Err(lua.bad_argument(1, "option 's' has no fixed size"));
            }
            (Kind::Characters, 0) => {
                return Err(lua.bad_argument(1, "option 'c0' has no fixed size"));
            }
            _ => offset = start + size,
        }
    }
    lua.push_number(offset as f64);
    Ok(1)
}
