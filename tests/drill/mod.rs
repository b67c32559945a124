//! `slotwise drill`, and through it the promises of docs/guarantees.md.

mod application;
mod existing;
mod mixed;
mod scenarios;

use std::process::{Command, Output};

use serde_json::Value;

use crate::support::{Ports, slotwise};

fn command(options: &str) -> Command {
    let mut command = slotwise();
    command.arg("drill").args(options.split_whitespace());
    command
}

/// Drills a small throwaway cluster.
fn attempt(options: &str) -> Output {
    let ports = Ports::claim();
    let usual = format!("--port {} --shards 2 --failure-timeout 500ms --rate 400", ports.first);
    command(&format!("{usual} {options}")).output().unwrap()
}

#[track_caller]
fn passed(output: Output) -> Value {
    let [report, errors] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
    assert!(output.status.success(), "{errors}{report}");
    let report: Value = serde_json::from_str(&report).unwrap();
    assert!(report["writes"]["acknowledged"].as_u64() > Some(0), "{report}");
    report
}

#[track_caller]
fn drill(options: &str) -> Value {
    passed(attempt(&format!("--json {options}")))
}

/// The steps that concern the first shard, or all.
fn steps(report: &Value) -> Vec<&str> {
    let moments = report["timeline"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|it| it["shard"] == 1 || it["shard"].is_null());
    moments.map(|moment| moment["step"].as_str().unwrap()).collect()
}

fn complaint(output: Output) -> String {
    assert!(!output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
    String::from_utf8(output.stderr).unwrap()
}
