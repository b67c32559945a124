//! One piece of a table: an array of handles, sorted by 16 bits of hash, with gaps.
//!
//! An item's home is its tag scaled to the capacity, so any capacity works and resizing never
//! reads a key. Items are pushed to either side of their home, never across a gap, which keeps
//! probes short at over nine tenths full.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::mem::{self, ManuallyDrop};
use std::ptr::NonNull;
use std::slice;

use crate::prefetch::{CACHE_LINE, prefetch};
use crate::record::{ADDRESS_BITS, ADDRESS_MASK, address_of};
use crate::slab;

/// What a table can hold.
///
/// # Safety
/// The type is one non-zero `u64` whose low 48 bits are an address, and it ignores the others.
pub unsafe trait Item {
    fn key(&self) -> &[u8];
}

const GAP: u64 = 0;
const LINE: usize = CACHE_LINE / size_of::<u64>();

pub(super) struct Segment<T: Item> {
    words: NonNull<u64>,
    capacity: u32,
    len: u32,
    _items: PhantomData<T>,
}

#[inline]
fn tag_of(word: u64) -> u16 {
    (word >> ADDRESS_BITS) as u16
}

#[inline]
fn into_word<T: Item>(tag: u16, item: T) -> u64 {
    const { assert!(size_of::<T>() == size_of::<u64>()) };
    // SAFETY: an item is one word, which takes over its ownership.
    let word: u64 = unsafe { mem::transmute_copy(&ManuallyDrop::new(item)) };
    u64::from(tag) << ADDRESS_BITS | word & ADDRESS_MASK
}

/// Up to this many items, even a crowded array has short probes, and the slab has finer sizes.
const SHORT: usize = 120;

/// The least capacity that serves `len` items well.
#[inline]
fn room_for(len: usize) -> usize {
    len + if len < SHORT { len / 16 } else { len / 12 } + 1
}

/// Room for `len` items and one more, in steps that the allocators serve without waste.
fn capacity_for(len: usize) -> usize {
    let wanted = room_for(len) + 1;
    wanted.next_multiple_of((1 << wanted.ilog2() >> if len < SHORT { 3 } else { 2 }).max(2))
}

impl<T: Item> Segment<T> {
    pub(super) const fn new() -> Self {
        Segment { words: NonNull::dangling(), capacity: 0, len: 0, _items: PhantomData }
    }

    /// Lays out `len` items, which come in the order of their tags.
    pub(super) fn from_sorted(len: usize, items: impl Iterator<Item = (u16, T)>) -> Self {
        let mut segment = Self::new();
        if len == 0 {
            return segment;
        }
        let capacity = capacity_for(len);
        segment.words = slab::allocate(capacity * size_of::<u64>()).cast();
        // SAFETY: that many aligned words were just allocated.
        unsafe { segment.words.write_bytes(0, capacity) };
        segment.capacity = capacity as u32;
        let mut next = 0;
        for (tag, item) in items.take(len) {
            let last_possible = capacity - (len - segment.len());
            let index = segment.home(tag).max(next).min(last_possible);
            segment.words_mut()[index] = into_word(tag, item);
            segment.len += 1;
            next = index + 1;
        }
        segment
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.len as usize
    }

    pub(super) fn memory_usage(&self) -> usize {
        size_of_val(self.words())
    }

    #[inline]
    fn words(&self) -> &[u64] {
        // SAFETY: the segment owns that many initialised words.
        unsafe { slice::from_raw_parts(self.words.as_ptr(), self.capacity as usize) }
    }

    #[inline]
    fn words_mut(&mut self) -> &mut [u64] {
        // SAFETY: as in `words`, and `self` is borrowed exclusively.
        unsafe { slice::from_raw_parts_mut(self.words.as_ptr(), self.capacity as usize) }
    }

    #[inline]
    fn view(word: &u64) -> Option<&T> {
        // SAFETY: every word but a gap is an item.
        (*word != GAP).then(|| unsafe { &*std::ptr::from_ref(word).cast() })
    }

    #[inline]
    pub(super) fn item(&self, index: usize) -> &T {
        Self::view(&self.words()[index]).expect("an item was found there")
    }

    /// The caller must not replace the item, which would lose its tag.
    #[inline]
    pub(super) fn item_mut(&mut self, index: usize) -> &mut T {
        let word = &mut self.words_mut()[index];
        assert!(*word != GAP);
        // SAFETY: every word but a gap is an item.
        unsafe { &mut *std::ptr::from_mut(word).cast() }
    }

    #[inline]
    fn home(&self, tag: u16) -> usize {
        (usize::from(tag) * self.capacity as usize) >> u16::BITS
    }

    /// The index of the first item whose tag is at least `tag`, or of the gap where it would be.
    #[inline]
    fn seek(&self, tag: u16) -> usize {
        let words = self.words();
        // A gap wraps round to the largest value, so one comparison also tests for it.
        let floor = u64::from(tag) << ADDRESS_BITS;
        let mut index = self.home(tag);
        while words.get(index).is_some_and(|word| word.wrapping_sub(1) < floor) {
            index += 1;
        }
        while index > 0 && words[index - 1] > floor {
            index -= 1;
        }
        index
    }

    /// The index of the item with this tag that `wanted` accepts.
    #[inline]
    pub(super) fn find<'a>(&'a self, tag: u16, wanted: impl Fn(&'a T) -> bool) -> Option<usize> {
        let mut index = self.seek(tag);
        loop {
            let word = self.words().get(index).filter(|&&word| tag_of(word) == tag)?;
            if wanted(Self::view(word)?) {
                return Some(index);
            }
            index += 1;
        }
    }

