//! Where a server keeps a key, and under which name.

use std::borrow::Cow;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use slotwise_transport::client::{BlockingClient, info_field};
use slotwise_wire::colocation::{Colocation, DEFAULT_PREFIX};
use slotwise_wire::command::Spec;
use slotwise_wire::database::Databases;
use slotwise_wire::resp::Frame;
use slotwise_wire::slot::Slot;

use crate::progress::Progress;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(from = "Stored", into = "Stored")]
pub struct Layout {
    pub databases: Databases,
    /// The colocated prefixes. `None` where keys have their plain names: in Redis, on a standalone
    /// node and behind a router.
    pub prefixes: Option<Vec<String>>,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    /// Such keys are in the files under their stored names.
    #[serde(default = "prefixes_of_version_0_1")]
    colocated: Option<Vec<String>>,
    /// Those in which no key is renamed.
    #[serde(default)]
    whole_databases: Vec<usize>,
}

/// It did not record them, and this was its routers' default.
fn prefixes_of_version_0_1() -> Option<Vec<String>> {
    Some(vec![DEFAULT_PREFIX.into()])
}

impl From<Stored> for Layout {
    fn from(Stored { colocated, whole_databases }: Stored) -> Layout {
        let bits = (0..Databases::LIMIT).map(|it| u16::from(whole_databases.contains(&it)) << it);
        Layout { databases: Databases::new(bits.sum()), prefixes: colocated }
    }
}

impl From<Layout> for Stored {
    fn from(Layout { databases, prefixes }: Layout) -> Stored {
        let whole = (0..Databases::LIMIT).filter(|&it| databases.home(it).is_some());
        Stored { colocated: prefixes, whole_databases: whole.collect() }
    }
}

/// For a reply to `INFO` that has the section `server`.
pub fn is_of_slotwise(info: &Frame) -> bool {
    info_field::<String>(info, "slotwise_version").is_some()
}

impl Layout {
    /// That of Redis.
    pub const PLAIN: Layout = Layout { databases: Databases::new(0), prefixes: None };

    pub fn of(server: &mut BlockingClient) -> Result<Layout> {
        let info = server.call(&["INFO", "server", "cluster"])?;
        let stores_names = is_of_slotwise(&info) && info_field(&info, "cluster_enabled") == Some(1);
        match server.call(&["CLUSTER", "LAYOUT"])? {
            Frame::Error(_) => Ok(match stores_names {
                true => Layout { databases: Databases::ONLY_FIRST, prefixes: Some(Vec::new()) },
                false => Layout::PLAIN,
            }),
            reply => Layout::parse(&reply)
                .with_context(|| format!("{} has no valid layout", server.address())),
        }
    }

    /// A cluster that is not upgraded has no list, and its routers have their default.
    pub fn of_source(server: &mut BlockingClient) -> Result<Layout> {
        let mut layout = Layout::of(server)?;
        if layout.databases == Databases::ONLY_FIRST {
            layout.prefixes = Some(vec![DEFAULT_PREFIX.into()]);
        }
        Ok(layout)
    }

    /// Between two clusters keys keep their stored names, which only the same prefixes lead to.
    pub fn mention_prefixes(&self, other: &Layout, progress: &Progress) {
        let Some((ours, theirs)) = self.prefixes.as_ref().zip(other.prefixes.as_ref()) else {
            return;
        };
        let are_same = ours.iter().all(|it| theirs.contains(it)) && ours.len() == theirs.len();
        if !are_same && other.databases != Databases::ONLY_FIRST {
            let [ours, theirs] = [ours, theirs].map(|it| it.join(",").escape_debug().to_string());
            progress.remark(format!(
                "one side colocates '{ours}' and the other '{theirs}'. A router finds such keys \
                 only if both have the same list; `slotwise colocate` sets it"
            ));
        }
    }

    pub fn parse(reply: &Frame) -> Option<Layout> {
        let [_, homes, _, prefixes, ..] = reply.as_array()? else { return None };
        let has_databases = homes.as_array()?.len() > 1;
        let homes = homes.as_array()?.iter().take(Databases::LIMIT).enumerate();
        let whole = homes.map(|(number, home)| u16::from(*home != Frame::Null) << number).sum();
        let prefixes = prefixes.as_array()?.iter().map(|it| it.as_str().map(String::from));
        let prefixes = Some(prefixes.collect::<Option<_>>()?);
        let databases = if has_databases { Databases::new(whole) } else { Databases::ONLY_FIRST };
        Some(Layout { databases, prefixes })
    }
}

/// Gives keys the names under which the target's clients will find them.
pub struct Naming([(Databases, Option<Colocation>); 2]);

/// A database of the source, and the one of the target that takes its keys.
pub type Route = (u64, u64);

impl Naming {
    pub fn between(source: &Layout, target: &Layout) -> Result<Naming> {
        let side = |layout: &Layout| {
            anyhow::Ok((
                layout.databases,
                layout.prefixes.as_deref().map(Colocation::of).transpose()?,
            ))
        };
        Ok(Naming([side(source)?, side(target)?]))
    }

    /// The name on the target of a key of the source.
    pub fn key<'a>(&self, (from, to): Route, key: &'a [u8]) -> Cow<'a, [u8]> {
        rename(self.colocation(0, from), self.colocation(1, to), key)
    }

    /// The other way round.
    pub fn key_at_source<'a>(&self, (from, to): Route, key: &'a [u8]) -> Cow<'a, [u8]> {
        rename(self.colocation(1, to), self.colocation(0, from), key)
    }

    /// The name by which a router's clients know a key of the source.
    pub fn plain<'a>(&self, database: u64, key: &'a [u8]) -> &'a [u8] {
        self.colocation(0, database).map_or(key, |source| source.restore(key))
    }

    pub fn source_slot(&self, database: u64, key: &[u8]) -> Slot {
        self.0[0].0.slot_of(database as usize, key)
    }

    fn colocation(&self, side: usize, database: u64) -> Option<&Colocation> {
        let (databases, colocation) = &self.0[side];
        colocation.as_ref().filter(|_| databases.home(database as usize).is_none())
    }

    pub fn command<'a>(&self, route: Route, spec: &Spec, argv: &[&'a [u8]]) -> Vec<Cow<'a, [u8]>> {
        let mut words: Vec<_> = argv.iter().map(|&word| Cow::Borrowed(word)).collect();
        spec.key_positions(argv).for_each(|at| words[at] = self.key(route, argv[at]));
        words
    }
}

fn rename<'a>(from: Option<&Colocation>, to: Option<&Colocation>, key: &'a [u8]) -> Cow<'a, [u8]> {
    match (from, to) {
        (Some(from), None) => from.restore(key).into(),
        (None, Some(to)) => to.store(key),
        _ => key.into(),
    }
}
