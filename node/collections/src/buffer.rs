//! The bytes of a small collection, edited in place.
//!
//! A `Vec` doubles, which would waste a third of every value on average. This grows in the slab's
//! own steps, and gives memory back. It also keeps room at its front, so that a queue's bytes do
//! not move with every push or pop.
#![allow(unsafe_code)]

use std::fmt;
use std::ops::{Deref, DerefMut, Range};
use std::ptr::NonNull;

use crate::prefetch::{CACHE_LINE, prefetch};
use crate::slab;

/// The `len` bytes from `start` on are initialised.
pub(crate) struct Buffer {
    block: NonNull<u8>,
    start: u32,
    len: u32,
    capacity: u32,
}

impl Default for Buffer {
    #[inline]
    fn default() -> Buffer {
        Buffer { block: NonNull::dangling(), start: 0, len: 0, capacity: 0 }
    }
}

impl Buffer {
    #[inline]
    pub fn with_capacity(bytes: usize) -> Buffer {
        if bytes == 0 {
            return Buffer::default();
        }
        let capacity = u32::try_from(slab::footprint(bytes)).expect("a value is under 4 GB");
        Buffer { block: slab::allocate(capacity as usize), start: 0, len: 0, capacity }
    }

    pub fn capacity(&self) -> usize {
        self.capacity as usize
    }

    /// Starts loading up to `bytes` from the end.
    #[inline]
    pub fn prefetch_end(&self, bytes: usize) {
        let end = self.as_ptr_range().end;
        (1..bytes.min(self.len()) + CACHE_LINE)
            .step_by(CACHE_LINE)
            .for_each(|back| prefetch(end.wrapping_sub(back)));
    }

    /// Puts `parts` in the place of `range`.
    #[inline]
    pub fn splice<const N: usize>(&mut self, range: Range<usize>, parts: [&[u8]; N]) {
        assert!(range.start <= range.end && range.end <= self.len());
        let len = parts.iter().map(|part| part.len()).sum();
        // SAFETY: the range is within the bytes, and the parts fill the gap that replaces it.
        unsafe {
            if len != range.len() {
                self.resize_gap(range.clone(), len);
            }
            let mut gap = self.first().add(range.start);
            for part in parts {
                gap.copy_from_nonoverlapping(part.as_ptr(), part.len());
                gap = gap.add(part.len());
            }
        }
    }

    /// # Safety
    /// `range` is within the bytes. The caller must fill the `len` bytes that take its place.
    #[inline(never)]
    unsafe fn resize_gap(&mut self, range: Range<usize>, len: usize) {
        let (before, after) = (range.start, self.len() - range.end);
        let (total, start) = (before + len + after, self.start as usize);
        let is_too_roomy = len < range.len() && total + 64 < self.capacity() / 4 * 3;
        let moved = (total > self.capacity() || is_too_roomy)
            .then(|| Buffer::with_capacity(total + total / 32));
        let room = moved.as_ref().unwrap_or(self).capacity() - total;
        // The shorter side moves if it can. Otherwise it gets all the room.
        let new_start = match (before < after, &moved) {
            (true, None) => (start + range.len()).checked_sub(len).unwrap_or(room),
            (true, Some(_)) => room,
            (false, None) if start <= room => start,
            (false, _) => 0,
        };
        // SAFETY: `new_start` is at most `room`, so both sides end within the capacity. Within one
        // block, the side that moves away from the other goes first.
        unsafe {
            let (from, to) =
                (self.first(), moved.as_ref().unwrap_or(self).block.as_ptr().add(new_start));
            let mut sides =
                [(from, to, before), (from.add(range.end), to.add(before + len), after)];
            if to > from {
                sides.reverse();
            }
            for (from, to, count) in sides {
                if from != to && count > 0 {
                    to.copy_from(from, count);
                }
            }
        }
        if let Some(moved) = moved {
            *self = moved;
        }
        (self.start, self.len) = (new_start as u32, total as u32);
    }

    #[inline]
    fn first(&self) -> *mut u8 {
        self.block.as_ptr().wrapping_add(self.start as usize)
    }
}

impl From<&[u8]> for Buffer {
    #[inline]
    fn from(bytes: &[u8]) -> Buffer {
        let mut buffer = Buffer::with_capacity(bytes.len());
        // SAFETY: the new block has room for them.
        unsafe { buffer.first().copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        buffer.len = bytes.len() as u32;
        buffer
    }
}

impl Deref for Buffer {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        // SAFETY: these bytes are initialised, and the buffer owns them.
        unsafe { std::slice::from_raw_parts(self.first(), self.len as usize) }
    }
}

impl DerefMut for Buffer {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as in `deref`, and `self` is borrowed exclusively.
        unsafe { std::slice::from_raw_parts_mut(self.first(), self.len as usize) }
    }
}

impl Drop for Buffer {
    #[inline]
    fn drop(&mut self) {
        if self.capacity > 0 {
            // SAFETY: the block was allocated with this size, on this thread since it is not Send.
            unsafe { slab::free(self.block, self.capacity()) };
        }
    }
}

impl Clone for Buffer {
    fn clone(&self) -> Buffer {
        Buffer::from(&**self)
    }
}

impl PartialEq for Buffer {
    fn eq(&self, other: &Buffer) -> bool {
        **self == **other
    }
}

impl Eq for Buffer {}

impl fmt::Debug for Buffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.escape_ascii())
    }
}

#[test]
fn follows_a_vec_through_edits_anywhere() {
    let mut rng = fastrand::Rng::with_seed(6);
    let (mut buffer, mut model) = (Buffer::default(), Vec::new());
    for step in 0..6000 {
        let start = [0, model.len(), rng.usize(..=model.len())][rng.usize(..3)];
        let range = start..model.len().min(start + rng.usize(..[40, 200][step / 600 % 2]));
        let bytes = vec![rng.u8(..); rng.usize(..60)];
        buffer.splice(range.clone(), [&bytes[..bytes.len() / 2], &bytes[bytes.len() / 2..]]);
        model.splice(range, bytes);
        assert_eq!(*buffer, model);
        assert!(buffer.capacity() < 100 + model.len() * 3 / 2);
    }
}