    #[inline]
    pub(super) fn prefetch_home(&self, tag: u16) {
        let home = self.words.as_ptr().wrapping_add(self.home(tag));
        prefetch(home.wrapping_sub(2));
        prefetch(home.wrapping_add(4));
    }

    #[inline]
    pub(super) fn prefetch_item(&self, tag: u16) -> Option<&T> {
        let word = self.words().get(self.seek(tag)).filter(|&&word| tag_of(word) == tag)?;
        prefetch(address_of(*word));
        prefetch(address_of(*word).wrapping_add(56));
        Self::view(word)
    }

    /// Starts loading the next `count` or so items from `tag` on.
    pub(super) fn prefetch_items(&self, tag: u16, count: usize) {
        let words = self.words()[self.seek(tag)..].iter().filter(|&&word| word != GAP);
        words.take(count).for_each(|&word| prefetch(address_of(word)));
    }

    pub(super) fn insert(&mut self, tag: u16, item: T) {
        if self.capacity == 0 {
            *self = Self::from_sorted(1, [(tag, item)].into_iter());
            return;
        }
        if room_for(self.len()) >= self.capacity as usize {
            self.resize();
        }
        let (index, word) = (self.seek(tag), into_word(tag, item));
        self.len += 1;
        let words = self.words_mut();
        // Long runs are passed over a cache line at a time, on both sides.
        let is_full = |line: Option<&[u64]>| {
            line.is_some_and(|line| line.iter().fold(true, |full, &word| full & (word != GAP)))
        };
        let mut passed = 0;
        while index >= passed + LINE
            && is_full(words.get(index + passed..index + passed + LINE))
            && is_full(words.get(index - passed - LINE..index - passed))
        {
            passed += LINE;
        }
        for distance in passed.. {
            if words.get(index + distance) == Some(&GAP) {
                words.copy_within(index..index + distance, index + 1);
                words[index] = word;
                return;
            }
            if distance < index && words[index - distance - 1] == GAP {
                words.copy_within(index - distance..index, index - distance - 1);
                words[index - 1] = word;
                return;
            }
        }
    }

    #[inline]
    pub(super) fn replace(&mut self, index: usize, item: T) -> T {
        let tag = tag_of(self.words()[index]);
        let old = self.take(index).expect("an item was found there");
        self.words_mut()[index] = into_word(tag, item);
        old
    }

    pub(super) fn remove(&mut self, index: usize) -> T {
        let item = self.take(index).expect("an item was found there");
        self.len -= 1;
        let home_at = |segment: &Self, index: usize| {
            let word = segment.words().get(index).filter(|&&word| word != GAP);
            word.map(|&word| segment.home(tag_of(word)))
        };
        // Neighbours that the new gap would cut off from their homes move into it.
        let mut gap = index;
        while home_at(self, gap + 1).is_some_and(|home| home <= gap) {
            self.words_mut().swap(gap, gap + 1);
            gap += 1;
        }
        while gap > 0 && home_at(self, gap - 1).is_some_and(|home| home >= gap) {
            self.words_mut().swap(gap, gap - 1);
            gap -= 1;
        }
        if self.len * 3 < self.capacity {
            self.resize();
        }
        item
    }

    #[inline]
    fn take(&mut self, index: usize) -> Option<T> {
        let word = mem::replace(&mut self.words_mut()[index], GAP);
        // SAFETY: the word is an item, and the array no longer owns it.
        (word != GAP).then(|| unsafe { mem::transmute_copy(&word) })
    }

    /// Moves the array if that helps to empty a page, and lets `compact` do so with each item.
    pub(super) fn compact(&mut self, mut compact: impl FnMut(&mut T)) {
        if self.capacity > 0 {
            // SAFETY: the words were allocated with this size, and only the segment points to them.
            self.words = unsafe { slab::compact(self.words.cast(), self.memory_usage()).cast() };
        }
        self.prefetch_items(0, usize::MAX);
        for index in 0..self.capacity as usize {
            if self.words()[index] != GAP {
                compact(self.item_mut(index));
            }
        }
    }

    fn resize(&mut self) {
        let old = mem::replace(self, Self::new());
        *self = Self::from_sorted(old.len(), old.into_items());
    }

    /// The items and their tags in order, from `tag` on.
    pub(super) fn items_from(&self, tag: u16) -> impl Iterator<Item = (u16, &T)> {
        let words = self.words()[self.seek(tag)..].iter();
        words.filter_map(|word| Some((tag_of(*word), Self::view(word)?)))
    }

    pub(super) fn into_items(mut self) -> impl Iterator<Item = (u16, T)> {
        (0..self.capacity as usize)
            .filter_map(move |index| Some((tag_of(self.words()[index]), self.take(index)?)))
    }

    pub(super) fn random(&self) -> Option<&T> {
        let pick = || Self::view(&self.words()[fastrand::usize(..self.capacity as usize)]);
        (self.len > 0).then(|| std::iter::repeat_with(pick).flatten().next())?
    }
}

impl<T: Item> Drop for Segment<T> {
    fn drop(&mut self) {
        for index in 0..self.capacity as usize {
            self.take(index);
        }
        if self.capacity > 0 {
            // SAFETY: the words were allocated with this size, on this thread.
            unsafe { slab::free(self.words.cast(), self.memory_usage()) };
        }
    }
}
