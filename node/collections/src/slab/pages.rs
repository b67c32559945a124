//! The slab's pages: lent from chunks, kept for a while when empty, and then returned to the system.
#![allow(unsafe_code)]

use std::ptr::null_mut;

use super::chunks::{self, CHUNK, Supply, use_huge_pages};

pub const PAGE: usize = 32 << 10;
const PAGES: usize = CHUNK / PAGE;
/// So that a nearly empty process stays small, the first chunks start without huge pages.
const PLAIN_CHUNKS: usize = 2;
/// The empty pages that are kept for reuse while pages are in demand, and when they are not.
const SPARE_WHEN_BUSY: usize = PAGES + PAGES / 4;
const SPARE_WHEN_CALM: usize = 2;
const RELEASED_AT_ONCE: usize = 4;

/// Describes one page. A chunk starts with the descriptors of all its pages.
#[repr(C)]
pub struct Page {
    /// Freed blocks, each holding the address of the next.
    pub freed: *mut u8,
    previous: *mut Page,
    next: *mut Page,
    pub live: u16,
    /// Where the part that was never handed out starts.
    pub untouched: u16,
    is_backed: bool,
}

impl Page {
    /// The descriptor of the page that `block` lies in.
    #[inline]
    pub fn of(block: *mut u8) -> *mut Page {
        chunk_of(block).cast::<Page>().wrapping_add(block.addr() % CHUNK / PAGE)
    }

    #[inline]
    pub fn memory(page: *mut Page) -> *mut u8 {
        chunk_of(page).wrapping_add(page.addr() % CHUNK / size_of::<Page>() * PAGE)
    }

    #[inline]
    pub fn is_full(&self, block_size: usize) -> bool {
        self.freed.is_null() && usize::from(self.untouched) + block_size > PAGE
    }
}

#[derive(Clone, Copy)]
pub struct List(*mut Page);

impl List {
    pub const EMPTY: List = List(null_mut());

    /// Null if there is none.
    #[inline]
    pub fn first(self) -> *mut Page {
        self.0
    }

    /// # Safety
    /// `page` is a descriptor that is in no list.
    pub unsafe fn push(&mut self, page: *mut Page) {
        // SAFETY: descriptors are never unmapped.
        unsafe {
            ((*page).previous, (*page).next) = (null_mut(), self.0);
            if let Some(first) = self.0.as_mut() {
                first.previous = page;
            }
        }
        self.0 = page;
    }

    /// # Safety
    /// `page` is in this list.
    pub unsafe fn remove(&mut self, page: *mut Page) {
        // SAFETY: descriptors are never unmapped.
        unsafe {
            let Page { previous, next, .. } = *page;
            match previous.as_mut() {
                Some(previous) => previous.next = next,
                None => self.0 = next,
            }
            if let Some(next) = next.as_mut() {
                next.previous = previous;
            }
        }
    }

    fn pop(&mut self) -> Option<*mut Page> {
        let page = Some(self.0).filter(|page| !page.is_null())?;
        // SAFETY: the first page is in the list.
        unsafe { self.remove(page) };
        Some(page)
    }
}

pub struct Pool {
    /// Empty pages that still occupy memory.
    spare: List,
    spare_count: usize,
    spare_limit: usize,
    /// Empty pages that the system has not backed, or no longer backs.
    unbacked: List,
    chunks: usize,
    supply: Supply,
    was_asked: bool,
    pub lent: usize,
}

impl Pool {
    pub const EMPTY: Pool = Pool {
        spare: List::EMPTY,
        spare_count: 0,
        spare_limit: SPARE_WHEN_CALM,
        unbacked: List::EMPTY,
        chunks: 0,
        supply: Supply::IDLE,
        was_asked: false,
        lent: 0,
    };

    /// An empty page that is in no list.
    #[cold]
    pub fn lend(&mut self) -> *mut Page {
        let page = loop {
            if let Some(page) = self.spare.pop() {
                self.spare_count -= 1;
                break page;
            } else if let Some(page) = self.unbacked.pop() {
                break page;
            }
            self.add_chunk();
        };
        (self.lent, self.was_asked, self.spare_limit) = (self.lent + 1, true, SPARE_WHEN_BUSY);
        // SAFETY: the page is empty and so may start afresh, and its chunk starts with descriptors.
        unsafe {
            ((*page).freed, (*page).untouched) = (null_mut(), reserved(page) as u16);
            let siblings = chunk_of(page).cast::<Page>();
            if !std::mem::replace(&mut (*page).is_backed, true)
                && (0..PAGES).all(|index| (*siblings.add(index)).is_backed)
            {
                use_huge_pages(chunk_of(page), true);
            }
        }
        page
    }

