//! A per-thread allocator for small records.
//!
//! General allocators round up to 16 bytes, which costs a typical key a fifth of its size. Here
//! sizes step by two bytes up to 64 and by a sixteenth after that, and a page holds one size.
//! Memory must be freed on the thread that allocated it.
//!
//! With the feature `bypass-slab` every block comes from the global allocator, where a memory
//! checker can watch it.
#![allow(unsafe_code)]

mod chunks;
mod pages;

use std::alloc::{self, Layout};
use std::cell::UnsafeCell;
use std::ptr::NonNull;

use pages::{List, PAGE, Page, Pool};

/// Larger blocks come from the global allocator.
const LARGEST: usize = 4096;
const CLASSES: usize = 129;
/// Blocks above this size are often tables, which soon outgrow them. They have chunks of their own,
/// so that the pages which they leave do not break up the huge pages of entries.
const LARGEST_SETTLED: usize = 256;
/// A page that is filled less than this is worth emptying.
const SPARSE: usize = PAGE / 8 * 7;

struct Heap {
    /// For each size class, the pages that have room.
    open: [List; CLASSES],
    pools: [Pool; 2],
    used: usize,
}

thread_local! {
    static HEAP: UnsafeCell<Heap> = const {
        UnsafeCell::new(Heap { open: [List::EMPTY; CLASSES], pools: [Pool::EMPTY; 2], used: 0 })
    };
}

#[inline]
fn with_heap<R>(action: impl FnOnce(&mut Heap) -> R) -> R {
    // SAFETY: the heap is this thread's, and no action here calls `with_heap` again.
    HEAP.with(|heap| action(unsafe { &mut *heap.get() }))
}

impl Heap {
    fn pool(&mut self, block_size: usize) -> &mut Pool {
        &mut self.pools[usize::from(block_size > LARGEST_SETTLED)]
    }
}

#[inline]
fn is_large(size: usize) -> bool {
    size > LARGEST || cfg!(feature = "bypass-slab")
}

/// The class that serves `size` bytes, and the size of its blocks.
#[inline]
fn class_of(size: usize) -> (usize, usize) {
    let last = size.max(size_of::<usize>()) - 1;
    let shift = (last | 32).ilog2() as usize - 4;
    let steps = (last >> shift) + 1;
    (steps + 16 * (shift - 1), steps << shift)
}

/// The bytes that an allocation of `size` takes. The global allocator has four sizes per doubling.
#[inline]
pub(crate) fn footprint(size: usize) -> usize {
    match size {
        ..=LARGEST => class_of(size).1,
        _ => size.next_multiple_of(size.next_power_of_two() / 8),
    }
}

/// The bytes in this thread's live small records, which the global allocator does not see.
#[inline]
pub fn used_bytes() -> usize {
    with_heap(|heap| heap.used)
}

/// The free bytes in pages that cannot go back to the system, since they hold a live record.
pub fn stranded_bytes() -> usize {
    with_heap(|heap| heap.pools.iter().map(|pool| pool.lent * PAGE).sum::<usize>() - heap.used)
}

/// Returns a few empty pages to the system. True if there are more to return.
pub fn trim() -> bool {
    with_heap(|heap| heap.pools.iter_mut().any(Pool::trim))
}

/// Lets [`trim`] also return the pages kept for reuse, if none was needed since the last call.
pub fn age() {
    with_heap(|heap| heap.pools.iter_mut().for_each(Pool::age));
}

/// Allocates `size` bytes, aligned to 8 if `size` is a multiple of 8 and otherwise to 2.
#[inline]
pub(crate) fn allocate(size: usize) -> NonNull<u8> {
    if is_large(size) {
        // SAFETY: the size is not zero.
        let block = unsafe { alloc::alloc(large_layout(size)) };
        return NonNull::new(block)
            .unwrap_or_else(|| alloc::handle_alloc_error(large_layout(size)));
    }
    let (class, size) = class_of(size);
    // SAFETY: an open page is mapped, serves this class, and has a freed or an untouched block.
    with_heap(|heap| unsafe {
        if heap.open[class].first().is_null() {
            let page = heap.pool(size).lend();
            heap.open[class].push(page);
        }
        let page = heap.open[class].first();
        let mut block = (*page).freed;
        if block.is_null() {
            block = Page::memory(page).add((*page).untouched.into());
            (*page).untouched += size as u16;
        } else {
            (*page).freed = block.cast::<*mut u8>().read_unaligned();
        }
        (*page).live += 1;
        if (*page).is_full(size) {
            heap.open[class].remove(page);
        }
        heap.used += size;
        NonNull::new_unchecked(block)
    })
}

