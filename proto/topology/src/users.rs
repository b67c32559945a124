//! The users that hold on every node.

use prost::Message;

use super::change::{Notice, invalid};
use super::{Refusal, Topology, Users};

/// Every change of the topology carries them to every node.
const MOST_BYTES: usize = 1 << 20;

impl Topology {
    pub(super) fn set_users(&mut self, change: &Users) -> Result<Notice, Refusal> {
        let mut all = self.users.clone().unwrap_or_default();
        if change.users.iter().all(|user| all.users.contains(user)) {
            return Ok(None);
        }
        if change.version != all.version {
            return Err(Refusal::Outdated);
        }
        all.users.retain(|old| change.users.iter().all(|new| new.name != old.name));
        all.users.extend_from_slice(&change.users);
        all.version += 1;
        if all.encoded_len() > MOST_BYTES {
            return invalid("the rules of a cluster's users may take 1 MB in all");
        }
        self.users = Some(all);
        let names: Vec<_> =
            change.users.iter().map(|user| user.name.escape_ascii().to_string()).collect();
        Ok(Some(("users", format!("these users were changed: {}", names.join(", ")))))
    }
}
