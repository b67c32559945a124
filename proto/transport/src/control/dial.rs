//! The calling end of gRPC.

use std::io::ErrorKind;
use std::time::Duration;

use hyper_util::rt::TokioIo;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::{self, Endpoint, Error};

use super::addressee::Envelope;
use super::guard::Bearer;
use crate::net;
use slotwise_topology::{Address, Identity};

/// A connection whose calls carry the cluster secret.
pub type Channel = InterceptedService<transport::Channel, Envelope>;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(1);
/// After a partition, TCP's own retries would leave a connection stuck for far longer.
pub(super) const KEEPALIVE: Duration = Duration::from_secs(3);

/// Connects to whoever has a control port now, resolving its name afresh.
pub async fn channel(address: &Address) -> Result<Channel, Error> {
    dial(address, None).await
}

/// Its calls fail if another node answers, unless that is of release 0.1.
pub async fn channel_to_node(node: &Identity) -> Result<Channel, Error> {
    dial(&node.address, Some(node.process.node.to_string())).await
}

/// The same for a coordinator.
pub async fn channel_to_coordinator(address: &Address) -> Result<Channel, Error> {
    dial(address, Some(address.to_string())).await
}

async fn dial(address: &Address, addressee: Option<String>) -> Result<Channel, Error> {
    let uri = match address.control() {
        (host, port) if host.contains(':') => format!("http://[{host}]:{port}"),
        (host, port) => format!("http://{host}:{port}"),
    };
    let address = address.clone();
    let connector = tower::service_fn(move |_| {
        let address = address.clone();
        async move {
            let (host, port) = address.control();
            net::connect(host, port).await.map(TokioIo::new)
        }
    });
    let channel = Endpoint::from_shared(uri)?
        .connect_timeout(CONNECT_TIMEOUT)
        .http2_keep_alive_interval(KEEPALIVE)
        .keep_alive_timeout(KEEPALIVE)
        .connect_with_connector(connector)
        .await?;
    let addressee = addressee.and_then(|name| name.parse().ok());
    Ok(Channel::new(channel, Envelope { bearer: Bearer, addressee }))
}

/// Whether the host is there and says that nothing listens on the control port. Of a name with
/// several addresses, one must say so, and none may accept or be silent.
pub async fn is_refused(address: &Address) -> bool {
    let attempt = tokio::time::timeout(CONNECT_TIMEOUT, async {
        net::partition::await_both_ways(address.control().1).await;
        net::dial::connect(address.control().0, address.control().1).await
    });
    matches!(attempt.await, Ok(Err(error)) if error.kind() == ErrorKind::ConnectionRefused)
}

/// Pauses between attempts: hardly at all at first, since a failover may be waiting.
#[derive(Default)]
pub struct Backoff {
    pause: Duration,
}

impl Backoff {
    const SHORTEST: Duration = Duration::from_millis(1);
    const LONGEST: Duration = Duration::from_millis(100);

    /// Awaits the life of a connection. One that lasted earns a prompt next attempt.
    pub async fn during<T>(&mut self, connection: impl Future<Output = T>) -> T {
        let start = std::time::Instant::now();
        let outcome = connection.await;
        if start.elapsed() > Self::LONGEST {
            self.pause = Duration::ZERO;
        }
        outcome
    }

    pub async fn wait(&mut self) {
        self.pause = (self.pause * 2).clamp(Self::SHORTEST, Self::LONGEST);
        tokio::time::sleep(self.pause).await;
    }
}
