//! A running `slotwise up`.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Output, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use redis::cluster::{ClusterClient, ClusterConnection};
use serde_json::Value;
use tempfile::TempDir;

use super::output::{complaint_of, report_of};
use super::{Client, Node, Ports, wait_until};

/// Every process of a test has this one, so that those started by hand can join those of `up`.
pub const SECRET: &str = "the-secret-of-all-tests";

pub fn slotwise() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_slotwise"));
    command.env("SLOTWISE_SECRET", SECRET).env("XDG_STATE_HOME", env!("CARGO_TARGET_TMPDIR"));
    command
}

pub struct Cluster {
    up: Option<Child>,
    pub options: String,
    /// Options for `up` and every operator command.
    pub credentials: String,
    pub directory: TempDir,
    pub ports: Ports,
}

/// A shard as `slotwise status` showed it, with nodes named by their ports.
pub struct Shard {
    pub primary: u16,
    pub replicas: Vec<u16>,
    pub epoch: u64,
}

impl Cluster {
    /// A cluster that is not started yet.
    pub fn prepare(options: &str) -> Cluster {
        let (directory, ports) = (tempfile::tempdir().unwrap(), Ports::claim());
        Cluster { up: None, options: options.into(), credentials: String::new(), directory, ports }
    }

    pub fn up(options: &str) -> Cluster {
        let mut cluster = Cluster::prepare(options);
        cluster.resume();
        cluster
    }

    pub fn resume(&mut self) {
        let up = slotwise()
            .args(["up", "--port", &self.ports.first.to_string(), "--dir"])
            .arg(self.directory.path())
            .args(["--dashboard-port", &self.dashboard_port().to_string()])
            .args(self.credentials.split_whitespace())
            .args(self.options.split_whitespace())
            .stdout(Stdio::piped())
            .spawn();
        let output = BufReader::new(self.up.insert(up.unwrap()).stdout.take().unwrap());
        assert!(output.lines().any(|line| line.unwrap().starts_with("Ready")), "`up` failed");
    }

    /// The usual one would lie in another test's block.
    pub fn dashboard_port(&self) -> u16 {
        self.ports.first + 97
    }

    pub fn router_port(&self) -> u16 {
        self.ports.first + 99
    }

    /// As `--coordinators` takes them.
    pub fn coordinators(&self) -> String {
        [100, 101, 102].map(|offset| format!("127.0.0.1:{}", self.ports.first + offset)).join(",")
    }

    /// An empty node that `add-node` can take.
    pub fn spare_node(&self, options: &str) -> Node {
        let coordinators = self.coordinators();
        Node::start(&format!("--cluster-enabled yes --coordinators {coordinators} {options}"))
    }

    /// The command that moves slots to a shard.
    pub fn reshard_command(&self, slots: &str, shard: usize, options: &str) -> String {
        let to = self.shard(shard).primary;
        format!("reshard --slots {slots} --to 127.0.0.1:{to} {options}").trim_end().into()
    }

    pub fn slots_of(&self, shard: usize) -> Value {
        self.operate("status")["shards"][shard - 1]["slots"].clone()
    }

    /// Signals `up` itself, and returns whether it then ended well.
    pub fn stop(&mut self, signal: Signal) -> bool {
        let mut up = self.up.take().unwrap();
        kill(Pid::from_raw(up.id() as i32), signal).unwrap();
        up.wait().unwrap().success()
    }

    pub fn client(&self) -> ClusterConnection {
        self.connector().get_connection().unwrap()
    }

    pub fn connector(&self) -> ClusterClient {
        let seeds = (0..2).map(|index| format!("redis://127.0.0.1:{}", self.ports.first + index));
        ClusterClient::new(seeds).unwrap()
    }

    /// Runs an operator command through the first node that answers.
    pub fn attempt(&self, command: &str) -> Output {
        let run = |port| {
            let entry = format!("127.0.0.1:{port}");
            slotwise()
                .args(command.split(' ').chain(self.credentials.split_whitespace()))
                .args(["--cluster", &entry])
                .output()
                .unwrap()
        };
        let got_in = |it: &Output| !String::from_utf8_lossy(&it.stderr).contains("no cluster node");
        (self.ports.first..self.ports.first + 9).map(run).find(got_in).expect("no node answers")
    }

    pub fn operate(&self, command: &str) -> Value {
        report_of(self.attempt(&format!("{command} --json")))
    }

    /// What a command that must fail says.
    #[track_caller]
    pub fn failure_of(&self, command: &str) -> String {
        complaint_of(self.attempt(command))
    }

    pub fn shard(&self, id: usize) -> Shard {
        let status = self.operate("status");
        let shard = status["shards"].as_array().unwrap().iter().find(|it| it["id"] == id).unwrap();
        let port = |node: &Value| node["address"].as_str().unwrap()["127.0.0.1:".len()..].parse();
        let mut ports = shard["nodes"].as_array().unwrap().iter().map(|node| port(node).unwrap());
        let (primary, epoch) = (ports.next().unwrap(), shard["epoch"].as_u64().unwrap());
        Shard { primary, replicas: ports.collect(), epoch }
    }

    pub fn primary(&self, shard: usize) -> Client {
        Client::connect(self.shard(shard).primary)
    }

    pub fn events(&self) -> String {
        self.operate("events --last 1000").to_string()
    }

    /// Waits until every node serves or is in sync.
    pub fn settle(&self) {
        wait_until("a settled cluster", || {
            let status = self.operate("status");
            let shards = status["shards"].as_array().unwrap();
            let mut nodes = shards.iter().flat_map(|shard| shard["nodes"].as_array().unwrap());
            nodes.all(|node| node["state"] == "serving" || node["state"] == "in sync")
        });
    }

    pub fn node_name(&self, port: u16) -> String {
        format!("node-{}", port - self.ports.first + 1)
    }

    pub fn signal_node(&self, port: u16, signal: Signal) {
        self.signal(&self.node_name(port), signal);
    }

    pub fn signal_coordinators(&self, signal: Signal) {
        (1..=3).for_each(|member| self.signal(&format!("coordinator-{member}"), signal));
    }

    /// Returns once a signal that ends the process has done so.
    pub fn signal(&self, name: &str, signal: Signal) {
        let pid = self.pid(name).unwrap();
        kill(pid, signal).unwrap();
        if matches!(signal, Signal::SIGKILL | Signal::SIGTERM) {
            wait_until("the process to end", || kill(pid, None).is_err());
        }
    }

    pub fn pid(&self, name: &str) -> Option<Pid> {
        let text = fs::read_to_string(self.directory.path().join(name).join("pid")).ok()?;
        text.trim().parse().ok().map(Pid::from_raw)
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if std::thread::panicking() {
            for entry in fs::read_dir(self.directory.path()).unwrap().flatten() {
                let log = fs::read_to_string(entry.path().join("log")).unwrap_or_default();
                eprintln!("{:?}\n{log}", entry.file_name());
            }
        }
        if self.up.is_some() {
            self.stop(Signal::SIGTERM);
        }
    }
}
