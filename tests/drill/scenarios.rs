//! A short form of every scenario. `scripts/drills` runs them all in every configuration.

use std::fs;

use serde_json::Value;

use super::{attempt, command, complaint, drill, passed, steps};

const SAFE: &str = "--replicas 2 --durability replicated";

#[track_caller]
fn assert_failed_over(report: &Value) {
    for step in ["fault", "detection", "fencing", "promotion", "first-write", "heal", "in-sync"] {
        assert!(steps(report).contains(&step), "no {step} in {report:#}");
    }
}

#[track_caller]
fn assert_flawless(report: &Value) {
    assert_eq!(report["writes"]["lost"], 0);
    assert!(report["shards"].as_array().unwrap().iter().all(|it| it["linearizable"] == true));
}

#[test]
fn a_killed_primary_is_replaced_and_the_report_shows_how() {
    let directory = tempfile::tempdir().unwrap();
    let [page, history] = ["page.html", "history.json"].map(|name| directory.path().join(name));
    let report =
        drill(&format!("kill-primary --report {} --history {}", page.display(), history.display()));
    assert_failed_over(&report);

    let page = fs::read_to_string(page).unwrap();
    assert_eq!(page.matches("<path class='line").count(), 4, "two charts of two shards");
    assert!(page.contains("refuses new ones") && !page.contains("http"));
    let history: Value = serde_json::from_slice(&fs::read(history).unwrap()).unwrap();
    let writes = &report["shards"][1]["writes"];
    let applied = ["acknowledged", "unknown_applied"].map(|name| writes[name].as_u64().unwrap());
    assert_eq!(
        history["lanes"][1]["stored"].as_array().unwrap().len() as u64,
        applied.iter().sum::<u64>()
    );
}

#[test]
fn a_frozen_primary_is_replaced_and_never_overlaps_with_its_successor() {
    let report = drill(&format!("freeze-primary {SAFE}"));
    assert_failed_over(&report);
    assert_flawless(&report);
    assert!(report["shards"][0]["outage_ms"].as_f64() > Some(400.0), "{report:#}");
}

#[test]
fn a_killed_replica_costs_no_write() {
    let report = drill("kill-replica");
    assert!(steps(&report).contains(&"out-of-sync"));
    assert_flawless(&report);
}

#[test]
fn a_primary_that_dies_with_the_leading_coordinator_is_replaced() {
    assert_failed_over(&drill(&format!("kill-leader {SAFE}")));
}

#[test]
fn shards_serve_without_coordinators() {
    let report = drill("lose-coordinators");
    assert_eq!(report["faults"], 3);
    assert_flawless(&report);
}

#[test]
fn a_primary_that_restarts_empty_gets_its_data_from_its_replica() {
    let report = drill("restart-empty --durability replicated --fast-failover no");
    assert_failed_over(&report);
    assert_flawless(&report);
}

#[test]
fn a_clean_restart_of_everything_loses_nothing() {
    assert_flawless(&drill("restart-all"));
}

#[test]
fn a_drill_fails_when_writes_are_lost() {
    let ports = crate::support::Ports::claim();
    let directory = tempfile::tempdir().unwrap();
    let mut drill = command(&format!("restart-all --shards 1 --port {} -- --save", ports.first));
    let output = drill.arg("").env("TMPDIR", directory.path()).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).contains("The logs and data are in"));
    assert!(complaint(output).contains("acknowledged writes that it had to keep"));
}

#[test]
fn append_only_files_carry_replicated_writes_through_a_power_cut() {
    assert_flawless(&drill("power-cut --durability replicated"));
}

#[test]
fn an_isolated_primary_stops_answering_its_clients_before_it_is_replaced() {
    assert_failed_over(&drill("isolate-primary"));
}

#[test]
fn a_primary_that_is_mute_or_deaf_is_replaced() {
    let report = drill(&format!("one-way-partition {SAFE}"));
    assert!(steps(&report).iter().filter(|&&step| step == "promotion").count() >= 2);
    assert_flawless(&report);
}

