//! The commands about a node and its clients that Redis 8 and Valkey have added.

use std::fs;

use slotwise_wire::resp::encode_command;

use crate::support::{Node, wait_until};

#[test]
fn hot_keys_are_ranked_with_the_clients_that_send_them() {
    let node = Node::start("");
    let (mut operator, mut busy, mut quiet) = (node.client(), node.client(), node.client());
    busy.expect(&[("CLIENT SETNAME busy", "OK"), ("SET hot 12345", "OK")]);
    operator.expect(&[
        ("HOTKEYS GET", "nil"),
        ("HOTKEYS START METRICS 2 NET NET", "ERR METRICS NET defined more than once!"),
        ("HOTKEYS START METRICS 1 NET SLOTS 1 1", "ERR SLOTS parameter cannot be used*"),
        ("HOTKEYS START METRICS 1 NET COUNT 2", "OK"),
        ("HOTKEYS RESET", "ERR hotkey tracking session in progress*"),
    ]);
    // Each is a request of 22 bytes and a reply of 11.
    (0..10).for_each(|_| busy.expect(&[("GET hot", "12345")]));
    quiet.expect(&[("GET hot", "12345"), ("EXISTS a", "0"), ("EXISTS warm", "0")]);
    operator.expect(&[("HOTKEYS STOP", "OK"), ("HOTKEYS STOP", "nil")]);
    busy.text("GET hot");
    let report = operator.text("HOTKEYS GET");
    assert!(report.starts_with("tracking-active 0 sample-ratio 1 selected-slots 0 16383"));
    assert!(report.contains(" total-net-bytes 420 by-net-bytes hot 363 warm 30 count"), "{report}");
    assert!(report.contains("name=busy lib-name= 330 addr="), "{report}");
    assert!(report.contains("name= lib-name= 33 warm addr="), "{report}");

    operator.expect(&[("HOTKEYS RESET", "OK"), ("HOTKEYS GET", "nil")]);
    operator.expect(&[("HOTKEYS START METRICS 1 CPU DURATION 1", "OK")]);
    node.await_info("hotkeys-tracking-active", "0");
}

#[test]
fn the_command_log_keeps_large_requests_and_replies_without_secrets() {
    let node =
        Node::start("--commandlog-request-larger-than 80 --commandlog-reply-larger-than 100");
    let (mut client, long) = (node.client(), "x".repeat(100));
    client.expect(&[
        ("CONFIG SET slowlog-entry-max-string-len 9", "OK"),
        (&format!("SET k {long}"), "OK"),
        (&format!("AUTH nobody {long}"), "WRONGPASS*"),
        ("GET k", &long),
        ("COMMANDLOG LEN large-reply", "1"),
        ("COMMANDLOG LEN other", "ERR type should be one of*"),
    ]);
    assert!(client.text("COMMANDLOG GET 1 large-reply").contains(" 108 GET k 127.0.0.1:"));
    let requests = client.text("COMMANDLOG GET -1 LARGE-REQUEST");
    assert!(requests.contains(" 128 SET k xxxxxxxxx... (91 more bytes) "), "{requests}");
    assert_eq!(requests.matches("xxxxxxxxx").count(), 1, "{requests}");
    client.expect(&[
        ("COMMANDLOG RESET large-request", "OK"),
        ("COMMANDLOG LEN large-request", "0"),
        ("CONFIG SET slowlog-log-slower-than 0", "OK"),
        ("CONFIG SET slowlog-log-slower-than -1", "OK"),
    ]);
    assert_ne!(client.text("COMMANDLOG LEN slow"), "0");
    assert_eq!(client.text("COMMANDLOG GET -1 slow"), client.text("SLOWLOG GET -1"));
}

#[test]
fn clients_are_listed_and_killed_by_any_filter() {
    let node = Node::start("");
    let (mut operator, mut worker) = (node.client(), node.client());
    worker.expect(&[
        ("CLIENT SETNAME worker", "OK"),
        ("CLIENT SETINFO LIB-NAME lib", "OK"),
        ("CLIENT CAPA redirect unheard-of", "OK"),
        ("SELECT 2", "OK"),
        ("CLIENT NO-TOUCH ON", "OK"),
    ]);
    let id = worker.text("CLIENT ID");
    for filter in
        ["NAME worker", "LIB-NAME lib", "CAPA r", "DB 2", "FLAGS T", &format!("ID {id} 9999")]
    {
        let listed = operator.text(&format!("CLIENT LIST {filter} IP 127.0.0.1 USER default"));
        assert!(
            listed.starts_with(&format!("id={id} ")) && listed.lines().count() == 1,
            "{filter}"
        );
        assert!(listed.contains(" tot-net-out=29 tot-cmds=6 "), "{listed}");
        let others = operator.text(&format!("CLIENT LIST NOT-{filter}"));
        assert!(others.contains("cmd=client|list") && !others.contains("worker"), "{filter}");
    }
    operator.expect(&[
        ("CLIENT KILL DB 16", "ERR DB number should be between 0 and 15"),
        ("CLIENT KILL FLAGS Z", "ERR Unknown flags found in the provided filter: Z"),
        ("CLIENT KILL NOT-USER x", "ERR No such user 'x'"),
        ("CLIENT KILL NAME worker IDLE", "ERR syntax error"),
        ("CLIENT KILL NAME worker IDLE 9999", "0"),
        ("CLIENT KILL NOT-DB 0 NOT-TYPE pubsub", "1"),
    ]);
    assert!(worker.is_closed());
}

