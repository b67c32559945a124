//! Data spread over all slots, and a client that keeps counting in it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::thread::{self, JoinHandle};

use redis::Commands;
use redis::cluster::cluster_pipe;

use crate::support::{Cluster, wait_until};

const COUNTERS: usize = 100;

pub fn fill(cluster: &Cluster, keys: usize) {
    let mut pipe = cluster_pipe();
    (0..keys).for_each(|number| _ = pipe.set(format!("key:{number}"), format!("{number:0100}")));
    pipe.exec(&mut cluster.client()).unwrap();
}

/// Asserts that the keys of [`fill`] are intact, and that the primaries have `extra` more in all.
#[track_caller]
pub fn assert_filled(cluster: &Cluster, keys: usize, extra: usize) {
    let mut pipe = cluster_pipe();
    (0..keys).for_each(|number| _ = pipe.get(format!("key:{number}")));
    let values: Vec<Option<String>> = pipe.query(&mut cluster.client()).unwrap();
    let is_intact = |number: &usize| values[*number] == Some(format!("{number:0100}"));
    assert_eq!((0..keys).find(|number| !is_intact(number)), None, "a key was lost");
    let status = cluster.operate("status");
    let size = |shard: &serde_json::Value| {
        let size = cluster.primary(shard["id"].as_u64().unwrap() as usize).text("DBSIZE");
        size.parse::<usize>().unwrap()
    };
    assert_eq!(status["shards"].as_array().unwrap().iter().map(size).sum::<usize>(), keys + extra);
}

/// Raises counters in turn. It stops at any error, and at any count that is not the expected one.
pub struct Counting {
    rounds: Arc<AtomicU64>,
    counter: JoinHandle<()>,
}

impl Counting {
    pub fn start(cluster: &Cluster) -> Counting {
        let (mut client, rounds) = (cluster.client(), Arc::<AtomicU64>::default());
        let shared = Arc::clone(&rounds);
        let counter = thread::spawn(move || {
            for round in (1..).take_while(|_| Arc::strong_count(&shared) > 1) {
                for key in (0..COUNTERS).map(|number| format!("counter:{number}")) {
                    assert_eq!(client.incr::<_, _, u64>(&key, 1).unwrap(), round, "{key}");
                }
                shared.store(round, SeqCst);
            }
        });
        let counting = Counting { rounds, counter };
        counting.await_round();
        counting
    }

    fn await_round(&self) {
        let goal = self.rounds.load(SeqCst) + 2;
        wait_until("counting", || self.counter.is_finished() || self.rounds.load(SeqCst) >= goal);
    }

    /// Returns how many keys it has made.
    pub fn finish(self) -> usize {
        self.await_round();
        drop(self.rounds);
        self.counter.join().unwrap();
        COUNTERS
    }
}
