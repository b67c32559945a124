//! Coordinators and nodes that each keep one command line for life, as under a supervisor.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Output};

use redis::cluster::{ClusterClient, ClusterConnection};
use serde_json::Value;
use tempfile::TempDir;

use super::output::{complaint_of, report_of};
use super::{Ports, slotwise, wait_until};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Member {
    Coordinator(u16),
    Node(u16),
}

pub struct Fleet {
    coordinator_options: String,
    /// By number, beyond those that all have.
    pub node_options: BTreeMap<u16, String>,
    /// Where a member listens, if that is not at the address by which it is known.
    pub misplaced: BTreeMap<Member, Member>,
    running: BTreeMap<Member, Child>,
    directory: TempDir,
    ports: Ports,
}

pub const COORDINATORS: [Member; 3] =
    [Member::Coordinator(0), Member::Coordinator(1), Member::Coordinator(2)];

impl Fleet {
    /// Nothing runs yet.
    pub fn prepare(coordinator_options: &str) -> Fleet {
        Fleet {
            coordinator_options: coordinator_options.into(),
            node_options: BTreeMap::new(),
            misplaced: BTreeMap::new(),
            running: BTreeMap::new(),
            directory: tempfile::tempdir().unwrap(),
            ports: Ports::claim(),
        }
    }

    /// Starts the coordinators and so many nodes, and waits for the shape.
    pub fn form(&mut self, nodes: u16) {
        self.start(COORDINATORS.into_iter().chain((0..nodes).map(Member::Node)));
        self.await_whole(nodes.into());
    }

    pub fn port(&self, member: Member) -> u16 {
        match member {
            Member::Node(number) => self.ports.first + number,
            Member::Coordinator(number) => self.ports.first + 100 + number,
        }
    }

    pub fn address(&self, member: Member) -> String {
        format!("127.0.0.1:{}", self.port(member))
    }

    pub fn coordinators(&self) -> String {
        COORDINATORS.map(|it| self.address(it)).join(",")
    }

    pub fn path(&self, member: Member, suffix: &str) -> PathBuf {
        self.directory.path().join(format!("{member:?}{suffix}"))
    }

    pub fn start(&mut self, members: impl IntoIterator<Item = Member>) {
        for member in members {
            let (group, port) = (self.coordinators(), self.port(member));
            let line = match member {
                Member::Coordinator(_) => {
                    let bound = self.port(*self.misplaced.get(&member).unwrap_or(&member));
                    format!(
                        "coordinator --peers {group} --address 127.0.0.1:{port} --port {bound} \
                         --control-port {} {}",
                        bound + 10_000,
                        self.coordinator_options
                    )
                }
                Member::Node(number) => format!(
                    "node --port {port} --cluster-enabled yes --coordinators {group} {}",
                    self.node_options.get(&number).map_or("", String::as_str)
                ),
            };
            fs::create_dir_all(self.path(member, "")).unwrap();
            let log = File::options().create(true).append(true).open(self.path(member, ".log"));
            let (mut command, log) = (slotwise(), log.unwrap());
            command.args(line.split_whitespace()).current_dir(self.path(member, ""));
            let process = command.stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap();
            assert!(self.running.insert(member, process).is_none());
        }
    }

    pub fn kill(&mut self, members: impl IntoIterator<Item = Member>) {
        for member in members {
            let mut process = self.running.remove(&member).unwrap();
            process.kill().unwrap();
            process.wait().unwrap();
        }
    }

    /// Kills them, and starts them again on empty directories.
    pub fn wipe(&mut self, members: &[Member]) {
        self.kill(members.iter().copied());
        members.iter().for_each(|&it| fs::remove_dir_all(self.path(it, "")).unwrap());
        self.start(members.iter().copied());
    }

    pub fn log(&self, member: Member) -> String {
        fs::read_to_string(self.path(member, ".log")).unwrap_or_default()
    }

    /// Through the coordinators, or failing that the first two nodes.
    pub fn attempt(&self, command: &str) -> Output {
        let nodes = [0, 1].map(|number| self.address(Member::Node(number))).join(",");
        let entries = format!("{},{nodes}", self.coordinators());
        slotwise().args(command.split(' ')).env("SLOTWISE_CLUSTER", entries).output().unwrap()
    }

    #[track_caller]
    pub fn operate(&self, command: &str) -> Value {
        report_of(self.attempt(&format!("{command} --json")))
    }

    #[track_caller]
    pub fn failure_of(&self, command: &str) -> String {
        complaint_of(self.attempt(command))
    }

    /// Null while nothing answers.
    pub fn status(&self) -> Value {
        serde_json::from_slice(&self.attempt("status --json").stdout).unwrap_or_default()
    }

    pub fn events(&self) -> String {
        String::from_utf8(self.attempt("events --last 1000").stdout).unwrap()
    }

    /// Each shard's nodes by number, the primary first.
    pub fn shards(&self) -> Vec<Vec<u16>> {
        let number = |node: &Value| {
            let port = node["address"].as_str().unwrap().rsplit(':').next().unwrap();
            port.parse::<u16>().unwrap() - self.ports.first
        };
        let nodes = |shard: &Value| shard["nodes"].as_array().unwrap().iter().map(number).collect();
        self.status()["shards"].as_array().into_iter().flatten().map(nodes).collect()
    }

    /// Waits until there are so many members, all ready, and every shard has its slots.
    #[track_caller]
    pub fn await_whole(&self, nodes: usize) {
        wait_until("a whole cluster", || {
            let status = self.status();
            let shards = || status["shards"].as_array().into_iter().flatten();
            let members = || shards().flat_map(|shard| shard["nodes"].as_array().unwrap());
            let is_empty = |list: &Value| list.as_array().is_some_and(Vec::is_empty);
            members().count() == nodes
                && members().all(|node| node["state"] == "serving" || node["state"] == "in sync")
                && shards().all(|shard| !is_empty(&shard["slots"]))
                && is_empty(&status["reshards"])
                && is_empty(&status["problems"])
        });
    }

    pub fn client(&self) -> ClusterConnection {
        let primary = Member::Node(self.shards()[0][0]);
        let seed = format!("redis://{}", self.address(primary));
        ClusterClient::new([seed]).unwrap().get_connection().unwrap()
    }
}

impl Drop for Fleet {
    fn drop(&mut self) {
        let members = Vec::from_iter(self.running.keys().copied());
        if std::thread::panicking() {
            eprintln!("{}\n{}", self.status()["shards"], self.events());
            members.iter().for_each(|&member| eprintln!("{member:?}\n{}", self.log(member)));
        }
        self.kill(members);
    }
}
