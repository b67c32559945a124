//! The router's HTTP port: metrics, health and readiness.

use slotwise_transport::net::Listener;
use slotwise_transport::security::Denial;
use slotwise_transport::web::{self, Metrics, Page, Visit};

use crate::router::{Router, Shared};

pub async fn serve(router: Shared, listener: Listener) {
    web::serve(listener, async move |visit| answer(&router.borrow(), &visit)).await;
}

fn answer(router: &Router, visit: &Visit) -> Page {
    let admission = match visit.admit() {
        Err(Denial::NotLocal) if !router.options.protected_mode => Ok(()),
        admission => admission,
    };
    match (admission, probe(router, &visit.path)) {
        (Ok(()), Some(probe)) => probe,
        (Err(_), Some(probe)) => probe.yes_or_no(),
        (Err(denial), None) => denial.into(),
        (Ok(()), None) if visit.path == "/metrics" => gather(router).into(),
        (Ok(()), None) => Page::not_found(),
    }
}

fn probe(router: &Router, path: &str) -> Option<Page> {
    let (is_lost, obstacle) = (router.nodes.map.routes.is_empty(), router.obstacle());
    Some(Page::verdict(match path {
        "/healthz" => None,
        "/readyz" if router.drain.is_some() => Some("it is stopping"),
        "/readyz" => obstacle.as_deref().or(is_lost.then_some("no topology yet")),
        _ => return None,
    }))
}

fn gather(router: &Router) -> Metrics {
    let (stats, nodes) = (&router.stats, &router.nodes);
    let attached = router.follower.attached().borrow().len();
    #[rustfmt::skip]
    let figures = [
        ("uptime_seconds", "Time since the start.", router.started.elapsed().as_secs()),
        ("router_connected_clients", "Open connections from clients.", router.clients.len() as u64),
        ("router_max_clients", "The limit on those.", router.options.max_clients as u64),
        ("router_node_connections", "Open connections to nodes.", nodes.links.len() as u64),
        ("router_buffered_bytes", "What all clients hold.", router.buffered as u64),
        ("router_coordinators_attached", "Coordinators that send their topology.", attached as u64),
        ("router_topology_revision", "The revision in use.", nodes.map.topology.revision),
        ("router_connections_received_total", "Connections from clients.", stats.connections),
        ("router_connections_rejected_total", "Connections refused.", stats.rejected_connections),
        ("router_commands_processed_total", "Commands received.", stats.commands),
        ("router_requests_resent_total", "Requests sent to a node again.", stats.resent),
        ("router_requests_timed_out_total", "Requests that waited too long for a shard.", stats.timed_out),
        ("router_unknown_outcomes_total", "Writes whose node failed before it answered.", stats.in_doubt),
        ("router_budget_disconnections_total", "Clients closed for holding too much.", stats.over_budget),
    ];
    let mut metrics = Metrics::of_role("router");
    for (name, help, value) in figures {
        metrics.add(name, help, &[], value as f64);
    }
    metrics
}
