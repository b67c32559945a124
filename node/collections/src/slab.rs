//! A per-thread allocator for small records.
//!
//! General allocators round up to 16 bytes, which costs a typical key a fifth of its size. Here
//! sizes step by two bytes up to 64 and by a sixteenth after that. Pages hold one size each and
//! come from 2 MB chunks, which the kernel may back with huge pages: look-ups are dominated by
//! cache and TLB misses. Memory must be freed on the thread that allocated it.
#![allow(unsafe_code)]

use std::alloc::{self, Layout};
use std::cell::UnsafeCell;
use std::ptr::{NonNull, null_mut};

const CHUNK: usize = 2 << 20;
const PAGE: usize = 32 << 10;
const PAGES: usize = CHUNK / PAGE;
/// Larger blocks come from the global allocator.
const LARGEST: usize = 1024;
const CLASSES: usize = 97;
/// So that a nearly empty process stays small, its first chunks do without huge pages.
const PLAIN_CHUNKS: usize = 2;
/// Empty pages kept for reuse rather than returned to the system.
const SPARE_PAGES: usize = 16;

/// Describes one page. A chunk starts with the descriptors of all its pages.
#[repr(C)]
struct Page {
    /// Freed blocks, each holding the address of the next.
    freed: *mut u8,
    previous: *mut Page,
    next: *mut Page,
    live: u16,
    /// Where the part that was never handed out starts.
    untouched: u16,
}

struct Heap {
    /// For each size class, the pages that have room.
    open: [*mut Page; CLASSES],
    /// Empty pages that still occupy memory.
    spare: *mut Page,
    spare_count: usize,
    /// Empty pages that the system has not backed, or no longer backs.
    unbacked: *mut Page,
    chunks: usize,
    used: usize,
}

thread_local! {
    static HEAP: UnsafeCell<Heap> = const {
        UnsafeCell::new(Heap {
            open: [null_mut(); CLASSES],
            spare: null_mut(),
            spare_count: 0,
            unbacked: null_mut(),
            chunks: 0,
            used: 0,
        })
    };
}

#[inline]
fn with_heap<R>(action: impl FnOnce(&mut Heap) -> R) -> R {
    // SAFETY: the heap is this thread's, and no action here calls `with_heap` again.
    HEAP.with(|heap| action(unsafe { &mut *heap.get() }))
}

/// The class that serves `size` bytes, and the size of its blocks.
#[inline]
fn class_of(size: usize) -> (usize, usize) {
    let last = size.max(size_of::<usize>()) - 1;
    let shift = (last | 32).ilog2() as usize - 4;
    let steps = (last >> shift) + 1;
    (steps + 16 * (shift - 1), steps << shift)
}

/// The bytes that an allocation of `size` takes, as far as this module knows.
pub(crate) fn footprint(size: usize) -> usize {
    if size > LARGEST { size } else { class_of(size).1 }
}

/// The bytes in this thread's live small records, which the global allocator does not see.
#[inline]
pub fn used_bytes() -> usize {
    with_heap(|heap| heap.used)
}

/// Returns a few empty pages to the system. True if there are more to return.
pub fn trim() -> bool {
    with_heap(|heap| {
        for _ in 0..heap.spare_count.saturating_sub(SPARE_PAGES).min(16) {
            // SAFETY: `spare_count` says that the list has a page, and spare pages are empty.
            unsafe {
                let page = pop(&mut heap.spare);
                release(page);
                push(&mut heap.unbacked, page);
            }
            heap.spare_count -= 1;
        }
        heap.spare_count > SPARE_PAGES
    })
}

