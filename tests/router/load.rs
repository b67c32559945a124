//! Clients that pipeline through a router, and check that each reply is theirs and in its place.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::thread::{self, JoinHandle};

use crate::support::{Client, wait_until};

const KEYS: usize = 4;

/// One client's lists. Each entry names the client and counts up, so nothing fits another place.
struct Writer {
    id: usize,
    client: Client,
    /// For each list, the entries sent, and whether each was acknowledged.
    sent: [Vec<bool>; KEYS],
}

impl Writer {
    fn key(&self, list: usize) -> String {
        format!("{{{}:{list}}}", self.id)
    }

    /// Appends to each list alone, in a transaction and by a script on two keys, and reads it.
    fn send_round(&mut self) {
        for list in 0..KEYS {
            let (key, next) = (self.key(list), self.sent[list].len());
            let entry = |offset: usize| format!("{key}{}", next + offset);
            let script = "\"redis.call('SET', KEYS[2], 1) return redis.call('RPUSH', KEYS[1], ARGV[1]) and ARGV[1]\"";
            self.client.send_together(&[
                format!("EVAL {script} 2 {key} {key}flag {}", entry(0)),
                format!("RPUSH {key} {}", entry(1)),
                "MULTI".into(),
                format!("RPUSH {key} {}", entry(2)),
                format!("LINDEX {key} -1"),
                "EXEC".into(),
                format!("LINDEX {key} -1"),
                format!("ECHO {}", entry(2)),
            ]);
        }
        self.client.send(&format!("MGET {}name {}name", self.key(1), self.key(0)));
    }

    fn read_round(&mut self) {
        for list in 0..KEYS {
            let (key, next) = (self.key(list), self.sent[list].len());
            let (first, last) = (format!("{key}{next}"), format!("{key}{}", next + 2));
            let [scripted, pushed, multi, _, _, executed, read, echoed] =
                [(); 8].map(|()| self.client.read_text());
            let is_acknowledged =
                [&scripted, &pushed, &executed].map(|it| !it.starts_with("UNKNOWN "));
            assert!(!is_acknowledged[0] || scripted == first, "{scripted}");
            assert!(!is_acknowledged[1] || pushed.parse::<u64>().is_ok(), "{pushed}");
            assert!(
                !is_acknowledged[2] || (executed.ends_with(&last) && read == last),
                "{executed}, {read}"
            );
            assert!(read.starts_with(&key) && multi == "OK" && echoed == last, "{read}, {echoed}");
            self.sent[list].extend(is_acknowledged);
        }
        assert_eq!(self.client.read_text(), format!("{} {}", self.key(1), self.key(0)));
    }

    /// Asserts that each list has every acknowledged entry once and in order. Returns how many
    /// writes had an unknown outcome.
    fn verify(&mut self) -> usize {
        for list in 0..KEYS {
            let key = self.key(list);
            let entries = self.client.text(&format!("LRANGE {key} 1 -1"));
            let number = |entry: &str| entry.strip_prefix(&key).unwrap().parse().unwrap();
            let mut stored: Vec<usize> = entries.split(' ').map(number).collect();
            assert!(stored.is_sorted_by(|a, b| a < b), "{key} is out of order: {stored:?}");
            let sent = &self.sent[list];
            stored.retain(|&number| sent[number]);
            assert_eq!(stored.len(), sent.iter().filter(|&&it| it).count(), "{key} lost writes");
        }
        self.sent.iter().flatten().filter(|&&is_acknowledged| !is_acknowledged).count()
    }
}

pub struct Load {
    is_over: Arc<AtomicBool>,
    threads: Vec<(Arc<AtomicU64>, JoinHandle<usize>)>,
}

impl Load {
    /// Four threads share the clients, all of which have a pipeline under way at once.
    pub fn start(port: u16, clients: usize) -> Load {
        let is_over = Arc::<AtomicBool>::default();
        let writer = move |id| {
            let mut writer = Writer { id, client: Client::connect(port), sent: Default::default() };
            for key in (0..KEYS).map(|list| writer.key(list)).collect::<Vec<_>>() {
                writer.client.expect(&[
                    (&format!("RPUSH {key} {key}"), "1"),
                    (&format!("SET {key}name {key}"), "OK"),
                ]);
            }
            writer
        };
        let spawn = |first: usize| {
            let (is_over, rounds) = (Arc::clone(&is_over), Arc::<AtomicU64>::default());
            let counter = Arc::clone(&rounds);
            let run = move || {
                let mut writers: Vec<_> = (first..clients).step_by(4).map(writer).collect();
                // Also ends when a failing test drops the other reference.
                while !is_over.load(SeqCst) && Arc::strong_count(&counter) > 1 {
                    writers.iter_mut().for_each(Writer::send_round);
                    writers.iter_mut().for_each(Writer::read_round);
                    counter.fetch_add(1, SeqCst);
                }
                writers.iter_mut().map(Writer::verify).sum()
            };
            (rounds, thread::spawn(run))
        };
        let threads = (0..4).map(spawn).collect();
        let load = Load { is_over, threads };
        load.await_progress();
        load
    }

    pub fn await_progress(&self) {
        let goals: Vec<_> =
            self.threads.iter().map(|(rounds, _)| rounds.load(SeqCst) + 2).collect();
        for ((rounds, thread), goal) in self.threads.iter().zip(goals) {
            wait_until("the clients to go on", || {
                rounds.load(SeqCst) >= goal || thread.is_finished()
            });
            assert!(!thread.is_finished(), "a client got a wrong reply");
        }
    }

    /// Checks what is stored, and returns how many writes had an unknown outcome.
    pub fn finish(self) -> usize {
        self.await_progress();
        self.is_over.store(true, SeqCst);
        self.threads.into_iter().map(|(_, thread)| thread.join().unwrap()).sum()
    }
}
