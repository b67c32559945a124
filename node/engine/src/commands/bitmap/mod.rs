//! Strings as bitmaps.

mod field;
mod range;
#[cfg(test)]
mod tests;

use slotwise_wire::command::CommandId;
use slotwise_wire::number::parse_i64;

use crate::bits::{self, Operator};
use crate::value::RawString;
use crate::{Call, Error, Handler, Outcome};

pub(super) fn handler(id: CommandId) -> Option<Handler> {
    Some(match id {
        CommandId::Bitcount => range::bitcount,
        CommandId::Bitfield | CommandId::BitfieldRo => field::bitfield,
        CommandId::Bitop => bitop,
        CommandId::Bitpos => range::bitpos,
        CommandId::Getbit => getbit,
        CommandId::Setbit => setbit,
        _ => return None,
    })
}

/// A number of `unit`s of bits that lies within the longest string.
fn offset(call: &Call, text: &[u8], unit: u32) -> Result<u64, Error> {
    let offset =
        parse_i64(text).and_then(|count| u64::try_from(count).ok()?.checked_mul(unit.into()));
    offset
        .filter(|offset| offset / 8 < call.db.longest_string() as u64)
        .ok_or("ERR bit offset is not an integer or out of range".into())
}

/// GETBIT key offset
fn getbit(call: &mut Call) -> Outcome {
    let (key, bit) = (call.args.key()?, call.args.bytes()?);
    let bit = offset(call, bit, 1)?;
    call.reply.flag(call.db.string(key)?.is_some_and(|string| bits::get(&string, bit)));
    Ok(())
}

/// SETBIT key offset value
fn setbit(call: &mut Call) -> Outcome {
    let (key, bit) = (call.args.key()?, call.args.bytes()?);
    let bit = offset(call, bit, 1)?;
    let value = match call.args.bytes()? {
        b"0" => false,
        b"1" => true,
        _ => return Err("ERR bit is not an integer or out of range".into()),
    };
    let mut string = call.db.write_or_create::<RawString>(key, "setbit")?;
    let (old, needed) = (bits::get(&string, bit), (bit / 8) as usize + 1);
    if old != value || string.len() < needed {
        string.grow_to(needed);
        bits::set(&mut string, bit, value);
    }
    call.reply.flag(old);
    Ok(())
}

/// BITOP operator destination key...
fn bitop(call: &mut Call) -> Outcome {
    let word = call.args.keyword().ok_or(Error::SYNTAX)?;
    let (destination, keys) = (call.args.key()?, call.args.rest());
    let operator = match (&*word, keys.len()) {
        (b"NOT", 2..) => {
            return Err("ERR BITOP NOT must be called with a single source key.".into());
        }
        (b"DIFF" | b"DIFF1" | b"ANDOR", 1) => {
            let name = String::from_utf8_lossy(&word);
            return Err(
                format!("ERR BITOP {name} must be called with at least two source keys.").into()
            );
        }
        (b"AND", _) => Operator::And,
        (b"OR", _) => Operator::Or,
        (b"XOR", _) => Operator::Xor,
        (b"NOT", _) => Operator::Not,
        (b"DIFF", _) => Operator::Diff,
        (b"DIFF1", _) => Operator::Diff1,
        (b"ANDOR", _) => Operator::AndOr,
        (b"ONE", _) => Operator::One,
        _ => return Err(Error::SYNTAX),
    };
    let result = {
        let strings = keys.iter().map(|key| call.db.string(key)).collect::<Result<Vec<_>, _>>()?;
        let sources: Vec<_> = strings.iter().map(|s| s.as_deref().unwrap_or_default()).collect();
        bits::combine(operator, &sources)
    };
    call.reply.count(result.len());
    if result.is_empty() {
        call.db.delete(destination);
    } else {
        call.db.store(destination, RawString::from(result), "set");
    }
    Ok(())
}
