//! The HTTP port of a coordinator, or of `slotwise up`.

use std::net::TcpListener;

use anyhow::Context;
use slotwise_transport::net::{Listener, Port};
use slotwise_transport::web::{self, Page};

use crate::coordinator::{self, Host};
use crate::dashboard::Dashboard;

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
        let dashboard = Dashboard::new(&host);
        let pages = web::serve(listener, async move |visit| {
            let probe = match visit.path.as_str() {
                "/healthz" => Some(coordinator::health(&host).await),
                "/readyz" => Some(coordinator::readiness(&host).await),
                _ => None,
            };
            match (visit.admit(), probe) {
                (Ok(()), Some(probe)) => probe,
                (Err(_), Some(probe)) => probe.yes_or_no(),
                (Err(denial), None) => denial.into(),
                (Ok(()), None) if visit.path == "/metrics" => coordinator::metrics(&host).await,
                (Ok(()), None) => dashboard.page(&visit.path).unwrap_or_else(Page::not_found),
            }
        });
        tokio::task::LocalSet::new().block_on(&runtime, pages);
    })?;
    Ok(())
}
