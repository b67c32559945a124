//! Clients as the nodes know them, and the record of those that were slow to follow a failover.

use std::fmt;

use super::change::{Notice, Refusal};
use super::control::ClientName;
use super::{Feature, Remark, Topology};

/// The kind of the event that names them.
pub const SLOW_CLIENTS: &str = "slow-clients";
/// The name of a drill's own connections, some of which stay with an old primary on purpose.
pub const DRILL_CLIENT: &str = "slotwise-drill";

impl ClientName {
    pub fn is_drill(&self) -> bool {
        self.name == DRILL_CLIENT
    }

    /// Without the host.
    pub fn label(&self) -> String {
        let library = if self.library.is_empty() { "an unnamed library" } else { &self.library };
        let name = if self.name.is_empty() { String::new() } else { format!("{:?}", self.name) };
        let words = [library, &self.version, &name];
        Vec::from_iter(words.into_iter().filter(|word| !word.is_empty())).join(" ")
    }
}

impl fmt::Display for ClientName {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} at {}", self.label(), self.host)
    }
}

impl Topology {
    pub(super) fn name_slow_clients(&self, slow: &Remark) -> Result<Notice, Refusal> {
        self.require(Feature::SlowClients)?;
        Ok(Some((SLOW_CLIENTS, slow.text.clone())))
    }
}
