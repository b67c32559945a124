//! The node's HTTP port: metrics, health and readiness.

mod metrics;

use slotwise_transport::net::Listener;
use slotwise_transport::security::Denial;
use slotwise_transport::web::{self, Page, Visit};
use slotwise_wire::command::{self, Spec};

use crate::acl::DEFAULT;
use crate::client::Client;
use crate::node::{Node, Shared};

const PROTECTED: &str = "this node has no password, so it serves only its own machine; start it \
    with --requirepass, or with --protected-mode no on a network that you trust";

pub async fn serve(node: Shared, listener: Listener) {
    web::serve(listener, async move |visit| node.borrow_mut().answer(&visit)).await;
}

impl Node {
    fn answer(&mut self, visit: &Visit) -> Page {
        let mut visitor = Client::internal();
        self.acl.sign_out(&mut visitor);
        if !visitor.authenticated {
            let user = if visit.user.is_empty() { DEFAULT } else { visit.user.as_bytes() };
            let offered = visit.password.as_ref();
            if offered.is_none_or(|it| self.authenticate(&mut visitor, user, it).is_err()) {
                return Denial::Password.into();
            }
        } else if self.config.protected_mode && !visit.is_local {
            return Page::forbidden(PROTECTED);
        }
        match visit.path.as_str() {
            "/healthz" => Page::verdict(None),
            "/readyz" => Page::verdict(self.obstacle()),
            "/metrics" if may_run_info(&visitor) => metrics::gather(self).into(),
            "/metrics" => Page::forbidden("metrics are for users who may run INFO"),
            _ => Page::not_found(),
        }
    }

    /// Why the node cannot play its part just now.
    fn obstacle(&self) -> Option<&'static str> {
        if self.persistence.is_loading() {
            Some("loading data")
        } else if self.shutting_down {
            Some("shutting down")
        } else if let Some(cluster) = &self.cluster {
            cluster.obstacle()
        } else {
            let is_linked = self.replication.is_primary() || self.replication.link_is_up();
            (!is_linked).then_some("no link to the primary")
        }
    }
}

fn may_run_info(visitor: &Client) -> bool {
    let argv: &[&[u8]] = &[b"info"];
    let allows = |spec: &Spec| visitor.user.as_ref().is_none_or(|it| it.check(spec, argv).is_ok());
    command::resolve(argv).is_ok_and(allows)
}
