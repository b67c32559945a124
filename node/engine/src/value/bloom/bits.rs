//! A long array of bits in copy-on-write pages. A page takes memory only once one of its bits is
//! set, so making, freezing and copying a large filter cost next to nothing.

use std::ops::Range;
use std::rc::Rc;

use slotwise_collections::prefetch;

/// With its reference counts, a page fills one of the allocator's size classes.
pub const PAGE_BYTES: usize = (32 << 10) - 2 * size_of::<usize>();
const PAGES_PER_FREE_STEP: usize = 128;

static ZEROS: [u8; PAGE_BYTES] = [0; PAGE_BYTES];

#[derive(Clone, Default)]
pub struct Bits {
    pages: Vec<Option<Rc<[u8]>>>,
    byte_count: usize,
}

#[inline]
fn locate(bit: u64) -> (usize, usize, u8) {
    let byte = (bit / 8) as usize;
    (byte / PAGE_BYTES, byte % PAGE_BYTES, 1 << (bit % 8))
}

impl Bits {
    pub fn zeroed(byte_count: usize) -> Bits {
        Bits { pages: vec![None; byte_count.div_ceil(PAGE_BYTES)], byte_count }
    }

    pub fn byte_count(&self) -> usize {
        self.byte_count
    }

    #[inline]
    pub fn get(&self, bit: u64) -> bool {
        let (page, byte, mask) = locate(bit);
        self.pages[page].as_ref().is_some_and(|page| page[byte] & mask != 0)
    }

    #[inline]
    pub fn set(&mut self, bit: u64) {
        let (page, byte, mask) = locate(bit);
        self.page_mut(page)[byte] |= mask;
    }

    #[inline]
    pub fn prefetch(&self, bit: u64) {
        let (page, byte, _) = locate(bit);
        self.pages[page].iter().for_each(|page| prefetch(&page[byte]));
    }

    pub fn page_count(&self) -> usize {
        self.pages.len()
    }

    pub fn page(&self, number: usize) -> &[u8] {
        self.used_page(number).unwrap_or(&ZEROS[..self.page_len(number)])
    }

    /// `None` if none of its bits was ever set.
    pub fn used_page(&self, number: usize) -> Option<&[u8]> {
        self.pages[number].as_deref()
    }

    fn page_len(&self, number: usize) -> usize {
        PAGE_BYTES.min(self.byte_count - number * PAGE_BYTES)
    }

    #[inline]
    fn page_mut(&mut self, number: usize) -> &mut [u8] {
        let len = self.page_len(number);
        Rc::make_mut(self.pages[number].get_or_insert_with(|| ZEROS[..len].into()))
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
            if self.pages[page].is_some() || *part != ZEROS[..part.len()] {
                self.page_mut(page)[start..start + part.len()].copy_from_slice(part);
            }
            (at, bytes) = (at + part.len(), rest);
        }
    }

    pub fn memory_usage(&self) -> usize {
        let pages = self.pages.iter().flatten().map(|page| page.len() + 2 * size_of::<usize>());
        size_of_val(&self.pages[..]) + pages.sum::<usize>()
    }

    /// True once no page is left.
    pub fn free_step(&mut self) -> bool {
        self.pages.truncate(self.pages.len().saturating_sub(PAGES_PER_FREE_STEP));
        self.pages.is_empty()
    }
}
