//! Bloom filter commands. Like Redis's, they publish no keyspace notification.

mod add;
mod design;
mod inspect;
#[cfg(test)]
mod tests;
mod transfer;

use slotwise_wire::command::CommandId;

use crate::db::{Mut, Ref};
use crate::value::Bloom;
use crate::{Db, Error, Handler, Outcome};

const NO_EVENT: &str = "";
const NOT_FOUND: Error = Error::fixed("ERR not found");

pub(super) fn handler(id: CommandId) -> Option<Handler> {
    Some(match id {
        CommandId::BfAdd => add::add,
        CommandId::BfCard => inspect::card,
        CommandId::BfDebug => inspect::debug,
        CommandId::BfExists => inspect::exists,
        CommandId::BfInfo => inspect::info,
        CommandId::BfInsert => add::insert,
        CommandId::BfLoadchunk => transfer::loadchunk,
        CommandId::BfMadd => add::madd,
        CommandId::BfMexists => inspect::mexists,
        CommandId::BfReserve => add::reserve,
        CommandId::BfScandump => transfer::scandump,
        _ => return None,
    })
}

fn existing<'a>(db: &'a Db, key: &[u8]) -> Result<Ref<'a, Bloom>, Error> {
    db.read::<Bloom>(key)?.ok_or(NOT_FOUND)
}

/// Refuses a filter that is larger than `maxmemory`: it would evict every other key, and then itself.
fn store_new(missing: &mut Mut<Bloom>, filter: Bloom) -> Outcome {
    let room = missing.limits().memory.filter(|_| !missing.is_replaying());
    if room.is_some_and(|room| filter.byte_count() > room as u64) {
        return Err("OOM the filter would be larger than 'maxmemory'".into());
    }
    **missing = filter;
    Ok(())
}