#[test]
fn a_lagging_replica_loses_writes_unless_they_are_replicated() {
    let report = drill("lagging-replica");
    assert!(report["shards"][0]["writes"]["lost"].as_u64() > Some(0), "{report:#}");
    assert_eq!(report["shards"][0]["linearizable"], false);
    assert_flawless(&drill("lagging-replica --durability replicated"));
}

/// What the timeline says of one kind of step, on any shard.
fn texts<'a>(report: &'a Value, step: &str) -> Vec<&'a str> {
    let moments = report["timeline"].as_array().unwrap().iter().filter(|it| it["step"] == step);
    moments.map(|moment| moment["text"].as_str().unwrap()).collect()
}

#[test]
fn a_lost_host_is_noticed_only_by_its_silence_and_costs_no_replicated_write() {
    let report = drill(&format!("lose-host {SAFE}"));
    let roles = texts(&report, "fault").into_iter().map(|text| text.split(' ').nth(1).unwrap());
    assert_eq!(Vec::from_iter(roles), ["primary", "replica", "coordinator"]);
    assert_failed_over(&report);
    assert_flawless(&report);
    assert!(report["shards"][0]["outage_ms"].as_f64() > Some(400.0), "{report:#}");
}

#[test]
fn every_primary_of_a_lost_zone_is_replaced() {
    let ports = crate::support::Ports::claim();
    let options = "lose-zone --json --shards 4 --failure-timeout 500ms --rate 100";
    let report = passed(command(&format!("{options} --port {}", ports.first)).output().unwrap());
    let faults = texts(&report, "fault");
    let count = |role| faults.iter().filter(|text| text.contains(role)).count();
    assert_eq!(["primary", "replica", "coordinator"].map(count), [2, 1, 1], "{faults:?}");
    assert!(texts(&report, "promotion").len() >= 2, "{report:#}");
    assert_failed_over(&report);
}

#[test]
fn a_shape_that_cannot_survive_a_lost_host_or_zone_is_refused() {
    assert!(complaint(command("lose-host --shards 1").output().unwrap()).contains("--shards 2"));
    assert!(complaint(attempt("lose-zone -- --availability-zone x")).contains("assigns the zones"));
}

#[test]
fn a_switchover_leaves_no_write_lost() {
    let report = drill("switchover --replicas 2");
    assert_eq!(report["faults"], 4);
    assert_flawless(&report);
}

#[test]
fn a_rolling_restart_loses_nothing() {
    let report = drill("rolling-restart");
    assert_eq!(report["faults"], 7);
    assert_flawless(&report);
}

#[test]
fn a_kill_during_a_reshard_leaves_one_owner_with_every_key() {
    let report = drill("kill-during-reshard --seed 1 --faults 3 --durability replicated");
    assert_eq!(report["faults"], 3);
    assert_flawless(&report);
}

#[test]
fn a_router_hides_switchovers_and_sends_no_write_twice() {
    let report = drill("switchover --router");
    assert_eq!(
        (&report["writes"]["refused"], &report["writes"]["unknown"]),
        (&0.into(), &0.into())
    );
    assert_flawless(&report);
    assert_flawless(&drill(&format!("chaos --router --seed 2 --faults 4 {SAFE}")));
}

#[test]
fn random_faults_lose_no_replicated_write() {
    let report = drill(&format!("chaos --seed 1 --faults 6 {SAFE}"));
    assert!(report["faults"].as_u64() >= Some(6));
    assert_flawless(&report);
}

#[test]
fn options_that_would_have_no_effect_are_refused() {
    for (options, reason) in [
        ("kill-primary --seed 1", "are for chaos"),
        ("kill-primary --duration 1s", "is for chaos and --observe"),
        ("isolate-primary --network direct", "cuts links"),
        ("chaos --duration 1year", "lower the rate"),
        ("kill-primary --replicas 0", "--replicas"),
        ("kill-primary --report /", "cannot write"),
        ("--cluster 127.0.0.1:1", "cannot be used with"),
    ] {
        let complaint = complaint(attempt(options));
        assert!(complaint.contains(reason), "{options}: {complaint}");
    }
}
