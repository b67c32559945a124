//! The cluster secret.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use slotwise_transport::control::Empty;
use tonic::transport::Endpoint;
use tonic::{Code, Request};

use crate::support::{Client, Cluster, Node, PATIENCE, SECRET, slotwise, wait_until};

/// The path of every call in the schema, so that a new one cannot be forgotten.
pub(super) fn routes() -> Vec<String> {
    let (mut service, schema) = ("", include_str!("../../proto/schema/control.proto"));
    let route = |line: &'static str| match line.trim().split([' ', '(']).collect::<Vec<_>>()[..] {
        ["service", name, ..] => {
            service = name;
            None
        }
        ["rpc", name, ..] => Some(format!("/slotwise.control.v1.{service}/{name}")),
        _ => None,
    };
    schema.lines().filter_map(route).collect()
}

async fn call(port: u16, route: &str, secret: Option<&str>) -> Code {
    let endpoint = Endpoint::from_shared(format!("http://127.0.0.1:{}", port + 10_000)).unwrap();
    let mut client = tonic::client::Grpc::new(endpoint.connect().await.unwrap());
    let mut request = Request::new(Empty {});
    if let Some(secret) = secret {
        request.metadata_mut().insert("authorization", format!("Bearer {secret}").parse().unwrap());
    }
    client.ready().await.unwrap();
    let codec = tonic_prost::ProstCodec::<Empty, Empty>::default();
    client
        .unary(request, route.parse().unwrap(), codec)
        .await
        .map_or_else(|status| status.code(), |_| Code::Ok)
}

#[tokio::test]
async fn every_internal_call_needs_the_secret() {
    let cluster = Cluster::up("--shards 1 --replicas 0");
    assert!(routes().contains(&"/slotwise.control.v1.Node/Lease".into()));
    for route in routes() {
        let port = cluster.ports.first + if route.contains(".Node/") { 0 } else { 100 };
        for secret in [None, Some(""), Some(&SECRET[1..])] {
            assert_eq!(call(port, &route, secret).await, Code::Unauthenticated, "{route}");
        }
        if route.ends_with("/Describe") {
            assert_eq!(call(port, &route, Some(SECRET)).await, Code::Ok);
        }
    }
    let file = fs::metadata(cluster.directory.path().join("secret")).unwrap();
    assert_eq!(file.permissions().mode() & 0o77, 0);
}

#[test]
fn an_operator_needs_the_password_or_the_secret() {
    let cluster = Cluster::up("--shards 1 -- --requirepass hunter2");
    let status = |variable, value| {
        let mut command = slotwise();
        command.env_remove("SLOTWISE_SECRET").env(variable, value);
        let output = command
            .args(["status", "--cluster", &format!("127.0.0.1:{}", cluster.ports.first)])
            .output()
            .unwrap();
        output.status.success().then_some(()).ok_or(String::from_utf8(output.stderr).unwrap())
    };
    assert!(status("SLOTWISE_PASSWORD", "").unwrap_err().contains("--password-file"));
    assert!(status("SLOTWISE_PASSWORD", "wrong").unwrap_err().contains("WRONGPASS"));
    assert!(
        status("SLOTWISE_SECRET", "another-cluster's-secret")
            .unwrap_err()
            .contains("missing or wrong")
    );
    assert_eq!(status("SLOTWISE_PASSWORD", "hunter2"), Ok(()));
    let file = cluster.directory.path().join("secret");
    assert_eq!(status("SLOTWISE_SECRET_FILE", file.to_str().unwrap()), Ok(()));

    for child in ["node-1", "node-2", "coordinator-1"] {
        let arguments =
            fs::read_to_string(format!("/proc/{}/cmdline", cluster.pid(child).unwrap()))
                .unwrap_or_default();
        let seen = arguments
            + &fs::read_to_string(cluster.directory.path().join(child).join("log")).unwrap();
        assert!(!seen.contains("hunter2") && !seen.contains(SECRET), "{seen}");
    }
}

#[test]
fn meeting_needs_the_right_to_the_secret() {
    let cluster = Cluster::up("--shards 1 --replicas 0");
    let meet = format!("CLUSTER MEET 127.0.0.1 {}", cluster.ports.first);
    Client::connect(cluster.ports.first).expect(&[
        ("ACL SETUSER usher on >pw +cluster|meet +multi +exec", "OK"),
        ("AUTH usher pw", "OK"),
        (meet.as_str(), "NOPERM Only a user with every command*"),
        ("MULTI", "OK"),
        (meet.as_str(), "QUEUED"),
        ("EXEC", "NOPERM Only a user with every command*"),
    ]);
}

#[test]
fn only_a_connection_with_the_secret_may_name_itself_a_member() {
    let cluster = Cluster::up("--shards 1 --replicas 0");
    let login = format!("AUTH 'internal connection' {SECRET}");
    Client::connect(cluster.ports.first).expect(&[
        ("REPLCONF slotwise-process any", "NOPERM*"),
        (login.as_str(), "OK"),
        ("REPLCONF slotwise-process any", "OK"),
    ]);
}

#[test]
fn the_secret_lets_an_operator_back_in_once_every_user_is_off() {
    let cluster = Cluster::up("--shards 1");
    let replica = || Client::connect(cluster.ports.first + 1);
    Client::connect(cluster.ports.first).expect(&[("ACL SETUSER default off", "OK")]);
    wait_until("the lock-out", || replica().text("PING").starts_with("NOAUTH"));
    assert!(cluster.attempt("status").status.success());
    let login = format!("AUTH 'internal connection' {SECRET}");
    replica().expect(&[(&login, "OK"), ("ACL SETUSER default on", "OK")]);
    wait_until("the way back", || Client::connect(cluster.router_port()).text("SET a 1") == "OK");
}

#[test]
fn the_secret_is_not_sent_to_an_address_that_a_client_names() {
    // The target would let in whoever showed it the secret.
    let (source, target) = (Node::start(""), Node::start("--requirepass hunter2"));
    let login = format!("AUTH 'internal connection' {SECRET}");
    target.client().expect(&[(login.as_str(), "OK")]);
    let migrate = format!("MIGRATE 127.0.0.1 {} a 0 {}", target.port, PATIENCE.as_millis());
    let follow = format!("REPLICAOF 127.0.0.1 {}", target.port);
    source.client().expect(&[
        ("SET a 1", "OK"),
        (migrate.as_str(), "ERR Target instance replied with error: NOAUTH*"),
        (follow.as_str(), "OK"),
    ]);
    wait_until("the target's refusal", || source.log().contains("NOAUTH"));
}

#[test]
fn a_nodes_secret_file_overrides_its_environment() {
    let mut node = Node::prepare("--cluster-secret-file secret");
    fs::write(node.path("secret"), "the-secret-in-the-file\n").unwrap();
    node.resume();
    let from_environment = format!("AUTH 'internal connection' {SECRET}");
    node.client().expect(&[
        (from_environment.as_str(), "WRONGPASS*"),
        ("AUTH 'internal connection' the-secret-in-the-file", "OK"),
    ]);
}
