//! Why a command does not run.

use slotwise_engine::Error;
use slotwise_wire::slot::Slot;

pub const OUT_OF_MEMORY: Error =
    Error::fixed("OOM command not allowed when used memory > 'maxmemory'.");
pub const NO_CLUSTER: Error = Error::fixed("ERR This instance has cluster support disabled");
pub const LOADING: Error = Error::fixed("LOADING Redis is loading the dataset in memory");
pub const NO_REPLICAS: Error = Error::fixed("NOREPLICAS Not enough good replicas to write.");
pub const STANDBY: Error =
    Error::fixed("READONLY standby: writes are refused until it is promoted.");
pub const NOT_UPGRADED: Error =
    Error::fixed("ERR this command stays off until every node and coordinator has been upgraded");
pub const PROMOTED: Error = Error::fixed("ERR This standby has been promoted.");
pub const READ_ONLY: Error = Error::fixed("READONLY You can't write against a read only replica.");
pub const STALE: Error = Error::fixed(
    "MASTERDOWN Link with MASTER is down and replica-serve-stale-data is set to 'no'.",
);

/// A refused command has had no effect.
pub enum Refusal {
    Error(Error),
    /// An error that comes of where its keys are.
    Routing(RoutingCode, Error),
    /// It is tried again after [`Sessions::wake_held`](crate::session::Sessions::wake_held).
    Hold(Option<Box<KeyTransfer>>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RoutingCode {
    Moved,
    Ask,
    TryAgain,
    ClusterDown,
    CrossSlot,
}

/// Some keys of one database.
#[derive(Clone, Default)]
pub struct Keys {
    pub database: usize,
    pub names: Vec<Vec<u8>>,
}

/// What must travel between the two sides of a migration before a held command can run.
pub enum KeyTransfer {
    /// The target asks for these keys, or with none for the whole slot.
    Fetch(Slot, Keys),
    /// The source sends these keys, or with none the next keys of the slot.
    SendAhead(Slot, Keys),
}

impl Refusal {
    pub const WAIT: Refusal = Refusal::Hold(None);

    /// `None` for a command that is held.
    pub fn into_error(self) -> Option<Error> {
        match self {
            Refusal::Error(error) | Refusal::Routing(_, error) => Some(error),
            Refusal::Hold(_) => None,
        }
    }
}

impl<E: Into<Error>> From<E> for Refusal {
    fn from(error: E) -> Refusal {
        Refusal::Error(error.into())
    }
}
