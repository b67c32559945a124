//! A key and its value in one allocation, behind a handle of one word.
#![allow(unsafe_code)]

use std::fmt;
use std::marker::PhantomData;
use std::num::NonZeroU64;
use std::ptr::{self, NonNull};
use std::slice;

use crate::table::Item;
use crate::{prefetch, slab};

/// An address takes the low bits of a handle; a table keeps hash bits in the rest.
pub(crate) const ADDRESS_BITS: u32 = 48;
pub(crate) const ADDRESS_MASK: u64 = (1 << ADDRESS_BITS) - 1;

/// In place of the key's length: both lengths follow, in four bytes each.
const LONG: u8 = u8::MAX;

/// Owns `[HEAD bytes][key length][value length][key][value]`.
#[repr(transparent)]
pub(crate) struct Block<const HEAD: usize> {
    word: NonZeroU64,
    /// The slab belongs to a thread.
    _local: PhantomData<*mut u8>,
}

/// Where the key starts, and the lengths of key and value.
struct Shape {
    start: usize,
    key: usize,
    value: usize,
}

impl Shape {
    #[inline]
    fn size(&self) -> usize {
        self.start + self.key + self.value
    }
}

impl<const HEAD: usize> Block<HEAD> {
    /// The value is the concatenation of `value` and `suffix`. The head starts zeroed.
    #[inline]
    pub(crate) fn new(key: &[u8], value: &[u8], suffix: &[u8]) -> Self {
        let value_len = value.len() + suffix.len();
        let short = key.len().max(value_len) < usize::from(LONG);
        let shape =
            Shape { start: HEAD + if short { 2 } else { 9 }, key: key.len(), value: value_len };
        let start = slab::allocate(shape.size()).as_ptr();
        let mut end = start;
        // SAFETY: the parts written below add up to the size that was allocated.
        let mut write = |bytes: &[u8]| unsafe {
            ptr::copy_nonoverlapping(bytes.as_ptr(), end, bytes.len());
            end = end.add(bytes.len());
        };
        write(&[0; HEAD]);
        if short {
            write(&[shape.key as u8, shape.value as u8]);
        } else {
            write(&[LONG]);
            for len in [shape.key, shape.value] {
                write(&u32::try_from(len).expect("arguments are under 4 GB").to_ne_bytes());
            }
        }
        write(key);
        write(value);
        if !suffix.is_empty() {
            write(suffix);
        }
        Block { word: word_of(start), _local: PhantomData }
    }

    /// The start of the allocation. The head is never lent out, so it may change behind `&self`.
    #[inline]
    pub(crate) fn head(&self) -> *mut u8 {
        address_of(self.word.get())
    }

    #[inline]
    fn shape(&self) -> Shape {
        // SAFETY: the block is live while `self` is.
        unsafe { shape_at::<HEAD>(self.head()) }
    }

    #[inline]
    pub(crate) fn parts(&self) -> (&[u8], &[u8]) {
        // SAFETY: the block is live, and its key and value unchanged, while `self` is borrowed.
        unsafe { parts_at::<HEAD>(self.head()) }
    }

    #[inline]
    pub(crate) fn value_mut(&mut self) -> &mut [u8] {
        let shape = self.shape();
        // SAFETY: the value lies there, and `self` is borrowed exclusively.
        unsafe { slice::from_raw_parts_mut(self.head().add(shape.start + shape.key), shape.value) }
    }

    /// May move the block, so nothing else must know its address.
    #[inline]
    pub(crate) fn compact(&mut self) {
        // SAFETY: as in `drop`; the old address is replaced at once.
        let moved =
            unsafe { slab::compact(NonNull::new_unchecked(self.head()), self.shape().size()) };
        self.word = self.word.get() & !ADDRESS_MASK | word_of(moved.as_ptr());
    }

    pub(crate) fn footprint(&self) -> usize {
        slab::footprint(self.shape().size())
    }
}

impl<const HEAD: usize> Drop for Block<HEAD> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the block was allocated with this size, on this thread since `self` is not Send.
        unsafe { slab::free(NonNull::new_unchecked(self.head()), self.shape().size()) }
    }
}

