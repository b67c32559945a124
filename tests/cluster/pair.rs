use crate::support::{Client, Cluster};

/// The first two shards' primaries, between which a test moves slots as `redis-cli` does.
pub struct Pair {
    pub source: Client,
    pub target: Client,
    pub ports: [u16; 2],
}

impl Pair {
    pub fn of(cluster: &Cluster) -> Pair {
        let ports = [1, 2].map(|shard| cluster.shard(shard).primary);
        Pair { source: Client::connect(ports[0]), target: Client::connect(ports[1]), ports }
    }

    pub fn open(&mut self, slot: u16) {
        let (source, target) = (self.source.text("CLUSTER MYID"), self.target.text("CLUSTER MYID"));
        assert_eq!(self.target.text(&format!("CLUSTER SETSLOT {slot} IMPORTING {source}")), "OK");
        assert_eq!(self.source.text(&format!("CLUSTER SETSLOT {slot} MIGRATING {target}")), "OK");
    }

    pub fn migrate(&mut self, keys: &str) -> String {
        self.source.text(&format!("MIGRATE 127.0.0.1 {} \"\" 0 20000 KEYS {keys}", self.ports[1]))
    }

    pub fn finish(&mut self, slot: u16) {
        loop {
            match self.source.text(&format!("CLUSTER GETKEYSINSLOT {slot} 3")).as_str() {
                "" => break,
                keys => assert_eq!(self.migrate(keys), "OK"),
            }
        }
        let assign = format!("CLUSTER SETSLOT {slot} NODE {}", self.target.text("CLUSTER MYID"));
        assert_eq!(self.target.text(&assign), "OK");
        assert_eq!(self.source.text(&assign), "OK");
    }

    pub fn redirection(&self, kind: &str, index: usize) -> String {
        format!("{kind} 3300 127.0.0.1:{}", self.ports[index])
    }
}
