//! `import`, `backup`, `archive`, `restore` and `compare`.

mod archive;
mod backup;
mod compare;
mod follow;
mod import;
mod json;

use std::fs::{self, File};
use std::process::{Child, Output};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;
use tempfile::NamedTempFile;

use crate::support::{report_of, slotwise, wait_for, wait_until};

/// A command that runs until it is stopped.
struct Running {
    process: Child,
    log: NamedTempFile,
}

impl Running {
    fn start(line: &str) -> Running {
        Running::with(line, &[])
    }

    fn with(line: &str, variables: &[(&str, &str)]) -> Running {
        let log = NamedTempFile::new().unwrap();
        let output = || File::options().append(true).open(&log).unwrap();
        let mut command = slotwise();
        command.args(line.split_whitespace()).envs(variables.iter().copied());
        Running { process: command.stdout(output()).stderr(output()).spawn().unwrap(), log }
    }

    fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap()
    }

    #[track_caller]
    fn in_sync(mut self) -> Running {
        wait_until("it to be in sync", || {
            assert_eq!(self.process.try_wait().unwrap(), None);
            self.log().contains("In sync")
        });
        self
    }

    fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.process.id() as i32), signal).unwrap();
    }

    /// Whether it ended well, and what it said.
    #[track_caller]
    fn end(mut self) -> (bool, String) {
        (wait_for("it to end", || self.process.try_wait().unwrap()).success(), self.log())
    }

    #[track_caller]
    fn finish(self) -> String {
        self.signal(Signal::SIGINT);
        let (is_done, log) = self.end();
        assert!(is_done, "{log}");
        log
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.log());
        }
        self.process.kill().ok();
        self.process.wait().unwrap();
    }
}

fn run(port: u16, line: &str) -> Output {
    let cluster = format!("127.0.0.1:{port}");
    slotwise().args(line.split(' ')).args(["--cluster", &cluster]).output().unwrap()
}

#[track_caller]
fn operate(port: u16, line: &str) -> Value {
    report_of(run(port, &format!("{line} --json")))
}

#[track_caller]
fn failure_of(port: u16, line: &str) -> String {
    let output = run(port, line);
    assert_eq!(output.status.code(), Some(1), "{output:?}");
    String::from_utf8(output.stderr).unwrap()
}

/// Returns how many keys each has.
#[track_caller]
fn assert_equal(one: u16, other: u16) -> u64 {
    operate(one, &format!("compare 127.0.0.1:{other} --settle 0s"))["keys"].as_u64().unwrap()
}

/// Keys of every type, some with deadlines, through a router or on a single node.
fn fill(port: u16, count: usize) {
    let commands = (0..count).map(|n| match n % 8 {
        0 => format!("SET key:{n} {n} PXAT 4000000000{:03}", n % 1000),
        1 => format!("RPUSH key:{n} a b {n}"),
        2 => format!("SADD key:{n} a b {n}"),
        3 => format!("ZADD key:{n} 0.1 a {n} b"),
        4 => format!("HSET key:{n} a 1 b {n}"),
        5 => format!("XADD key:{n} * a {n}"),
        6 => format!("PFADD key:{n} a {n}"),
        _ => format!("SET key:{n} {n}"),
    });
    let mut client = crate::support::Client::connect(port);
    client.send_together(&Vec::from_iter(commands));
    (0..count)
        .for_each(|_| assert!(!matches!(client.read(), slotwise_wire::resp::Frame::Error(_))));
}