/// # Safety
/// `block` came from [`allocate`] with this `size` on this thread, and is not used again.
#[inline]
pub(crate) unsafe fn free(block: NonNull<u8>, size: usize) {
    let block = block.as_ptr();
    if is_large(size) {
        // SAFETY: by the caller's promise, the global allocator gave it with this layout.
        return unsafe { alloc::dealloc(block, large_layout(size)) };
    }
    let ((class, size), page) = (class_of(size), Page::of(block));
    // SAFETY: a small block lies in a page, which is in its class's list exactly when not full.
    with_heap(|heap| unsafe {
        if (*page).is_full(size) {
            heap.open[class].push(page);
        }
        block.cast::<*mut u8>().write_unaligned((*page).freed);
        (*page).freed = block;
        (*page).live -= 1;
        heap.used -= size;
        if (*page).live == 0 {
            heap.open[class].remove(page);
            heap.pool(size).take_back(page);
        }
    })
}

/// Moves a block off a sparse page, and returns where it is now. The first open page of its class
/// is filled before any other, so doing this to every block leaves pages either dense or empty.
///
/// # Safety
/// As for [`free`], and its first `size` bytes are initialised.
#[inline]
pub(crate) unsafe fn compact(block: NonNull<u8>, size: usize) -> NonNull<u8> {
    if is_large(size) {
        return block;
    }
    let ((class, block_size), page) = (class_of(size), Page::of(block.as_ptr()));
    // SAFETY: a small block lies in a page, and the new block is another of the same size.
    unsafe {
        if usize::from((*page).live) * block_size >= SPARSE
            || with_heap(|heap| heap.open[class].first() == page)
        {
            return block;
        }
        let moved = allocate(size);
        moved.copy_from_nonoverlapping(block, size);
        free(block, size);
        moved
    }
}

fn large_layout(size: usize) -> Layout {
    Layout::from_size_align(size.max(1), 8).expect("a record is smaller than the address space")
}

#[cfg(all(test, not(feature = "bypass-slab")))]
mod tests {
    use super::*;
    use crate::{Entry, Record};

    #[test]
    fn classes_are_tight_and_distinct() {
        let mut sizes = [0; CLASSES];
        for size in 0..=LARGEST {
            let (class, block) = class_of(size);
            assert!(block >= size && block - size <= (size / 16).max(1) || block == 8);
            assert!(!size.is_multiple_of(8) || block.is_multiple_of(8));
            assert!(sizes[class] == 0 || sizes[class] == block);
            sizes[class] = block;
        }
    }

    #[test]
    fn blocks_never_overlap_and_all_come_back() {
        let mut rng = fastrand::Rng::with_seed(4);
        let mut live = Vec::new();
        for round in 0..120_000 {
            if rng.usize(..10) < [8, 2][round / 30_000 % 2] || live.is_empty() {
                let fill = vec![rng.u8(..); rng.usize(..[1100, 4200][usize::from(round % 8 == 0)])];
                live.push((Record::new(b"", &fill), fill));
            } else {
                let (record, fill) = live.swap_remove(rng.usize(..live.len()));
                assert_eq!(record.value(), fill);
                trim();
            }
        }
        drop(live);
        assert_eq!((used_bytes(), stranded_bytes()), (0, 0));
    }

    #[test]
    fn compacting_every_entry_frees_the_pages_that_deletions_left_sparse() {
        let entry = |n: u32| Entry::<()>::inline(&n.to_be_bytes(), 0, &[7; 90], None);
        let mut entries: Vec<_> = (0..100_000).map(entry).collect();
        entries.retain(|entry| entry.key()[3].is_multiple_of(4));
        fastrand::Rng::with_seed(1).shuffle(&mut entries);
        let keys: Vec<_> = entries.iter().map(|entry| entry.key().to_vec()).collect();
        assert!(stranded_bytes() > 2 * used_bytes());
        entries.iter_mut().for_each(Entry::compact);
        assert!(stranded_bytes() < used_bytes() / 20);
        assert!(entries.iter().map(Entry::key).eq(&keys));
    }
}
