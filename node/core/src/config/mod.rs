//! A node's options, with Redis's names and defaults.

mod codec;
mod foreign;
pub mod lasting;
mod layers;
mod lines;
mod notifications;
mod renames;
mod rewrite;
mod shutdown;
mod table;
pub mod users;

use std::collections::BTreeSet;
use std::ops::{Deref, DerefMut};
use std::path::{Path, PathBuf};

use slotwise_engine::Limits;
use slotwise_engine::value::bloom::Design;
use slotwise_engine::value::stream::Window;

pub use codec::{MemoryShare, SavePoint, parse_size};
pub use lines::for_each_directive;
pub use notifications::{Channels, Notifications};
pub use renames::Renames;
pub use shutdown::Shutdown;
pub use slotwise_wire::resp::routed::OutputLimit;
use table::SETTINGS;
pub use table::{
    CertificateField, Change, ClientCertificates, EndpointType, Fsync, LONGEST_ARGUMENT, LogFormat,
    Permission, Setting, Supervision, Values,
};

use crate::platform::Disk;
pub use crate::user::User;

const CREDENTIALS: [&str; 3] = ["masterauth", "masteruser", "requirepass"];

#[derive(Clone, Debug)]
pub struct Config {
    values: Values,
    /// The options that were given a value which does not hold.
    inert: BTreeSet<String>,
    layers: layers::Layers,
    /// Also accepted, while the password file has two lines.
    pub(crate) second_password: Option<Vec<u8>>,
    /// Declared by `user` lines.
    pub users: Vec<User>,
    pub renames: Renames,
    /// The file that `CONFIG REWRITE` updates.
    pub file: Option<PathBuf>,
}

/// What a name refers to.
#[derive(Clone, Copy)]
pub enum Known {
    Effective(&'static Setting),
    Inert(&'static str),
}

impl Known {
    /// Whether its value must stay out of logs.
    pub fn is_secret(self) -> bool {
        let Known::Effective(setting) = self else { return false };
        let name = setting.name();
        CREDENTIALS.contains(&name.as_str()) || name.ends_with("-key-file-pass")
    }

    /// In any letter case, by any of its names.
    pub fn find(name: &str) -> Option<Known> {
        let name = name.to_ascii_lowercase();
        let alias = foreign::ALIASES.iter().find(|(alias, _)| *alias == name);
        let name = alias.map_or(name.as_str(), |(_, current)| current);
        let effective =
            SETTINGS.iter().find(|setting| setting.name() == name).map(Known::Effective);
        effective.or_else(|| {
            foreign::inert().find(|(inert, _)| *inert == name).map(|(name, _)| Known::Inert(name))
        })
    }
}

impl Default for Config {
    fn default() -> Config {
        let mut values = Values::default();
        for setting in SETTINGS {
            (setting.parse)(&mut values, setting.default.as_bytes()).expect("defaults are valid");
        }
        let (inert, layers, renames) = Default::default();
        Config {
            values,
            inert,
            layers,
            renames,
            second_password: None,
            users: Vec::new(),
            file: None,
        }
    }
}

impl Config {
    pub fn set(&mut self, option: Known, value: &[u8]) -> Result<(), String> {
        let (name, holds) = match option {
            Known::Effective(setting) => {
                let nearest = foreign::nearest(&setting.name(), &String::from_utf8_lossy(value));
                (setting.parse)(
                    &mut self.values,
                    nearest.as_ref().map_or(value, String::as_bytes),
                )?;
                self.layers.forget_covered(setting);
                (setting.name(), nearest.is_none())
            }
            Known::Inert(name) => {
                let shown = foreign::shown(name);
                (name.into(), shown.is_some_and(|it| value.eq_ignore_ascii_case(it.as_bytes())))
            }
        };
        if holds {
            self.inert.remove(&name)
        } else {
            self.inert.insert(name)
        };
        Ok(())
    }

    /// The value in force of the option called `name`, as `CONFIG GET` shows it.
    pub fn get(&self, name: &str) -> Option<Vec<u8>> {
        match Known::find(name)? {
            Known::Effective(setting) => Some((setting.render)(self)),
            Known::Inert(name) => {
                foreign::shown(name).map(Vec::from).or(self.inert.contains(name).then(Vec::new))
            }
        }
    }

    /// The name of an option that has another value in `other`.
    pub fn first_difference(&self, other: &Config) -> String {
        let differs = |setting: &&Setting| (setting.render)(self) != (setting.render)(other);
        SETTINGS.iter().find(differs).map(Setting::name).unwrap_or_default()
    }

    /// Every name that an option goes by.
    pub fn names() -> impl Iterator<Item = String> {
        let foreign = foreign::ALIASES.iter().map(|(alias, _)| *alias);
        let foreign = foreign.chain(foreign::inert().map(|(name, _)| name)).map(String::from);
        SETTINGS.iter().map(Setting::name).chain(foreign)
    }

    /// The options that were set to a value which has no effect.
    pub fn inert_names(&self) -> Vec<String> {
        self.inert.iter().cloned().collect()
    }

    /// What all clients' buffers may take. Zero means no limit.
    pub fn client_memory_limit(&self) -> usize {
        match self.maxmemory_clients {
            MemoryShare::Bytes(bytes) => bytes,
            MemoryShare::Percent(percent) => self.maxmemory / 100 * percent,
        }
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
            stream_idmp_window: Window {
                seconds: self.stream_idmp_duration,
                messages: self.stream_idmp_maxsize,
            },
            hll_sparse_max_bytes: self.hll_sparse_max_bytes,
            bloom: Design {
                error_rate: self.bf_error_rate,
                capacity: self.bf_initial_size,
                expansion: self.bf_expansion_factor,
                is_scaling: true,
            },
            // Refusing a small filter would only cut short a transaction that was let in.
            memory: (self.maxmemory > 0).then_some(self.maxmemory.max(1 << 20)),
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

    /// [`Config::main_port`] as other nodes are told it, and as clients are.
    pub fn announced_ports(&self) -> [u16; 2] {
        let (for_nodes, for_clients) = match self.main_port() == self.tls_port {
            true => (self.cluster_announce_tls_port, self.cluster_announce_client_tls_port),
            false => (0, self.cluster_announce_client_port),
        };
        let or = |port, other| if port == 0 { other } else { port };
        let for_nodes = or(for_nodes, or(self.cluster_announce_port, self.main_port()));
        [for_nodes, or(for_clients, for_nodes)]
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
