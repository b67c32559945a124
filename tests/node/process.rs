//! A node as a process: signals, its log, its files, and what systemd hears of it.

use std::fs;
use std::io::{Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixDatagram, UnixStream};
use std::path::Path;
use std::process::Stdio;

use nix::sys::signal::Signal::{SIGCONT, SIGHUP, SIGINT, SIGKILL, SIGSTOP, SIGTERM};
use nix::sys::signal::kill;
use nix::unistd::Pid;

use crate::support::{Client, Node, PATIENCE, Ports, slotwise, wait_for, wait_until};

/// Stands in for systemd.
struct Manager(UnixDatagram);

impl Manager {
    fn at(path: &Path) -> Manager {
        let socket = UnixDatagram::bind(path).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        Manager(socket)
    }

    fn hear(&self) -> String {
        let mut buffer = [0; 100];
        let len = self.0.recv(&mut buffer).unwrap();
        String::from_utf8_lossy(&buffer[..len]).trim().into()
    }
}

#[test]
fn every_role_outlives_a_hangup_and_tells_systemd_when_it_is_ready_and_stops() {
    for command in [
        "node --port PORT --supervised systemd",
        "node --port PORT --supervised auto",
        "coordinator --peers 127.0.0.1:PORT --member 1",
        "router --port PORT --coordinators 127.0.0.1:OTHER",
    ] {
        let (directory, ports) = (tempfile::tempdir().unwrap(), Ports::claim());
        let (socket, port) = (directory.path().join("notify"), ports.first);
        let manager = Manager::at(&socket);
        let line =
            command.replace("PORT", &port.to_string()).replace("OTHER", &(port + 1).to_string());
        let mut process = slotwise();
        process.args(line.split(' ')).env("NOTIFY_SOCKET", socket).current_dir(&directory);
        let mut process = process.stdout(Stdio::null()).spawn().unwrap();
        let pid = Pid::from_raw(process.id() as i32);
        assert_eq!(manager.hear(), "READY=1", "{command}");
        kill(pid, SIGHUP).unwrap();
        drop(Client::connect(port));
        kill(pid, SIGTERM).unwrap();
        assert!(process.wait().unwrap().success(), "{command}");
        assert_eq!(manager.hear(), "STOPPING=1", "{command}");
    }
}

#[test]
fn a_renamed_log_is_begun_anew_and_its_form_can_change() {
    let node = Node::start("--logfile log");
    fs::rename(node.path("log"), node.path("log.1")).unwrap();
    node.client().expect(&[("CONFIG SET log-format json", "OK"), ("DEBUG LOG later", "OK")]);
    let entry: serde_json::Value = serde_json::from_str(&node.log()).unwrap();
    assert_eq!(entry["message"], "DEBUG LOG: later");
}

#[test]
fn a_unix_socket_and_a_pidfile_last_as_long_as_the_node() {
    let mut node = Node::start("--port 0 --unixsocket s --unixsocketperm 640 --pidfile pid");
    node.stop(SIGKILL);
    node.options += " --io-threads 2 --requirepass secret";
    node.resume();
    assert_eq!(fs::read_to_string(node.path("pid")).unwrap(), format!("{}\n", node.pid()));
    assert_eq!(node.path("s").metadata().unwrap().permissions().mode() & 0o777, 0o640);
    let (mut socket, mut replies) = (UnixStream::connect(node.path("s")).unwrap(), String::new());
    socket.write_all(b"GET a\r\nAUTH secret\r\nCLIENT INFO\r\nQUIT\r\n").unwrap();
    socket.read_to_string(&mut replies).unwrap();
    for part in ["-NOAUTH", " addr=s:0 ", " flags=U ", "io-thread=1"] {
        assert!(replies.contains(part), "{replies}");
    }

    let mut rival = Node::prepare(&format!("--unixsocket {}", node.path("s").display()));
    assert!(!rival.try_resume() && rival.log().contains("another server listens"));
    rival.options = "--unixsocket log".into();
    assert!(!rival.try_resume() && rival.log().contains("no socket"));
    assert!(node.stop(SIGTERM));
    assert!(!node.path("s").exists() && !node.path("pid").exists());
}

