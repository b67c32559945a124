//! Credentials that change while the node runs.

use std::time::Duration;

use super::{Handle, Node};
use crate::acl::{ClusterSecret, Edits};
use crate::config::users;
use crate::migration::Site;
use crate::user::{DEFAULT, Word};

const RETRY: Duration = Duration::from_millis(200);

impl Handle {
    /// Connections that have signed in stay so.
    pub fn rotate_secret(&self, secret: ClusterSecret) {
        self.with(|node| node.acl.set_secret(secret));
    }

    /// Takes the user `default` from the old lines of the password file to the new ones. Where the
    /// cluster keeps that user, this ends once the coordinators have the change.
    pub async fn rotate_password(&self, old: &[Word], new: &[Word]) {
        self.with(|node| {
            if old.contains(&node.config.requirepass) {
                node.config.use_passwords(new);
            }
        });
        let mut has_warned = false;
        while let Some(edits) = self.inspect(|node| password_edits(node, old, new)) {
            if !self.inspect(cluster_keeps_default_user) {
                return self.with(|node| node.acl.edit(&mut node.sessions, edits));
            }
            let change = self.inspect(|node| node.cluster().user_change(edits));
            match self.propose(change).await {
                Ok(Ok(())) => return,
                Err(failure) if !std::mem::replace(&mut has_warned, true) => {
                    tracing::warn!(
                        "the new password waits for the coordinators: {}",
                        failure.message()
                    );
                }
                _ => {}
            }
            self.runtime().sleep(RETRY).await;
        }
    }
}

fn cluster_keeps_default_user(node: &Node) -> bool {
    node.cluster.as_ref().is_some_and(|cluster| cluster.is_shared_user(DEFAULT))
}

/// `None` if nothing is left to do, or the user's passwords do not come from that file.
fn password_edits(node: &Node, old: &[Word], new: &[Word]) -> Option<Edits> {
    let user = node.acl.default_user();
    let is_declared = || {
        let declared = users::declared(&node.config, &*node.platform.disk);
        declared.is_ok_and(|users| users.iter().any(|user| user.name == DEFAULT))
    };
    let follows_file = old.iter().chain(new).any(|password| user.has_password(password))
        && (cluster_keeps_default_user(node) || !is_declared());
    if !follows_file {
        tracing::warn!(
            "the password file has no effect on the user 'default', whose passwords were \
                 declared or set in another way"
        );
        return None;
    }
    let edited = user.clone().with_passwords_replaced(old, new);
    (edited != *user).then(|| [(DEFAULT.into(), Some(edited))].into())
}
