//! `drill --run`, `--within` and `--step`.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Output, Stdio};

use serde_json::{Value, json};

use super::{attempt, command, complaint, passed};
use crate::support::{Ports, is_missing};

/// Writes to `a`, on the second shard, at the nodes that it is given in turn. If nimble it goes
/// on to the next after any trouble, and otherwise it keeps to the first that has served it.
const APPLICATION: &str = r#"
import os, socket, sys, time
nodes, served = os.environ["SLOTWISE_NODES"].split(","), False
assert os.environ["REDIS_URL"] == "redis://" + nodes[0]
print("the application's own output", flush=True)
for _ in range(10_000):
    host, port = nodes[0].split(":")
    try:
        with socket.create_connection((host, int(port)), 0.5) as node, node.makefile("rb") as replies:
            node.sendall(b"CLIENT SETINFO LIB-NAME jedis\r\nCLIENT SETNAME %s\r\nINCRBY a x\r\n" % sys.argv[1].encode())
            [replies.readline() for _ in range(3)]
            while node.send(b"INCR a\r\n") and replies.readline().startswith(b":"):
                served = True
                time.sleep(0.01)
    except OSError:
        pass
    time.sleep(0.01)
    if sys.argv[1] == "nimble" or not served:
        nodes.append(nodes.pop(0))
"#;

fn prepare(options: &str, ports: &Ports) -> Command {
    command(&format!("{options} --port {} --shards 2 --failure-timeout 500ms --json", ports.first))
}

fn run(options: &str, line: &str) -> Output {
    let ports = Ports::claim();
    prepare(options, &ports).env("SOURCE", APPLICATION).args(["--run", line]).output().unwrap()
}

fn client<'a>(report: &'a Value, name: &str) -> &'a Value {
    report["clients"].as_array().unwrap().iter().find(|it| it["name"] == name).unwrap()
}

#[test]
fn the_fault_strikes_the_shard_that_the_application_uses() {
    if is_missing("python3") {
        return;
    }
    for scenario in ["kill-primary", "isolate-primary", "lose-host"] {
        let report =
            passed(run(&format!("{scenario} --within 1m"), r#"python3 -c "$SOURCE" nimble"#));
        let fault = report["timeline"].as_array().unwrap().iter().find(|it| it["step"] == "fault");
        assert_eq!(fault.unwrap()["shard"], 2);
        let client = client(&report, "nimble");
        assert_eq!(report["clients"].as_array().unwrap().len(), 1, "{report}");
        assert_eq!(
            (&client["library"], &client["left_old_primary"]),
            (&json!("jedis"), &json!("by-itself"))
        );
        assert!(client["followed_ms"].as_f64() > Some(0.0), "{client}");
        assert!(client["errors"]["ERR"].as_u64() > Some(0), "{client}");
    }
}

#[test]
fn a_client_that_stays_with_the_old_primary_fails_the_limit_and_gets_advice() {
    if is_missing("python3") {
        return;
    }
    let output = run("kill-primary --within 1m", r#"python3 -c "$SOURCE" stubborn"#);
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    std::fs::remove_dir_all(report["logs"].as_str().unwrap()).unwrap();
    let errors = complaint(output);
    assert!(errors.contains("the application's own output"), "{errors}");
    assert!(errors.contains(r#"jedis "stubborn" never reached the new primary"#), "{errors}");
    let client = client(&report, "stubborn");
    assert_eq!(
        (&client["left_old_primary"], &client["followed_ms"]),
        (&json!("never"), &Value::Null)
    );
    assert!(client["redirections"].as_u64() > Some(0), "{client}");
    assert!(client["advice"].as_str().unwrap().starts_with("Set "), "{client}");
}

#[test]
fn a_command_that_ends_early_or_a_limit_with_nothing_to_measure_fails_the_drill() {
    if is_missing("python3") {
        return;
    }
    let errors = complaint(run("kill-primary", "exit 3"));
    assert!(errors.contains("ended (exit status: 3) without sending"), "{errors}");
    let errors = complaint(run("kill-replica --within 1m", r#"python3 -c "$SOURCE" nimble"#));
    assert!(errors.contains("--within had nothing to measure"), "{errors}");
    assert!(complaint(attempt("freeze-primary --within 100ms")).contains("shard 1 was out for"));
    assert!(complaint(attempt("--workload mixed --step")).contains("not for the mixed workload"));
}

#[test]
fn the_command_is_given_the_password() {
    let ports = Ports::claim();
    let mut file = tempfile::NamedTempFile::new().unwrap();
    writeln!(file, "p@ss/word").unwrap();
    let mut drill =
        prepare(&format!("kill-primary --password-file {}", file.path().display()), &ports);
    let errors =
        complaint(drill.args(["--run", "echo $REDIS_URL $SLOTWISE_PASSWORD"]).output().unwrap());
    let expected = format!("redis://:p%40ss%2Fword@127.0.0.1:{} p@ss/word", ports.first);
    assert!(errors.contains(&expected), "{errors}");
}

#[test]
fn each_fault_of_a_stepped_drill_waits_for_enter() {
    let ports = Ports::claim();
    let mut drill = prepare("one-way-partition --step", &ports);
    drill.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut drill = drill.spawn().unwrap();
    let mut prompts = BufReader::new(drill.stderr.take().unwrap()).lines();
    for fault in ["drop all that a primary sends", "drop all that is sent to its successor"] {
        let prompt = prompts.next().unwrap().unwrap();
        assert!(prompt.starts_with(&format!("Press Enter to {fault}")), "{prompt}");
        drill.stdin.as_ref().unwrap().write_all(b"\r\n").unwrap();
    }
    assert_eq!(passed(drill.wait_with_output().unwrap())["faults"], 2);
    let errors = complaint(attempt("kill-primary --step"));
    assert!(errors.contains("the standard input has ended"), "{errors}");
}