#[test]
fn a_node_does_not_save_over_the_files_of_a_running_one() {
    let first = Node::start("--save 60 1 --appendonly yes --cluster-enabled yes");
    let dir = format!("--dir {}", first.path("").display());
    for options in ["--save 60 1", "--appendonly yes"] {
        let mut second = Node::prepare(&format!("{dir} {options}"));
        assert!(!second.try_resume() && second.log().contains("another node keeps its data"));
    }
    Node::start(&format!("{dir} --save 60 1 --dbfilename other.rdb")).client().expect(&[
        (
            "CONFIG SET appendonly yes",
            "ERR CONFIG SET failed (possibly related to argument 'appendo*",
        ),
        ("CONFIG GET appendonly", "appendonly no"),
    ]);
}

#[test]
fn a_primary_saves_before_it_waits_long_for_a_frozen_replica() {
    let mut primary = Node::start("--save 3600 1");
    primary.client().expect(&[("CONFIG GET shutdown-timeout", "shutdown-timeout 5")]);
    let replica = primary.replica("");
    replica.signal(SIGSTOP);
    primary.client().expect(&[("CONFIG SET shutdown-timeout 3600", "OK"), ("SET a kept", "OK")]);
    primary.signal(SIGTERM);
    wait_until("the snapshot", || primary.path("dump.rdb").exists());
    primary.stop(SIGKILL);
    replica.signal(SIGCONT);
    primary.resume();
    primary.client().expect(&[("GET a", "kept")]);
}

#[test]
fn each_signal_stops_the_node_as_its_option_says() {
    let mut node = Node::start("--shutdown-on-sigterm save now --shutdown-on-sigint nosave");
    node.client().expect(&[("SET a 1", "OK")]);
    assert!(node.stop(SIGTERM));
    node.resume();
    node.client().expect(&[("INCR a", "2"), ("CONFIG SET save '3600 1'", "OK")]);
    assert!(node.stop(SIGINT));
    node.resume();
    node.client().expect(&[("GET a", "1")]);

    let mut lone = Node::start("--cluster-enabled yes --shutdown-on-sigterm safe");
    lone.client().expect(&[("CLUSTER ADDSLOTS 1", "OK")]);
    lone.signal(SIGTERM);
    wait_until("the refusal", || lone.log().contains("without a primary"));
    assert!(lone.stop(SIGINT));
}

#[test]
fn config_rewrite_leaves_out_a_password_that_came_from_elsewhere() {
    for (variable, value) in [("SLOTWISE_PASSWORD", "hunter2"), ("SLOTWISE_PASSWORD_FILE", "pw")] {
        let mut node = Node::prepare("");
        fs::write(node.path("redis.conf"), "").unwrap();
        fs::write(node.path("pw"), "hunter2\n").unwrap();
        (node.file, node.environment) = (Some("redis.conf"), vec![(variable, value.into())]);
        node.resume();
        let file = || fs::read_to_string(node.path("redis.conf")).unwrap();
        let mut client = node.client();
        client.expect(&[("AUTH hunter2", "OK"), ("CONFIG REWRITE", "OK")]);
        assert!(!file().contains("requirepass") && !file().contains("user "), "{}", file());
        client.expect(&[("CONFIG SET requirepass own", "OK"), ("CONFIG REWRITE", "OK")]);
        assert!(file().contains("requirepass own"));
    }
}

#[test]
fn the_command_line_takes_the_forms_that_redis_does() {
    let (directory, ports) = (tempfile::tempdir().unwrap(), Ports::claim());
    fs::write(directory.path().join("redis.conf"), "timeout 1\nmaxmemory 1gb\n").unwrap();
    fs::write(directory.path().join("nodes.conf"), "").unwrap();
    let port = format!("--port {}", ports.first);
    let words = ["redis.conf", &port, "--save", "--cluster-enabled", "yes", "--timeout", "30", "-"];
    let mut node = slotwise();
    node.arg("node").args(words).current_dir(&directory).stdin(Stdio::piped());
    let mut node = node.stdout(Stdio::null()).spawn().unwrap();
    node.stdin.take().unwrap().write_all(b"timeout 2\nmaxmemory 2gb\n").unwrap();
    wait_for("the port", || std::net::TcpStream::connect(("127.0.0.1", ports.first)).ok());
    let values = Client::connect(ports.first).text("CONFIG GET maxmemory save timeout");
    node.kill().unwrap();
    node.wait().unwrap();
    assert_eq!(values, "maxmemory 2147483648 save  timeout 30");
    assert!(
        slotwise().args(["node", "-v"]).output().unwrap().stdout.starts_with(b"Slotwise server v=")
    );
}
