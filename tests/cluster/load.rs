//! A client that keeps writing through whatever happens, and remembers what was acknowledged.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::thread::{self, JoinHandle};

use redis::Commands;

use crate::support::{Cluster, wait_until};

/// In slot 3300, which belongs to the first shard of up to four.
pub const KEY: &str = "{b}:load";

pub struct Load {
    progress: Arc<(AtomicU64, AtomicBool)>,
    writer: JoinHandle<(Vec<u64>, Vec<String>)>,
}

impl Load {
    /// Adds one new number after another to a set, through the `redis` crate's cluster client.
    pub fn start(cluster: &Cluster) -> Load {
        let (mut client, progress) = (cluster.client(), Arc::<(AtomicU64, AtomicBool)>::default());
        let (shared, connector) = (Arc::clone(&progress), cluster.connector());
        let writer = thread::spawn(move || {
            let (mut acknowledged, mut errors) = (Vec::new(), Vec::new());
            // Also ends when a failing test drops the other reference.
            for number in
                (0..).take_while(|_| !shared.1.load(SeqCst) && Arc::strong_count(&shared) > 1)
            {
                match client.sadd::<_, _, ()>(KEY, number) {
                    Ok(()) => acknowledged.push(number),
                    Err(error) => {
                        errors.push(error.to_string());
                        // This client asks for a new slot map only when it connects or is redirected.
                        client = connector.get_connection().unwrap_or(client);
                    }
                }
                shared.0.store(acknowledged.len() as u64, SeqCst);
            }
            (acknowledged, errors)
        });
        let load = Load { progress, writer };
        load.await_progress();
        load
    }

    pub fn await_progress(&self) {
        let goal = self.progress.0.load(SeqCst) + 50;
        wait_until("writes to go on", || self.progress.0.load(SeqCst) >= goal);
    }

    /// Asserts that every acknowledged write is there, and returns the errors that the client saw.
    pub fn verify(self, cluster: &Cluster) -> Vec<String> {
        self.await_progress();
        self.progress.1.store(true, SeqCst);
        let (mut acknowledged, errors) = self.writer.join().unwrap();
        let stored: HashSet<u64> = cluster.client().smembers(KEY).unwrap();
        acknowledged.retain(|number| !stored.contains(number));
        assert_eq!(acknowledged, [0; 0], "acknowledged writes were lost");
        errors
    }
}