/// Allocates `size` bytes, aligned to 8 if `size` is a multiple of 8 and otherwise to 2.
#[inline]
pub(crate) fn allocate(size: usize) -> NonNull<u8> {
    if size > LARGEST {
        // SAFETY: the size is not zero.
        let block = unsafe { alloc::alloc(large_layout(size)) };
        return NonNull::new(block)
            .unwrap_or_else(|| alloc::handle_alloc_error(large_layout(size)));
    }
    let (class, size) = class_of(size);
    // SAFETY: an open page is mapped, serves this class, and has a freed or an untouched block.
    with_heap(|heap| unsafe {
        if heap.open[class].is_null() {
            heap.open_page(class);
        }
        let page = heap.open[class];
        let mut block = (*page).freed;
        if block.is_null() {
            block = memory_of(page).add((*page).untouched.into());
            (*page).untouched += size as u16;
        } else {
            (*page).freed = block.cast::<*mut u8>().read_unaligned();
        }
        (*page).live += 1;
        if (*page).is_full(size) {
            pop(&mut heap.open[class]);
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
    if size > LARGEST {
        // SAFETY: by the caller's promise, the global allocator gave it with this layout.
        return unsafe { alloc::dealloc(block, large_layout(size)) };
    }
    let (class, size) = class_of(size);
    // SAFETY: a small block lies in a chunk, whose start holds the descriptor of its page. A page
    // is in its class's list exactly when it is not full.
    with_heap(|heap| unsafe {
        let page = chunk_of(block).cast::<Page>().add(block.addr() % CHUNK / PAGE);
        if (*page).is_full(size) {
            push(&mut heap.open[class], page);
        }
        block.cast::<*mut u8>().write_unaligned((*page).freed);
        (*page).freed = block;
        (*page).live -= 1;
        heap.used -= size;
        if (*page).live == 0 {
            unlink(&mut heap.open[class], page);
            push(&mut heap.spare, page);
            heap.spare_count += 1;
        }
    })
}

fn large_layout(size: usize) -> Layout {
    Layout::from_size_align(size, 8).expect("a record is smaller than the address space")
}

impl Page {
    #[inline]
    fn is_full(&self, block_size: usize) -> bool {
        self.freed.is_null() && usize::from(self.untouched) + block_size > PAGE
    }
}

impl Heap {
    #[cold]
    fn open_page(&mut self, class: usize) {
        if self.spare.is_null() && self.unbacked.is_null() {
            self.map_chunk();
        }
        let list = if self.spare.is_null() { &mut self.unbacked } else { &mut self.spare };
        // SAFETY: the list has a page, which is empty and so may start afresh.
        unsafe {
            let page = pop(list);
            (*page).freed = null_mut();
            (*page).untouched = reserved(page) as u16;
            push(&mut self.open[class], page);
        }
        self.spare_count = self.spare_count.saturating_sub(1);
    }

    fn map_chunk(&mut self) {
        let (access, flags) =
            (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANON);
        // SAFETY: a new mapping is cut down to its highest aligned chunk, which lets the kernel
        // join it to the one before. It is zeroed, and zeros are valid descriptors.
        unsafe {
            let mapping = libc::mmap(null_mut(), 2 * CHUNK, access, flags, -1, 0);
            if mapping == libc::MAP_FAILED {
                alloc::handle_alloc_error(large_layout(CHUNK));
            }
            let below = CHUNK - mapping.addr() % CHUNK;
            let chunk = mapping.cast::<u8>().add(below);
            libc::munmap(mapping, below);
            if below < CHUNK {
                libc::munmap(chunk.add(CHUNK).cast(), CHUNK - below);
            }
            use_huge_pages(chunk, self.chunks >= PLAIN_CHUNKS);
            for index in (0..PAGES).rev() {
                push(&mut self.unbacked, chunk.cast::<Page>().add(index));
            }
        }
        self.chunks += 1;
    }
}

#[inline]
fn chunk_of<T>(inside: *mut T) -> *mut u8 {
    inside.cast::<u8>().map_addr(|address| address & !(CHUNK - 1))
}

#[inline]
fn memory_of(page: *mut Page) -> *mut u8 {
    chunk_of(page).wrapping_add(page.addr() % CHUNK / size_of::<Page>() * PAGE)
}

/// How much of the page's start is taken by the chunk's descriptors.
fn reserved(page: *mut Page) -> usize {
    if page.addr().is_multiple_of(CHUNK) { PAGES * size_of::<Page>() } else { 0 }
}

#[cfg(target_os = "linux")]
fn use_huge_pages(chunk: *mut u8, wanted: bool) {
    let advice = if wanted { libc::MADV_HUGEPAGE } else { libc::MADV_NOHUGEPAGE };
    // SAFETY: this advice changes no contents. A kernel that refuses it is merely slower.
    unsafe { libc::madvise(chunk.cast(), CHUNK, advice) };
}

#[cfg(not(target_os = "linux"))]
fn use_huge_pages(_chunk: *mut u8, _wanted: bool) {}

/// # Safety
/// The page holds no live block.
unsafe fn release(page: *mut Page) {
    // Otherwise the kernel would fill the hole again to rebuild its huge page.
    use_huge_pages(chunk_of(page), false);
    // SAFETY: only whole system pages within this page, after any descriptors, are discarded.
    unsafe {
        let system_page = libc::sysconf(libc::_SC_PAGESIZE) as usize;
        let start = reserved(page).next_multiple_of(system_page);
        if system_page <= PAGE && start < PAGE {
            libc::madvise(memory_of(page).add(start).cast(), PAGE - start, libc::MADV_DONTNEED);
        }
    }
}

/// # Safety
/// `page` is a descriptor that is in no list.
unsafe fn push(list: &mut *mut Page, page: *mut Page) {
    // SAFETY: descriptors are never unmapped.
    unsafe {
        ((*page).previous, (*page).next) = (null_mut(), *list);
        if let Some(first) = list.as_mut() {
            first.previous = page;
        }
    }
    *list = page;
}

/// # Safety
/// `list` is not empty.
unsafe fn pop(list: &mut *mut Page) -> *mut Page {
    let page = *list;
    // SAFETY: the first page is in the list.
    unsafe { unlink(list, page) };
    page
}

/// # Safety
/// `page` is in `list`.
unsafe fn unlink(list: &mut *mut Page, page: *mut Page) {
    // SAFETY: descriptors are never unmapped.
    unsafe {
        let Page { previous, next, .. } = *page;
        match previous.as_mut() {
            Some(previous) => previous.next = next,
            None => *list = next,
        }
        if let Some(next) = next.as_mut() {
            next.previous = previous;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Record;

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
                let fill = vec![rng.u8(..); rng.usize(..1100)];
                live.push((Record::new(b"", &fill), fill));
            } else {
                let (record, fill) = live.swap_remove(rng.usize(..live.len()));
                assert_eq!(record.value(), fill);
                trim();
            }
        }
        drop(live);
        assert_eq!(used_bytes(), 0);
    }
}
