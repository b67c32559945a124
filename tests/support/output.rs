//! What a command has printed.

use std::process::Output;

use serde_json::Value;

/// Of one that was given `--json`, and must succeed.
#[track_caller]
pub fn report_of(output: Output) -> Value {
    assert!(output.status.success(), "{output:?}");
    serde_json::from_slice(&output.stdout).unwrap()
}

/// Of one that must fail.
#[track_caller]
pub fn complaint_of(output: Output) -> String {
    assert!(!output.status.success(), "it succeeded: {output:?}");
    String::from_utf8(output.stderr).unwrap()
}
