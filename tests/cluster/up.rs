use std::net::{TcpListener, TcpStream};

use nix::sys::signal::Signal::{SIGINT, SIGKILL};
use nix::sys::signal::kill;
use redis::Commands;

use crate::support::{Cluster, Ports, slotwise, wait_until};

fn refusal(arguments: &[&str]) -> String {
    let output = slotwise().arg("up").args(arguments).output().unwrap();
    assert!(!output.status.success());
    String::from_utf8(output.stderr).unwrap()
}

fn nothing_listens(first: u16) -> bool {
    let mut ports = (first..first + 6).chain(first + 10_100..first + 10_103);
    ports.all(|port| TcpStream::connect(("127.0.0.1", port)).is_err())
}

#[test]
fn ctrl_c_and_a_second_up_bring_back_every_key() {
    let mut cluster = Cluster::up("");
    let mut client = cluster.client();
    (0..1000).for_each(|number| client.set(format!("key:{number}"), number).unwrap());
    cluster.operate("failover --shard 2");
    client.set::<_, _, ()>("c", "after the switchover").unwrap();
    cluster.operate("scale --shards 3 --replicas 1");
    let pid = cluster.pid("node-1").unwrap();
    assert!(cluster.stop(SIGINT));
    assert!(kill(pid, None).is_err() && nothing_listens(cluster.ports.first));

    let (directory, port) =
        (cluster.directory.path().to_str().unwrap(), cluster.ports.first.to_string());
    assert!(
        refusal(&["--dir", directory, "--port", &port, "--shards", "2"]).contains("--shards 3")
    );
    cluster.resume();
    let mut client = cluster.client();
    (0..1000).for_each(|number| {
        assert_eq!(client.get::<_, u32>(format!("key:{number}")).unwrap(), number)
    });
    assert_eq!(client.get::<_, String>("c").unwrap(), "after the switchover");
}

#[test]
fn the_processes_save_and_stop_when_up_is_killed() {
    let mut cluster = Cluster::up("--shards 1");
    cluster.primary(1).text("SET b kept");
    cluster.stop(SIGKILL);
    wait_until("the processes to stop", || {
        let mut control =
            (10_000..10_002).map(|offset| ("127.0.0.1", cluster.ports.first + offset));
        nothing_listens(cluster.ports.first)
            && control.all(|port| TcpStream::connect(port).is_err())
    });
    cluster.resume();
    assert_eq!(cluster.primary(1).text("GET b"), "kept");
}

#[test]
fn a_failed_start_names_its_cause_and_leaves_no_process() {
    let (ports, directory) = (Ports::claim(), tempfile::tempdir().unwrap());
    let (port, home) = (ports.first.to_string(), directory.path().to_str().unwrap());

    let taken = TcpListener::bind(("127.0.0.1", ports.first + 4)).unwrap();
    assert!(refusal(&["--port", &port, "--dir", home]).contains(&format!(":{}", ports.first + 4)));
    drop(taken);

    std::fs::write(directory.path().join("file"), "").unwrap();
    let below_a_file = format!("{home}/file/data");
    assert!(refusal(&["--port", &port, "--dir", &below_a_file]).contains(&below_a_file));

    let complaint = refusal(&["--port", &port, "--dir", home, "--", "--maxmemory", "plenty"]);
    assert!(complaint.contains("maxmemory"), "{complaint}");
    assert!(nothing_listens(ports.first));
}

#[test]
fn nodes_that_come_back_on_other_ports_are_the_same_nodes() {
    let mut cluster = Cluster::up("--shards 2");
    let id = cluster.primary(1).text("CLUSTER MYID");
    cluster.client().set::<_, _, ()>("a", "kept").unwrap();
    assert!(cluster.stop(SIGINT));
    cluster.ports = Ports::claim();
    cluster.resume();
    assert_eq!(cluster.primary(1).text("CLUSTER MYID"), id);
    assert_eq!(cluster.client().get::<_, String>("a").unwrap(), "kept");
}
