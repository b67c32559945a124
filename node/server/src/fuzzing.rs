//! Ways in for the fuzz targets, to parsers that are private and read files.

use std::fs;

use crate::acl::Acl;
use crate::config::Config;
use crate::node::Node;
use crate::persistence::AofLoader;

/// Loads `bytes` as a node does at its start.
pub fn load_append_only_file(bytes: &[u8]) {
    let (directory, mut config) = (tempfile::tempdir().expect("a directory"), Config::default());
    config.dir = directory.path().display().to_string();
    (config.proto_max_bulk_len, config.aof_load_truncated) = (1 << 16, false);
    fs::write(config.path(&config.appendfilename), bytes).expect("room for the file");
    let Ok(Some(mut loader)) = AofLoader::open(&config) else { return };
    let acl = Acl::new(&config).expect("the default user");
    let node = Node::new(config, acl, None);
    while let Ok(true) = loader.step(&mut node.borrow_mut()) {}
}

/// A file that loads must mean the same after `CONFIG REWRITE`.
pub fn rewrite_config(bytes: &[u8]) {
    let file = tempfile::NamedTempFile::new().expect("a file");
    fs::write(&file, bytes).expect("room for the file");
    let load = || Config::from_args(&[file.path().display().to_string()]);
    let Ok(before) = load() else { return };
    before.rewrite().expect("the file is rewritten");
    let after = load().expect("the rewritten file loads");
    assert_eq!(*before, *after);
    let rules = |config: &Config| config.users.iter().map(|user| user.rules()).collect::<Vec<_>>();
    assert_eq!(rules(&before), rules(&after));
}
