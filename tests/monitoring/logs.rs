use std::fs;

use nix::sys::signal::Signal::SIGKILL;
use serde_json::Value;

use super::{HOSTILE, HOSTILE_WORD};
use crate::support::{Cluster, Node, wait_until};

#[test]
fn every_role_can_log_json() {
    let cluster = Cluster::up("--shards 1 --replicas 0 --log-format JSON");
    for name in ["node-1", "coordinator-1", "router"] {
        let log = fs::read_to_string(cluster.directory.path().join(name).join("log")).unwrap();
        let entries = log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        let is_whole =
            |entry: Value| ["timestamp", "level", "message"].map(|it| entry[it].is_string());
        assert!(!log.is_empty() && entries.flat_map(is_whole).all(|has| has), "{log}");
    }
}

/// The name reaches the log as that of a directory in which a save fails.
#[test]
fn a_name_with_line_breaks_forges_no_log_entry_info_field_or_reply() {
    for format in ["text", "json"] {
        let node = Node::start(&format!("--log-format {format} --enable-protected-configs yes"));
        let mut client = node.client();
        fs::create_dir(node.path(HOSTILE)).unwrap();
        client.expect(&[(&format!("CONFIG SET dir {HOSTILE_WORD}"), "OK")]);
        fs::remove_dir(node.path(HOSTILE)).unwrap();
        client.text("BGSAVE");
        wait_until("the entry", || node.log().contains("forged"));
        for command in
            ["{}", "CONFIG {}", "CONFIG SET {} 1", "ACL SETUSER {}", "XGROUP CREATECONSUMER {} g c"]
        {
            let reply = client.text(&command.replace("{}", HOSTILE_WORD));
            assert!(reply.starts_with("ERR") && !reply.contains('\n'), "{reply}");
            client.expect(&[("PING", "PONG")]);
        }
        client.expect(&[(&format!("CLIENT SETNAME {HOSTILE_WORD}"), "ERR Client names cannot*")]);
        for text in [node.log(), client.text("INFO everything"), client.text("CLIENT LIST")] {
            assert!(!text.lines().any(|line| line.starts_with("forged")), "{text}");
        }
    }
}

#[test]
fn a_node_cannot_be_named_with_markup() {
    for option in ["cluster-announce-ip", "cluster-announce-hostname", "availability-zone"] {
        let mut node = Node::prepare(&format!("--cluster-enabled yes --{option} {HOSTILE_WORD}"));
        assert!(!node.try_resume());
        assert!(node.log().contains(option) && !node.log().contains("\nforged"));
    }
}

#[test]
fn verbose_logs_explain_a_move_and_a_failover() {
    let cluster = Cluster::up("--shards 2 --loglevel verbose --restart-after never");
    let (source, target) = (cluster.shard(1), cluster.shard(2));
    cluster.operate(&cluster.reshard_command("0-8190", 2, ""));
    cluster.signal_node(source.primary, SIGKILL);
    let log = |name| fs::read_to_string(cluster.directory.path().join(name).join("log")).unwrap();
    let coordinators = || ["coordinator-1", "coordinator-2", "coordinator-3"].map(log).concat();
    let successor = format!("127.0.0.1:{}", source.replicas[0]);
    for entry in [
        "resharding: reshard 1 of slots 0-8190".into(),
        format!("{successor} is ready for a new primary"),
        format!("choosing {successor}"),
    ] {
        wait_until(&entry, || coordinators().contains(&entry));
    }
    for entry in [
        format!("routing 16383 slots of shard 2 to 127.0.0.1:{}", target.primary),
        format!("routing slot 8191 of shard 1 to {successor}"),
    ] {
        wait_until(&entry, || log("router").contains(&entry));
    }
}
