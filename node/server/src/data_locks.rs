//! Keeps two nodes from saving to the same files. Nodes whose files have other names may share a
//! directory, as in Redis.

use std::collections::BTreeMap;
use std::fs::{File, TryLockError};
use std::path::PathBuf;
use std::rc::Rc;

use anyhow::{Result, bail};
use slotwise_core::config::Config;

#[derive(Default)]
pub struct DataLocks(BTreeMap<PathBuf, Rc<File>>);

impl DataLocks {
    /// The locks on what `config` has the node write by itself. Those in `self` are kept.
    pub fn updated(&self, config: &Config) -> Result<DataLocks> {
        let written = [
            (!config.save.is_empty(), "dbfilename", config.path(&config.dbfilename)),
            (config.appendonly, "appenddirname", config.path(&config.appenddirname)),
        ];
        let mut locks = BTreeMap::new();
        for (_, option, path) in written.into_iter().filter(|(is_written, ..)| *is_written) {
            // Where no lock can be made, saving fails too and says why.
            let create = || File::create(path.with_added_extension("lock")).ok().map(Rc::new);
            let Some(file) = self.0.get(&path).cloned().or_else(create) else { continue };
            if let Err(TryLockError::WouldBlock) = file.try_lock() {
                bail!(
                    "another node keeps its data in {}; choose another dir or {option}",
                    path.display()
                );
            }
            locks.insert(path, file);
        }
        Ok(DataLocks(locks))
    }
}
