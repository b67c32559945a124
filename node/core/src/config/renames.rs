//! `rename-command`. It changes only what clients and scripts may call: files and replicas get
//! every command by its usual name.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use slotwise_wire::command::{self, Spec};

/// For each name that has changed its meaning, in lower case, the usual name of the command that it
/// now calls, if any.
#[derive(Clone, Debug, Default)]
pub struct Renames(BTreeMap<Vec<u8>, Option<&'static str>>);

impl Renames {
    /// An empty `new` takes the command away.
    pub fn add(&mut self, old: &[u8], new: &[u8]) -> Result<()> {
        let usual = self.command(old).context("No such command in rename-command")?;
        self.0.insert(old.to_ascii_lowercase(), None);
        if !new.is_empty() {
            ensure!(self.command(new).is_none(), "Target command name already exists");
            self.0.insert(new.to_ascii_lowercase(), Some(usual));
        }
        Ok(())
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn command(&self, name: &[u8]) -> Option<&'static str> {
        self.meaning(name).unwrap_or_else(|| command::lookup(name).map(|spec: &Spec| spec.name))
    }

    /// `None` for a name that means what it always does.
    #[inline]
    pub fn meaning(&self, name: &[u8]) -> Option<Option<&'static str>> {
        self.0.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|(_, usual)| *usual)
    }
}
