use std::fs::{self, File};
use std::process::Child;

use nix::sys::signal::Signal::SIGKILL;
use tempfile::TempDir;

use super::load::Load;
use crate::support::{Cluster, slotwise, wait_until};

/// A coordinator that was not among the first.
struct Latecomer {
    address: String,
    directory: TempDir,
    process: Option<Child>,
}

impl Latecomer {
    /// Founders have the numbers 0 to 2.
    fn prepare(cluster: &Cluster, number: u16) -> Latecomer {
        let address = format!("127.0.0.1:{}", cluster.ports.first + 100 + number);
        Latecomer { address, directory: tempfile::tempdir().unwrap(), process: None }
    }

    fn join(cluster: &Cluster, number: u16, group: &str) -> Latecomer {
        let (mut new, votes) = (Latecomer::prepare(cluster, number), votes_given(cluster));
        new.start(&["--join", group]);
        wait_until("it to get its vote", || votes_given(cluster) > votes);
        new
    }

    fn start(&mut self, options: &[&str]) {
        let mut command = slotwise();
        command.args(["coordinator", "--address", &self.address]).args(options);
        let log = File::options().create(true).append(true).open(self.directory.path().join("log"));
        self.process =
            Some(command.current_dir(&self.directory).stdout(log.unwrap()).spawn().unwrap());
    }

    fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            process.kill().unwrap();
            process.wait().unwrap();
        }
    }
}

impl Drop for Latecomer {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            eprintln!(
                "{}",
                fs::read_to_string(self.directory.path().join("log")).unwrap_or_default()
            );
        }
    }
}

fn votes_given(cluster: &Cluster) -> usize {
    cluster.events().matches("caught up and votes").count()
}

fn await_leader(cluster: &Cluster) {
    wait_until("a leader", || cluster.operate("status").to_string().contains("leading"));
}

fn assert_fails_over(cluster: &Cluster) {
    let before = cluster.shard(1);
    cluster.signal_node(before.primary, SIGKILL);
    wait_until("a failover", || cluster.shard(1).epoch > before.epoch);
}

#[test]
fn every_coordinator_can_be_replaced_while_the_cluster_serves() {
    let cluster = Cluster::up("--shards 1 --restart-after never");
    let (load, founders) = (Load::start(&cluster), cluster.coordinators());
    let mut new = Vec::new();
    for (index, old) in (0..).zip(founders.split(',')) {
        new.push(Latecomer::join(&cluster, 3 + index, &founders));
        cluster.operate(&format!("remove-coordinator {old}"));
        cluster.signal(&format!("coordinator-{}", index + 1), SIGKILL);
        await_leader(&cluster);
    }
    assert_eq!(load.verify(&cluster), [""; 0]);

    // One loses its directory, and takes its own place.
    new.pop();
    await_leader(&cluster);
    let refusal = cluster.failure_of(&format!("remove-coordinator {}", new[0].address));
    assert!(refusal.contains("no running majority"), "{refusal}");
    new.push(Latecomer::join(&cluster, 5, &new[0].address));
    assert_eq!(cluster.operate("status")["coordinators"].as_array().unwrap().len(), 3);

    // Only a later commit shows that more than the leader have stored the new group.
    cluster.operate("failover --shard 1");
    cluster.settle();
    new.iter_mut().for_each(Latecomer::kill);
    new[1..].iter_mut().for_each(|coordinator| coordinator.start(&[]));
    assert_fails_over(&cluster);
}

#[test]
fn a_lost_majority_is_recovered_from_the_nodes() {
    let cluster = Cluster::up("--shards 2 --restart-after never");
    let (load, mut new) = (Load::start(&cluster), Latecomer::prepare(&cluster, 3));
    let directory = new.directory.path().display();
    let recover = format!("recover-coordinators --address {} --dir {directory}", new.address);
    assert!(cluster.failure_of(&recover).contains("still have a majority"));
    let absent = cluster.shard(2).replicas[0];
    cluster.signal_node(absent, SIGKILL);
    cluster.operate("failover --shard 1");
    wait_until("shard 2 to go on alone", || cluster.events().contains("fell out of sync"));

    ["coordinator-1", "coordinator-2"].into_iter().for_each(|name| cluster.signal(name, SIGKILL));
    wait_until("no leader", || !cluster.operate("status").to_string().contains("leading"));
    assert!(cluster.failure_of(&recover).contains(&format!("{absent} may know of later changes")));
    cluster.operate(&format!("{recover} --force"));
    new.start(&[]);
    await_leader(&cluster);
    let _second = Latecomer::join(&cluster, 4, &new.address);
    assert_fails_over(&cluster);
    load.verify(&cluster);
}
