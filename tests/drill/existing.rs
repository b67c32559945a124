//! Drills on a cluster that the drill does not own.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::{command, complaint, passed, steps};
use crate::support::{Client, Cluster, wait_until};

fn start(options: &str) -> Child {
    let mut command = command(options);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

#[test]
fn a_running_cluster_is_only_switched_over_after_a_yes_and_left_as_it_was() {
    let cluster = Cluster::up("--shards 2 --failure-timeout 5s");
    let (entry, before) =
        (format!("--cluster 127.0.0.1:{}", cluster.ports.first), cluster.shard(1));
    let answered = |options: &str, answer: &str| {
        let mut drill = start(&format!("{options} {entry} --json"));
        drill.stdin.take().unwrap().write_all(answer.as_bytes()).ok();
        drill.wait_with_output().unwrap()
    };
    assert_eq!(cluster.primary(1).text("SET b mine"), "OK");
    assert!(complaint(answered("kill-primary --yes", "")).contains("only switchovers"));
    assert!(complaint(answered("--durability replicated", "")).contains("cannot be used with"));
    assert!(complaint(answered("", "")).contains("nothing was done"));
    let files = ["report", "history"].map(|name| cluster.directory.path().join(name));
    let outputs = format!("--report {} --history {}", files[0].display(), files[1].display());
    let earlier = "~".repeat(1 << 20);
    files.iter().for_each(|file| fs::write(file, &earlier).unwrap());
    let refused = answered(&format!("switchover {outputs}"), "no\n");
    assert!(complaint(refused).contains("nothing was done"));
    assert!(files.iter().all(|file| fs::read_to_string(file).unwrap() == earlier));
    assert_eq!(cluster.shard(1).epoch, before.epoch);

    let report = passed(answered(&outputs, "Y\r\n"));
    assert!(files.iter().all(|file| !fs::read_to_string(file).unwrap().ends_with('~')));
    assert_eq!((&report["faults"], &report["writes"]["lost"]), (&4.into(), &0.into()));
    let after = cluster.shard(1);
    assert!(after.primary == before.primary && after.epoch > before.epoch);
    assert_eq!([1, 2].map(|shard| cluster.primary(shard).text("KEYS *")), ["b", ""]);
}

#[test]
fn an_observer_measures_a_fault_that_someone_else_injects() {
    let cluster = Cluster::up("--shards 1 --restart-after never");
    let shard = cluster.shard(1);
    let mut drill = start(&format!("--observe --cluster 127.0.0.1:{} --json", shard.primary));
    let mut notices = BufReader::new(drill.stderr.take().unwrap()).lines();
    assert!(notices.next().unwrap().unwrap().contains("Inject your fault now"));

    cluster.signal_node(shard.primary, Signal::SIGSTOP);
    let mut successor = Client::connect(shard.replicas[0]);
    wait_until("the promotion", || successor.text("ROLE").starts_with("master"));
    let length = format!("LLEN {}", successor.text("KEYS *"));
    let inherited: u64 = successor.text(&length).parse().unwrap();
    wait_until("writes", || successor.text(&length).parse::<u64>().unwrap() > inherited + 200);
    cluster.signal_node(shard.primary, Signal::SIGKILL);
    kill(Pid::from_raw(drill.id() as i32), Signal::SIGINT).unwrap();

    let report = passed(drill.wait_with_output().unwrap());
    assert_eq!(steps(&report), ["fencing", "first-write"]);
    assert!(report["shards"][0]["outage_ms"].as_f64() > Some(800.0), "{report:#}");
    assert_eq!(successor.text("DBSIZE"), "0");
}