    /// # Safety
    /// This pool lent `page`, which holds no live block and is in no list.
    pub unsafe fn take_back(&mut self, page: *mut Page) {
        // SAFETY: by the caller's promise.
        unsafe { self.spare.push(page) };
        (self.spare_count, self.lent) = (self.spare_count + 1, self.lent - 1);
    }

    /// If no page was asked for since the last call, hardly any are kept from now on.
    pub fn age(&mut self) {
        self.supply.age();
        if !std::mem::take(&mut self.was_asked) {
            self.spare_limit = SPARE_WHEN_CALM;
        }
    }

    /// Returns a few empty pages to the system. True if there are more to return.
    pub fn trim(&mut self) -> bool {
        for _ in 0..self.spare_count.saturating_sub(self.spare_limit).min(RELEASED_AT_ONCE) {
            let Some(page) = self.spare.pop() else { break };
            // SAFETY: a spare page is empty, and this one has left its list.
            unsafe {
                release(page, libc::sysconf(libc::_SC_PAGESIZE) as usize);
                self.unbacked.push(page);
            }
            self.spare_count -= 1;
        }
        self.spare_count > self.spare_limit
    }

    fn add_chunk(&mut self) {
        let prepared = if self.chunks >= PLAIN_CHUNKS { self.supply.take() } else { None };
        let chunk = prepared.unwrap_or_else(|| chunks::map(false));
        let list = if prepared.is_some() { &mut self.spare } else { &mut self.unbacked };
        for page in (0..PAGES).rev().map(|index| chunk.cast::<Page>().wrapping_add(index)) {
            // SAFETY: a new chunk is zeroed, and zeros are valid descriptors.
            unsafe {
                (*page).is_backed = prepared.is_some();
                list.push(page);
            }
        }
        self.spare_count += if prepared.is_some() { PAGES } else { 0 };
        self.chunks += 1;
    }
}

#[inline]
fn chunk_of<T>(inside: *mut T) -> *mut u8 {
    inside.cast::<u8>().map_addr(|address| address & !(CHUNK - 1))
}

/// How much of the page's start is taken by the chunk's descriptors.
fn reserved(page: *mut Page) -> usize {
    if page.addr().is_multiple_of(CHUNK) { PAGES * size_of::<Page>() } else { 0 }
}

/// # Safety
/// `page` is the descriptor of a page that holds no live block.
unsafe fn release(page: *mut Page, system_page: usize) {
    // Otherwise the kernel would fill the hole again to rebuild its huge page.
    use_huge_pages(chunk_of(page), false);
    // A larger system page goes back with the last of our pages in it.
    let count = system_page.div_ceil(PAGE).min(PAGES);
    let first = page.wrapping_sub(page.addr() % CHUNK / size_of::<Page>() % count);
    let (start, end) = (reserved(first).next_multiple_of(system_page), count * PAGE);
    // SAFETY: an unbacked page is empty, and only whole system pages within such pages, after any
    // descriptors, are discarded.
    unsafe {
        (*page).is_backed = false;
        if start < end && (0..count).all(|index| !(*first.add(index)).is_backed) {
            libc::madvise(Page::memory(first).add(start).cast(), end - start, libc::MADV_DONTNEED);
        }
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_system_page_of_64_kb_goes_back_once_both_its_halves_are_empty() {
    let mut pool = Pool::EMPTY;
    let pages: [_; 5] = std::array::from_fn(|_| pool.lend());
    let last_byte = |index: usize| Page::memory(pages[index]).wrapping_add(PAGE - 1);
    // SAFETY: the pages are lent to this test, and stay mapped.
    unsafe {
        (0..5).for_each(|index| last_byte(index).write(1));
        let marks = || [0, 1, 2, 3, 4].map(|index| last_byte(index).read_volatile());
        [0, 1, 3].into_iter().for_each(|index| release(pages[index], 64 << 10));
        assert_eq!(marks(), [1; 5], "the first two hold the descriptors");
        release(pages[2], 64 << 10);
        assert_eq!(marks(), [1, 1, 0, 0, 1]);
    }
}
