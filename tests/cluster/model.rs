//! An unclustered node that is given whatever the cluster has acknowledged.

use std::collections::BTreeMap;

use crate::support::{Client, Cluster, Node};

pub struct Model {
    client: Client,
    _node: Node,
}

impl Model {
    pub fn start() -> Model {
        let node = Node::start("");
        Model { client: node.client(), _node: node }
    }

    /// Runs a command both here and on `node`.
    #[track_caller]
    pub fn prepare(&mut self, node: &mut Client, command: &str) {
        assert_eq!(node.text(command), self.client.text(command), "{command}");
    }

    /// Takes the reply to the last of `commands`. If it is a refusal, they must have had no effect.
    #[track_caller]
    pub fn observe(&mut self, commands: &[String], reply: &str) {
        if !is_refusal(reply) {
            let expected = commands.iter().map(|command| self.client.text(command));
            assert_eq!(reply, expected.collect::<Vec<_>>().last().unwrap(), "{commands:?}");
        }
    }

    /// Asserts that the first two shards together hold just what the model does.
    #[track_caller]
    pub fn assert_matches(&mut self, cluster: &Cluster) {
        let [mut stored, other] = [1, 2].map(|shard| contents(&mut cluster.primary(shard)));
        stored.extend(other);
        let expected = contents(&mut self.client);
        let keys = expected.keys().chain(stored.keys().filter(|key| !expected.contains_key(*key)));
        let differences: Vec<_> = keys
            .map(|key| (key, expected.get(key), stored.get(key)))
            .filter(|(_, expected, stored)| expected != stored)
            .collect();
        assert!(differences.is_empty(), "(key, expected, stored): {differences:?}");
    }
}

pub fn is_refusal(reply: &str) -> bool {
    let codes = ["ASK ", "MOVED ", "TRYAGAIN ", "CROSSSLOT ", "CLUSTERDOWN ", "EXECABORT ", "ERR "];
    codes.iter().any(|code| reply.starts_with(code))
}

fn contents(node: &mut Client) -> BTreeMap<String, String> {
    let read = |node: &mut Client, key: &str| {
        let command = match node.text(&format!("TYPE {key}")).as_str() {
            "list" => format!("LRANGE {key} 0 -1"),
            "set" => format!("SORT {key} ALPHA"),
            "zset" => format!("ZRANGE {key} 0 -1 WITHSCORES"),
            "hash" => format!("HGETALL {key}"),
            _ => format!("GET {key}"),
        };
        node.text(&command)
    };
    node.text("KEYS *").split_whitespace().map(|key| (key.into(), read(node, key))).collect()
}
