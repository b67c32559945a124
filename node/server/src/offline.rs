//! A node without sockets, for turning an append-only file into a snapshot.

use std::path::Path;

use anyhow::Result;
use slotwise_core::config::{Config, LONGEST_ARGUMENT};
use slotwise_core::{Handle, Setup};

use crate::{lifecycle, platform};

/// More than a file of Redis is likely to use.
const DATABASES: usize = 256;

/// Loads `appendonlydir` in `directory`, and writes `dump.rdb` there.
pub fn snapshot_from_log(directory: &Path) -> Result<()> {
    let mut config = Config::default();
    config.dir = directory.to_string_lossy().into_owned();
    (config.appendonly, config.aof_load_truncated, config.databases) = (true, false, DATABASES);
    config.proto_max_bulk_len = LONGEST_ARGUMENT;
    lifecycle::runtime()?.block_on(async {
        let node = node(config)?;
        node.start().await?;
        node.save()
    })
}

/// A standalone node that no client can reach.
pub fn node(config: Config) -> Result<Handle> {
    let platform = platform::real(Default::default());
    Handle::new(Setup { config, platform, control: None, secret: None, serve_directly: None })
}
