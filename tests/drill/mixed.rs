//! `slotwise drill --workload mixed`

use super::{command, complaint};
use crate::support::Ports;

fn mixed_drill_passes(durability: &str, io_threads: u8) {
    let ports = Ports::claim();
    let options = format!(
        "--workload mixed --json --port {} --shards 2 --seed 1 --faults 9 --durability {durability} \
         -- --io-threads {io_threads}",
        ports.first
    );
    let output = command(&options).output().unwrap();
    let [report, errors] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
    assert!(output.status.success(), "{errors}{report}");
    let report: serde_json::Value = serde_json::from_str(&report).unwrap();
    let (summary, requests) = (&report["mixed"], &report["mixed"]["requests"]);
    for name in ["transactions", "scripts", "blocking", "routed", "confirmed_by_wait"] {
        assert!(requests[name].as_u64() > Some(0), "no {name} in {summary}");
    }
    for name in [
        "rounds_near_maxmemory",
        "atomic_moves",
        "moves_by_key",
        "saves",
        "rewrites",
        "full_syncs",
        "scans",
    ] {
        assert!(summary[name].as_u64() > Some(0), "no {name} in {summary}");
    }
    assert!(durability == "async" || requests["allowed_losses"] == 0, "{summary}");
}

#[test]
fn every_family_agrees_with_the_model_under_asynchronous_replication_and_io_threads() {
    mixed_drill_passes("async", 2);
}

#[test]
fn every_family_agrees_with_the_model_and_nothing_is_lost_when_replicated() {
    mixed_drill_passes("replicated", 1);
}

#[test]
fn what_has_no_effect_on_the_mixed_workload_is_refused() {
    for (options, reason) in [
        ("--workload mixed kill-primary", "only under chaos"),
        ("--workload mixed --history /dev/null", "for the workload of lists"),
        ("--workload mixed --network namespaces", "do not work with --network namespaces"),
        ("--workload mixed --cluster 127.0.0.1:1", "cannot be used with"),
        ("--workload lists", "name a scenario"),
    ] {
        let complaint = complaint(command(options).output().unwrap());
        assert!(complaint.contains(reason), "{options}: {complaint}");
    }
}
