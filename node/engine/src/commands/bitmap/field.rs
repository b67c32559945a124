//! Integers of any width, packed into a string.

use slotwise_wire::command::CommandId;
use slotwise_wire::number::parse_i64;

use super::offset;
use crate::bits::{Field, Overflow};
use crate::value::RawString;
use crate::{Call, Error, Outcome};

#[derive(Clone, Copy)]
enum Change {
    Set(i64),
    Add(i64),
}

struct Step {
    field: Field,
    /// `None` for a read.
    change: Option<Change>,
    overflow: Overflow,
}

/// BITFIELD key [GET type offset | SET type offset value | INCRBY type offset by | OVERFLOW how]...
pub fn bitfield(call: &mut Call) -> Outcome {
    let key = call.args.key()?;
    let steps = steps(call)?;
    call.reply.array(steps.len());
    let written = steps.iter().filter(|step| step.change.is_some());
    let Some(needed) = written.map(|step| step.field.end_byte()).max() else {
        let string = call.db.string(key)?;
        let string = string.as_deref().unwrap_or_default();
        steps.iter().for_each(|step| call.reply.integer(step.field.read(string)));
        return Ok(());
    };
    if call.spec.id == CommandId::BitfieldRo {
        return Err("ERR BITFIELD_RO only supports the GET subcommand".into());
    }
    let mut string = call.db.write_or_create::<RawString>(key, "setbit")?;
    if string.len() < needed {
        string.grow_to(needed);
    }
    for Step { field, change, overflow } in steps {
        let old = field.read(&string);
        let wanted = match change {
            None => old.into(),
            Some(Change::Set(value)) if field.signed => value.into(),
            Some(Change::Set(value)) => (value as u64).into(),
            Some(Change::Add(by)) => i128::from(old) + i128::from(by),
        };
        let Some(new) = field.fit(wanted, overflow) else {
            call.reply.null();
            continue;
        };
        if new != old {
            field.write(&mut string, new);
        }
        call.reply.integer(if let Some(Change::Add(_)) = change { new } else { old });
    }
    Ok(())
}

fn steps(call: &mut Call) -> Result<Vec<Step>, Error> {
    let (mut steps, mut overflow) = (Vec::new(), Overflow::Wrap);
    while let Some(word) = call.args.keyword() {
        let change: Option<fn(i64) -> Change> = match (&*word, call.args.len()) {
            (b"GET", 2..) => None,
            (b"SET", 3..) => Some(Change::Set),
            (b"INCRBY", 3..) => Some(Change::Add),
            (b"OVERFLOW", 1..) => {
                overflow = match call.args.keyword().as_deref() {
                    Some(b"WRAP") => Overflow::Wrap,
                    Some(b"SAT") => Overflow::Saturate,
                    Some(b"FAIL") => Overflow::Fail,
                    _ => return Err("ERR Invalid OVERFLOW type specified".into()),
                };
                continue;
            }
            _ => return Err(Error::SYNTAX),
        };
        let field = field(call)?;
        let change = change.map(|change| call.args.integer().map(change)).transpose()?;
        steps.push(Step { field, change, overflow });
    }
    Ok(steps)
}

/// A type such as `i16`, and an offset in bits or, after `#`, in fields of that type.
fn field(call: &mut Call) -> Result<Field, Error> {
    let kind = call.args.bytes()?.split_first();
    let (signed, width) = match kind.and_then(|(sign, width)| Some((sign, parse_i64(width)?))) {
        Some((b'i', width @ 1..=64)) => (true, width as u32),
        Some((b'u', width @ 1..=63)) => (false, width as u32),
        _ => {
            return Err("ERR Invalid bitfield type. Use something like i16 u8. \
                        Note that u64 is not supported but i64 is."
                .into());
        }
    };
    let offset = match call.args.bytes()? {
        [b'#', index @ ..] => offset(call, index, width)?,
        bits => offset(call, bits, 1)?,
    };
    Ok(Field { signed, width, offset })
}
