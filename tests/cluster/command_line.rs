use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::support::{Cluster, Ports, SECRET, is_missing, slotwise, wait_until};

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
    if is_missing("bash") {
        return;
    }
    let script =
        String::from_utf8(slotwise().args(["completions", "bash"]).output().unwrap().stdout);
    let ask = "COMP_WORDS=(slotwise drill freeze) COMP_CWORD=2; _slotwise slotwise freeze drill";
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, format!("{}\n{ask}; echo $COMPREPLY", script.unwrap())).unwrap();
    let output = Command::new("bash").arg(file.path()).output().unwrap();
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

#[test]
fn any_member_or_a_router_leads_to_the_cluster_also_without_the_secret() {
    let cluster = Cluster::up("--shards 1");
    let at = |offset: u16| format!("127.0.0.1:{}", cluster.ports.first + offset);
    let expected = cluster.operate("status")["cluster_id"].clone();
    for (index, entries) in [at(100), at(99), format!("{},{}", at(50), at(1))].iter().enumerate() {
        for secret in [SECRET, ""] {
            let run = |words: &[&str]| {
                let mut command = slotwise();
                command.env("SLOTWISE_SECRET", secret).current_dir(&cluster.directory);
                let output = command.args(words).args(["--cluster", entries]).output().unwrap();
                assert!(output.status.success(), "{entries}: {output:?}");
                output.stdout
            };
            let status: Value = serde_json::from_slice(&run(&["status", "--json"])).unwrap();
            assert_eq!(status["cluster_id"], expected);
            run(&["backup", &format!("backup-{index}-{}", secret.len())]);
        }
    }
}

#[test]
fn a_flush_leaves_an_event_that_says_who_did_it() {
    let cluster = Cluster::up("--shards 1");
    cluster.primary(1).expect(&[("MSET a 1 b 2", "OK"), ("FLUSHALL", "OK")]);
    wait_until("the event", || cluster.events().contains("FLUSHALL deleted 2 keys"));
    assert!(cluster.events().contains("for user default at 127.0.0.1:"));
    assert_eq!(cluster.events().matches("FLUSHALL").count(), 1);
}

#[test]
fn a_step_that_leaves_less_protection_asks_a_person_and_warns_a_script() {
    if is_missing("script") {
        return;
    }
    let cluster = Cluster::up("--shards 1");
    let shard = cluster.shard(1);
    let removal = format!(
        "{} remove-node --cluster 127.0.0.1:{} 127.0.0.1:{}",
        env!("CARGO_BIN_EXE_slotwise"),
        shard.primary,
        shard.replicas[0]
    );
    // `script` gives the shell a terminal.
    let on_terminal = |line: String| {
        let mut shell = Command::new("script");
        shell.args(["-qec", &line, "/dev/null"]).env("SLOTWISE_SECRET", SECRET);
        let mut shell = shell.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        shell.stdin.as_mut().unwrap().write_all(b"n\n").unwrap();
        let output = shell.wait_with_output().unwrap();
        (output.status.success(), String::from_utf8(output.stdout).unwrap())
    };
    let (is_done, text) = on_terminal(format!("exec {removal}"));
    assert!(!is_done && text.contains("Go on?"), "{text}");
    assert_eq!(cluster.shard(1).replicas.len(), 1);
    let (is_done, text) = on_terminal(format!("{removal} && echo next"));
    assert!(is_done && text.contains("cannot fail over") && !text.contains("Go on?"), "{text}");

    let remove = |member: &str| cluster.attempt(&format!("remove-coordinator {member}"));
    let output = remove(cluster.coordinators().split(',').next().unwrap());
    assert!(output.status.success());
    assert!(String::from_utf8_lossy(&output.stderr).contains("stops all failovers"));
}
