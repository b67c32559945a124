//! A node without sockets, for turning an append-only file into a snapshot.

use std::path::Path;

use anyhow::Result;
use slotwise_core::config::Config;
use slotwise_core::{Handle, Setup};

use crate::{lifecycle, platform};

/// More than a file of Redis is likely to use.
const DATABASES: usize = 256;

/// Loads `appendonlydir` in `directory`, and writes `dump.rdb` there.
pub fn snapshot_from_log(directory: &Path) -> Result<()> {
    let mut config = Config::default();
    config.dir = directory.to_string_lossy().into_owned();
    (config.appendonly, config.aof_load_truncated, config.databases) = (true, false, DATABASES);
    config.proto_max_bulk_len = u32::MAX as usize - 64;
    lifecycle::runtime()?.block_on(async {
        let platform = platform::real(Default::default());
        let node = Handle::new(Setup {
            config,
            platform,
            control: None,
            secret: None,
            serve_directly: None,
        })?;
        node.start().await?;
        node.save()
    })
}
