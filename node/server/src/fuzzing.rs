//! Ways in for the fuzz targets, to parsers that are private and read files.

use std::fs;

use slotwise_core::config::Config;

use crate::platform::LocalDisk;
use crate::{config_file, lifecycle, offline};

/// Loads `bytes` as a node does at its start.
pub fn load_append_only_file(bytes: &[u8]) {
    let (directory, mut config) = (tempfile::tempdir().expect("a directory"), Config::default());
    config.dir = directory.path().display().to_string();
    (config.proto_max_bulk_len, config.aof_load_truncated, config.appendonly) =
        (1 << 16, false, true);
    fs::write(config.path(&config.appendfilename), bytes).expect("room for the file");
    lifecycle::runtime().expect("a runtime").block_on(async {
        offline::node(config).expect("the default user").start().await.ok();
    });
}

/// A file that loads must mean the same after `CONFIG REWRITE`.
pub fn rewrite_config(bytes: &[u8]) {
    let file = tempfile::NamedTempFile::new().expect("a file");
    fs::write(&file, bytes).expect("room for the file");
    let load = || config_file::read(&[file.path().display().to_string()]);
    let Ok(before) = load() else { return };
    before.rewrite(&LocalDisk).expect("the file is rewritten");
    let after = load().expect("the rewritten file loads");
    assert_eq!(*before, *after);
    let rules = |config: &Config| config.users.iter().map(|user| user.rules()).collect::<Vec<_>>();
    assert_eq!(rules(&before), rules(&after));
}
