//! A move is stopped in each of its phases, and someone is killed there. The command that ordered
//! it has always gone by then.

use nix::sys::signal::Signal::{SIGCONT, SIGKILL, SIGSTOP};

use crate::support::{Client, Cluster, wait_until};

/// All in slot 3300.
const KEYS: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Phase {
    Preparing,
    Copying,
    HandingOver,
    Committed,
}

#[derive(Clone, Copy, Debug)]
enum Victim {
    Source,
    Target,
    SourceReplica,
    TargetReplica,
    Leader,
}

struct Move<'a> {
    cluster: &'a Cluster,
    mode: &'a str,
    source: usize,
    target: usize,
}

impl Move<'_> {
    fn order(&self, options: &str) {
        let (to, mode) = (self.cluster.shard(self.target).primary, self.mode);
        self.cluster
            .operate(&format!("reshard --slots 3300 --to 127.0.0.1:{to} --mode {mode}{options}"));
    }

    fn name_of(&self, victim: Victim) -> String {
        let cluster = self.cluster;
        cluster.node_name(match victim {
            Victim::Source => cluster.shard(self.source).primary,
            Victim::Target => cluster.shard(self.target).primary,
            Victim::SourceReplica => cluster.shard(self.source).replicas[0],
            Victim::TargetReplica => cluster.shard(self.target).replicas[0],
            Victim::Leader => {
                let status = cluster.operate("status");
                let mut all = status["coordinators"].as_array().unwrap().iter();
                return format!(
                    "coordinator-{}",
                    all.position(|it| it["state"] == "leading").unwrap_or(0) + 1
                );
            }
        })
    }

    /// A paused target takes no keys, a low rate never gets to the end, and frozen coordinators
    /// commit nothing.
    fn interrupt(&self, phase: Phase, victim: Victim) {
        let (cluster, name) = (self.cluster, self.name_of(victim));
        let (mut source, mut target) = (cluster.primary(self.source), cluster.primary(self.target));
        if (phase, self.mode) == (Phase::HandingOver, "keys") {
            source.text(&format!("CLUSTER SETSLOT 3300 MIGRATING {}", target.text("CLUSTER MYID")));
        }
        let has = |node: &mut Client, text| node.text("CLUSTER INFO").contains(text);
        match phase {
            Phase::Preparing | Phase::HandingOver => {
                target.text("CLIENT PAUSE 60000 WRITE");
                self.order(" --no-wait");
                wait_until("the job", || {
                    has(&mut source, "reshards:1") && has(&mut target, "reshards:1")
                });
            }
            Phase::Copying => {
                self.order(" --no-wait --rate 100");
                wait_until("some keys to arrive", || {
                    !has(&mut target, "hidden_keys:0") || target.text("DBSIZE") != "0"
                });
            }
            Phase::Committed => self.order(""),
        }
        if phase == Phase::HandingOver {
            cluster.signal_coordinators(SIGSTOP);
            target.text("CLIENT UNPAUSE");
            wait_until("the hold", || {
                has(&mut source, "held_slots:1") && has(&mut target, "held_slots:1")
            });
        }
        let frozen = [1, 2, 3].map(|member| cluster.pid(&format!("coordinator-{member}")));
        cluster.signal(&name, SIGKILL);
        frozen.into_iter().flatten().for_each(|pid| _ = nix::sys::signal::kill(pid, SIGCONT));
        if !matches!(victim, Victim::Target) {
            target.text("CLIENT UNPAUSE");
        }
        if phase == Phase::Copying {
            self.order(" --no-wait");
        }
    }

    fn assert_finished(&self) {
        wait_until("the job to end", || self.cluster.operate("status")["reshards"][0].is_null());
        self.cluster.settle();
        for (shard, keys) in [(self.source, 0), (self.target, KEYS)] {
            let shard = self.cluster.shard(shard);
            for mut node in [shard.primary, shard.replicas[0]].map(Client::connect) {
                wait_until("one copy of each key in one shard", || {
                    node.text("CLUSTER INFO").contains("hidden_keys:0")
                        && node.text("DBSIZE") == keys.to_string()
                });
                assert!(!node.text("CLUSTER NODES").contains('['), "a slot is still open");
            }
        }
    }
}

fn kill_everyone_in_every_phase(mode: &str) {
    let cluster = Cluster::up("--shards 2 --failure-timeout 5s --restart-after 10ms");
    let increments: Vec<_> = (0..KEYS).map(|number| format!("INCR {{b}}{number}")).collect();
    let (mut source, mut round) = (1, 0);
    let mut count = |shard| {
        let mut owner = cluster.primary(shard);
        owner.send_together(&increments);
        round += 1;
        (0..KEYS).for_each(|_| assert_eq!(owner.read_text(), round.to_string()));
        assert_eq!(owner.text("WAIT 1 0"), "1");
    };
    count(source);
    for phase in [Phase::Preparing, Phase::Copying, Phase::HandingOver, Phase::Committed] {
        use Victim::*;
        for victim in [Source, Target, SourceReplica, TargetReplica, Leader] {
            println!("killing {victim:?} while {phase:?}");
            let step = Move { cluster: &cluster, mode, source, target: 3 - source };
            step.interrupt(phase, victim);
            step.assert_finished();
            source = step.target;
            count(source);
        }
    }
}

#[test]
fn an_atomic_move_ends_with_one_owner_and_all_data_whoever_is_killed_in_any_phase() {
    kill_everyone_in_every_phase("atomic");
}

#[test]
fn a_move_by_keys_ends_with_one_owner_and_all_data_whoever_is_killed_in_any_phase() {
    kill_everyone_in_every_phase("keys");
}
