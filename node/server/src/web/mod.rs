//! The node's HTTP port: metrics, health and readiness.

mod metrics;

use slotwise_core::{Handle, Node, VisitorRights};
use slotwise_transport::net::Listener;
use slotwise_transport::security::Denial;
use slotwise_transport::web::{self, Page, Visit};

const PROTECTED: &str = "this node has no password, so it serves only its own machine; start it \
    with --requirepass, or with --protected-mode no on a network that you trust";

pub async fn serve(node: Handle, listener: Listener) {
    web::serve(listener, async move |visit| answer(&node, &visit)).await;
}

fn answer(node: &Handle, visit: &Visit) -> Page {
    let rights = node.admit_visitor(&visit.user, visit.password.as_deref(), visit.is_local);
    let probe = match visit.path.as_str() {
        "/healthz" => Some(Page::verdict(None)),
        "/readyz" => Some(Page::verdict(node.inspect(Node::obstacle))),
        _ => None,
    };
    match (rights, probe) {
        (VisitorRights::Unauthenticated | VisitorRights::Remote, Some(probe)) => probe.yes_or_no(),
        (_, Some(probe)) => probe,
        (VisitorRights::Unauthenticated, _) => Denial::Password.into(),
        (VisitorRights::Remote, _) => Page::forbidden(PROTECTED),
        _ if visit.path != "/metrics" => Page::not_found(),
        (VisitorRights::Metrics, _) => node.measure(metrics::gather).into(),
        (VisitorRights::Probes, _) => Page::forbidden("metrics are for users who may run INFO"),
    }
}
