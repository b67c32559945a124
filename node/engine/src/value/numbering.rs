//! The tags of packed values and the owners of RDB kinds, worked out and checked by the compiler.

use super::Type;
use crate::codec::module::TypeId;

/// How many tags the packed forms of all types take. They start at 0.
pub const PACKED_TAGS: u8 = first_tag_at(Type::ALL.len());

const fn first_tag_at(position: usize) -> u8 {
    let Some(before) = position.checked_sub(1) else { return 0 };
    first_tag_at(before) + Type::ALL[before].packed_forms()
}

const TYPE_OF_TAG: [Type; PACKED_TAGS as usize] = {
    let (mut types, mut tag, mut position) = ([Type::ALL[0]; PACKED_TAGS as usize], 0, 0);
    while tag < PACKED_TAGS {
        while first_tag_at(position + 1) <= tag {
            position += 1;
        }
        types[tag as usize] = Type::ALL[position];
        tag += 1;
    }
    types
};

static TYPE_OF_RDB_KIND: [Option<Type>; 256] = {
    let (mut types, mut rest) = ([None; 256], Type::ALL);
    while let [value_type, later @ ..] = rest {
        let mut kinds = value_type.rdb_kinds();
        while let [kind, others @ ..] = kinds {
            assert!(types[*kind as usize].is_none(), "two types read the same RDB kind");
            types[*kind as usize] = Some(*value_type);
            kinds = others;
        }
        rest = later;
    }
    types
};

impl Type {
    /// The tag of its first packed form. Those of its others follow.
    pub(crate) const fn first_tag(self) -> u8 {
        first_tag_at(self as usize)
    }

    #[inline]
    pub(crate) fn of_tag(tag: u8) -> Option<Type> {
        TYPE_OF_TAG.get(usize::from(tag)).copied()
    }

    #[inline]
    pub(crate) fn of_rdb_kind(kind: u8) -> Option<Type> {
        TYPE_OF_RDB_KIND[usize::from(kind)]
    }

    pub(crate) fn of_module_id(id: TypeId) -> Option<Type> {
        Type::ALL.iter().copied().find(|value_type| value_type.module_ids().contains(&id))
    }
}
