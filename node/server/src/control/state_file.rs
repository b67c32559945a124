//! What a cluster node keeps on disk about itself: its id, its incarnation and the last topology.
//!
//! A line that names the format and its version, then the SHA-256 of the rest,
//! which is a `StoredNode`.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use anyhow::Context;
use prost::Message;
use sha2::{Digest, Sha256};
use slotwise_core::platform::is_full;
use slotwise_topology::{CleanStop, NodeId, Position, Process, Topology};
use slotwise_transport::control::{StoredNode, unix_ms};

use crate::files;

const HEADER: &[u8] = b"slotwise node state 1\n";
/// The same form. It keeps release 0.1 from starting on data whose databases it would mix up.
const UPGRADED_HEADER: &[u8] = b"slotwise node state 2\n";

pub struct StateFile {
    path: PathBuf,
    pub process: Process,
    /// How the run before this one ended.
    pub last_stop: Option<CleanStop>,
    own_stop: Option<CleanStop>,
    /// Keeps a second process from taking the same identity.
    _lock: File,
}

impl StateFile {
    /// Starts a new incarnation, which is durable before anyone can hear of it.
    pub fn open(path: &Path) -> anyhow::Result<(StateFile, Topology)> {
        let path = std::path::absolute(path)?;
        let lock = File::create(path.with_added_extension("lock"))?;
        lock.try_lock().context("another node is using it")?;
        let StoredNode { mut process, topology, clean_stop: last_stop } = read(&path)?;
        // The wall clock keeps it rising even when the file comes back from a backup.
        let is_by_clock = process.incarnation < unix_ms();
        process.incarnation = process.incarnation.saturating_add(1).max(unix_ms());
        let file = StateFile { path, process, last_stop, own_stop: None, _lock: lock };
        match file.save(&topology) {
            // The clock alone will put the next incarnation above this one.
            Err(error) if is_full(&error) && file.path.exists() && is_by_clock => {
                tracing::warn!("cannot write the node's state file: {error}");
            }
            outcome => outcome?,
        }
        Ok((file, topology))
    }

    pub fn save_stop(&mut self, topology: &Topology, position: Position) -> io::Result<()> {
        self.own_stop = Some(CleanStop { incarnation: self.process.incarnation, position });
        self.save(topology)
    }

    pub fn save(&self, topology: &Topology) -> io::Result<()> {
        let (process, clean_stop) = (self.process, self.own_stop);
        let body = StoredNode { process, topology: topology.clone(), clean_stop }.encode_to_vec();
        let header = if topology.level() == 0 { HEADER } else { UPGRADED_HEADER };
        files::replace(&self.path, &[header, &checksum(&body)[..], &body[..]].concat())
    }
}

fn read(path: &Path) -> anyhow::Result<StoredNode> {
    let bytes = match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
        outcome => outcome?,
    };
    // Redis, and scripts that prepare its directory, leave an empty file for a new node.
    if bytes.is_empty() {
        return Ok(StoredNode { process: new_node(), ..StoredNode::default() });
    }
    let body = bytes.strip_prefix(HEADER).or(bytes.strip_prefix(UPGRADED_HEADER));
    let body =
        body.context("Redis or a newer Slotwise wrote it; move it away to start as a new node")?;
    let intact = body.split_first_chunk::<32>().filter(|(sum, rest)| **sum == checksum(rest));
    let stored = intact.and_then(|(_, rest)| StoredNode::decode(rest).ok());
    stored.context("it is damaged; restore it, or move it away to start as a new node")
}

fn checksum(body: &[u8]) -> [u8; 32] {
    Sha256::digest(body).into()
}

pub fn new_node() -> Process {
    let node = NodeId { high: rand::random(), middle: rand::random(), low: rand::random() };
    Process { node, incarnation: unix_ms() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_restart_keeps_the_id_and_the_topology_and_raises_the_incarnation() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("nodes.conf");
        let (first, _) = StateFile::open(&path).unwrap();
        first.save(&Topology { revision: 9, ..Topology::default() }).unwrap();
        assert!(StateFile::open(&path).is_err(), "the file is in use");
        let before = first.process;
        drop(first);

        let (second, topology) = StateFile::open(&path).unwrap();
        assert_eq!((second.process.node, topology.revision), (before.node, 9));
        assert!(second.process.incarnation > before.incarnation);
    }

    #[test]
    fn the_version_rises_once_the_cluster_is_upgraded() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("nodes.conf");
        let (file, _) = StateFile::open(&path).unwrap();
        assert!(fs::read(&path).unwrap().starts_with(b"slotwise node state 1\n"));
        file.save(&Topology { level: Some(1), ..Topology::default() }).unwrap();
        drop(file);
        assert!(fs::read(&path).unwrap().starts_with(b"slotwise node state 2\n"));
        assert_eq!(StateFile::open(&path).unwrap().1.level(), 1);
    }

    #[test]
    fn a_changed_or_cut_file_is_refused_and_left_alone() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("nodes.conf");
        StateFile::open(&path).unwrap();
        let intact = fs::read(&path).unwrap();
        for (at, byte) in intact.iter().enumerate().skip(HEADER.len()) {
            let mut changed = intact.clone();
            changed[at] = byte ^ 1;
            for damaged in [changed, intact[..at].to_vec()] {
                fs::write(&path, &damaged).unwrap();
                assert!(StateFile::open(&path).err().unwrap().to_string().contains("damaged"));
                assert_eq!(fs::read(&path).unwrap(), damaged);
            }
        }
    }

    #[test]
    fn a_file_of_redis_is_left_alone() {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, "vars currentEpoch 0 lastVoteEpoch 0\n").unwrap();
        assert!(StateFile::open(file.path()).err().unwrap().to_string().contains("Redis"));
        assert!(fs::read_to_string(&file).unwrap().starts_with("vars"));
    }
}
