//! The commands about servers and clients that Redis 8 and Valkey have added.

use crate::support::{Client, Cluster, wait_until};

fn cluster_scan(client: &mut Client) -> String {
    let (mut cursor, mut keys) = ("0".to_string(), Vec::new());
    loop {
        let reply = client.text(&format!("CLUSTERSCAN {cursor} COUNT 1"));
        let mut words = reply.split_whitespace().map(String::from);
        cursor = words.next().filter(|it| it == "0" || it.contains("-{")).expect(&reply);
        keys.extend(words);
        if cursor == "0" {
            keys.sort();
            return keys.join(" ");
        }
    }
}

#[test]
fn a_router_answers_for_all_shards_and_names_its_own_clients() {
    let cluster = Cluster::up("--shards 2 --replicas 0");
    let (mut operator, mut ann, mut bob) = (cluster.plain_in(0), cluster.plain(), cluster.plain());
    ann.expect(&[("CLIENT SETNAME ann", "OK"), ("MSET a 1 b 2 rq:c 3", "OK")]);
    bob.expect(&[("CLIENT SETNAME bob", "OK"), ("CLIENT CAPA redirect", "OK")]);

    operator.expect(&[("HOTKEYS GET", "nil"), ("HOTKEYS START METRICS 1 NET", "OK")]);
    wait_until("the links to name their clients", || {
        ann.text("MGET a b");
        operator.text("HOTKEYS GET").matches("name=ann").count() == 2
    });
    operator.expect(&[("HOTKEYS STOP", "OK"), ("HOTKEYS START METRICS 1 NET COUNT 2", "OK")]);
    // Each node has told its shared link before it answers there.
    operator.text("EXISTS {a}x {b}x");
    // Each takes 27 bytes. The two clients share the link, and the keys are on two shards.
    for _ in 0..4 {
        ann.expect(&[("GET a", "1"), ("GET a", "1"), ("GET b", "2")]);
        bob.expect(&[("GET a", "1")]);
    }
    let report = operator.text("HOTKEYS GET");
    let senders = report.split_once("by-net-bytes a 324 b 108 count 2 clients-by-net-bytes a ");
    let senders = senders.expect(&report).1.split(' ');
    let senders: Vec<_> =
        senders.filter(|it| !it.starts_with("via=") && !it.starts_with("addr=")).collect();
    assert_eq!(
        senders.join(" "),
        "name=ann lib-name= 216 name=bob lib-name= 108 b name=ann lib-name= 108"
    );
    let address = ann.text("CLIENT INFO").split(' ').nth(1).unwrap().to_string();
    assert!(report.contains(&format!("{address} name=ann")), "{report}");
    operator.expect(&[("HOTKEYS STOP", "OK"), ("HOTKEYS RESET", "OK"), ("HOTKEYS GET", "nil")]);

    assert_eq!(cluster_scan(&mut operator), "a b rq:c");
    let sha = ann.text("SCRIPT LOAD \"return 1\"");
    operator.expect(&[
        (&format!("SCRIPT SHOW {sha}"), "return 1"),
        ("CONFIG SET commandlog-reply-larger-than 7", "OK"),
        ("CLUSTER FLUSHSLOT 1", "ERR 'cluster|flushslot' is not available through a router*"),
        ("CLIENT KILL CAPA r NOT-NAME ann", "1"),
        ("ACL SETUSER one on nopass ~* +@all db=1", "OK"),
    ]);
    assert!(bob.is_closed());
    wait_until("both shards to log large replies", || {
        ann.expect(&[("GET a", "1"), ("GET b", "2")]);
        let log = operator.text("COMMANDLOG GET -1 large-reply");
        log.contains("GET a") && log.contains("GET b")
    });

    for shard in [1, 2] {
        wait_until("the user", || cluster.primary(shard).text("ACL USERS").contains("one"));
    }
    ann.expect(&[("AUTH one any", "OK"), ("GET a", "NOPERM*"), ("SELECT 2", "NOPERM*")]);
    assert_eq!(ann.transact(&["SELECT 1", "SET whole v"]), "OK OK");
    ann.expect(&[("GET whole", "v"), ("SELECT 0", "NOPERM*"), ("FLUSHALL", "NOPERM*")]);
    assert_eq!(cluster_scan(&mut ann), "whole");
}
