//! Copying a filter in chunks.

use slotwise_wire::number::parse_i64;

use super::{NO_EVENT, NOT_FOUND, existing, store_new};
use crate::value::Bloom;
use crate::value::bloom::BadChunk;
use crate::{Call, Outcome};

const BAD_DATA: &str = "ERR received bad data";

/// BF.SCANDUMP key cursor
pub fn scandump(call: &mut Call) -> Outcome {
    let filter = existing(call.db, call.args.key()?)?;
    let (cursor, chunk) =
        match parse_i64(call.args.bytes()?).ok_or("Second argument must be numeric")? {
            0 => (Bloom::HEADER_CURSOR, filter.header()),
            cursor => filter.chunk(cursor).unwrap_or_default(),
        };
    call.reply.array(2);
    call.reply.integer(cursor);
    call.reply.bulk(chunk);
    Ok(())
}

/// BF.LOADCHUNK key cursor chunk
pub fn loadchunk(call: &mut Call) -> Outcome {
    let (key, cursor, chunk) = (call.args.key()?, call.args.bytes()?, call.args.bytes()?);
    let cursor = parse_i64(cursor).ok_or("ERR Second argument must be numeric")?;
    let mut filter = call.db.write_or_create::<Bloom>(key, NO_EVENT)?;
    if filter.existed() {
        let outcome = filter.load_chunk(cursor, chunk);
        filter.changed_if(outcome.is_ok());
        outcome.map_err(|fault| match fault {
            BadChunk::BeforeStart => BAD_DATA,
            BadChunk::PastEnd => "ERR invalid offset - no link found",
            BadChunk::AcrossLayers => "ERR invalid chunk - Too big for current filter",
        })?;
    } else if cursor == Bloom::HEADER_CURSOR {
        store_new(&mut filter, Bloom::from_header(chunk).ok_or(BAD_DATA)?)?;
    } else {
        return Err(NOT_FOUND);
    }
    call.reply.ok();
    Ok(())
}
