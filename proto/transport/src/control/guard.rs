//! The cluster secret on every call, checked before anything is decoded.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use tonic::metadata::AsciiMetadataValue;
use tonic::service::Interceptor;
use tonic::{Request, Status};

use crate::security;

const HEADER: &str = "authorization";
const SCHEME: &str = "Bearer ";
const HOW: &str = "give every process the same file, with --secret-file (on a node, \
    --cluster-secret-file); `slotwise up` keeps its own as `secret` in its directory";
/// A refused process tries again several times a second.
const WARNING_INTERVAL: Duration = Duration::from_secs(10);

/// Adds this process's present secret to a call.
#[derive(Clone)]
pub struct Bearer;

impl Interceptor for Bearer {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        if let Some(secret) = &security::current().secret
            && let Ok(mut header) = AsciiMetadataValue::try_from([SCHEME, secret.expose()].concat())
        {
            header.set_sensitive(true);
            request.metadata_mut().insert(HEADER, header);
        }
        Ok(request)
    }
}

pub(super) fn check(request: Request<()>) -> Result<Request<()>, Status> {
    let (security, caller) = (security::current(), request.remote_addr());
    let offered = request.metadata().get(HEADER).map(AsciiMetadataValue::as_bytes);
    let offered = offered.and_then(|header| header.strip_prefix(SCHEME.as_bytes()));
    let problem = match &security.secret {
        Some(secret) if offered.is_some_and(|offered| secret.matches(offered)) => {
            return Ok(request);
        }
        Some(_) => "the cluster secret is missing or wrong",
        // Without a secret, the handshake has demanded a certificate.
        None if security.tls.is_some() => return Ok(request),
        None if caller.is_some_and(|it| it.ip().to_canonical().is_loopback()) => {
            return Ok(request);
        }
        None => "this process has no cluster secret, so it serves only its own machine",
    };
    static WARNED: Mutex<Option<Instant>> = Mutex::new(None);
    // An operator's command calls without the secret first, and then asks the node for it.
    let is_routine = security.secret.is_some() && offered.is_none();
    if !is_routine
        && let Ok(mut warned) = WARNED.lock()
        && warned.is_none_or(|time| time.elapsed() > WARNING_INTERVAL)
    {
        *warned = Some(Instant::now());
        tracing::warn!(
            caller = caller.map(tracing::field::display),
            "refusing calls: {problem}; {HOW}"
        );
    }
    Err(Status::unauthenticated(format!("{problem}; {HOW}")))
}

#[test]
fn without_a_secret_only_loopback_may_call() {
    let call = |caller: &str| {
        let mut request = Request::new(());
        let connection = tonic::transport::server::TcpConnectInfo {
            local_addr: None,
            remote_addr: caller.parse().ok(),
        };
        request.extensions_mut().insert(connection);
        check(request).map(drop).map_err(|status| status.message().to_owned())
    };
    assert_eq!(call("127.0.0.1:1"), Ok(()));
    assert!(call("192.0.2.1:1").unwrap_err().contains("--secret-file"));
}
