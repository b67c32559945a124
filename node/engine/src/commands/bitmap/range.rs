//! Counting and finding bits in part of a string.

use std::ops::RangeInclusive;

use crate::{Args, Call, Error, Outcome, bits};

/// Both ends are included; a negative one counts from the string's end.
struct Span {
    start: i64,
    end: i64,
    bits_per_unit: i64,
}

impl Span {
    const WHOLE: Span = Span { start: 0, end: -1, bits_per_unit: 8 };

    /// The bits of a string of `len` bytes that it covers, unless there are none.
    fn resolve(&self, len: usize) -> Option<RangeInclusive<u64>> {
        let (unit, units) = (self.bits_per_unit, len as i64 * 8 / self.bits_per_unit);
        let index = |at: i64| if at < 0 { (at + units).max(0) } else { at };
        let (start, end) = (index(self.start), index(self.end).min(units - 1));
        (start <= end).then(|| (start * unit) as u64..=((end + 1) * unit - 1) as u64)
    }
}

fn bits_per_unit(args: &mut Args) -> Result<i64, Error> {
    match args.keyword().as_deref() {
        None | Some(b"BYTE") => Ok(8),
        Some(b"BIT") => Ok(1),
        Some(_) => Err(Error::SYNTAX),
    }
}

/// BITCOUNT key [start end [BYTE | BIT]]
pub fn bitcount(call: &mut Call) -> Outcome {
    let args = &mut call.args;
    let key = args.key()?;
    let span = match args.len() {
        0 => Span::WHOLE,
        2 | 3 => Span {
            start: args.integer()?,
            end: args.integer()?,
            bits_per_unit: bits_per_unit(args)?,
        },
        _ => return Err(Error::SYNTAX),
    };
    let string = call.db.string(key)?.filter(|_| !(span.end < span.start && span.start < 0));
    let ones = string.and_then(|string| Some(bits::count(&string, span.resolve(string.len())?)));
    call.reply.integer(ones.unwrap_or(0) as i64);
    Ok(())
}

/// BITPOS key bit [start [end [BYTE | BIT]]]
pub fn bitpos(call: &mut Call) -> Outcome {
    let args = &mut call.args;
    let key = args.key()?;
    let wanted = match args.integer()? {
        bit @ (0 | 1) => bit == 1,
        _ => return Err("ERR The bit argument must be 1 or 0.".into()),
    };
    let (mut span, bounded) = (Span::WHOLE, args.len() > 1);
    if args.len() > 3 {
        return Err(Error::SYNTAX);
    }
    if !args.is_empty() {
        span.start = args.integer()?;
    }
    if bounded {
        let end = args.integer();
        span.bits_per_unit = bits_per_unit(args)?;
        span.end = end?;
    }
    let position = match call.db.string(key)? {
        None => (!wanted).then_some(0),
        Some(string) => span.resolve(string.len()).and_then(|range| {
            // Without an end, the string counts as followed by zeros.
            let padding = (!wanted && !bounded).then_some(range.end() + 1);
            bits::find(&string, wanted, range).or(padding)
        }),
    };
    call.reply.integer(position.map_or(-1, |bit| bit as i64));
    Ok(())
}
