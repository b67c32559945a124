//! Compares all that one server holds with the model, while nothing changes.

use std::collections::BTreeSet;

use anyhow::{Context, bail, ensure};
use slotwise_wire::resp::Frame;
use slotwise_wire::slot::SlotSet;

use crate::ballast::Ballast;
use crate::contents::{self, Brief, Normalizer};
use crate::environment::{Address, Connection};
use crate::judge::State;
use crate::keys::{Database, Key, Names};
use crate::request::command;

const BALLAST_BATCH: usize = 64;

pub struct Shard {
    pub slots: SlotSet,
    /// The primary and its replicas, or a router.
    pub members: Vec<Address>,
}

/// Whose values to compare. The names of all keys are compared in any case.
#[derive(Clone, Copy, PartialEq)]
pub enum Depth {
    Groups,
    WithBallast,
}

pub struct Census<'a> {
    pub depth: Depth,
    /// The one that the connection has selected.
    pub database: Database,
    pub groups: Vec<(&'a Names, &'a State)>,
    pub ballast: &'a Ballast,
    pub normalizer: Normalizer,
}

impl Census<'_> {
    /// The server must hold the keys of `slots`, and no others.
    pub async fn take(&self, server: &mut impl Connection, slots: &SlotSet) -> anyhow::Result<()> {
        let is_here = |name: &&[u8]| slots.contains(self.database.slot_of(name));
        let ballast = self.ballast.names().filter(|_| self.database.number == 0);
        let mut expected = BTreeSet::from_iter(ballast.filter(is_here).map(Vec::from));
        let due = Vec::from_iter(expected.iter().filter(|_| self.depth == Depth::WithBallast));
        for batch in due.chunks(BALLAST_BATCH) {
            let reads = Vec::from_iter(batch.iter().map(|&name| vec!["GET".into(), name.clone()]));
            for (name, reply) in batch.iter().zip(server.exchange(&reads).await?) {
                let is_intact = reply.as_bytes() == Some(&self.ballast.value(name));
                ensure!(is_intact, "{} holds {}", name.escape_ascii(), Brief(&reply));
            }
        }
        for (names, state) in self.groups.iter().filter(|it| it.0.database == self.database) {
            for key in Key::ALL.into_iter().filter(|&key| is_here(&names.of(key))) {
                let (name, reads) = (names.of(key), contents::reads(names, key));
                let replies = server.exchange(&reads).await?.into_iter();
                let (found, value) =
                    (self.normalizer.contents(&reads, replies), &state[key as usize]);
                ensure!(
                    found == value.contents,
                    "{} holds {}, and the model has {}",
                    name.escape_ascii(),
                    Brief(&found[..]),
                    Brief(&value.contents[..])
                );
                expected.extend(value.dump.is_some().then(|| name.to_vec()));
            }
        }
        let [count, listed] = &server.exchange(&[command("DBSIZE"), command("KEYS *")]).await?[..]
        else {
            bail!("two commands did not get two replies");
        };
        for (how, found) in [("SCAN", scan(server).await?), ("KEYS", names_in(listed)?.collect())] {
            if let Some(name) = expected.symmetric_difference(&found).next() {
                let verb = if found.contains(name) { "lists the stray key" } else { "omits" };
                bail!("{how} {verb} {}", name.escape_ascii());
            }
        }
        let is_right = count.as_integer() == Some(expected.len() as i64);
        ensure!(is_right, "DBSIZE is {} instead of {}", Brief(count), expected.len());
        Ok(())
    }
}

/// Scans through a router, which must return every key that exists throughout, whatever moves
/// meanwhile. False if an error ended the scan.
pub async fn scan_for(ballast: &Ballast, router: &mut impl Connection) -> anyhow::Result<bool> {
    let Ok(found) = scan(router).await else { return Ok(false) };
    match ballast.names().find(|&name| !found.contains(name)) {
        Some(name) => bail!("a SCAN through the router omitted {}", name.escape_ascii()),
        None => Ok(true),
    }
}

/// Every key that a whole `SCAN` returns.
async fn scan(server: &mut impl Connection) -> anyhow::Result<BTreeSet<Vec<u8>>> {
    let (mut found, mut cursor) = (BTreeSet::new(), String::from("0"));
    loop {
        let reply =
            server.exchange(&[command(&format!("SCAN {cursor} COUNT 100"))]).await?.remove(0);
        let Some([next, names]) = reply.as_array() else { bail!("SCAN answers {}", Brief(&reply)) };
        found.extend(names_in(names)?);
        cursor = next.as_str().context("SCAN gives no cursor")?.into();
        if cursor == "0" {
            return Ok(found);
        }
    }
}

fn names_in(reply: &Frame) -> anyhow::Result<impl Iterator<Item = Vec<u8>>> {
    let names = reply.as_array().with_context(|| format!("{} is no list of keys", Brief(reply)))?;
    Ok(names.iter().filter_map(Frame::as_bytes).map(Vec::from))
}
