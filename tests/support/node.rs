//! One node in a directory of its own.

use std::fs::{self, File};
use std::net::TcpStream;
use std::path::PathBuf;
use std::process::Child;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use slotwise_wire::resp::split_words;
use tempfile::TempDir;

use super::{Client, Ports, slotwise, wait_for, wait_until};

pub struct Node {
    pub port: u16,
    /// A configuration file, which comes before the options.
    pub file: Option<&'static str>,
    pub options: String,
    pub environment: Vec<(&'static str, PathBuf)>,
    directory: TempDir,
    process: Option<Child>,
    _ports: Ports,
}

impl Node {
    /// A node that is not started yet. It saves nothing unless `options` say so.
    pub fn prepare(options: &str) -> Node {
        let ports = Ports::claim();
        Node {
            port: ports.first,
            file: None,
            options: options.into(),
            environment: Vec::new(),
            directory: tempfile::tempdir().unwrap(),
            process: None,
            _ports: ports,
        }
    }

    #[track_caller]
    pub fn start(options: &str) -> Node {
        let mut node = Node::prepare(options);
        node.resume();
        node
    }

    /// A running node whose disk is played by `disk.c`.
    #[cfg(target_os = "linux")]
    #[track_caller]
    pub fn on_simulated_disk(options: &str) -> Node {
        let mut node = Node::prepare(options);
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/support/disk.c");
        let mut compiler = std::process::Command::new("cc");
        compiler.args(["-shared", "-fPIC", source, "-o"]).arg(node.path("disk.so"));
        assert!(compiler.status().unwrap().success());
        node.environment.push(("LD_PRELOAD", node.path("disk.so")));
        node.resume();
        node
    }

    /// A running replica that has finished its first sync.
    #[track_caller]
    pub fn replica(&self, options: &str) -> Node {
        let replica = Node::start(&format!("--replicaof 127.0.0.1 {} {options}", self.port));
        replica.await_info("master_link_status", "up");
        replica
    }

    #[track_caller]
    pub fn resume(&mut self) {
        assert!(self.try_resume(), "the node did not start: {}", self.log());
    }

    /// Starts the process. True once it has loaded its data; false if it exits with an error.
    #[track_caller]
    pub fn try_resume(&mut self) -> bool {
        let options =
            format!("--port {} --save '' --enable-debug-command yes {}", self.port, self.options);
        let words = split_words(options.as_bytes())
            .unwrap()
            .into_iter()
            .map(|word| String::from_utf8(word).unwrap());
        let log = File::create(self.path("log")).unwrap();
        let mut command = slotwise();
        command.arg("node").args(self.file).args(words);
        command.envs(self.environment.clone()).current_dir(&self.directory);
        let mut process = command.stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap();
        let started = wait_for("the node to start", || match process.try_wait().unwrap() {
            Some(status) if status.code() == Some(1) => Some(false),
            Some(_) => panic!("the node crashed: {}", self.log()),
            None => self.log().contains("Ready to accept").then_some(true),
        });
        self.process = started.then_some(process);
        started
    }

    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.process.as_ref().unwrap().id() as i32)
    }

    pub fn signal(&self, signal: Signal) {
        kill(self.pid(), signal).unwrap();
    }

    /// True if it exits cleanly.
    pub fn stop(&mut self, signal: Signal) -> bool {
        self.signal(signal);
        let mut process = self.process.take().unwrap();
        wait_for("the node to exit", || process.try_wait().unwrap()).success()
    }

    #[track_caller]
    pub fn client(&self) -> Client {
        Client::connect(self.port)
    }

    pub fn socket(&self) -> TcpStream {
        let socket = TcpStream::connect(("127.0.0.1", self.port)).unwrap();
        socket.set_read_timeout(Some(super::PATIENCE)).unwrap();
        socket
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.path("log")).unwrap()).into()
    }

    #[track_caller]
    pub fn await_info(&self, field: &str, value: &str) {
        let mut client = self.client();
        wait_until(&format!("{field} to be {value}"), || client.info(field) == value);
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        if self.process.is_some() {
            self.stop(Signal::SIGKILL);
        }
    }
}
