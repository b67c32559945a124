//! The allocator, and an exact count of what it has handed out.
//!
//! jemalloc counts each thread's allocations and frees, but a buffer may be allocated by one thread
//! and freed by another. So the engine's thread, where speed matters, relies on jemalloc's counters,
//! all other threads keep one shared balance, and the sum of the two is right at every instant.

#![expect(unsafe_code, reason = "a global allocator is unsafe to implement")]

use std::alloc::{GlobalAlloc, Layout};
use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering};

use tikv_jemalloc_ctl::thread::{self, ThreadLocal};
use tikv_jemallocator::{Jemalloc, usable_size};

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// Freed pages go back to the system within a second, from a thread of the allocator's.
#[cfg(target_os = "linux")]
#[unsafe(export_name = "_rjem_malloc_conf")]
static OPTIONS: &std::ffi::c_char =
    // SAFETY: the literal is static, and the allocator reads on to its terminator.
    unsafe { &*c"background_thread:true,dirty_decay_ms:1000,narenas:2".as_ptr() };

/// Allocated less freed, by the threads without a [`Counter`]. It wraps below zero.
static BALANCE: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static HAS_COUNTER: Cell<bool> = const { Cell::new(false) };
}

struct Counting;

/// What a block adds to [`BALANCE`] on this thread.
///
/// # Safety
/// `block` is null or live.
#[inline]
unsafe fn weight(block: *const u8) -> usize {
    // SAFETY: the block is live.
    if HAS_COUNTER.get() || block.is_null() { 0 } else { unsafe { usable_size(block) } }
}

#[inline]
fn add_to_balance(bytes: usize) {
    if bytes != 0 {
        BALANCE.fetch_add(bytes, Ordering::Relaxed);
    }
}

// SAFETY: every call goes to jemalloc unchanged, and counting neither allocates nor unwinds.
unsafe impl GlobalAlloc for Counting {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller keeps jemalloc's contract, and the block is new.
        unsafe {
            let block = Jemalloc.alloc(layout);
            add_to_balance(weight(block));
            block
        }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as for `alloc`.
        unsafe {
            let block = Jemalloc.alloc_zeroed(layout);
            add_to_balance(weight(block));
            block
        }
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the block is live until jemalloc has it back.
        unsafe {
            add_to_balance(weight(block).wrapping_neg());
            Jemalloc.dealloc(block, layout);
        }
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: each block is weighed while it is live.
        unsafe {
            let before = weight(block);
            let moved = Jemalloc.realloc(block, layout, size);
            if !moved.is_null() {
                add_to_balance(weight(moved).wrapping_sub(before));
            }
            moved
        }
    }
}

/// Reads the bytes that the whole process has allocated. One thread of a process may have one.
pub struct Counter {
    allocated: ThreadLocal<u64>,
    freed: ThreadLocal<u64>,
    /// What this thread had already put into [`BALANCE`].
    counted_twice: usize,
}

impl Counter {
    pub fn for_this_thread() -> Counter {
        const BUILT_WITH_STATISTICS: &str = "jemalloc is built with statistics";
        let mut counter = Counter {
            allocated: thread::allocatedp::read().expect(BUILT_WITH_STATISTICS),
            freed: thread::deallocatedp::read().expect(BUILT_WITH_STATISTICS),
            counted_twice: 0,
        };
        HAS_COUNTER.set(true);
        counter.counted_twice = counter.on_this_thread();
        counter
    }

    #[inline]
    fn on_this_thread(&self) -> usize {
        self.allocated.get().wrapping_sub(self.freed.get()) as usize
    }

    #[inline]
    pub fn allocated(&self) -> usize {
        let since = self.on_this_thread().wrapping_sub(self.counted_twice);
        since.wrapping_add(BALANCE.load(Ordering::Relaxed))
    }
}
