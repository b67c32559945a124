//! What SRANDMEMBER, HRANDFIELD and ZRANDMEMBER share.

use slotwise_wire::resp::Reply;

use super::operands::negatable;
use crate::value::sample::Population;
use crate::{Args, Error, Limits, Outcome};

/// A count of random items: distinct ones if it is positive, or else independent draws.
#[derive(Clone, Copy)]
pub struct Draws {
    count: i64,
    /// Each item comes with its value or score.
    pub paired: bool,
}

impl Draws {
    /// Reads `[count [option]]`, where the option asks for pairs.
    pub fn parse(args: &mut Args, option: Option<&str>) -> Result<Option<Draws>, Error> {
        if args.is_empty() {
            return Ok(None);
        }
        let count = negatable(args)?;
        let paired = option.is_some_and(|option| args.accept(option));
        args.finish()?;
        if paired && count.abs() > i64::MAX / 2 {
            return Err("ERR value is out of range".into());
        }
        Ok(Some(Draws { count, paired }))
    }

    /// Writes the array of items; `write` writes one, or both parts of a pair.
    pub fn reply<P: Population>(
        self,
        population: P,
        reply: &mut Reply,
        limits: &Limits,
        write: impl Fn(&mut Reply, P::Item),
    ) -> Outcome {
        /// The least that an item takes in a reply.
        const EMPTY_BULK: &str = "$0\r\n\r\n";
        const TOO_LONG: Error = Error::fixed(
            "ERR the reply would exceed the maximum allowed size (proto-max-bulk-len)",
        );
        let count = if population.size() == 0 { 0 } else { self.count.unsigned_abs() as usize };
        let nested = self.paired && reply.is_resp3();
        let per_item = if self.paired && !nested { 2 } else { 1 };
        let write = |reply: &mut Reply, item| {
            if nested {
                reply.array(2);
            }
            write(reply, item);
        };
        if self.count >= 0 {
            let items = population.distinct(count);
            reply.array(items.len() * per_item);
            items.into_iter().for_each(|item| write(reply, item));
            return Ok(());
        }
        // Nothing that is stored bounds this reply, so the longest string does.
        if count > limits.proto_max_bulk_len / EMPTY_BULK.len() {
            return Err(TOO_LONG);
        }
        let bound = reply.bytes.len().saturating_add(limits.proto_max_bulk_len);
        reply.array(count * per_item);
        for item in population.repeated().take(count) {
            write(reply, item);
            if reply.has_overflowed() {
                break;
            } else if reply.bytes.len() > bound {
                return Err(TOO_LONG);
            }
        }
        Ok(())
    }
}
