use std::fs;

use nix::sys::signal::Signal;

use crate::support::{Client, Cluster, Node, wait_until};

const ANN: &str = "ACL SETUSER ann on >pw ~app:* %R~shared:* &news +@all -@dangerous";

fn signed_in(mut client: Client) -> Client {
    client.expect(&[("AUTH ann pw", "OK")]);
    client
}

#[test]
fn rights_hold_in_commands_scripts_and_transactions() {
    let node = Node::start("");
    let mut admin = node.client();
    admin.expect(&[(ANN, "OK")]);
    let mut ann = signed_in(node.client());
    ann.expect(&[
        ("SET app:1 v", "OK"),
        ("GET shared:1", "nil"),
        ("SET shared:1 v", "NOPERM No permissions to access a key"),
        ("FLUSHALL", "NOPERM User ann has no permissions to run the 'flushall' command"),
        ("PUBLISH sport m", "NOPERM No permissions to access a channel"),
        (
            "EVAL \"return redis.call('set', 'other', 1)\" 0",
            "ERR ACL failure in script: No permissions*",
        ),
        ("EVAL \"return redis.acl_check_cmd('set', 'other', 1)\" 0", "nil"),
        ("MULTI", "OK"),
        ("SET other 1", "NOPERM*"),
        ("EXEC", "EXECABORT*"),
        ("MULTI", "OK"),
        ("INCR app:2", "QUEUED"),
    ]);
    admin.expect(&[("ACL SETUSER ann -incr", "OK")]);
    ann.expect(&[("EXEC", "NOPERM ACLs rules changed*")]);
    admin.expect(&[
        ("EXISTS other shared:1 app:2", "0"),
        ("ACL LOG 1", "count 1 reason command context multi object incr username ann*"),
    ]);
    assert_eq!(admin.info("acl_access_denied_key"), "3");
}

#[test]
fn a_right_that_a_transaction_gives_up_is_gone_for_the_rest_of_it() {
    let node = Node::start("");
    let mut client = node.client();
    client.expect(&[
        ("MULTI", "OK"),
        ("ACL SETUSER default -get", "QUEUED"),
        ("GET key", "QUEUED"),
        ("EXEC", "OK NOPERM ACLs rules changed*"),
    ]);
}

#[test]
fn a_change_reaches_clients_that_are_waiting() {
    let node = Node::start("");
    let mut admin = node.client();
    admin.expect(&[(ANN, "OK")]);
    let [mut blocked, mut listener] = [(); 2].map(|()| signed_in(node.client()));
    listener.expect(&[("SUBSCRIBE news", "subscribe news 1")]);
    blocked.send("BLPOP app:jobs 0");
    node.await_info("blocked_clients", "1");
    admin.expect(&[
        ("ACL SETUSER ann resetkeys resetchannels", "OK"),
        ("RPUSH app:jobs j", "1"),
        ("LLEN app:jobs", "1"),
    ]);
    assert!(blocked.read_text().starts_with("NOPERM"));
    assert!(listener.is_closed());
    admin.expect(&[("ACL DELUSER ann nobody", "1")]);
    assert!(blocked.is_closed());
}

#[test]
fn an_acl_file_loads_whole_or_not_at_all() {
    let mut node = Node::prepare("--aclfile users.acl --requirepass root");
    let text = "\u{feff}# Staff\r\n\r\nUSER ann ON \">p w\" ~a:* +GET (+set ~b:*)\r\n";
    fs::write(node.path("users.acl"), text).unwrap();
    node.resume();
    let mut admin = node.client();
    admin.expect(&[
        ("PING", "NOAUTH*"),
        ("AUTH root", "OK"),
        ("ACL SETUSER bob on >x \"~it's\"", "OK"),
        ("ACL SAVE", "OK"),
    ]);
    let users = admin.text("ACL LIST");
    node.stop(Signal::SIGTERM);
    node.resume();
    node.client().expect(&[("AUTH ann 'p w'", "OK"), ("SET b:1 v", "OK"), ("GET b:1", "NOPERM*")]);

    fs::write(node.path("users.acl"), "user eve on nopass\nuser bob +nonsense\n").unwrap();
    node.client().expect(&[
        ("AUTH root", "OK"),
        ("ACL LOAD", "ERR users.acl, line 2*"),
        ("ACL LIST", &users),
    ]);
    node.stop(Signal::SIGTERM);
    assert!(!node.try_resume() && node.log().contains("line 2"));
}

#[test]
fn users_are_set_once_and_hold_on_every_node_across_restarts() {
    let mut cluster = Cluster::up("--shards 2");
    let ports = cluster.ports.first..cluster.ports.first + 4;
    let everywhere = |command, reply: &str| {
        let holds = |port| Client::connect(port).text(command).starts_with(reply);
        wait_until(command, || ports.clone().all(holds));
    };
    Client::connect(cluster.shard(1).replicas[0])
        .expect(&[(ANN, "OK"), ("ACL SETUSER bob on nopass", "OK")]);
    everywhere("AUTH bob x", "OK");
    cluster
        .primary(2)
        .expect(&[("ACL DELUSER bob", "1"), ("ACL SETUSER default resetpass >root", "OK")]);
    everywhere("PING", "NOAUTH");

    assert!(cluster.stop(Signal::SIGTERM));
    cluster.resume();
    for port in ports.clone() {
        let mut client = Client::connect(port);
        client.expect(&[("PING", "NOAUTH*"), ("AUTH bob x", "WRONGPASS*")]);
        signed_in(client).expect(&[("GET other", "NOPERM*"), ("CLUSTER SECRET", "NOPERM*")]);
    }
}

