//! The one table of commands. It drives dispatch, slot checks, `COMMAND` and the documentation.

mod flags;
mod id;
mod keys;
mod lookup;
pub mod module;
mod novelty;
pub mod reply;
mod syntax;
mod table;
#[cfg(test)]
mod tests;

pub use flags::{Categories, Flags, KeyFlags, tip};
pub use id::CommandId;
pub use keys::{KeySearch, KeySpec, KeyStart};
pub use lookup::{ResolveError, lookup, resolve};

/// Everything that is known about a command or subcommand without running it.
#[derive(Clone, Copy, Debug)]
pub struct Spec {
    pub id: CommandId,
    /// In lower case; a subcommand reads `config|get`.
    pub name: &'static str,
    /// The number of words, the name included. `-n` means at least `n`.
    pub arity: i16,
    pub flags: Flags,
    /// The position of the first key that has a fixed one, or 0.
    pub first_key: u8,
    /// The position of the last such key; negative when counted from the end.
    pub last_key: i8,
    pub key_step: u8,
    pub key_specs: &'static [KeySpec],
    pub categories: Categories,
    pub tips: &'static [&'static str],
    pub group: Group,
    /// The Redis version that introduced it.
    pub since: &'static str,
    /// Its arguments: `[optional]`, `<grouped>`, `one | other` and `repeated...`.
    pub syntax: &'static str,
    pub summary: &'static str,
    subcommand_count: u8,
}

/// The family under which a command is documented.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Group {
    Array,
    Bitmap,
    Bloom,
    Cluster,
    Connection,
    Generic,
    Geo,
    Hash,
    Hyperloglog,
    Json,
    List,
    Pubsub,
    Scripting,
    Server,
    Set,
    SortedSet,
    Stream,
    String,
    Transactions,
}

impl Group {
    pub fn name(self) -> &'static str {
        match self {
            Self::Array => "array",
            Self::Bitmap => "bitmap",
            Self::Bloom => "bf",
            Self::Cluster => "cluster",
            Self::Connection => "connection",
            Self::Generic => "generic",
            Self::Geo => "geo",
            Self::Hash => "hash",
            Self::Hyperloglog => "hyperloglog",
            Self::Json => "json",
            Self::List => "list",
            Self::Pubsub => "pubsub",
            Self::Scripting => "scripting",
            Self::Server => "server",
            Self::Set => "set",
            Self::SortedSet => "sorted-set",
            Self::Stream => "stream",
            Self::String => "string",
            Self::Transactions => "transactions",
        }
    }
}

/// Every command and subcommand, in the order of their ids.
pub fn all() -> &'static [Spec] {
    &table::SPECS
}

impl Spec {
    /// Whether a request of `words` words, the name included, satisfies the arity.
    #[inline]
    pub fn accepts(&self, words: usize) -> bool {
        let least = usize::from(self.arity.unsigned_abs());
        words == least || (self.arity < 0 && words > least)
    }

    /// Whether it is `EVAL`, `FCALL` or a variant of those.
    #[inline]
    pub fn runs_script(&self) -> bool {
        self.group == Group::Scripting && self.has_keys()
    }

    /// The subcommands of a container such as `CONFIG`; empty for any other command.
    pub fn subcommands(&self) -> &'static [Spec] {
        &all()[self.id as usize + 1..][..usize::from(self.subcommand_count)]
    }

    /// The command that this is a subcommand of.
    pub fn container(&self) -> Option<&'static Spec> {
        lookup(self.name.split_once('|')?.0.as_bytes())
    }

    /// The name without its container's: `get` for `config|get`.
    pub fn short_name(&self) -> &'static str {
        self.name.split_once('|').map_or(self.name, |(_, short)| short)
    }
}