#[test]
fn a_user_is_kept_to_its_databases() {
    let node = Node::start("");
    let mut client = node.client();
    client.expect(&[
        ("ACL SETUSER ann db=1,", "ERR Error in ACL SETUSER modifier 'db=1,': Syntax error"),
        ("ACL SETUSER ann on nopass ~* +@all db=2,1 (db=3 ~* +get +select)", "OK"),
        ("ACL DRYRUN ann GET k", "User ann has no permissions to access database GET"),
        ("AUTH ann any", "OK"),
        ("PING", "PONG"),
        ("DBSIZE", "NOPERM*"),
        ("MOVE k 1", "NOPERM*"),
        ("SELECT 4", "NOPERM No permissions to access database"),
        ("ACL LOG 1", "count 1 reason database context toplevel object 4*"),
        ("SELECT 1", "OK"),
        ("SET k v", "OK"),
        ("COPY k k DB 2", "1"),
        ("COPY k k DB 3", "NOPERM*"),
        ("MOVE k 0", "NOPERM*"),
        ("SWAPDB 1 0", "NOPERM*"),
        ("SWAPDB 1 2", "OK"),
        ("FLUSHALL", "NOPERM*"),
        ("EVAL \"redis.call('SELECT', 0)\" 0", "ERR ACL failure in script*"),
        ("EVAL \"redis.call('SELECT', 3) redis.call('DEL', 'k')\" 0", "ERR ACL failure in script*"),
        ("MULTI", "OK"),
        ("SELECT 3", "QUEUED"),
        ("GET k", "QUEUED"),
        ("SET k v", "NOPERM*"),
        ("EXEC", "EXECABORT*"),
        ("ACL LOG 1", "count 1 reason command context multi object set*"),
    ]);
    assert!(client.text("ACL GETUSER ann").contains("databases db=1,2 selectors"));
    assert!(client.text("ACL LIST").contains(" db=1,2 +@all (~* resetchannels db=3 -@all"));
    client.expect(&[
        ("ACL SETUSER ann resetdbs", "OK"),
        ("GET k", "NOPERM*"),
        ("ACL SETUSER ann alldbs", "OK"),
        ("FLUSHALL", "OK"),
    ]);
}

#[test]
fn a_replica_redirects_only_the_clients_that_ask_for_it() {
    let primary = Node::start("");
    let replica = primary.replica("");
    let redirect = &format!("REDIRECT {}", primary.address());
    replica.client().expect(&[
        ("SET k v", "READONLY*"),
        ("CLIENT CAPA redirect", "OK"),
        ("SET k v", redirect),
        ("GET k", redirect),
        ("PING", "PONG"),
        ("READONLY", "OK"),
        ("GET k", "nil"),
        ("SET k v", redirect),
        ("REPLICAOF NO ONE", "OK"),
        ("SET k v", "OK"),
    ]);
}

#[test]
fn a_save_can_be_cancelled_and_a_script_shown() {
    let node = Node::start("");
    let mut client = node.client();
    // One turn runs both, so the save cannot end in between.
    client.send_together(&[
        "SET k v",
        "BGSAVE",
        "BGSAVE CANCEL",
        "MULTI",
        "BGSAVE",
        "BGSAVE CANCEL",
        "EXEC",
    ]);
    let replies = [(); 7].map(|()| client.read_text());
    assert_eq!(replies[2], "Background saving cancelled");
    assert_eq!(replies[6], "Background saving scheduled Scheduled background saving cancelled");
    client.expect(&[("BGSAVE CANCEL", "ERR Background saving is currently not in progress*")]);
    assert_eq!(client.figure("rdb_saves"), 0);
    client.expect(&[("BGSAVE", "Background saving*")]);
    wait_until("the save", || client.figure("rdb_saves") == 1);

    let sha = client.text("SCRIPT LOAD \"return 1\"");
    client.expect(&[(&format!("SCRIPT SHOW {sha}"), "return 1"), ("SCRIPT SHOW x", "NOSCRIPT*")]);
}

#[test]
fn the_slot_commands_in_a_peers_stream_are_replayed() {
    let (mut node, mut log) = (Node::prepare("--appendonly yes"), Vec::new());
    for command in [
        "MSET {b}1 v {b}2 v f v kept v",
        "CLUSTER SYNCSLOTS CONF SLOT-INFO 3168:2:0",
        "CLUSTER SETSLOT 1 STABLE",
        "SELECT 1",
        "SET b v",
        "TRIMSLOTS RANGES 2 0 0 3300 3301",
        "SET {b}later v",
        "CLUSTER FLUSHSLOT 3168",
    ] {
        encode_command(&mut log, &command.split(' ').collect::<Vec<_>>());
    }
    fs::write(node.path("appendonly.aof"), log).unwrap();
    node.resume();
    node.client().expect(&[
        ("KEYS *", "kept"),
        ("SELECT 1", "OK"),
        ("KEYS *", "{b}later"),
        ("TRIMSLOTS RANGES 1 0 16383", "ERR This instance has cluster support disabled"),
    ]);
}
