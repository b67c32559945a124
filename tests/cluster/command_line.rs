use serde_json::{Value, json};

use crate::support::{Cluster, Ports, slotwise};

#[test]
fn keyslot_works_without_a_cluster() {
    let ports = Ports::claim();
    let nowhere = format!("127.0.0.1:{}", ports.first);
    let output = slotwise()
        .args(["keyslot", "--json", "--cluster", &nowhere, "123456789", "x{b}y"])
        .output();
    let answer: Value = serde_json::from_slice(&output.unwrap().stdout).unwrap();
    assert_eq!(answer["same_slot"], false);
    assert_eq!(
        (&answer["keys"][0]["crc"], &answer["keys"][0]["slot"]),
        (&json!(0x31c3), &json!(12739))
    );
    assert_eq!(
        (&answer["keys"][1]["hashed_part"], &answer["keys"][1]["primary"]),
        (&json!("b"), &Value::Null)
    );

    let status = slotwise().args(["status", "--cluster", &nowhere]).output().unwrap();
    assert!(!status.status.success() && String::from_utf8_lossy(&status.stderr).contains(&nowhere));
}

#[test]
fn bash_completes_commands_and_their_values() {
    let script =
        String::from_utf8(slotwise().args(["completions", "bash"]).output().unwrap().stdout);
    let ask = "COMP_WORDS=(slotwise drill freeze) COMP_CWORD=2; _slotwise slotwise freeze drill";
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, format!("{}\n{ask}; echo $COMPREPLY", script.unwrap())).unwrap();
    let output = std::process::Command::new("bash").arg(file.path()).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stdout), "freeze-primary\n");
}

#[test]
fn operator_commands_describe_a_running_cluster() {
    let cluster = Cluster::up("--shards 2 --replicas 0");
    let addresses = [0, 1].map(|index| format!("127.0.0.1:{}", cluster.ports.first + index));
    let placed = cluster.operate("keyslot {a}1 {a}2");
    assert_eq!(
        (&placed["same_slot"], &placed["keys"][0]["primary"]),
        (&json!(true), &json!(addresses[1]))
    );

    let status = String::from_utf8(cluster.attempt("status").stdout).unwrap();
    assert!(
        status.contains("8192-16383") && status.contains("leading") && !status.contains('\x1b')
    );
    assert!(
        String::from_utf8_lossy(&cluster.attempt("failover").stderr).contains("no replica in sync")
    );

    let again = slotwise()
        .args(["create", "--replicas", "0", "--failure-timeout", "3s"])
        .args(&addresses)
        .output();
    assert!(again.unwrap().status.success());
    assert_eq!(cluster.operate("status")["failure_timeout_ms"], 3000);
    assert_eq!(cluster.events().matches("joined as").count(), 2);
}
