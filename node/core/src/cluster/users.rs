//! Users that were set through any node hold on every node, since they are in the topology.

use slotwise_topology::{self as topology, Change, ChangeKind, Users};

use super::Cluster;
use crate::acl::Edits;
use crate::user::User;

impl Cluster {
    pub fn shares_users(&self) -> bool {
        self.topology.cluster_id != 0
    }

    /// Whether the cluster's word on this user overrides the node's configuration.
    pub fn is_shared_user(&self, name: &[u8]) -> bool {
        self.topology.users.iter().flat_map(Users::iter).any(|user| user.name == name)
    }

    /// The topology's users that have changed since the last call.
    pub fn take_new_users(&mut self) -> Option<Edits> {
        let shared = self.topology.users.as_ref().filter(|it| it.version != self.users.version)?;
        let applied = std::mem::replace(&mut self.users, shared.clone());
        let user = |topology::User { name, rules }: &topology::User| {
            let locked_out = User::new(name, false).ok().filter(|_| !rules.is_empty())?;
            let user = locked_out.clone().changed(rules, false).inspect_err(|problem| {
                tracing::error!(user = %name.escape_ascii(), "this user is switched off here: {problem}");
            });
            Some(user.unwrap_or(locked_out))
        };
        Some(shared.changed_since(&applied).map(|new| (new.name.clone(), user(new))).collect())
    }

    /// The change that makes these edits on every node, unless another has come first.
    pub fn user_change(&self, edits: Edits) -> Change {
        let shared = |(name, user): (_, Option<User>)| topology::User {
            name,
            rules: user.map(|user| user.rules()).unwrap_or_default(),
        };
        ChangeKind::SetUsers(Users::new(self.users.version, edits.into_iter().map(shared))).into()
    }
}
