//! The types that a key can hold. Each is one folder that implements [`DataType`], and hides its
//! encodings from the keyspace and from the command handlers.

mod any;
pub mod array;
pub mod bloom;
mod data_type;
mod decoder;
pub mod hash;
pub mod json;
pub mod list;
mod numbering;
mod pieces;
mod rebuild;
pub mod sample;
pub mod set;
pub mod sorted_set;
pub mod stream;
mod string;
#[cfg(test)]
mod tests;

use std::io::BufRead;

use slotwise_collections::Dict;

pub use array::Array;
pub use bloom::Bloom;
pub use data_type::{DataType, ExpiredParts, Unpacker};
pub use decoder::Decoder;
pub use hash::Hash;
pub use json::Json;
pub use list::List;
pub(crate) use numbering::PACKED_TAGS;
pub use pieces::Pieces;
pub(crate) use rebuild::write_restore;
pub use set::Set;
pub use sorted_set::SortedSet;
pub use stream::Stream;
pub use string::{RawString, Str};

use crate::codec;
use crate::codec::format::Version;
use crate::event_class::EventClass;

/// The reference counts in front of what an `Rc` holds.
const RC_OVERHEAD: usize = 2 * size_of::<usize>();

any::data_types! {
    String(RawString),
    List(List),
    Set(Set),
    SortedSet(SortedSet),
    Hash(Hash),
    Json(Json),
    Stream(Stream) in Box,
    Array(Array) in Box,
    Bloom(Bloom),
}

/// A [`DataType`] that is one of the cases of [`Value`].
pub trait Variant: DataType + Into<Value> {
    const TYPE: Type;
    const FIRST_TAG: u8 = Self::TYPE.first_tag();

    fn of(value: &Value) -> Option<&Self>;
    fn of_mut(value: &mut Value) -> Option<&mut Self>;

    /// [`DataType::pack`], with a tag that no other type has.
    #[inline]
    fn pack_tagged(&self) -> Option<(u8, &[u8])> {
        let (form, bytes) = self.pack()?;
        assert!(usize::from(form) < Self::UNPACKERS.len(), "a packed form has no unpacker");
        Some((Self::FIRST_TAG + form, bytes))
    }

    /// `None` if the tag is another type's.
    #[inline]
    fn unpack_tagged(tag: u8, bytes: &[u8]) -> Option<Self> {
        let unpack = Self::UNPACKERS.get(usize::from(tag.wrapping_sub(Self::FIRST_TAG)))?;
        Some(unpack(bytes))
    }
}

impl Value {
    /// The lowest RDB version that can hold it.
    pub(crate) fn rdb_version(&self) -> Version {
        Version::of_kind(self.rdb_kind())
    }
}

/// The payload that `DUMP` gives.
pub fn dump(value: &Value, compress: bool) -> Vec<u8> {
    let mut payload = vec![value.rdb_kind()];
    value.write_rdb(&mut payload, compress);
    codec::seal(&mut payload, value.rdb_version());
    payload
}
