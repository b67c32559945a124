//! Users that were set through any node hold on every node, since they are in the topology.

use slotwise_engine::{Error, Outcome};
use slotwise_topology::{self as topology, ChangeKind, Refusal, Users};
use slotwise_transport::security::{self, Secret};
use slotwise_wire::resp::Reply;
use tokio::task::spawn_local;

use super::changes::adopt;
use crate::acl::{Edits, Reason, User};
use crate::client::{Client, Suspension};
use crate::dispatch::Request;
use crate::node::{Node, Shared};

impl Node {
    pub(crate) fn shares_users(&self) -> bool {
        self.cluster.as_ref().is_some_and(|cluster| cluster.topology.cluster_id != 0)
    }

    /// Whether the cluster's word on this user overrides the node's configuration.
    pub(crate) fn is_shared_user(&self, name: &[u8]) -> bool {
        let shared = self.cluster.iter().filter_map(|cluster| cluster.topology.users.as_ref());
        shared.flat_map(|shared| &shared.users).any(|user| user.name == name)
    }

    pub(super) fn refresh_users(&mut self) {
        let topology = self.cluster().topology.clone();
        let Some(shared) = &topology.users else { return };
        if std::mem::replace(&mut self.cluster_mut().users_version, shared.version)
            == shared.version
        {
            return;
        }
        let user = |topology::User { name, rules }: &topology::User| {
            let locked_out = User::new(name, false).ok().filter(|_| !rules.is_empty())?;
            let user = locked_out.clone().changed(rules, false).inspect_err(|problem| {
                tracing::error!(user = %name.escape_ascii(), "this user is switched off here: {problem}");
            });
            Some(user.unwrap_or(locked_out))
        };
        self.edit_users(
            shared.users.iter().map(|shared| (shared.name.clone(), user(shared))).collect(),
        );
    }
}

/// Replies once the change is committed and holds here.
pub(crate) fn edit_users(
    Request { node, client, spec, .. }: &mut Request,
    plan: impl Fn(&Node) -> Result<Edits, Error> + 'static,
    answer: fn(&mut Reply, usize),
) -> Outcome {
    if !client.may_block() {
        return Err(format!(
            "ERR '{}' changes the whole cluster, so it cannot run in a transaction",
            spec.name
        )
        .into());
    }
    let (node, id) = (node.shared(), client.id);
    client.suspend(Suspension::Deferred, None);
    spawn_local(async move {
        let outcome = commit(&node, plan).await;
        node.borrow_mut().clients.deliver(id, move |client| {
            client.resume_with(|reply| match outcome {
                Ok(count) => answer(reply, count),
                Err(error) => reply.error(error.text()),
            });
        });
    });
    Ok(())
}

async fn commit(
    node: &Shared,
    plan: impl Fn(&Node) -> Result<Edits, Error>,
) -> Result<usize, Error> {
    loop {
        let (control, version, edits) = {
            let node = node.borrow();
            (node.cluster().control.clone(), node.cluster().users_version, plan(&node)?)
        };
        let shared = |(name, user): (_, Option<User>)| topology::User {
            name,
            rules: user.map(|user| user.rules()).unwrap_or_default(),
        };
        let (count, users) = (edits.len(), edits.into_iter().map(shared).collect());
        let verdict = control.propose(ChangeKind::SetUsers(Users { version, users }).into()).await;
        let verdict = verdict.map_err(|error| format!("ERR {error}"))?;
        let outcome = verdict.outcome();
        adopt(node, verdict.topology).await;
        match outcome {
            Ok(()) => return Ok(count),
            Err(Refusal::Invalid(reason)) => return Err(format!("ERR {reason}").into()),
            Err(Refusal::Outdated) => {}
        }
    }
}

/// The secret allows everything, so it must not lift anybody's rights.
pub(super) fn require_right_to_secret(node: &mut Node, client: &Client, act: &str) -> Outcome {
    if client.user.as_ref().is_some_and(|user| !user.is_unrestricted) {
        node.stats.denials[Reason::Command as usize] += 1;
        return Err(
            format!("NOPERM Only a user with every command, key and channel may {act}").into()
        );
    }
    Ok(())
}

/// CLUSTER SECRET
pub(super) fn secret(Request { node, client, .. }: &mut Request) -> Outcome {
    require_right_to_secret(node, client, "have the cluster secret")?;
    client.reply.optional_bulk(security::current().secret.as_ref().map(Secret::expose));
    Ok(())
}
