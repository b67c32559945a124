//! `AROP`: one number from a range of elements. Arithmetic passes over those that are no numbers.

use slotwise_wire::number::parse_i64;

use super::Span;
use crate::long_double::LongDouble;
use crate::value::Array;
use crate::{Args, Call, Error, Outcome};

enum Operation<'a> {
    Arithmetic(fn(LongDouble, LongDouble) -> LongDouble),
    Bitwise(fn(i64, i64) -> i64),
    /// Counts the elements that have this value, or else all.
    Count(Option<&'a [u8]>),
}

impl<'a> Operation<'a> {
    fn parse(args: &mut Args<'a>) -> Result<Self, Error> {
        let operation = match args.keyword().as_deref() {
            Some(b"SUM") => Operation::Arithmetic(|a, b| a + b),
            Some(b"MIN") => Operation::Arithmetic(|a, b| if b < a { b } else { a }),
            Some(b"MAX") => Operation::Arithmetic(|a, b| if b > a { b } else { a }),
            Some(b"AND") => Operation::Bitwise(|a, b| a & b),
            Some(b"OR") => Operation::Bitwise(|a, b| a | b),
            Some(b"XOR") => Operation::Bitwise(|a, b| a ^ b),
            Some(b"USED") => Operation::Count(None),
            Some(b"MATCH") if args.len() == 1 => Operation::Count(args.optional()),
            Some(b"MATCH") => return Err("ERR MATCH requires a value argument".into()),
            _ => return Err("ERR unknown operation".into()),
        };
        if args.is_empty() { Ok(operation) } else { Err(Error::arity("arop")) }
    }
}

fn number(text: &[u8]) -> Option<LongDouble> {
    parse_i64(text).map(LongDouble::from).or_else(|| LongDouble::parse(text))
}

fn whole_number(text: &[u8]) -> Option<i64> {
    parse_i64(text).or_else(|| LongDouble::parse(text)?.truncated())
}

/// AROP key start end <SUM | MIN | MAX | AND | OR | XOR | MATCH value | USED>
pub fn arop(call: &mut Call) -> Outcome {
    let (key, span) = (call.args.key()?, Span::parse(&mut call.args)?);
    let operation = Operation::parse(&mut call.args)?;
    let array = call.db.read_or_empty::<Array>(key)?;
    let values = array.range(span.low(), span.high()).map(|(_, value)| value);
    match operation {
        Operation::Arithmetic(combine) => {
            let result = values.filter_map(number).reduce(combine);
            call.reply.optional_bulk(result.map(LongDouble::to_significant_digits));
        }
        Operation::Bitwise(combine) => match values.filter_map(whole_number).reduce(combine) {
            Some(result) => call.reply.integer(result),
            None => call.reply.null(),
        },
        Operation::Count(wanted) => {
            call.reply.count(values.filter(|&value| wanted.is_none_or(|it| it == value)).count());
        }
    }
    Ok(())
}
