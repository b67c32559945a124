//! Headless Chromium, driven through its DevTools pipe.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::wait_until;

/// It can resolve no name, so it reaches nothing but the cluster.
const LAUNCH: &str = "exec chromium --headless --no-sandbox --disable-gpu --disable-dev-shm-usage \
    --remote-debugging-pipe --no-first-run --no-proxy-server --disable-background-networking \
    --disable-component-update --host-resolver-rules='MAP * ~NOTFOUND, EXCLUDE 127.0.0.1' \
    --window-size=1400,900 --user-data-dir=\"$0\" 3<&0 4>&1 </dev/null >/dev/null 2>&1";

pub struct Browser {
    process: Child,
    messages: BufReader<ChildStdout>,
    session: Option<Value>,
    /// Exceptions in the page, and what it was not allowed or able to load.
    pub complaints: Vec<String>,
    _profile: TempDir,
}

impl Browser {
    pub fn open(url: &str) -> Browser {
        let profile = tempfile::tempdir().unwrap();
        let mut shell = Command::new("sh");
        shell.args(["-c", LAUNCH]).arg(profile.path()).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = shell.spawn().unwrap();
        let messages = BufReader::new(process.stdout.take().unwrap());
        let mut browser =
            Browser { process, messages, session: None, complaints: Vec::new(), _profile: profile };
        let target = browser.call("Target.createTarget", json!({ "url": "about:blank" }));
        let attach = json!({ "targetId": target["targetId"], "flatten": true });
        browser.session = Some(browser.call("Target.attachToTarget", attach)["sessionId"].take());
        browser.call("Runtime.enable", json!({}));
        browser.call("Log.enable", json!({}));
        browser.call("Page.navigate", json!({ "url": url }));
        browser
    }

    pub fn call(&mut self, method: &str, params: Value) -> Value {
        let mut request = json!({ "id": 1, "method": method, "params": params });
        self.session.iter().for_each(|session| request["sessionId"] = session.clone());
        write!(self.process.stdin.as_ref().unwrap(), "{request}\0").ok();
        loop {
            let mut bytes = Vec::new();
            self.messages.read_until(0, &mut bytes).unwrap();
            assert_eq!(bytes.pop(), Some(0), "this test needs a working `chromium` on PATH");
            let mut message: Value = serde_json::from_slice(&bytes).unwrap();
            if message["id"] == 1 {
                return message["result"].take();
            }
            let is_error = message["params"]["entry"]["level"] == "error";
            if is_error || message["method"] == "Runtime.exceptionThrown" {
                self.complaints.push(message.to_string());
            }
        }
    }

    /// Null if it throws.
    pub fn evaluate(&mut self, expression: &str) -> Value {
        let params = json!({ "expression": expression, "returnByValue": true });
        self.call("Runtime.evaluate", params)["result"]["value"].take()
    }

    /// Waits until the first element that fits `selector` has `text` in it.
    #[track_caller]
    pub fn await_text(&mut self, selector: &str, text: &str) {
        let expression = format!("document.querySelector('{selector}').textContent");
        wait_until(&format!("{text:?} in {selector}"), || {
            assert_eq!(self.complaints, [""; 0]);
            self.evaluate(&expression).as_str().is_some_and(|shown| shown.contains(text))
        });
    }
}

impl Drop for Browser {
    /// It exits when its pipe closes, and takes its own processes with it.
    fn drop(&mut self) {
        drop(self.process.stdin.take());
        self.process.wait().ok();
    }
}
