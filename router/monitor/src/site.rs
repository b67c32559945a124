//! The HTTP port of a coordinator, or of `slotwise up`.

use std::net::TcpListener;

use anyhow::Context;
use slotwise_topology::Address;
use slotwise_transport::net::{Listener, Port};
use slotwise_transport::web::{self, Page};

use crate::coordinator;
use crate::dashboard::Dashboard;

/// The process that serves the pages.
pub struct Host {
    pub coordinators: Vec<Address>,
    /// Which of them it is, if any.
    pub own: Option<Address>,
}

/// Serves until the process ends, on a thread of its own so that no page delays a failover.
pub fn serve(interface: &str, port: u16, host: Host) -> anyhow::Result<()> {
    let listener = TcpListener::bind((interface, port))
        .with_context(|| format!("cannot listen on {interface}:{port} for HTTP"))?;
    listener.set_nonblocking(true)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let listener = {
        let _context = runtime.enter();
        Listener::new(tokio::net::TcpListener::from_std(listener)?, Port::Web)
    };
    std::thread::Builder::new().name("web".into()).spawn(move || {
        let dashboard = Dashboard::new(host.coordinators.clone());
        let pages = web::serve(listener, async move |visit| {
            if let Err(denial) = visit.admit() {
                return denial.into();
            }
            match visit.path.as_str() {
                "/healthz" => coordinator::health(&host).await,
                "/readyz" => coordinator::readiness(&host).await,
                "/metrics" => coordinator::metrics(&host).await,
                path => dashboard.page(path).unwrap_or_else(Page::not_found),
            }
        });
        tokio::task::LocalSet::new().block_on(&runtime, pages);
    })?;
    Ok(())
}
