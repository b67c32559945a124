use nix::sys::signal::Signal::{SIGCONT, SIGKILL, SIGSTOP};
use serde_json::{Value, json};

use super::browser::Browser;
use super::{HOSTILE_WORD, during};
use crate::support::{Client, Cluster, Http, wait_for, wait_until};

/// The colour in the middle of a slot's cell, on a wide page.
fn colour(browser: &mut Browser, slot: u32) -> Value {
    let (x, y) = ((f64::from(slot / 64) + 0.4) / 256.0, (f64::from(slot % 64) + 0.4) / 64.0);
    let pixel =
        format!("map.getContext('2d').getImageData(map.width * {x}, map.height * {y}, 1, 1)");
    browser.evaluate(&format!("String({pixel}.data)"))
}

#[test]
fn a_browser_watches_a_failover_and_a_reshard() {
    let cluster = Cluster::up("--shards 2 -- --enable-debug-command yes");
    let mut page = Browser::open(&format!("http://127.0.0.1:{}", cluster.dashboard_port()));
    page.await_text("#verdict", "All shards serving");
    page.await_text("#findings", "No findings");
    let [first, second] = [1025, 9025].map(|slot| colour(&mut page, slot));
    assert!(first.is_string() && first != second && colour(&mut page, 3201) == first);

    let old = cluster.shard(1);
    page.await_text("#shards .primary", &old.primary.to_string());
    cluster.signal_node(old.primary, SIGSTOP);
    page.await_text("#shards .primary", &old.replicas[0].to_string());
    page.await_text("#events", &format!("{} became primary", old.replicas[0]));
    page.await_text("#verdict", &format!("{} is unreachable", old.primary));
    page.await_text("#findings", "no replica in sync");
    cluster.signal_node(old.primary, SIGCONT);
    page.await_text("#verdict", "All shards serving");
    page.await_text("#shards .replica", "lag ");

    cluster.primary(1).expect(&[("DEBUG POPULATE 300 {b} 1000", "OK")]);
    page.await_text("#totals", "keys300");
    let reshard = format!("reshard --slots 3000-3999 --to 127.0.0.1:{}", cluster.shard(2).primary);
    std::thread::scope(|scope| {
        // Too slow to end before the page has shown it.
        scope.spawn(|| cluster.attempt(&format!("{reshard} --rate 1kb")));
        page.await_text("#moves", "Shard 1 → 2slots 3000–3999");
        cluster.operate("reshard --cancel");
    });
    page.await_text("#events", "reshard stopped");
    cluster.operate(&reshard);
    page.await_text("#shards", "0–2999, 4000–8191");
    assert_eq!([1025, 3201].map(|slot| colour(&mut page, slot)), [first, second]);

    let keys = ["cart:{42}:é", "{}<b>bold</b>", "é{a{b}}"];
    page.evaluate("typed.focus()");
    page.call("Input.insertText", json!({ "text": keys.join("\n") }));
    let mut node = cluster.primary(2);
    for key in keys {
        page.await_text(
            "#keys",
            &format!("{key}slot {}", node.text(&format!("CLUSTER KEYSLOT {key}"))),
        );
    }
    page.await_text("#keys mark", "42");

    let mut router = Client::connect(cluster.ports.first + 99);
    page.evaluate("document.getElementById('by-load').click()");
    let slot = node.text(&format!("CLUSTER KEYSLOT {HOSTILE_WORD}"));
    let work = || router.repeat(1000, |_| format!("STRLEN {HOSTILE_WORD}"));
    during(work, || {
        page.await_text("#findings", "<img src=x onerror=");
        page.await_text("#pointed", &format!("busiest: slot {slot}"));
    });
    assert_eq!(
        page.evaluate("document.querySelector('img, td b') ?? window.pwned ?? 'clean'"),
        "clean"
    );
    assert_eq!(page.complaints, [""; 0]);
}

#[test]
fn an_open_page_keeps_the_keys_of_closed_nodes_to_itself_and_outlives_the_coordinators() {
    let cluster = Cluster::up("--shards 1 --replicas 0 --restart-after never -- --requirepass pw");
    let http = Http::to(cluster.dashboard_port());
    let state = || serde_json::from_str::<Value>(&http.body("/state.json")).unwrap();
    let examined = wait_for("figures", || {
        Some(state()).filter(|it| it["shards"][0]["nodes"][0]["memory"].is_number())
    });
    assert!(examined["findings"].is_null());
    cluster.signal_coordinators(SIGKILL);
    wait_until("the news", || state()["coordinators"][0]["state"] == "unreachable");
    assert_eq!(state()["shards"][0]["state"], "serving");
}
