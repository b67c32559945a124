//! The table in docs/commands.md lists exactly what a node serves.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use slotwise_wire::command::{self, Spec};

use crate::support::Cluster;

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/commands.md");
const MARKER: &str =
    "<!-- The rest is generated: UPDATE_DOCS=1 cargo test --test system manual -->\n";

fn row(spec: &Spec) -> String {
    let usage = format!("{} {}", spec.name.replace('|', " ").to_uppercase(), spec.syntax);
    format!("| `{}` | {} |\n", usage.trim_end().replace('|', "\\|"), spec.summary)
}

fn render(served: &BTreeSet<String>) -> String {
    // A container is only a prefix, unless it also runs by itself as COMMAND does.
    let runnable = |spec: &&Spec| spec.subcommands().is_empty() || spec.accepts(1);
    let (mut groups, mut missing) = (BTreeMap::<_, String>::new(), Vec::new());
    for spec in command::all() {
        let parent_served = spec.container().is_none_or(|parent| served.contains(parent.name));
        if !served.contains(spec.name) && parent_served {
            missing.push(format!("`{}`", spec.name.replace('|', " ").to_uppercase()));
        } else if parent_served && runnable(&spec) {
            *groups.entry(spec.group.name()).or_default() += &row(spec);
        }
    }
    let mut text =
        format!("\n## Commands of Redis 7.4 that are missing\n\n{}.\n", missing.join(", "));
    for (group, rows) in groups {
        text += &format!("\n## Group `{group}`\n\n| Command | Does |\n|---|---|\n{rows}");
    }
    text
}

#[test]
fn the_command_reference_is_current() {
    let cluster = Cluster::up("--shards 1 --replicas 0");
    let served = cluster.primary(1).text("COMMAND LIST").split(' ').map(String::from).collect();
    let page = fs::read_to_string(PAGE).unwrap().replace("\r\n", "\n");
    let (prose, _) = page.split_once(MARKER).expect("the page has its marker");
    let current = format!("{prose}{MARKER}{}", render(&served));
    if std::env::var_os("UPDATE_DOCS").is_some() {
        fs::write(PAGE, &current).unwrap();
    } else {
        assert!(page == current, "docs/commands.md is out of date. {MARKER}");
    }
}
