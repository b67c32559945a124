use crate::support::{Client, Cluster, wait_until};

#[test]
fn each_node_serves_its_own_slots_and_redirects_for_the_rest() {
    let cluster = Cluster::up("");
    let (first, mut node) = (cluster.ports.first, cluster.primary(1));
    assert_eq!(node.text("MSET {b}1 x {b}2 y"), "OK");
    assert_eq!(node.text("GET a"), format!("MOVED 15495 127.0.0.1:{}", first + 2));
    assert_eq!(node.text("MGET b a"), "CROSSSLOT Keys in request don't hash to the same slot");
    assert_eq!(node.text("CLUSTER COUNTKEYSINSLOT 3300"), "2");
    assert!(node.text("CLUSTER GETKEYSINSLOT 3300 1").starts_with("{b}"));
    assert!(node.text("REPLICAOF NO ONE").contains("not allowed in cluster mode"));

    let mut replica = Client::connect(first + 3);
    let moved = format!("MOVED 3300 127.0.0.1:{first}");
    assert_eq!(replica.text("GET {b}1"), moved);
    assert_eq!(replica.text("READONLY"), "OK");
    wait_until("the write to arrive", || replica.text("GET {b}1") == "x");
    assert_eq!(replica.text("SET {b}1 z"), moved);
    assert!(replica.text("GET a").starts_with("MOVED 15495"));
    assert_eq!(replica.text("READWRITE"), "OK");
    assert_eq!(replica.text("GET {b}1"), moved);
}

#[test]
fn every_node_describes_the_same_cluster() {
    let cluster = Cluster::up("--shards 2");
    let first = cluster.ports.first;
    let mut nodes = [0, 1, 2, 3].map(|index| Client::connect(first + index));
    let ids = nodes.each_mut().map(|node| node.text("CLUSTER MYID"));
    let entry = |index: usize| format!("127.0.0.1 {} {} ", first + index as u16, ids[index]);
    let slots = format!("0 8191 {} {} 8192 16383 {} {}", entry(0), entry(2), entry(1), entry(3));
    for (node, id) in nodes.iter_mut().zip(&ids) {
        assert_eq!(node.text("CLUSTER SLOTS"), slots);
        let lines = node.text("CLUSTER NODES");
        assert_eq!(lines.lines().count(), 4);
        assert!(lines.lines().all(|line| line.starts_with(id) == line.contains("myself")));
        assert!(
            lines.contains(&format!("slave {} ", ids[1])) && lines.contains(" connected 0-8191\n")
        );
        assert!(node.text("CLUSTER INFO").starts_with("cluster_state:ok\r\n"));
        assert_eq!(node.text("CLUSTER SHARDS").matches("health online").count(), 4);
        assert!(node.text(&format!("CLUSTER REPLICAS {}", ids[0])).starts_with(&ids[2]));
    }
}

#[test]
fn a_published_message_reaches_each_subscriber_on_any_node_once() {
    let cluster = Cluster::up("--shards 2");
    let connect = |index| Client::connect(cluster.ports.first + index);
    let mut subscribers = [0, 1, 2, 3].map(connect);
    subscribers.iter_mut().for_each(|subscriber| drop(subscriber.text("SUBSCRIBE news")));
    for publisher in 0..4 {
        assert_eq!(connect(publisher).text(&format!("PUBLISH news {publisher}")), "1");
        for subscriber in &mut subscribers {
            assert_eq!(subscriber.read_text(), format!("message news {publisher}"));
        }
    }
}
