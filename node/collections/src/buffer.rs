//! Editing a byte buffer in place while keeping its spare capacity small.

use std::ops::Range;

/// Makes `range` of `bytes` be `len` bytes long, and returns it for the caller to fill.
///
/// A `Vec` doubles, which would waste a third of every small value on average. This grows in the
/// allocator's own steps, and gives memory back once more than half is unused.
#[inline]
pub(crate) fn resize_range(bytes: &mut Vec<u8>, range: Range<usize>, len: usize) -> &mut [u8] {
    let old_total = bytes.len();
    let total = old_total - range.len() + len;
    if total > old_total {
        if total > bytes.capacity() {
            bytes.reserve_exact(size_class(total) - old_total);
        }
        bytes.resize(total, 0);
    }
    if range.len() != len && range.end < old_total {
        bytes.copy_within(range.end..old_total, range.start + len);
    }
    if total < old_total {
        bytes.truncate(total);
        if total < bytes.capacity() / 2 {
            bytes.shrink_to(size_class(total));
        }
    }
    &mut bytes[range.start..range.start + len]
}

/// Rounds up to one of four sizes per doubling.
fn size_class(len: usize) -> usize {
    len.next_multiple_of((len.next_power_of_two() / 8).max(64))
}
