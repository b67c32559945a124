//! The types that a key can hold. Each hides its encodings from the command handlers.

pub mod hash;
pub mod list;
pub mod sample;
pub mod set;
pub mod sorted_set;
pub mod stream;
mod string;
#[cfg(test)]
mod tests;

pub use hash::Hash;
pub use list::List;
pub use set::Set;
pub use sorted_set::SortedSet;
pub use stream::Stream;
pub use string::{RawString, Str};

use crate::db::EventClass;

/// What the keyspace needs from a type of value.
pub trait Kind: Default {
    /// Whether a key with this value ceases to exist.
    fn is_empty(&self) -> bool;

    /// The name that `OBJECT ENCODING` gives.
    fn encoding(&self) -> &'static str;

    /// The bytes that the value holds beyond its own size.
    fn memory_usage(&self) -> usize;

    fn duplicate(&self) -> Self;

    /// Frees a bounded piece of a value that is no longer wanted. True once the rest is cheap.
    fn shed(&mut self) -> bool {
        true
    }

    /// The value as plain bytes, with a variant of 0 or 1, if it has such a form. When they are
    /// few they are stored in the key's own allocation, and unpacked for each command.
    fn pack(&self) -> Option<(u8, &[u8])> {
        None
    }

    /// The reverse of [`Kind::pack`].
    fn unpack(_variant: u8, _bytes: &[u8]) -> Self {
        unreachable!("this type is never packed")
    }

    /// Whether a change with this notification leaves the value's own contents as they were.
    fn is_bookkeeping(_event: &str) -> bool {
        false
    }

    /// The earliest deadline of a part, such as a hash field. Such a value is never packed.
    fn due(&self) -> Option<i64> {
        None
    }

    /// Removes up to `limit` parts whose deadline is before `now`, and returns their names.
    fn expire_parts(&mut self, _now: i64, _limit: usize) -> Vec<Vec<u8>> {
        Vec::new()
    }
}

/// A [`Kind`] that is one of the cases of [`Value`].
pub trait Variant: Kind + Into<Value> + 'static {
    const TYPE: Type;
    fn of(value: &Value) -> Option<&Self>;
    fn of_mut(value: &mut Value) -> Option<&mut Self>;
}

/// What `TYPE` reports.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    String,
    List,
    Set,
    SortedSet,
    Hash,
    Stream,
}

impl Type {
    pub const ALL: [Type; 6] =
        [Type::String, Type::List, Type::Set, Type::SortedSet, Type::Hash, Type::Stream];

    pub fn name(self) -> &'static str {
        ["string", "list", "set", "zset", "hash", "stream"][self as usize]
    }

    pub(crate) fn event_class(self) -> EventClass {
        use EventClass as Class;
        [Class::STRING, Class::LIST, Class::SET, Class::ZSET, Class::HASH, Class::STREAM]
            [self as usize]
    }
}

macro_rules! values {
    ($($case:ident($kind:ty),)*) => {
        /// A value of any type.
        pub enum Value {
            $($case($kind),)*
        }

        impl Value {
            pub fn value_type(&self) -> Type {
                match self { $(Value::$case(_) => Type::$case,)* }
            }

            pub(crate) fn unpack(value_type: Type, variant: u8, bytes: &[u8]) -> Value {
                $(if value_type == Type::$case {
                    return Value::$case(Kind::unpack(variant, bytes));
                })*
                unreachable!("every type has a case")
            }

            pub fn duplicate(&self) -> Value {
                match self { $(Value::$case(value) => Value::$case(value.duplicate()),)* }
            }

            pub fn is_empty(&self) -> bool {
                match self { $(Value::$case(value) => Kind::is_empty(value),)* }
            }

            pub fn encoding(&self) -> &'static str {
                match self { $(Value::$case(value) => Kind::encoding(value),)* }
            }

            pub fn memory_usage(&self) -> usize {
                match self { $(Value::$case(value) => Kind::memory_usage(value),)* }
            }

            pub(crate) fn shed(&mut self) -> bool {
                match self { $(Value::$case(value) => Kind::shed(value),)* }
            }

            pub(crate) fn pack(&self) -> Option<(u8, &[u8])> {
                match self { $(Value::$case(value) => Kind::pack(value),)* }
            }

            pub(crate) fn due(&self) -> Option<i64> {
                match self { $(Value::$case(value) => Kind::due(value),)* }
            }

            pub(crate) fn expire_parts(&mut self, now: i64, limit: usize) -> Vec<Vec<u8>> {
                match self { $(Value::$case(value) => Kind::expire_parts(value, now, limit),)* }
            }
        }

        $(
            impl From<$kind> for Value {
                fn from(value: $kind) -> Value {
                    Value::$case(value)
                }
            }

            impl Variant for $kind {
                const TYPE: Type = Type::$case;

                #[inline]
                fn of(value: &Value) -> Option<&Self> {
                    if let Value::$case(value) = value { Some(value) } else { None }
                }

                #[inline]
                fn of_mut(value: &mut Value) -> Option<&mut Self> {
                    if let Value::$case(value) = value { Some(value) } else { None }
                }
            }
        )*
    };
}

values! {
    String(RawString),
    List(List),
    Set(Set),
    SortedSet(SortedSet),
    Hash(Hash),
    Stream(Stream),
}

impl Value {
    /// The table of a large hash, set or sorted set.
    pub(crate) fn members(&self) -> Option<&slotwise_collections::Dict> {
        match self {
            Value::Set(Set::Table(table)) => Some(table),
            Value::SortedSet(SortedSet::Ranked(set)) => Some(set.table()),
            Value::Hash(Hash::Table(table)) => Some(&table.records),
            _ => None,
        }
    }
}
