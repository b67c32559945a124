//! The experiments of `slotwise keyslot`.

use std::collections::BTreeSet;
use std::io::Write;
use std::process::{Output, Stdio};

use serde_json::{Value, json};
use slotwise_wire::slot::Slot;

use crate::support::{Client, Cluster, complaint_of, report_of, slotwise, wait_until};

fn attempt(arguments: &str, input: &[u8]) -> Output {
    let mut command = slotwise();
    command.args(["keyslot", "--shards", "3"]).args(arguments.split_whitespace());
    let command = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut process = command.spawn().unwrap();
    process.stdin.take().unwrap().write_all(input).ok();
    process.wait_with_output().unwrap()
}

fn answer(arguments: &str, input: &[u8]) -> Value {
    serde_json::from_slice(&attempt(&format!("{arguments} --json"), input).stdout).unwrap()
}

#[test]
fn the_spread_of_keys_names_a_tag_that_concentrates_them() {
    let even: String = (0..3000).map(|number| format!("user:{{{number}}}\n")).collect();
    let spread = answer("", even.as_bytes());
    assert_eq!((&spread["keys"], &spread["warnings"]), (&json!(3000), &json!([])));
    let shares = spread["shards"].as_array().unwrap().iter().map(|it| it["keys"].as_u64().unwrap());
    assert_eq!(shares.inspect(|keys| assert!((900..1100).contains(keys))).sum::<u64>(), 3000);

    let crowd: String = (0..1000).map(|number| format!("seat:{{film}}:{number}\n")).collect();
    let text = String::from_utf8(attempt("--file -", (even + &crowd).as_bytes()).stdout).unwrap();
    assert!(
        text.contains(&format!("{{film}} puts 25.0% of the keys in slot {}", Slot::of(b"film"))),
        "{text}"
    );
}

#[test]
fn a_file_of_keys_reads_the_same_however_it_was_saved() {
    let (file, clean) =
        (tempfile::NamedTempFile::new().unwrap(), answer("", "a\nb c\né\n".as_bytes()));
    let utf16 = "\u{feff}a\r\nb c\r\né\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let quoted = b"\"a\"\n'b c'\n\"\\xc3\\xa9\"\n".to_vec();
    let numbered = " 9) \"a\"\n10) \"b c\"\n11) \"é\"\n".into();
    for saved in ["\u{feff}a\r\n\r\nb c \r\né".into(), quoted, numbered, utf16] {
        std::fs::write(&file, saved).unwrap();
        assert_eq!(answer(&format!("--file {}", file.path().display()), b""), clean);
    }
    let complaint = |arguments, input| String::from_utf8(attempt(arguments, input).stderr).unwrap();
    assert!(complaint("", b"\n").contains("no keys"));
    assert!(complaint("", b"a\rb\r").contains("line 1"));
    assert!(complaint("", b"1\ta\n2\tb\n").contains("--column"));
    assert!(complaint("", b"caf\xe9\n").contains("not UTF-8"));
    assert!(complaint("--file missing.txt", b"").contains("missing.txt"));
}

#[test]
fn a_column_of_a_table_gives_the_figures_of_its_keys() {
    let (directory, clean) = (tempfile::tempdir().unwrap(), answer("", b"a\nb,c\n{t}\"d\n"));
    let ask = |name: &str, text: &str, options: &str| {
        let path = directory.path().join(name);
        std::fs::write(&path, text).unwrap();
        attempt(&format!("--file {} {options} --json", path.display()), b"")
    };
    for (name, text, options) in [
        ("a.CSV", "\u{feff}size, Key\r\n1,a\r\n\r\n2,\"b,c\"\r\n,\r\n3,\"{t}\"\"d\"", ""),
        ("a.txt", "name;size\na;1\nb,c;2\n{t}\"d;3\n", "--column NAME --delimiter ;"),
        ("a.tsv", "1\ta\n2\tb,c\n3\t{t}\"d\n", "--column 2"),
        ("a.csv", "a\n\"b,c\"\n{t}\"d\n", ""),
        ("a.csv", "#TYPE Row\nid,key\n1,a\n2,\"b,c\"\n3,{t}\"d\n", ""),
        ("a.csv", "sep=;\nid;key\n1;a\n2;b,c\n3;{t}\"d\n", "--delimiter ;"),
    ] {
        assert_eq!(report_of(ask(name, text, options)), clean, "{text}");
    }
    assert!(complaint_of(ask("a.csv", "name,size\na,1", "")).contains(r#""name", "size""#));
    assert!(complaint_of(ask("a.csv", "key;size\na;1", "")).contains("--delimiter"));
    assert!(complaint_of(ask("a.csv", "title\nid,key", "")).contains("line 2"));
    assert!(complaint_of(ask("a.csv", "a,1\nb", "--column 2")).contains("line 2"));
}

#[test]
fn the_keys_that_would_move_are_those_that_a_new_shard_takes() {
    let keys: String = (0..400).map(|number| format!("key:{number}\n")).collect();
    let listed = String::from_utf8(attempt("--moving", keys.as_bytes()).stdout).unwrap();
    assert_eq!(answer("", keys.as_bytes())["moving"], listed.lines().count());

    let cluster = Cluster::up("--shards 3 --replicas 0");
    let mut router = Client::connect(cluster.router_port());
    keys.lines().for_each(|key| router.expect(&[(&format!("SET {key} 1"), "OK")]));
    let warns =
        || String::from_utf8_lossy(&cluster.attempt("keyslot rq:a").stderr).contains("prefix");
    wait_until("the router's prefix to be known", warns);
    let node = cluster.spare_node("");
    cluster.operate(&format!("add-node {}", node.address()));
    let taken = node.client().text("KEYS *");
    assert_eq!(BTreeSet::from_iter(taken.split(' ')), listed.lines().collect());
}

#[test]
fn a_tag_is_found_for_a_slot_or_a_shard() {
    let slot_of = |found: Value| {
        Slot::of(format!("x{}y", found["tag"].as_str().unwrap()).as_bytes()).number()
    };
    assert_eq!(slot_of(answer("--tag-for-slot 16383", b"")), 16_383);
    assert!((5461..10_923).contains(&slot_of(answer("--tag-for-shard 2", b""))));
    assert!(
        String::from_utf8_lossy(&attempt("--tag-for-shard 4", b"").stderr).contains("no shard 4")
    );
}

#[test]
fn a_very_long_key_gets_its_row() {
    let key = "k".repeat(70_000);
    let output = attempt(&key, b"");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let slot = Slot::of(key.as_bytes()).number();
    assert!(String::from_utf8_lossy(&output.stdout).contains(&format!("  {slot} ")));
}

#[test]
fn a_missing_password_is_named_as_the_reason_for_missing_owners() {
    let cluster = Cluster::up("--shards 1 --replicas 0 -- --requirepass pw");
    let entry = format!("--cluster=127.0.0.1:{}", cluster.ports.first);
    for (question, is_answered) in [("key", true), ("--tag-for-shard=1", false)] {
        let mut command = slotwise();
        command.env_remove("SLOTWISE_SECRET").args(["keyslot", question, &entry]);
        let output = command.output().unwrap();
        assert_eq!(output.status.success(), is_answered);
        assert!(String::from_utf8_lossy(&output.stderr).contains("--password-file"));
    }
}
