//! The options with which a filter is made. The two commands that take them word errors differently.

use slotwise_wire::number::{parse_f64, parse_i64};

use crate::value::bloom::Design;
use crate::{Args, Call, Error};

fn is_error_rate(rate: &f64) -> bool {
    *rate > 0.0 && *rate < 1.0
}

fn capacity(number: i64) -> Option<u64> {
    (1..=Design::MOST_CAPACITY).contains(&number).then_some(number as u64)
}

fn expansion(number: i64) -> Option<u32> {
    (0..=Design::MOST_EXPANSION).contains(&number).then_some(number as u32)
}

/// error_rate capacity [EXPANSION expansion] [NONSCALING]
pub fn of_reserve(args: &mut Args, usual: Design) -> Result<Design, Error> {
    if args.len() > 5 {
        return Err(Error::arity("bf.reserve"));
    }
    let error_rate = Some(parse_f64(args.bytes()?).ok_or("ERR bad error rate")?)
        .filter(is_error_rate)
        .ok_or("ERR error rate must be in the range (0.000000, 1.000000)")?;
    let capacity = capacity(parse_i64(args.bytes()?).ok_or("ERR bad capacity")?)
        .ok_or("ERR capacity must be in the range [1, 1073741824]")?;
    // Redis passes over other words.
    let options = args.rest();
    let find = |name: &str| options.iter().position(|it| it.eq_ignore_ascii_case(name.as_bytes()));
    let mut design =
        Design { error_rate, capacity, is_scaling: find("nonscaling").is_none(), ..usual };
    if let Some(at) = find("expansion") {
        let number = options.get(at + 1).ok_or("ERR no expansion")?;
        let number = parse_i64(number).ok_or("ERR bad expansion")?;
        if number != 0 && !design.is_scaling {
            return Err("Nonscaling filters cannot expand".into());
        }
        design.expansion =
            expansion(number).ok_or("ERR expansion must be in the range [0, 32768]")?;
    }
    Ok(design)
}

/// [CAPACITY capacity] [ERROR rate] [EXPANSION expansion] [NOCREATE] [NONSCALING] ITEMS.
/// `None` for `NOCREATE`.
pub fn of_insert(call: &mut Call) -> Result<Option<Design>, Error> {
    let (mut design, mut may_create) = (call.db.limits.bloom, true);
    let args = &mut call.args;
    let cut_short = || Error::arity("bf.insert");
    loop {
        let option = args.keyword().ok_or_else(cut_short)?;
        let mut value = || args.optional().ok_or_else(cut_short);
        match &*option {
            b"ITEMS" => {
                return args.peek().map(|_| may_create.then_some(design)).ok_or_else(cut_short);
            }
            b"CAPACITY" => {
                design.capacity = parse_i64(value()?).and_then(capacity).ok_or("Bad capacity")?;
            }
            b"ERROR" => {
                design.error_rate =
                    parse_f64(value()?).filter(is_error_rate).ok_or("Bad error rate")?;
            }
            b"EXPANSION" => {
                design.expansion =
                    parse_i64(value()?).and_then(expansion).ok_or("Bad expansion")?;
            }
            b"NOCREATE" => may_create = false,
            b"NONSCALING" => design.is_scaling = false,
            _ => return Err("Unknown argument received".into()),
        }
    }
}
