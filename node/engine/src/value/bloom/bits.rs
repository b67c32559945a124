//! A long array of bits in copy-on-write pages. A page is written to only once one of its bits is
//! set, so making, freezing and copying a large filter take next to no time.

use std::ops::Range;
use std::rc::Rc;

use slotwise_collections::prefetch;

use crate::value::RC_OVERHEAD;

/// With its reference counts, a page fills one of the allocator's size classes.
pub const PAGE_BYTES: usize = (32 << 10) - RC_OVERHEAD;
const PAGES_PER_FREE_STEP: usize = 128;

static ZEROS: [u8; PAGE_BYTES] = [0; PAGE_BYTES];

#[derive(Clone)]
enum Page {
    /// Its capacity stands in for the page, so that `maxmemory` counts it. A clone has none.
    Blank(Vec<u8>),
    Used(Rc<[u8]>),
}

#[derive(Clone, Default)]
pub struct Bits {
    pages: Vec<Page>,
    byte_count: usize,
}

#[inline]
fn locate(bit: u64) -> (usize, usize, u8) {
    let byte = (bit / 8) as usize;
    (byte / PAGE_BYTES, byte % PAGE_BYTES, 1 << (bit % 8))
}

impl Bits {
    pub fn zeroed(byte_count: usize) -> Bits {
        Bits { pages: vec![Page::Blank(Vec::new()); byte_count.div_ceil(PAGE_BYTES)], byte_count }
    }

    /// Allocates the memory that the blank pages will take, without touching it.
    pub fn reserve(&mut self) {
        for number in 0..self.page_count() {
            let len = self.page_len(number);
            if let Page::Blank(room) = &mut self.pages[number] {
                room.reserve_exact(len);
            }
        }
    }

    pub fn byte_count(&self) -> usize {
        self.byte_count
    }

    #[inline]
    pub fn get(&self, bit: u64) -> bool {
        let (page, byte, mask) = locate(bit);
        self.used_page(page).is_some_and(|page| page[byte] & mask != 0)
    }

    #[inline]
    pub fn set(&mut self, bit: u64) {
        let (page, byte, mask) = locate(bit);
        if let Page::Used(bytes) = &mut self.pages[page]
            && let Some(bytes) = Rc::get_mut(bytes)
        {
            bytes[byte] |= mask;
        } else {
            self.page_mut(page)[byte] |= mask;
        }
    }

    #[inline]
    pub fn prefetch(&self, bit: u64) {
        let (page, byte, _) = locate(bit);
        self.used_page(page).iter().for_each(|page| prefetch(&page[byte]));
    }

    pub fn page_count(&self) -> usize {
        self.pages.len()
    }

    pub fn page(&self, number: usize) -> &[u8] {
        self.used_page(number).unwrap_or(&ZEROS[..self.page_len(number)])
    }

    /// `None` if none of its bits was ever set.
    #[inline]
    pub fn used_page(&self, number: usize) -> Option<&[u8]> {
        if let Page::Used(bytes) = &self.pages[number] { Some(bytes) } else { None }
    }

    fn page_len(&self, number: usize) -> usize {
        PAGE_BYTES.min(self.byte_count - number * PAGE_BYTES)
    }

    #[cold]
    fn page_mut(&mut self, number: usize) -> &mut [u8] {
        if self.used_page(number).is_none() {
            self.pages[number] = Page::Used(ZEROS[..self.page_len(number)].into());
        }
        match &mut self.pages[number] {
            Page::Used(bytes) => Rc::make_mut(bytes),
            Page::Blank(_) => unreachable!("it has just been filled"),
        }
    }

    pub fn read(&self, bytes: Range<usize>) -> Vec<u8> {
        let mut copy = Vec::with_capacity(bytes.len());
        while copy.len() < bytes.len() {
            let at = bytes.start + copy.len();
            let rest = &self.page(at / PAGE_BYTES)[at % PAGE_BYTES..];
            copy.extend_from_slice(&rest[..rest.len().min(bytes.end - at)]);
        }
        copy
    }

    /// The bytes must lie within the array.
    pub fn overwrite(&mut self, mut at: usize, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            let (page, start) = (at / PAGE_BYTES, at % PAGE_BYTES);
            let (part, rest) = bytes.split_at(bytes.len().min(PAGE_BYTES - start));
            if self.used_page(page).is_some() || *part != ZEROS[..part.len()] {
                self.page_mut(page)[start..start + part.len()].copy_from_slice(part);
            }
            (at, bytes) = (at + part.len(), rest);
        }
    }

    pub fn memory_usage(&self) -> usize {
        let of_page = |page: &Page| match page {
            Page::Blank(room) => room.capacity(),
            Page::Used(bytes) => bytes.len() + RC_OVERHEAD,
        };
        size_of_val(&self.pages[..]) + self.pages.iter().map(of_page).sum::<usize>()
    }

    /// True once no page is left.
    pub fn free_step(&mut self) -> bool {
        self.pages.truncate(self.pages.len().saturating_sub(PAGES_PER_FREE_STEP));
        self.pages.is_empty()
    }
}
