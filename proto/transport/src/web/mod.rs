//! The read-only HTTP port that every role may have.

mod metrics;

use std::collections::VecDeque;
use std::convert::Infallible;
use std::net::IpAddr;
use std::rc::Rc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use hyper::header::{self, HeaderValue};
use hyper::http::uri::Authority;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::task::{JoinHandle, spawn_local};

pub use metrics::{Labels, Metrics};

use crate::net::{Listener, descriptors};
use crate::security::{self, Denial};

/// One more closes the oldest, so that idle connections cannot make a probe fail.
const MOST_CONNECTIONS: usize = 64;
const LONGEST_REQUEST: usize = 16 << 10;
/// For a whole connection, which carries one request.
const PATIENCE: Duration = Duration::from_secs(10);
const POLICY: &str = "default-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'";

/// A GET request.
pub struct Visit {
    pub path: String,
    /// From basic authentication; empty with a bearer token.
    pub user: String,
    pub password: Option<Vec<u8>>,
    /// Whether it comes from this machine, and by a name that no other site can point here.
    pub is_local: bool,
}

impl Visit {
    fn new<B>(request: &Request<B>, peer: IpAddr) -> Visit {
        let text = |name| request.headers().get(name)?.to_str().ok();
        let (user, password) = text(header::AUTHORIZATION).and_then(credentials).unzip();
        let is_direct = |host: &str| {
            host.parse::<Authority>().is_ok_and(|authority| {
                let host = authority.host().trim_matches(['[', ']']);
                host.eq_ignore_ascii_case("localhost") || host.parse::<IpAddr>().is_ok()
            })
        };
        Visit {
            path: request.uri().path().into(),
            user: user.unwrap_or_default(),
            password,
            is_local: peer.to_canonical().is_loopback() && text(header::HOST).is_none_or(is_direct),
        }
    }

    /// For a process that has no users of its own.
    pub fn admit(&self) -> Result<(), Denial> {
        security::current().admit_caller(self.is_local, self.password.as_deref())
    }
}

fn credentials(header: &str) -> Option<(String, Vec<u8>)> {
    let (scheme, token) = header.split_once(' ')?;
    if scheme.eq_ignore_ascii_case("bearer") {
        return Some((String::new(), token.trim().into()));
    }
    let pair = BASE64_STANDARD.decode(token.trim()).ok();
    let pair = pair.filter(|_| scheme.eq_ignore_ascii_case("basic"))?;
    let colon = memchr::memchr(b':', &pair)?;
    Some((String::from_utf8_lossy(&pair[..colon]).into(), pair[colon + 1..].into()))
}

pub struct Page {
    status: StatusCode,
    content_type: &'static str,
    body: String,
}

impl Page {
    pub fn new(content_type: &'static str, body: impl Into<String>) -> Page {
        Page { status: StatusCode::OK, content_type, body: body.into() }
    }

    fn line(status: StatusCode, text: &str) -> Page {
        Page { status, ..Page::new("text/plain; charset=utf-8", format!("{text}\n")) }
    }

    /// The answer to a health or readiness probe.
    pub fn verdict(obstacle: Option<&str>) -> Page {
        match obstacle {
            None => Page::line(StatusCode::OK, "ok"),
            Some(obstacle) => Page::line(StatusCode::SERVICE_UNAVAILABLE, obstacle),
        }
    }

    /// The same verdict without its reason, for a visitor who is not admitted.
    pub fn yes_or_no(self) -> Page {
        Page::verdict((self.status != StatusCode::OK).then_some("no"))
    }

    pub fn forbidden(reason: &str) -> Page {
        Page::line(StatusCode::FORBIDDEN, reason)
    }

    pub fn not_found() -> Page {
        Page::line(StatusCode::NOT_FOUND, "no such page; try /metrics, /healthz or /readyz")
    }

    fn into_response(self) -> Response<String> {
        let mut response = Response::new(self.body);
        *response.status_mut() = self.status;
        let particular = match self.status {
            StatusCode::UNAUTHORIZED => {
                Some((header::WWW_AUTHENTICATE, "Basic realm=\"Slotwise\""))
            }
            StatusCode::METHOD_NOT_ALLOWED => Some((header::ALLOW, "GET, HEAD")),
            _ => None,
        };
        let usual = [
            (header::CONTENT_TYPE, self.content_type),
            (header::CACHE_CONTROL, "no-store"),
            (header::CONTENT_SECURITY_POLICY, POLICY),
            (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        ];
        for (name, value) in usual.into_iter().chain(particular) {
            response.headers_mut().insert(name, HeaderValue::from_static(value));
        }
        response
    }
}

impl From<Denial> for Page {
    fn from(denial: Denial) -> Page {
        match denial {
            Denial::Password => Page::line(StatusCode::UNAUTHORIZED, &denial.to_string()),
            Denial::NotLocal => Page::forbidden(&denial.to_string()),
        }
    }
}

/// Serves for ever, on tasks of this thread. It is for `answer` to admit each visit.
pub async fn serve(listener: Listener, answer: impl AsyncFn(Visit) -> Page + 'static) {
    let (answer, mut open) = (Rc::new(answer), VecDeque::<JoinHandle<_>>::new());
    loop {
        let ((socket, peer), answer) = (listener.accept().await, Rc::clone(&answer));
        let service = service_fn(move |request| {
            let (visit, answer) = (Visit::new(&request, peer.ip()), Rc::clone(&answer));
            let only_reads = matches!(*request.method(), Method::GET | Method::HEAD);
            async move {
                let page = match only_reads {
                    true => answer(visit).await,
                    false => Page::line(StatusCode::METHOD_NOT_ALLOWED, "this port is read-only"),
                };
                Ok::<_, Infallible>(page.into_response())
            }
        });
        let connection = http1::Builder::new()
            .keep_alive(false)
            .half_close(true)
            .max_buf_size(LONGEST_REQUEST)
            .serve_connection(TokioIo::new(socket), service);
        open.retain(|task| !task.is_finished());
        if open.len() >= descriptors::for_unauthenticated(MOST_CONNECTIONS) {
            open.pop_front().inspect(|oldest| oldest.abort());
        }
        open.push_back(spawn_local(tokio::time::timeout(PATIENCE, connection)));
        // Lets it be served, and the oldest be closed, before a crowd behind it is accepted.
        tokio::task::yield_now().await;
    }
}

#[test]
fn without_a_password_only_this_machine_is_admitted_and_only_by_its_own_name() {
    let admit = |peer: &str, host: &str| {
        let request = Request::builder().header(header::HOST, host).body(()).unwrap();
        Visit::new(&request, peer.parse().unwrap()).admit()
    };
    assert_eq!(admit("127.0.0.1", "LocalHost:7201"), Ok(()));
    assert_eq!(admit("::1", "[::1]:7201"), Ok(()));
    assert_eq!(admit("192.0.2.1", "127.0.0.1:7201"), Err(Denial::NotLocal));
    assert_eq!(admit("127.0.0.1", "rebound.example:7201"), Err(Denial::NotLocal));
}
