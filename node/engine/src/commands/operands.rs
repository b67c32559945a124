//! Arguments that the list, set, sorted-set and hash commands have in common.

use std::ops::Range;

use crate::{Args, Error};

/// How sets or sorted sets are combined.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operation {
    Union,
    Intersection,
    Difference,
}

/// The indexes from `start` to `stop` inclusive among `len`, where negative ones count from the end.
#[inline]
pub fn index_range(start: i64, stop: i64, len: usize) -> Range<usize> {
    let len = len as i64;
    let absolute = |index: i64| if index < 0 { index + len } else { index };
    let (start, end) = (absolute(start).clamp(0, len), absolute(stop).clamp(-1, len - 1) + 1);
    start as usize..end.max(start) as usize
}

/// The count of a pop, which is the last argument if it is there.
pub fn optional_count(args: &mut Args) -> Result<Option<usize>, Error> {
    (!args.is_empty()).then(|| args.at_least(0, Error::NOT_POSITIVE)).transpose()
}

/// The `numkeys` of SINTERCARD, LMPOP and ZMPOP.
pub fn key_count(args: &mut Args) -> Result<usize, Error> {
    args.at_least(1, "ERR numkeys should be greater than 0")
}

/// The arguments that LMPOP and ZMPOP share: `numkeys key [key ...] side [COUNT count]`.
pub struct MultiPop<'a, Side> {
    pub keys: &'a [&'a [u8]],
    pub side: Side,
    pub count: usize,
}

impl<'a, Side> MultiPop<'a, Side> {
    pub fn parse(
        args: &mut Args<'a>,
        side: fn(&mut Args) -> Result<Side, Error>,
    ) -> Result<Self, Error> {
        let key_count = key_count(args)?;
        let (keys, side) = (args.take(key_count)?, side(args)?);
        let count = match args.accept("COUNT") {
            true => args.at_least(1, "ERR count should be greater than 0")?,
            false => 1,
        };
        args.finish().map(|()| MultiPop { keys, side, count })
    }
}

/// The `LIMIT` of SINTERCARD and ZINTERCARD, where zero means none.
pub fn cardinality_limit(args: &mut Args) -> Result<usize, Error> {
    let mut limit = 0;
    while args.accept("LIMIT") {
        limit = args.at_least(0, "ERR LIMIT can't be negative")?;
    }
    args.finish().map(|()| if limit == 0 { usize::MAX } else { limit })
}

/// An integer whose sign gives a direction, and whose negation therefore exists.
pub fn negatable(args: &mut Args) -> Result<i64, Error> {
    const MAX: i64 = i64::MAX;
    match args.integer()? {
        i64::MIN => {
            Err(format!("ERR value is out of range, value must between -{MAX} and {MAX}").into())
        }
        number => Ok(number),
    }
}
