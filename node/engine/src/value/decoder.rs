//! What the types share when they read their RDB forms.

use std::io::BufRead;

use foldhash::{HashSet, HashSetExt};
use slotwise_collections::Listpack;
use smallvec::SmallVec;

use crate::Limits;
use crate::codec::format::{Dialect, kind};
use crate::codec::module::TypeId;
use crate::codec::{Error, Source, legacy};

/// So few elements are compared faster than they are hashed.
const FEW: usize = 8;
pub const REPEATED: &str = "a member or field comes twice";
pub const UNPAIRED: &str = "a member or field lacks its value";

/// The input of a value, and the limits that choose its encoding in memory.
pub struct Decoder<'a, R> {
    pub source: &'a mut Source<R>,
    pub dialect: Dialect,
    pub limits: &'a Limits,
    /// The id that a module's value began with.
    pub module_id: TypeId,
}

impl<R: BufRead> Decoder<'_, R> {
    pub fn check(&self, holds: bool, reason: &'static str) -> Result<(), Error> {
        if holds { Ok(()) } else { Err(self.source.corrupt(reason)) }
    }

    /// Reads the listpack, ziplist or zipmap that this kind holds.
    pub fn packed(&mut self, kind: u8) -> Result<Listpack, Error> {
        let listpack = match kind {
            kind::HASH_ZIPMAP => legacy::zipmap(&self.source.string()?),
            kind::LIST_ZIPLIST | kind::LIST_ZIPLISTS | kind::ZSET_ZIPLIST | kind::HASH_ZIPLIST => {
                legacy::ziplist(&self.source.string()?)
            }
            _ => return self.source.listpack(),
        };
        listpack.ok_or(self.source.corrupt("a ziplist or zipmap is malformed"))
    }
}

/// Whether the first elements of all groups of `stride` differ.
pub fn are_distinct(listpack: &Listpack, stride: usize) -> bool {
    if listpack.len() <= FEW * stride {
        let names: SmallVec<[_; FEW]> = listpack.iter().step_by(stride).collect();
        return (1..names.len()).all(|index| !names[..index].contains(&names[index]));
    }
    let mut seen = HashSet::with_capacity(listpack.len() / stride);
    listpack.iter().step_by(stride).all(|element| seen.insert(element))
}
