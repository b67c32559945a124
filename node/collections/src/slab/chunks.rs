//! Where the slab's memory comes from: 2 MB chunks, which the kernel may back with huge pages, since
//! look-ups are dominated by cache and TLB misses.
#![allow(unsafe_code)]

use std::alloc::{self, Layout};
use std::mem::{self, ManuallyDrop};
use std::ptr::{null_mut, with_exposed_provenance_mut};
use std::thread::{self, JoinHandle};

use crate::repeatable::is_repeatable;

pub const CHUNK: usize = 2 << 20;

/// Keeps one chunk ahead of a growing pool. Finding and clearing a huge page can take the kernel,
/// or the host of a virtual machine, tens of milliseconds, so another thread touches it first.
pub struct Supply {
    /// Yields the chunk's address. It has no destructor, which would slow every use of the heap.
    preparing: ManuallyDrop<Option<JoinHandle<usize>>>,
    was_asked: bool,
}

impl Supply {
    pub const IDLE: Supply = Supply { preparing: ManuallyDrop::new(None), was_asked: false };

    /// A chunk that is all backed, if one is ready. Another is then prepared.
    pub fn take(&mut self) -> Option<*mut u8> {
        let chunk = self.ready();
        if self.preparing.is_none() && !is_repeatable() {
            *self.preparing = thread::Builder::new().name("chunk".into()).spawn(prepare).ok();
        }
        self.was_asked = true;
        chunk
    }

    /// Gives the ready chunk back, if none was asked for since the last call.
    pub fn age(&mut self) {
        if !mem::take(&mut self.was_asked)
            && let Some(chunk) = self.ready()
        {
            // SAFETY: nothing else knows of this mapping.
            unsafe { libc::munmap(chunk.cast(), CHUNK) };
        }
    }

    fn ready(&mut self) -> Option<*mut u8> {
        let finished = self.preparing.take_if(|thread| thread.is_finished())?;
        finished.join().ok().map(with_exposed_provenance_mut)
    }
}

fn prepare() -> usize {
    let chunk = map(true);
    // SAFETY: the chunk is mapped and writable. The first touch of a huge page backs all of it.
    unsafe { chunk.write_volatile(0) };
    chunk.expose_provenance()
}

/// A zeroed chunk, aligned to its size.
pub fn map(is_huge: bool) -> *mut u8 {
    let (access, flags) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANON);
    // SAFETY: a new mapping is cut down to its highest aligned chunk, which lets the kernel join it
    // to the one before.
    unsafe {
        let mapping = libc::mmap(null_mut(), 2 * CHUNK, access, flags, -1, 0);
        if mapping == libc::MAP_FAILED {
            alloc::handle_alloc_error(Layout::new::<[u8; CHUNK]>());
        }
        let below = CHUNK - mapping.addr() % CHUNK;
        let chunk = mapping.cast::<u8>().add(below);
        libc::munmap(mapping, below);
        if below < CHUNK {
            libc::munmap(chunk.add(CHUNK).cast(), CHUNK - below);
        }
        use_huge_pages(chunk, is_huge);
        chunk
    }
}

#[cfg(target_os = "linux")]
pub fn use_huge_pages(chunk: *mut u8, wanted: bool) {
    let advice = if wanted { libc::MADV_HUGEPAGE } else { libc::MADV_NOHUGEPAGE };
    // SAFETY: this advice changes no contents. A kernel that refuses it is merely slower.
    unsafe { libc::madvise(chunk.cast(), CHUNK, advice) };
}

#[cfg(not(target_os = "linux"))]
pub fn use_huge_pages(_chunk: *mut u8, _wanted: bool) {}

#[cfg(test)]
mod tests {
    use super::*;

    fn wait_until_prepared(supply: &Supply) {
        while !supply.preparing.as_ref().unwrap().is_finished() {
            thread::yield_now();
        }
    }

    #[test]
    fn a_chunk_is_kept_ready_only_while_they_are_asked_for() {
        let mut supply = Supply::IDLE;
        assert_eq!(supply.take(), None);
        wait_until_prepared(&supply);
        supply.age();
        assert!(supply.take().unwrap().addr().is_multiple_of(CHUNK));
        wait_until_prepared(&supply);
        supply.age();
        supply.age();
        assert!(supply.preparing.is_none());
    }

    #[test]
    fn a_repeatable_run_starts_no_thread() {
        crate::make_repeatable(1);
        let mut supply = Supply::IDLE;
        assert!(supply.take().is_none() && supply.preparing.is_none());
    }
}
