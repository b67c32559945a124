use std::fs;
use std::net::TcpStream;

use nix::sys::signal::Signal;

use crate::support::{Client, Node, wait_until};

#[test]
fn a_clean_stop_saves_every_database() {
    let mut node = Node::start("--save 3600 1");
    node.client().expect(&[
        ("SET a 1 EXAT 4000000000", "OK"),
        ("SELECT 3", "OK"),
        ("ZADD z 1.5 m", "1"),
    ]);
    assert!(node.stop(Signal::SIGTERM));
    node.resume();
    node.client().expect(&[
        ("EXPIRETIME a", "4000000000"),
        ("SELECT 3", "OK"),
        ("ZSCORE z m", "1.5"),
    ]);
}

#[test]
fn a_background_save_holds_the_moment_at_which_it_began() {
    let mut node = Node::start("");
    let mut client = node.client();
    client.expect(&[("DEBUG POPULATE 30000", "OK")]);
    let commands = [
        "BGSAVE",
        "SET key:7 changed",
        "DEL key:29999",
        "SET new 1",
        "FLUSHDB",
        "SET key:8 changed",
    ];
    commands.iter().for_each(|command| client.send(command));
    assert_eq!(client.read_text(), "Background saving started");
    node.await_info("rdb_saves", "1");
    node.stop(Signal::SIGKILL);
    node.resume();
    node.client().expect(&[
        ("DBSIZE", "30000"),
        ("MGET key:7 key:8 key:29999 new", "value:7 value:8 value:29999 nil"),
    ]);
}

#[test]
fn a_failed_save_refuses_writes_until_one_succeeds_by_itself() {
    let node = Node::start("--save 1 1");
    // A directory cannot be replaced by a file.
    fs::create_dir(node.path("dump.rdb")).unwrap();
    let mut client = node.client();
    client.expect(&[("SET a 1", "OK")]);
    node.await_info("rdb_last_bgsave_status", "err");
    client.expect(&[
        ("SET a 2", "MISCONF*"),
        ("GET a", "1"),
        ("SHUTDOWN", "ERR Errors trying to SHUTDOWN*"),
    ]);
    fs::remove_dir(node.path("dump.rdb")).unwrap();
    node.await_info("rdb_last_bgsave_status", "ok");
    client.expect(&[("SET a 2", "OK")]);
}

#[test]
fn a_damaged_snapshot_stops_the_start_and_is_left_alone() {
    let mut node = Node::start("--save 3600 1");
    node.client().expect(&[("SET key some-value", "OK")]);
    node.stop(Signal::SIGTERM);
    let mut bytes = fs::read(node.path("dump.rdb")).unwrap();
    *bytes.iter_mut().nth_back(12).unwrap() ^= 1;
    fs::write(node.path("dump.rdb"), &bytes).unwrap();
    assert!(
        !node.try_resume() && node.log().contains("dump.rdb") && node.log().contains("checksum"),
        "{}",
        node.log()
    );
    assert_eq!(fs::read(node.path("dump.rdb")).unwrap(), bytes);
}

/// Restarts a node on a snapshot of 100,000 keys, and runs `meanwhile` as soon as it listens.
pub(super) fn interrupt_a_load(meanwhile: impl FnOnce(Client) + Send) -> Node {
    let mut node = Node::start("");
    node.client().expect(&[("DEBUG POPULATE 100000", "OK"), ("SAVE", "OK")]);
    node.stop(Signal::SIGKILL);
    let port = node.port;
    std::thread::scope(|scope| {
        scope.spawn(move || {
            wait_until("the port", || TcpStream::connect(("127.0.0.1", port)).is_ok());
            meanwhile(Client::connect(port));
        });
        node.resume();
    });
    node
}

#[test]
fn nothing_saves_half_loaded_data() {
    let mut node = interrupt_a_load(|mut client| {
        for command in ["SAVE", "DEBUG RELOAD"] {
            let reply = client.text(command);
            assert!(reply.starts_with("LOADING") || reply == "OK", "{command}: {reply}");
        }
    });
    node.stop(Signal::SIGKILL);
    node.resume();
    node.client().expect(&[("DBSIZE", "100000")]);
}
