//! Parts of strings.

use crate::db::Ttl;
use crate::value::RawString;
use crate::{Call, Error, Outcome};

/// APPEND key value
pub fn append(call: &mut Call) -> Outcome {
    let (key, tail) = (call.args.key()?, call.args.bytes()?);
    let longest = call.db.longest_string();
    if let Some(mut string) = call.db.write::<RawString>(key, "append")? {
        if string.len() + tail.len() > longest {
            return Err(Error::STRING_TOO_LONG);
        }
        string.append(tail);
        call.reply.count(string.len());
        return Ok(());
    }
    call.db.set_string(key, tail, Ttl::Clear, "append");
    call.reply.count(tail.len());
    Ok(())
}

/// GETRANGE key start end
pub fn getrange(call: &mut Call) -> Outcome {
    let (key, start, end) = (call.args.key()?, call.args.integer()?, call.args.integer()?);
    let string = call.db.string(key)?;
    let string = string.as_deref().filter(|_| !(end < start && start < 0)).unwrap_or_default();
    let index = |at: i64| if at < 0 { (at + string.len() as i64).max(0) } else { at } as usize;
    let end = index(end).saturating_add(1).min(string.len());
    call.reply.bulk(string.get(index(start)..end).unwrap_or_default());
    Ok(())
}

/// SETRANGE key offset value
pub fn setrange(call: &mut Call) -> Outcome {
    let (key, offset, patch) = (call.args.key()?, call.args.integer()?, call.args.bytes()?);
    let offset = usize::try_from(offset).or(Err("ERR offset is out of range"))?;
    let (end, longest) = (offset + patch.len(), call.db.longest_string());
    let mut string = call.db.write_or_create::<RawString>(key, "setrange")?;
    if !patch.is_empty() {
        if end > longest {
            return Err(Error::STRING_TOO_LONG);
        }
        string.grow_to(end);
        string[offset..end].copy_from_slice(patch);
    }
    call.reply.count(string.len());
    Ok(())
}
