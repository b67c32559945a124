use nix::sys::signal::Signal;

use crate::support::{Node, wait_until};

/// Waits until the replica has all that the primary has written.
fn catch_up(replica: &Node, primary: &Node) {
    let (mut replica, mut primary) = (replica.client(), primary.client());
    wait_until("the replica", || {
        ["master_replid", "master_repl_offset"]
            .iter()
            .all(|field| replica.info(field) == primary.info(field))
    });
}

fn syncs(node: &Node) -> [String; 2] {
    ["sync_full", "sync_partial_ok"].map(|field| node.client().info(field))
}

#[test]
fn writes_during_a_full_sync_arrive_exactly_once() {
    let primary = Node::start("");
    let mut client = primary.client();
    client.expect(&[("DEBUG POPULATE 40000", "OK"), ("SELECT 2", "OK")]);
    let replica = Node::start(&format!("--replicaof 127.0.0.1 {}", primary.port));
    let (mut observer, mut count) = (replica.client(), String::new());
    wait_until("the sync", || {
        (0..20).for_each(|_| count = client.text("INCR counter"));
        observer.info("master_link_status") == "up"
    });
    client.expect(&[("WAIT 1 0", "1")]);
    observer.expect(&[
        ("DBSIZE", "40000"),
        ("SELECT 2", "OK"),
        ("GET counter", &count),
        ("DEL counter", "READONLY*"),
    ]);
    assert_eq!(syncs(&primary), ["1", "0"]);
}

#[test]
fn a_broken_link_resumes_from_the_backlog_if_that_reaches_back() {
    let primary = Node::start("--repl-backlog-size 20kb");
    let replica = primary.replica("");
    let mut client = primary.client();
    for (write, expected) in
        [("SET a 1".into(), ["1", "1"]), (format!("SET b {}", "x".repeat(99_000)), ["2", "1"])]
    {
        replica.signal(Signal::SIGSTOP);
        client.expect(&[("CLIENT KILL TYPE replica", "1"), (&write, "OK")]);
        replica.signal(Signal::SIGCONT);
        primary.await_info("connected_slaves", "1");
        catch_up(&replica, &primary);
        replica.await_info("master_link_status", "up");
        assert_eq!(syncs(&primary), expected);
    }
    replica.client().expect(&[("EXISTS a b", "2")]);
}

#[test]
fn roles_can_be_swapped_and_restarted_without_a_full_sync() {
    let mut first = Node::start("--save 3600 1");
    let second = first.replica("");
    first.client().expect(&[("SET a 1", "OK"), ("WAIT 1 0", "1")]);
    assert!(first.stop(Signal::SIGTERM));
    second.client().expect(&[("REPLICAOF NO ONE", "OK"), ("INCR a", "2")]);
    first.options = format!("--replicaof 127.0.0.1 {}", second.port);
    first.resume();
    catch_up(&first, &second);
    first.client().expect(&[
        ("GET a", "2"),
        ("ROLE", &format!("slave 127.0.0.1 {} connected*", second.port)),
    ]);
    assert_eq!(syncs(&second), ["0", "1"]);
}

#[test]
fn failover_swaps_roles_and_loses_nothing() {
    let first = Node::start("");
    let second = first.replica("");
    first.client().expect(&[
        ("SET a 1", "OK"),
        ("WAIT 1 0", "1"),
        ("INCR a", "2"),
        ("FAILOVER", "OK"),
    ]);
    second.await_info("role", "master");
    first.await_info("master_failover_state", "no-failover");
    second.client().expect(&[("INCR a", "3"), ("WAIT 1 0", "1")]);
    first.client().expect(&[("GET a", "3"), ("INCR a", "READONLY*")]);
    assert_eq!(syncs(&second), ["0", "1"]);
}

#[test]
fn effects_flow_down_a_chain_and_expiry_is_the_primarys() {
    let primary = Node::start("");
    let middle = primary.replica("");
    let last = middle.replica("");
    let mut client = primary.client();
    client.expect(&[
        ("DEBUG SET-ACTIVE-EXPIRE 0", "OK"),
        ("SADD s a b c d e f", "6"),
        ("SET brief 1 PX 1", "OK"),
    ]);
    client.text("SPOP s 3");
    catch_up(&last, &primary);
    let mut reader = last.client();
    assert_eq!(reader.text("SORT_RO s ALPHA"), client.text("SORT_RO s ALPHA"));
    wait_until("the key to be hidden", || reader.text("GET brief") == "nil");
    reader.expect(&[("DBSIZE", "2")]);
    client.expect(&[("DEBUG SET-ACTIVE-EXPIRE 1", "OK")]);
    wait_until("the deletion", || reader.text("DBSIZE") == "1");
}

#[test]
fn wait_and_waitaof_count_only_replicas_that_have_the_write() {
    let primary = Node::start("--appendonly yes");
    let replica = primary.replica("--appendonly yes");
    let mut client = primary.client();
    client.expect(&[("SET a 1", "OK"), ("WAITAOF 1 1 0", "1 1")]);
    replica.signal(Signal::SIGSTOP);
    client.expect(&[("SET a 2", "OK"), ("WAIT 1 20", "0"), ("WAITAOF 1 0 0", "1 0")]);
    replica.signal(Signal::SIGCONT);
    client.expect(&[
        ("WAIT 1 0", "1"),
        ("CONFIG SET min-replicas-to-write 2", "OK"),
        ("SET a 3", "NOREPLICAS*"),
    ]);
}

#[test]
fn a_replica_may_resume_from_a_backlog_larger_than_its_output_limit() {
    let primary =
        Node::start("--repl-backlog-size 64mb --client-output-buffer-limit replica 1mb 0 0");
    drop(primary.replica(""));
    primary.await_info("connected_slaves", "0");
    let (mut client, write) = (primary.client(), format!("SET a {}", "x".repeat(1 << 20)));
    (0..24).for_each(|_| client.expect(&[(&write, "OK")]));
    let [id, first] =
        ["master_replid", "repl_backlog_first_byte_offset"].map(|field| client.info(field));
    let mut slow = primary.client();
    slow.send(&format!("PSYNC {id} {first}"));
    primary.await_info("sync_partial_ok", "1");
    client.expect(&[("SET b 1", "OK")]);
    assert_eq!(client.info("client_output_buffer_limit_disconnections"), "0");
}

#[test]
fn a_client_pause_and_a_stalled_failover_each_end_by_themselves() {
    let primary = Node::start("");
    let replica = primary.replica("");
    replica.signal(Signal::SIGSTOP);
    let (mut operator, mut writer) = (primary.client(), primary.client());
    operator.expect(&[("SET a 1", "OK"), ("FAILOVER", "OK"), ("CLIENT PAUSE 10 ALL", "OK")]);
    writer.send("INCR a");
    operator.expect(&[
        ("GET a", "1"),
        ("CLIENT UNPAUSE", "OK"),
        ("GET a", "1"),
        ("FAILOVER ABORT", "OK"),
    ]);
    assert_eq!(writer.read_text(), "2");
    replica.signal(Signal::SIGCONT);
}
