//! A node's options, with Redis's names and defaults.

mod codec;
mod foreign;
pub mod lasting;
mod layers;
mod lines;
mod rewrite;
mod table;
pub mod users;

pub use codec::parse_size;
use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut};
use std::path::{Path, PathBuf};

use slotwise_engine::Limits;

pub use codec::{Notifications, SavePoint};
pub use lines::for_each_directive;
pub use slotwise_wire::resp::routed::OutputLimit;
use table::SETTINGS;
pub use table::{
    CertificateField, Change, ClientCertificates, Fsync, LogFormat, Permission, Setting, Values,
};

use crate::platform::Disk;
pub use crate::user::User;

#[derive(Clone, Debug)]
pub struct Config {
    values: Values,
    /// The options without effect that were set, and their values.
    inert: BTreeMap<&'static str, Vec<u8>>,
    layers: layers::Layers,
    /// Also accepted, while the password file has two lines.
    pub(crate) second_password: Option<Vec<u8>>,
    /// Declared by `user` lines.
    pub users: Vec<User>,
    /// The file that `CONFIG REWRITE` updates.
    pub file: Option<PathBuf>,
}

/// What a name refers to.
#[derive(Clone, Copy)]
pub enum Known {
    Effective(&'static Setting),
    Inert(&'static str),
    Unsupported,
}

impl Known {
    /// In any letter case, by any of its names.
    pub fn find(name: &str) -> Option<Known> {
        let name = name.to_ascii_lowercase();
        let alias = foreign::ALIASES.iter().find(|(alias, _)| *alias == name);
        let name = alias.map_or(name.as_str(), |(_, current)| current);
        let effective =
            SETTINGS.iter().find(|setting| setting.name() == name).map(Known::Effective);
        effective
            .or_else(|| {
                foreign::inert()
                    .find(|(inert, _)| *inert == name)
                    .map(|(name, _)| Known::Inert(name))
            })
            .or_else(|| foreign::UNSUPPORTED.contains(&name).then_some(Known::Unsupported))
    }
}

impl Default for Config {
    fn default() -> Config {
        let mut values = Values::default();
        for setting in SETTINGS {
            (setting.parse)(&mut values, setting.default.as_bytes()).expect("defaults are valid");
        }
        let (inert, layers) = Default::default();
        Config { values, inert, layers, second_password: None, users: Vec::new(), file: None }
    }
}

impl Config {
    pub fn set(&mut self, option: Known, value: &[u8]) -> Result<(), String> {
        match option {
            Known::Effective(setting) => {
                (setting.parse)(&mut self.values, value)?;
                self.layers.forget_covered(setting);
            }
            Known::Inert(name) => drop(self.inert.insert(name, value.to_vec())),
            Known::Unsupported if matches!(&*value.to_ascii_lowercase(), b"" | b"0" | b"no") => {}
            Known::Unsupported => {
                return Err(
                    "Slotwise does not rename commands, and will not start less protected \
                    than this asks; use an ACL rule such as 'user default on -flushall' instead"
                        .into(),
                );
            }
        }
        Ok(())
    }

    /// The value of the option called `name`, as `CONFIG GET` shows it.
    pub fn get(&self, name: &str) -> Option<Vec<u8>> {
        match Known::find(name)? {
            Known::Effective(setting) => Some((setting.render)(self)),
            Known::Inert(name) => {
                self.inert.get(name).cloned().or_else(|| {
                    foreign::inert().find(|(inert, _)| *inert == name)?.1.map(Vec::from)
                })
            }
            Known::Unsupported => None,
        }
    }

    /// Every name that an option goes by.
    pub fn names() -> impl Iterator<Item = String> {
        let foreign = foreign::ALIASES.iter().map(|(alias, _)| *alias);
        let foreign = foreign.chain(foreign::inert().map(|(name, _)| name)).map(String::from);
        SETTINGS.iter().map(Setting::name).chain(foreign)
    }

    /// The options that were set although they have no effect.
    pub fn inert_names(&self) -> Vec<&'static str> {
        self.inert.keys().copied().collect()
    }

    /// The path of a file in the data directory.
    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        Path::new(&self.dir).join(name)
    }

    pub fn limits(&self) -> Limits {
        Limits {
            hash_max_listpack_entries: self.hash_max_listpack_entries,
            hash_max_listpack_value: self.hash_max_listpack_value,
            set_max_intset_entries: self.set_max_intset_entries,
            set_max_listpack_entries: self.set_max_listpack_entries,
            set_max_listpack_value: self.set_max_listpack_value,
            zset_max_listpack_entries: self.zset_max_listpack_entries,
            zset_max_listpack_value: self.zset_max_listpack_value,
            list_max_listpack_size: self.list_max_listpack_size,
            list_compress_depth: self.list_compress_depth,
            stream_node_max_entries: self.stream_node_max_entries,
            stream_node_max_bytes: self.stream_node_max_bytes,
            hll_sparse_max_bytes: self.hll_sparse_max_bytes,
            proto_max_bulk_len: self.proto_max_bulk_len,
        }
    }

    /// Makes `dir` absolute, and checks that it is a directory.
    pub fn resolve_dir(&mut self, disk: &dyn Disk) -> std::io::Result<()> {
        self.dir = disk.resolve_directory(Path::new(&self.dir))?.to_string_lossy().into_owned();
        Ok(())
    }

    /// Whether links to other nodes use TLS.
    pub fn replicates_by_tls(&self) -> bool {
        self.tls_replication || self.tls_cluster
    }

    /// The port on which other nodes, and redirected clients, reach this one.
    pub fn main_port(&self) -> u16 {
        if self.tls_port > 0 && (self.replicates_by_tls() || self.port == 0) {
            self.tls_port
        } else {
            self.port
        }
    }
}

impl Deref for Config {
    type Target = Values;

    #[inline]
    fn deref(&self) -> &Values {
        &self.values
    }
}

impl DerefMut for Config {
    fn deref_mut(&mut self) -> &mut Values {
        &mut self.values
    }
}
