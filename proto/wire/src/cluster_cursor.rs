//! The cursor of `CLUSTERSCAN`: `stage-{tag}-place`. Its tag hashes to the slot that the scan has
//! reached, so a cluster client routes it like a key.

use std::sync::LazyLock;

use crate::resp::routed::{PLACE_BITS, SlotCursor};
use crate::slot::Slot;

/// Both the first cursor and the last.
pub const START: &[u8] = b"0";

/// For each slot, the least number whose digits hash to it.
static TAGS: LazyLock<Vec<u32>> = LazyLock::new(|| {
    let (mut tags, mut missing) = (vec![0; Slot::COUNT], Slot::COUNT);
    let (mut number, mut digits) = (0, itoa::Buffer::new());
    while missing > 0 {
        number += 1;
        let tag = &mut tags[Slot::of(digits.format(number).as_bytes()).index()];
        if *tag == 0 {
            (*tag, missing) = (number, missing - 1);
        }
    }
    tags
});

/// `None` also for [`START`].
pub fn parse(text: &[u8]) -> Option<SlotCursor> {
    let (stage, rest) = str::from_utf8(text).ok()?.split_once("-{")?;
    let (stage, place): (u16, u32) = (stage.parse().ok()?, rest.split_once("}-")?.1.parse().ok()?);
    Some(SlotCursor {
        slot: Slot::of(text),
        is_on_target: stage & 1 == 1,
        stamp: (stage >> 1).try_into().ok()?,
        place: u64::from(place).checked_mul(1 << (u64::BITS - PLACE_BITS))?,
    })
}

pub fn format(SlotCursor { slot, is_on_target, stamp, place }: SlotCursor) -> String {
    let stage = u16::from(stamp) << 1 | u16::from(is_on_target);
    format!("{stage}-{{{}}}-{}", TAGS[slot.index()], place >> (u64::BITS - PLACE_BITS))
}

#[test]
fn a_cursor_hashes_to_its_slot_and_is_read_as_it_was_written() {
    for slot in Slot::all() {
        let cursor = SlotCursor { slot, is_on_target: true, stamp: 255, place: u64::MAX << 34 };
        assert_eq!(parse(format(cursor).as_bytes()), Some(cursor));
    }
    for text in ["0", "0-{a}-x", "512-{a}-0", "0-{a}-1073741824", "0-a-0"] {
        assert_eq!(parse(text.as_bytes()), None, "{text}");
    }
}
