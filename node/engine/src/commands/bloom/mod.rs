//! Bloom filter commands. Like Redis's, they publish no keyspace notification.

mod add;
mod design;
mod inspect;
#[cfg(test)]
mod tests;
mod transfer;

use slotwise_wire::command::CommandId;

use crate::db::Ref;
use crate::value::Bloom;
use crate::{Db, Error, Handler};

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
