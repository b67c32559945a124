//! No declared length, and no amount of history, breaks the gRPC between members.

use std::convert::Infallible;
use std::fs;
use std::future::poll_fn;
use std::pin::Pin;

use hyper::body::Body as _;
use hyper::{Request, Response};
use tokio::net::TcpListener;
use tokio_stream::wrappers::TcpListenerStream;
use tonic::body::Body;
use tonic::transport::{Endpoint, Server};
use tonic::{Code, Status};
use tower::ServiceExt;

use super::internal::routes;
use crate::support::{Cluster, Ports, SECRET, memory_figure, slotwise};

/// The header of a message of just under 1 GB, and nothing else.
fn lone_header() -> Body {
    Body::new(String::from("\0\x3f\0\0\0"))
}

/// Some routes answer at once, and fail in their stream.
async fn code_of(mut response: Response<Body>) -> Code {
    if let Some(status) = Status::from_header_map(response.headers()) {
        return status.code();
    }
    let frame = poll_fn(|context| Pin::new(response.body_mut()).poll_frame(context)).await;
    Status::from_header_map(frame.unwrap().unwrap().trailers_ref().unwrap()).unwrap().code()
}

#[tokio::test]
async fn a_length_that_a_request_declares_takes_no_memory() {
    let cluster = Cluster::up("--shards 1 --replicas 0");
    for route in routes() {
        let (name, offset) =
            if route.contains(".Node/") { ("node-1", 0) } else { ("coordinator-1", 100) };
        let address_space = || memory_figure(cluster.pid(name).unwrap(), "VmPeak");
        let (before, port) = (address_space(), cluster.ports.first + offset + 10_000);
        let endpoint = Endpoint::from_shared(format!("http://127.0.0.1:{port}")).unwrap();
        let request = Request::post(&route)
            .header("content-type", "application/grpc")
            .header("authorization", format!("Bearer {SECRET}"));
        let channel = endpoint.connect().await.unwrap();
        let response = channel.oneshot(request.body(lone_header()).unwrap()).await.unwrap();
        let code = code_of(response).await;
        assert!(matches!(code, Code::Internal | Code::OutOfRange), "{route}: {code}");
        assert!(address_space() < before + (512 << 20), "{route}");
    }
    cluster.primary(1).expect(&[("ACL SETUSER ann", "OK")]);
}

#[tokio::test]
async fn a_length_that_a_reply_declares_is_refused() {
    let ports = Ports::claim();
    let listener = TcpListener::bind(("127.0.0.1", ports.first + 10_000)).await.unwrap();
    let reply = tower::service_fn(|_| async { Ok::<_, Infallible>(Response::new(lone_header())) });
    tokio::spawn(Server::builder().serve_with_incoming(reply, TcpListenerStream::new(listener)));
    let mut status = tokio::process::Command::from(slotwise());
    let output = status.args(["status", "--cluster", &format!("127.0.0.1:{}", ports.first)]);
    let output = output.output().await.unwrap();
    let complaint = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.code() == Some(1) && complaint.contains("too large"), "{complaint}");
}

#[test]
fn many_large_changes_of_users_leave_the_events_readable() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let options = format!("--shards 1 --replicas 0 -- --aclfile {}", file.path().display());
    let cluster = Cluster::up(&options);
    let mut node = cluster.primary(1);
    // The names of each load take 200 KB, as those of 6,000 ordinary users do.
    for round in 0..24 {
        let user = |number| format!("user {number:x>2000} on ~{round}:* +get\n");
        fs::write(&file, (0..100).map(user).collect::<String>()).unwrap();
        node.expect(&[("ACL LOAD", "OK")]);
    }
    let user = |number| format!("user {number:x>35000} on\n");
    fs::write(&file, (0..100).map(user).collect::<String>()).unwrap();
    let refusal = node.text("ACL LOAD");
    assert!(refusal.contains("past the limit"), "{refusal}");

    assert_eq!(cluster.events().matches("these users were changed").count(), 24);
    let coordinators = cluster.operate("status")["coordinators"].to_string();
    assert!(coordinators.contains("leading"), "{coordinators}");
}
