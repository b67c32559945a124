//! `cmsgpack`: Lua values to and from MessagePack.

use rmp::Marker;
use rmp::encode::{self, ByteBuf};

use super::array_extent;
use crate::script::lua::{Function, Lua, Raised, Type};

/// Tables below this depth are packed as nil, which also ends cycles.
const MAX_PACK_DEPTH: usize = 16;
const MAX_UNPACK_DEPTH: usize = 1000;

pub const FUNCTIONS: &[(&str, Function)] = &[
    ("pack", pack),
    ("unpack", |lua| unpack_values(lua, &mut lua.bytes_argument(1)?, i32::MAX)),
    ("unpack_one", |lua| unpack_from_offset(lua, 1.0, 2)),
    ("unpack_limit", |lua| unpack_from_offset(lua, lua.number_argument(2)?, 3)),
];

fn pack(lua: Lua) -> Result<i32, Raised> {
    if lua.top() == 0 {
        return Err(lua.bad_argument(0, "MessagePack pack needs input."));
    }
    let mut out = ByteBuf::new();
    (1..=lua.top()).try_for_each(|slot| pack_slot(lua, slot, 0, &mut out))?;
    lua.push_bytes(out.as_slice());
    Ok(1)
}

/// Writing to memory cannot fail, so the encoder's results are ignored.
fn pack_slot(lua: Lua, slot: i32, depth: usize, out: &mut ByteBuf) -> Result<(), Raised> {
    match lua.type_at(slot) {
        Type::Boolean => _ = encode::write_bool(out, lua.is_truthy(slot)),
        Type::Number => match lua.number(slot) {
            whole if whole < i64::MAX as f64 && whole as i64 as f64 == whole => {
                _ = encode::write_sint(out, whole as i64);
            }
            short if f64::from(short as f32) == short => _ = encode::write_f32(out, short as f32),
            number => _ = encode::write_f64(out, number),
        },
        Type::String => lua.with_bytes(slot, |bytes| {
            let bytes = bytes.unwrap_or_default();
            _ = encode::write_str_len(out, bytes.len() as u32);
            out.as_mut_vec().extend_from_slice(bytes);
        }),
        Type::Table if depth < MAX_PACK_DEPTH && lua.reserve() => {
            lua.push_copy(slot);
            pack_table(lua, depth + 1, out)?;
            lua.pop(1);
        }
        _ => _ = encode::write_nil(out),
    }
    lua.check_memory(out.as_slice().len())
}

fn pack_table(lua: Lua, depth: usize, out: &mut ByteBuf) -> Result<(), Raised> {
    if let Some((length, _)) = array_extent(lua).filter(|(largest, count)| largest == count) {
        _ = encode::write_array_len(out, length as u32);
        return (1..=length as i32).try_for_each(|index| {
            lua.get_index(-1, index);
            pack_slot(lua, -1, depth, out).map(|()| lua.pop(1))
        });
    }
    let mut pairs = 0;
    lua.for_each_pair(|| {
        pairs += 1;
        Ok(())
    })?;
    _ = encode::write_map_len(out, pairs);
    lua.for_each_pair(|| [-2, -1].into_iter().try_for_each(|slot| pack_slot(lua, slot, depth, out)))
}

/// Gives the offset at which to go on (-1 at the end), and then up to `limit` values.
fn unpack_from_offset(lua: Lua, limit: f64, offset_slot: i32) -> Result<i32, Raised> {
    let input = lua.bytes_argument(1)?;
    let (limit, length) = (limit as i32, input.len());
    let offset = lua.optional_number_argument(offset_slot)?.unwrap_or(0.0) as i64;
    if offset < 0 || limit < 0 {
        let why =
            format!("Invalid request to unpack with offset of {offset} and limit of {limit}.");
        return Err(lua.error(why));
    }
    let mut rest = input.get(offset as usize..).ok_or_else(|| {
        lua.error(format_args!("Start offset {offset} greater than input length {length}."))
    })?;
    if (limit, offset) == (0, 0) {
        return unpack_values(lua, &mut rest, i32::MAX);
    }
    let count = unpack_values(lua, &mut rest, limit)?;
    lua.push_number(if rest.is_empty() { -1.0 } else { (length - rest.len()) as f64 });
    lua.insert(-count - 1);
    Ok(count + 1)
}

fn unpack_values(lua: Lua, input: &mut &[u8], limit: i32) -> Result<i32, Raised> {
    let mut count = 0;
    while count < limit && !input.is_empty() {
        unpack(lua, input, 0)?;
        count += 1;
    }
    Ok(count)
}

fn take<'a>(lua: Lua, input: &mut &'a [u8], length: usize) -> Result<&'a [u8], Raised> {
    input.split_off(..length).ok_or_else(|| lua.error("Missing bytes in input."))
}

fn unpack(lua: Lua, input: &mut &[u8], depth: usize) -> Result<(), Raised> {
    if !lua.reserve() || depth > MAX_UNPACK_DEPTH {
        return Err(lua.error("too many or too deeply nested values in input."));
    }
    lua.check_memory(0)?;
    let marker = Marker::from_u8(take(lua, input, 1)?[0]);
    let width = match marker {
        Marker::U8 | Marker::I8 | Marker::Str8 | Marker::Bin8 => 1,
        Marker::U16 | Marker::I16 | Marker::Str16 | Marker::Bin16 => 2,
        Marker::Array16 | Marker::Map16 => 2,
        Marker::U32 | Marker::I32 | Marker::F32 | Marker::Str32 | Marker::Bin32 => 4,
        Marker::Array32 | Marker::Map32 => 4,
        Marker::U64 | Marker::I64 | Marker::F64 => 8,
        _ => 0,
    };
    let word = match marker {
        Marker::FixPos(n) | Marker::FixStr(n) | Marker::FixArray(n) | Marker::FixMap(n) => n.into(),
        _ => take(lua, input, width)?.iter().fold(0, |word, &byte| word << 8 | u64::from(byte)),
    };
    match marker {
        Marker::Null => lua.push_nil(),
        Marker::True | Marker::False => lua.push_boolean(marker == Marker::True),
        Marker::FixNeg(number) => lua.push_number(number),
        Marker::FixPos(_) | Marker::U8 | Marker::U16 | Marker::U32 | Marker::U64 => {
            lua.push_number(word as f64);
        }
        Marker::I8 | Marker::I16 | Marker::I32 | Marker::I64 => {
            let spare = 64 - 8 * width;
            lua.push_number(((word << spare) as i64 >> spare) as f64);
        }
        Marker::F32 => lua.push_number(f32::from_bits(word as u32)),
        Marker::F64 => lua.push_number(f64::from_bits(word)),
        Marker::FixStr(_)
        | Marker::Str8
        | Marker::Str16
        | Marker::Str32
        | Marker::Bin8
        | Marker::Bin16
        | Marker::Bin32 => {
            lua.push_bytes(take(lua, input, word as usize)?);
        }
        Marker::FixArray(_) | Marker::Array16 | Marker::Array32 => {
            lua.push_table(input.len().min(word as usize), 0);
            for index in 1..=word {
                unpack(lua, input, depth + 1)?;
                lua.set_index(-2, index as i32);
            }
        }
        Marker::FixMap(_) | Marker::Map16 | Marker::Map32 => {
            lua.push_table(0, 0);
            for _ in 0..word {
                unpack(lua, input, depth + 1)?;
                unpack(lua, input, depth + 1)?;
                if !lua.set_pair() {
                    return Err(lua.error("table index is nil or NaN"));
                }
            }
        }
        _ => return Err(lua.error("Bad data format in input.")),
    }
    Ok(())
}