/// So many that verdicts leave the topology out.
#[test]
fn many_users_are_each_in_force_when_the_reply_comes_and_reach_every_node() {
    let cluster = Cluster::up("--shards 2");
    let mut clients = [cluster.primary(1), cluster.primary(2)];
    for number in 0..120 {
        let name = format!("user{}", number % 100);
        let rule = format!("~key{number}");
        clients[number % 2].expect(&[
            (&format!("ACL SETUSER {name} on >pw +get {rule}"), "OK"),
            (&format!("ACL DRYRUN {name} GET key{number}"), "OK"),
        ]);
    }
    clients[0].expect(&[("ACL DELUSER user50", "1"), ("ACL DRYRUN user0 GET key0", "OK")]);
    let list = clients[0].text("ACL LIST");
    assert_eq!(list.matches("~key").count(), 119);
    for port in cluster.ports.first..cluster.ports.first + 4 {
        wait_until("the same users", || Client::connect(port).text("ACL LIST") == list);
    }
}

#[test]
fn passwords_reach_no_log_monitor_or_slow_log() {
    let node = Node::start("--requirepass hunter2 --slowlog-log-slower-than 0 --loglevel debug");
    let [mut monitor, mut client] = [node.client(), node.client()];
    monitor.expect(&[("AUTH hunter2", "OK"), ("MONITOR", "OK")]);
    let commands = [
        "AUTH default hunter2x",
        "HELLO 2 AUTH default hunter2",
        "ACL SETUSER ann >hunter2",
        "CONFIG SET masterauth hunter2 requirepass hunter2",
        "MIGRATE 127.0.0.1 1 absent 0 10 AUTH2 ann hunter2",
        "ECHO end",
    ];
    commands.iter().for_each(|command| drop(client.text(command)));
    let mut seen = [
        client.text("SLOWLOG GET -1"),
        client.text("ACL LOG"),
        client.text("ACL LIST"),
        node.log(),
    ]
    .concat();
    while !seen.ends_with("\"end\"") {
        seen += &monitor.read_text();
    }
    assert!(seen.contains("(redacted)") && !seen.contains("hunter2"), "{seen}");
}

#[test]
fn rights_hold_through_the_router() {
    let cluster = Cluster::up("--shards 2 --replicas 0");
    let connect = || Client::connect(cluster.ports.first + 99);
    let mut admin = connect();
    admin.expect(&[(ANN, "OK"), ("MSET a 1 b 2 app:1 3 shared:1 4", "OK")]);
    let on_every_node = |command, reply: &str| {
        let holds = |shard| cluster.primary(shard).text(command).starts_with(reply);
        wait_until(command, || holds(1) && holds(2));
    };
    on_every_node("AUTH ann pw", "OK");
    let mut ann = signed_in(connect());
    ann.expect(&[
        ("ACL WHOAMI", "ann"),
        ("MGET app:1 shared:1", "3 4"),
        ("GET a", "NOPERM*"),
        ("MGET app:1 a b", "NOPERM*"),
        ("DEL a b", "NOPERM*"),
        ("BLPOP a 0", "NOPERM*"),
        ("WATCH a", "NOPERM*"),
        ("KEYS *", "NOPERM*"),
        ("FLUSHALL", "NOPERM*"),
        ("INFO", "NOPERM*"),
        ("CLIENT LIST", "NOPERM*"),
        ("CLIENT KILL TYPE normal", "NOPERM*"),
        ("CONFIG SET maxmemory 1", "NOPERM*"),
        ("ACL SETUSER ann allkeys", "NOPERM*"),
        ("PUBLISH sport m", "NOPERM*"),
        ("SUBSCRIBE sport", "NOPERM*"),
        ("EVAL \"return redis.call('get', '{app:1}x')\" 1 app:1", "ERR ACL failure in script*"),
        ("MULTI", "OK"),
    ]);
    ann.text("SET a 9");
    assert!(ann.text("EXEC").starts_with("EXECABORT"));
    admin.expect(&[("MGET a b", "1 2"), ("ACL SETUSER ann -get", "OK")]);
    on_every_node("ACL DRYRUN ann GET app:1", "User ann has no");
    ann.expect(&[("GET app:1", "NOPERM*"), ("STRLEN app:1", "1")]);

    // The router's links for a user outlive the clients that opened them.
    admin.expect(&[("ACL SETUSER ann resetpass >new", "OK")]);
    on_every_node("AUTH ann new", "OK");
    connect().expect(&[("AUTH ann pw", "WRONGPASS*"), ("AUTH ann new", "OK")]);
    admin.expect(&[("ACL DELUSER ann", "1")]);
    on_every_node("AUTH ann new", "WRONGPASS");
    let reply = ann.text("STRLEN app:1");
    assert!(reply.starts_with("WRONGPASS") || reply.starts_with("NOAUTH"), "{reply}");
}
