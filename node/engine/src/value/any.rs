//! Derives, from the list of types, a value of any of them and the numbers that tell them apart.

/// Each line is a case of `Value` and `Type`, and the [`DataType`](super::DataType) behind it. One
/// that is large is `in Box`, since every value has the size of the largest.
macro_rules! data_types {
    (@holder $data:ty) => { $data };
    (@holder $data:ty, $wrapper:ident) => { $wrapper<$data> };
    ($($case:ident($data:ty) $(in $wrapper:ident)?,)*) => {
        /// What `TYPE` reports.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Type {
            $($case,)*
        }

        impl Type {
            pub const ALL: &[Type] = &[$(Type::$case,)*];

            pub fn name(self) -> &'static str {
                match self { $(Type::$case => <$data>::NAME,)* }
            }

            #[inline]
            pub fn histogram(self) -> Option<&'static str> {
                match self { $(Type::$case => <$data>::HISTOGRAM,)* }
            }

            pub(crate) fn event_class(self) -> EventClass {
                match self { $(Type::$case => <$data>::EVENT_CLASS,)* }
            }

            const fn packed_forms(self) -> u8 {
                match self { $(Type::$case => <$data>::UNPACKERS.len() as u8,)* }
            }

            const fn rdb_kinds(self) -> &'static [u8] {
                match self { $(Type::$case => <$data>::RDB_KINDS,)* }
            }

            fn module_ids(self) -> &'static [codec::module::TypeId] {
                match self { $(Type::$case => <$data>::MODULE_IDS,)* }
            }
        }

        /// A value of any type. Its methods are those of [`DataType`].
        pub enum Value {
            $($case(any::data_types!(@holder $data $(, $wrapper)?)),)*
        }

        impl Value {
            pub fn value_type(&self) -> Type {
                match self { $(Value::$case(_) => Type::$case,)* }
            }

            pub fn duplicate(&self) -> Value {
                match self { $(Value::$case(value) => value.duplicate().into(),)* }
            }

            /// The value as plain bytes, with their tag.
            pub(crate) fn pack(&self) -> Option<(u8, &[u8])> {
                match self { $(Value::$case(value) => value.pack_tagged(),)* }
            }

            /// `None` if no type has this tag.
            pub(crate) fn unpack(tag: u8, bytes: &[u8]) -> Option<Value> {
                match Type::of_tag(tag)? {
                    $(Type::$case => <$data>::unpack_tagged(tag, bytes).map(Value::from),)*
                }
            }

            pub(crate) fn read_rdb(
                value_type: Type,
                input: &mut Decoder<impl BufRead>,
                kind: u8,
            ) -> Result<Value, codec::Error> {
                match value_type {
                    $(Type::$case => <$data>::read_rdb(input, kind).map(Value::from),)*
                }
            }

            pub fn is_empty(&self) -> bool {
                match self { $(Value::$case(value) => <$data as DataType>::is_empty(value),)* }
            }

            pub fn element_count(&self) -> usize {
                match self { $(Value::$case(value) => <$data as DataType>::element_count(value),)* }
            }

            pub(crate) fn size(&self) -> usize {
                match self { $(Value::$case(value) => <$data as DataType>::size(value),)* }
            }

            pub fn encoding(&self) -> &'static str {
                match self { $(Value::$case(value) => <$data as DataType>::encoding(value),)* }
            }

            pub fn memory_usage(&self) -> usize {
                match self { $(Value::$case(value) => <$data as DataType>::memory_usage(value),)* }
            }

            pub(crate) fn free_step(&mut self) -> bool {
                match self { $(Value::$case(value) => <$data as DataType>::free_step(value),)* }
            }

            pub(crate) fn table(&self) -> Option<&Dict> {
                match self { $(Value::$case(value) => <$data as DataType>::table(value),)* }
            }

            #[inline]
            pub(crate) fn prefetch(&self) {
                match self { $(Value::$case(value) => <$data as DataType>::prefetch(value),)* }
            }

            #[inline]
            pub(crate) fn prefetch_member(&self, member: &[u8]) {
                match self { $(Value::$case(value) => value.prefetch_member(member),)* }
            }

            pub(crate) fn rdb_kind(&self) -> u8 {
                match self { $(Value::$case(value) => <$data as DataType>::rdb_kind(value),)* }
            }

            pub(crate) fn write_rdb(&self, out: &mut Vec<u8>, compress: bool) {
                match self { $(Value::$case(value) => <$data as DataType>::write_rdb(value, out, compress),)* }
            }

            pub(crate) fn freeze_for_snapshot(
                &mut self,
                out: &mut Vec<u8>,
                compress: bool,
            ) -> Option<Pieces> {
                match self {
                    $(Value::$case(value) => <$data as DataType>::freeze_for_snapshot(value, out, compress),)*
                }
            }

            pub(crate) fn freeze_for_move(&mut self, key: &[u8]) -> Option<Pieces> {
                match self { $(Value::$case(value) => <$data as DataType>::freeze_for_move(value, key),)* }
            }

            pub(crate) fn next_part_deadline(&self) -> Option<i64> {
                match self { $(Value::$case(value) => <$data as DataType>::next_part_deadline(value),)* }
            }

            pub(crate) fn has_only_expired_parts(&self, now: i64) -> bool {
                match self { $(Value::$case(value) => <$data as DataType>::has_only_expired_parts(value, now),)* }
            }

            pub(crate) fn expire_parts(&mut self, now: i64, limit: usize) -> Option<ExpiredParts> {
                match self { $(Value::$case(value) => <$data as DataType>::expire_parts(value, now, limit),)* }
            }
        }

        $(
            impl From<$data> for Value {
                fn from(value: $data) -> Value {
                    Value::$case(value.into())
                }
            }

            impl Variant for $data {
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

pub(super) use data_types;
