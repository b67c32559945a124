//! The manual's links lead somewhere, and docs/commands.md lists exactly what a node serves.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use slotwise_wire::command::{self, Spec};

use crate::support::Cluster;

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/commands.md");
const MARKER: &str =
    "<!-- The rest is generated: UPDATE_DOCS=1 cargo test --test system manual -->\n";

fn row(spec: &Spec) -> String {
    let usage = format!("{} {}", spec.name.replace('|', " ").to_uppercase(), spec.syntax);
    format!("| `{}` | {} |\n", usage.trim_end().replace('|', "\\|"), spec.summary)
}

/// As `scripts/peer_commands.py` recorded them from running servers.
const PEERS: [(&str, &str); 2] = [
    ("Redis 8.8", include_str!("fixtures/commands/redis-8.8.txt")),
    ("Valkey 9.1", include_str!("fixtures/commands/valkey-9.1.txt")),
];

fn render(served: &BTreeSet<String>) -> String {
    let mut text = String::from("\n## What is missing\n\n| Of | Commands |\n|---|---|\n");
    for (peer, commands) in PEERS {
        let missing = commands.lines().filter(|&name| !served.contains(name));
        let missing = missing.map(|name| format!("`{}`", name.replace('|', " ").to_uppercase()));
        text += &format!("| {peer} | {} |\n", Vec::from_iter(missing).join(", "));
    }
    // A container is only a prefix, unless it also runs by itself as COMMAND does.
    let is_runnable = |spec: &&Spec| spec.subcommands().is_empty() || spec.accepts(1);
    let mut groups = BTreeMap::<_, String>::new();
    for spec in command::all().iter().filter(is_runnable).filter(|it| served.contains(it.name)) {
        *groups.entry(spec.group.name()).or_default() += &row(spec);
    }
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

fn anchor(heading: &str) -> String {
    let kept = |letter: &char| letter.is_alphanumeric() || " -_".contains(*letter);
    String::from_iter(heading.trim().to_lowercase().chars().filter(kept)).replace(' ', "-")
}

#[test]
fn every_link_leads_somewhere_and_the_readme_lists_every_page() {
    let (root, read) =
        (Path::new(env!("CARGO_MANIFEST_DIR")), |path: &Path| fs::read_to_string(path));
    let pages = fs::read_dir(root.join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let mut pages: Vec<PathBuf> = pages.filter(|it| it.extension().unwrap() == "md").collect();
    let readme = read(&root.join("README.md")).unwrap();
    for page in &pages {
        let link = format!("(docs/{})", page.file_name().unwrap().display());
        assert!(readme.contains(&link), "the README lacks {link}");
    }
    pages.extend(["README.md", "CONTRIBUTING.md"].map(|name| root.join(name)));
    for page in &pages {
        let text = read(page).unwrap();
        let links = text.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0));
        for link in links.filter(|link| !link.contains("://")) {
            let (file, wanted) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let is_it = |line: &str| {
                line.starts_with('#') && anchor(line.trim_start_matches('#')) == wanted
            };
            let has_anchor =
                wanted.is_empty() || read(&target).is_ok_and(|it| it.lines().any(is_it));
            assert!(target.exists() && has_anchor, "{} links to {link}", page.display());
        }
    }
}
