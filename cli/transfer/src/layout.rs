//! Where a server keeps a key, and under which name.

use std::borrow::Cow;

use anyhow::{Context, Result};
use slotwise_transport::client::{BlockingClient, Dialer, info_field};
use slotwise_wire::colocation::Colocation;
use slotwise_wire::command::Spec;
use slotwise_wire::database::Databases;
use slotwise_wire::resp::Frame;

pub struct Layout {
    pub databases: Databases,
    /// The colocated prefixes. `None` where keys have their plain names: in Redis, on a standalone
    /// node and behind a router.
    pub prefixes: Option<Vec<String>>,
}

impl Layout {
    pub fn of(address: &str, dialer: &Dialer) -> Result<Layout> {
        let mut server = BlockingClient::connect(address, dialer)?;
        let info = server.ask(&["INFO"])?;
        let stores_names = info_field::<String>(&info, "slotwise_version").is_some()
            && info_field(&info, "cluster_enabled") == Some(1);
        let all_spread = Databases::with_spread(Databases::LIMIT);
        server.send(&["CLUSTER", "LAYOUT"])?;
        match server.receive()? {
            Frame::Error(_) => {
                Ok(Layout { databases: all_spread, prefixes: stores_names.then(Vec::new) })
            }
            reply => {
                Layout::parse(&reply).with_context(|| format!("{address} has no valid layout"))
            }
        }
    }

    fn parse(reply: &Frame) -> Option<Layout> {
        let [_, homes, _, prefixes, ..] = reply.as_array()? else { return None };
        let homes = homes.as_array()?.iter().take(Databases::LIMIT).enumerate();
        let whole = homes.map(|(number, home)| u16::from(*home != Frame::Null) << number).sum();
        let prefixes = prefixes.as_array()?.iter().map(|it| it.as_str().map(String::from));
        let prefixes = Some(prefixes.collect::<Option<_>>()?);
        Some(Layout { databases: Databases::new(whole), prefixes })
    }
}

/// Gives keys the names under which the target's clients will find them.
pub struct Naming {
    databases: Databases,
    /// Those of the source, whose keys have their stored names.
    to_restore: Colocation,
    /// Those of the target, if the source's keys have their plain names.
    to_apply: Colocation,
    is_target_plain: bool,
}

impl Naming {
    pub fn between(source: Option<&[String]>, target: &Layout) -> Result<Naming> {
        let to_apply = target.prefixes.as_deref().filter(|_| source.is_none());
        Ok(Naming {
            databases: target.databases,
            to_restore: Colocation::of(source.unwrap_or_default())?,
            to_apply: Colocation::of(to_apply.unwrap_or_default())?,
            is_target_plain: target.prefixes.is_none(),
        })
    }

    /// For a key that goes into this database of the target.
    pub fn key<'a>(&self, database: u64, key: &'a [u8]) -> Cow<'a, [u8]> {
        match self.is_target_plain || self.databases.home(database as usize).is_some() {
            true => self.to_restore.restore(key).into(),
            false => self.to_apply.store(key),
        }
    }

    pub fn command<'a>(&self, database: u64, spec: &Spec, argv: &[&'a [u8]]) -> Vec<Cow<'a, [u8]>> {
        let mut words: Vec<_> = argv.iter().map(|&word| Cow::Borrowed(word)).collect();
        spec.key_positions(argv).for_each(|at| words[at] = self.key(database, argv[at]));
        words
    }
}
