use crate::support::{Client, Cluster};

fn on_every_node(cluster: &Cluster, nodes: u16, command: &str) {
    for port in cluster.ports.first..cluster.ports.first + nodes {
        assert_eq!(Client::connect(port).text(command), "OK");
    }
}

#[test]
fn the_nodes_check_every_login_even_while_links_are_open() {
    let cluster = Cluster::up("--shards 2 --replicas 0");
    cluster
        .plain()
        .expect(&[("MSET a 1 b 2", "OK"), ("AUTH secret", "ERR AUTH <password> called without*")]);
    on_every_node(&cluster, 2, "CONFIG SET requirepass secret");
    let mut client = cluster.plain();
    client.expect(&[
        ("GET a", "NOAUTH Authentication required."),
        ("PING", "NOAUTH*"),
        ("CLIENT LIST", "NOAUTH*"),
        ("HELLO 3", "NOAUTH HELLO must*"),
        ("AUTH wrong", "WRONGPASS*"),
        ("SUBSCRIBE news", "NOAUTH*"),
        ("AUTH secret", "OK"),
        ("HELLO 3 AUTH default wrong", "WRONGPASS*"),
        ("MGET a b", "1 2"),
        ("CONFIG SET requirepass changed", "OK"),
    ]);
    cluster.plain().expect(&[
        ("AUTH secret", "WRONGPASS*"),
        ("HELLO 3 AUTH default changed", "server redis*"),
        ("MGET a b", "1 2"),
        ("RESET", "RESET"),
        ("GET a", "NOAUTH*"),
    ]);
}

#[test]
fn a_router_with_many_prefixes_logs_in_and_tells_the_node_all_of_them() {
    let cluster = Cluster::up("--shards 1 --replicas 0");
    on_every_node(&cluster, 1, "CONFIG SET requirepass secret");
    let router = cluster.another_router("--colocate a:,b:,c:,d:,e:,f:");
    let mut client = router.client();
    client.expect(&[("AUTH wrong", "WRONGPASS*"), ("AUTH secret", "OK")]);
    for prefix in ["a:", "f:"] {
        let script = format!("EVAL \"return redis.call('GET', '{prefix}made-up')\" 1 {prefix}key");
        client.expect(&[(&format!("SET {prefix}made-up found"), "OK"), (&script, "found")]);
    }
}