#[inline]
fn word_of(block: *mut u8) -> NonZeroU64 {
    let address = block.expose_provenance() as u64;
    assert!(address <= ADDRESS_MASK, "the system gave an address above 48 bits");
    NonZeroU64::new(address).expect("not null")
}

#[inline]
pub(crate) fn address_of(word: u64) -> *mut u8 {
    ptr::with_exposed_provenance_mut((word & ADDRESS_MASK) as usize)
}

/// # Safety
/// `head` is the start of a live block.
#[inline]
unsafe fn shape_at<const HEAD: usize>(head: *const u8) -> Shape {
    // SAFETY: `Block::new` wrote the lengths there.
    unsafe {
        let [key, value] = head.add(HEAD).cast::<[u8; 2]>().read();
        if key != LONG {
            return Shape { start: HEAD + 2, key: key.into(), value: value.into() };
        }
        let [key, value] = head.add(HEAD + 1).cast::<[u32; 2]>().read_unaligned();
        Shape { start: HEAD + 9, key: key as usize, value: value as usize }
    }
}

/// # Safety
/// `head` is the start of a block that stays live and unchanged for `'a`.
#[inline]
unsafe fn parts_at<'a, const HEAD: usize>(head: *const u8) -> (&'a [u8], &'a [u8]) {
    // SAFETY: the key and the value follow the lengths.
    unsafe {
        let shape = shape_at::<HEAD>(head);
        let key = head.add(shape.start);
        (
            slice::from_raw_parts(key, shape.key),
            slice::from_raw_parts(key.add(shape.key), shape.value),
        )
    }
}

/// A member of a large collection: a key and a value that may be empty.
#[repr(transparent)]
pub struct Record(Block<0>);

impl Record {
    #[inline]
    pub fn new(key: &[u8], value: &[u8]) -> Record {
        Record(Block::new(key, value, &[]))
    }

    /// A record whose value is `first` followed by `second`.
    #[inline]
    pub fn joined(key: &[u8], first: &[u8], second: &[u8]) -> Record {
        Record(Block::new(key, first, second))
    }

    #[inline]
    pub fn key(&self) -> &[u8] {
        self.0.parts().0
    }

    #[inline]
    pub fn value(&self) -> &[u8] {
        self.0.parts().1
    }

    #[inline]
    pub fn value_mut(&mut self) -> &mut [u8] {
        self.0.value_mut()
    }

    /// A second, non-owning handle. It stays valid when the record moves within or between tables.
    #[inline]
    pub(crate) fn share(&self) -> RecordRef {
        let [address @ .., _, _] = self.0.word.get().to_le_bytes();
        RecordRef { address, _local: PhantomData }
    }

    pub fn memory_usage(&self) -> usize {
        self.0.footprint()
    }
}

impl Clone for Record {
    fn clone(&self) -> Record {
        Record::new(self.key(), self.value())
    }
}

impl fmt::Debug for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} => {}", self.key().escape_ascii(), self.value().escape_ascii())
    }
}

// SAFETY: a record is a transparent `Block`, which ignores the high bits of its word.
unsafe impl Item for Record {
    #[inline]
    fn key(&self) -> &[u8] {
        Record::key(self)
    }
}

/// The address of a [`Record`], in six bytes. The default refers to nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct RecordRef {
    address: [u8; 6],
    _local: PhantomData<*const u8>,
}

impl RecordRef {
    #[inline]
    fn head(self) -> *const u8 {
        let [a, b, c, d, e, f] = self.address;
        address_of(u64::from_le_bytes([a, b, c, d, e, f, 0, 0]))
    }

    /// # Safety
    /// The record outlives `'a`.
    #[inline]
    pub unsafe fn key<'a>(self) -> &'a [u8] {
        // SAFETY: the caller keeps the record alive, and keys never change.
        unsafe { parts_at::<0>(self.head()).0 }
    }

    #[inline]
    pub fn prefetch(self) {
        prefetch(self.head());
    }
}
