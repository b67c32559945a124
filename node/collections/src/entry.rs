//! A keyspace entry: key, small value, deadline and bookkeeping bits in one allocation.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::rc::Rc;

use crate::record::Block;
use crate::table::Item;

// The head is one word: 24 bits of access history, 3 snapshot bits, 4 bits of tag and the deadline flag.
const ACCESS_MASK: u32 = 0xff_ffff;
const SNAPSHOT_SHIFT: u32 = 24;
const SNAPSHOT_MASK: u32 = 0b111 << SNAPSHOT_SHIFT;
const TAG_SHIFT: u32 = 27;
const TAG_MASK: u32 = 0b1111 << TAG_SHIFT;
const HAS_DEADLINE: u32 = 1 << 31;
/// The tag of an entry whose bytes are the address of a shared value.
const SHARED: u8 = 15;

// A deadline is one word. With this bit, 43 bits of it are the time and the rest are its lead.
const HAS_LEAD: u64 = 1 << 63;
const LEAD_BITS: u32 = 20;

/// A key with either inline bytes or a reference-counted `V`.
#[repr(transparent)]
pub struct Entry<V>(Block<4>, PhantomData<Rc<V>>);

/// What an entry holds.
pub enum Payload<'a, V> {
    /// The `tag`, below 15, says how to read the bytes.
    Inline {
        tag: u8,
        bytes: &'a [u8],
    },
    Shared(&'a V),
}

impl<V> Entry<V> {
    /// The tag of inline bytes is below this.
    pub const INLINE_TAGS: u8 = SHARED;

    #[inline]
    pub fn inline(key: &[u8], tag: u8, bytes: &[u8], deadline: Option<i64>) -> Self {
        assert!(tag < SHARED);
        Self::build(key, tag, bytes, deadline)
    }

    pub fn shared(key: &[u8], value: Rc<V>, deadline: Option<i64>) -> Self {
        Self::build(key, SHARED, &Rc::into_raw(value).expose_provenance().to_ne_bytes(), deadline)
    }

    #[inline]
    fn build(key: &[u8], tag: u8, bytes: &[u8], deadline: Option<i64>) -> Self {
        let suffix = deadline.map(|time| time.max(0).to_ne_bytes());
        let entry = Entry(Block::new(key, bytes, suffix.as_ref().map_or(&[], |s| s)), PhantomData);
        let flag = if deadline.is_some() { HAS_DEADLINE } else { 0 };
        entry.set_head(!0, u32::from(tag) << TAG_SHIFT | flag);
        entry
    }

    /// The same value and access history under another key or deadline.
    pub fn rebuilt(&self, key: &[u8], deadline: Option<i64>) -> Self {
        let entry = match self.share() {
            Some(value) => Self::shared(key, value, deadline),
            None => Self::build(key, self.tag(), self.bytes(), deadline),
        };
        entry.set_access(self.access());
        entry
    }

    /// Replaces inline bytes and the deadline where they stand. False if they do not fit exactly.
    #[inline]
    pub fn overwrite(&mut self, tag: u8, bytes: &[u8], deadline: Option<i64>) -> bool {
        let fits = self.tag().max(tag) < SHARED
            && self.bytes().len() == bytes.len()
            && self.has_deadline() == deadline.is_some();
        if fits {
            self.0.value_mut()[..bytes.len()].copy_from_slice(bytes);
            self.set_head(TAG_MASK, u32::from(tag) << TAG_SHIFT);
            self.overwrite_deadline(deadline);
        }
        fits
    }

    /// Replaces the deadline where it stands. False if one would have to be added or removed.
    #[inline]
    pub fn overwrite_deadline(&mut self, deadline: Option<i64>) -> bool {
        let fits = self.has_deadline() == deadline.is_some();
        if fits && let Some((deadline, place)) = deadline.zip(self.0.value_mut().last_chunk_mut()) {
            *place = deadline.max(0).to_ne_bytes();
        }
        fits
    }

    #[inline]
    pub fn key(&self) -> &[u8] {
        self.0.parts().0
    }

    #[inline]
    pub fn payload(&self) -> Payload<'_, V> {
        match self.shared_address() {
            // SAFETY: the entry holds a count on the value.
            Some(value) => Payload::Shared(unsafe { &*value }),
            None => Payload::Inline { tag: self.tag(), bytes: self.bytes() },
        }
    }

    /// Another reference to the value, if it is a shared one.
    #[inline]
    pub fn share(&self) -> Option<Rc<V>> {
        // SAFETY: the address came from `Rc::into_raw`, and the entry still holds that count.
        self.shared_address().map(|value| unsafe {
            Rc::increment_strong_count(value);
            Rc::from_raw(value)
        })
    }

    /// A time before 1970 reads as zero.
    #[inline]
    pub fn deadline(&self) -> Option<i64> {
        self.deadline_and_lead().map(|(deadline, _)| deadline)
    }

    /// The lead is how long before its deadline the entry's owner will look at it. A new deadline
    /// has none.
    #[inline]
    pub fn deadline_and_lead(&self) -> Option<(i64, i64)> {
        let word =
            u64::from_ne_bytes(*self.has_deadline().then(|| self.0.parts().1.last_chunk())??);
        Some(match word & HAS_LEAD {
            0 => (word as i64, 0),
            _ => (((word - HAS_LEAD) >> LEAD_BITS) as i64, (word % (1 << LEAD_BITS)) as i64),
        })
    }

    /// False if there is no deadline, or the lead is negative or above 17 minutes.
    #[inline]
    pub fn set_lead(&mut self, lead: i64) -> bool {
        let fits =
            |&time: &i64| time < 1 << (63 - LEAD_BITS) && (0..1 << LEAD_BITS).contains(&lead);
        let fitting = self.deadline().filter(fits).zip(self.0.value_mut().last_chunk_mut());
        let word = |time: i64| HAS_LEAD | (time << LEAD_BITS | lead) as u64;
        fitting.map(|(time, place)| *place = word(time).to_ne_bytes()).is_some()
    }

    /// 24 bits for the eviction policy.
    #[inline]
    pub fn access(&self) -> u32 {
        self.head() & ACCESS_MASK
    }

    #[inline]
    pub fn set_access(&self, access: u32) {
        self.set_head(ACCESS_MASK, access);
    }

    /// Three bits for snapshot jobs.
    #[inline]
    pub fn snapshot_bits(&self) -> u8 {
        ((self.head() & SNAPSHOT_MASK) >> SNAPSHOT_SHIFT) as u8
    }

    #[inline]
    pub fn set_snapshot_bits(&self, snapshot_bits: u8) {
        self.set_head(SNAPSHOT_MASK, u32::from(snapshot_bits) << SNAPSHOT_SHIFT);
    }

    /// Moves the entry if that helps to empty a page.
    #[inline]
    pub fn compact(&mut self) {
        self.0.compact();
    }

    /// The size of the entry's own allocation, without a shared value.
    pub fn memory_usage(&self) -> usize {
        self.0.footprint()
    }

    #[inline]
    fn tag(&self) -> u8 {
        ((self.head() & TAG_MASK) >> TAG_SHIFT) as u8
    }

    #[inline]
    fn has_deadline(&self) -> bool {
        self.head() & HAS_DEADLINE != 0
    }

    #[inline]
    fn bytes(&self) -> &[u8] {
        let value = self.0.parts().1;
        &value[..value.len() - if self.has_deadline() { size_of::<i64>() } else { 0 }]
    }

    #[inline]
    fn shared_address(&self) -> Option<*const V> {
        let address = (self.tag() == SHARED).then(|| self.0.parts().1.first_chunk())??;
        Some(std::ptr::with_exposed_provenance(usize::from_ne_bytes(*address)))
    }

    #[inline]
    fn head(&self) -> u32 {
        // SAFETY: the block starts with four initialised bytes.
        unsafe { self.0.head().cast::<u32>().read_unaligned() }
    }

    #[inline]
    fn set_head(&self, mask: u32, bits: u32) {
        let head = self.head() & !mask | bits & mask;
        // SAFETY: no reference to the head ever exists, and the entry cannot leave its thread.
        unsafe { self.0.head().cast::<u32>().write_unaligned(head) }
    }
}

impl<V> Drop for Entry<V> {
    #[inline]
    fn drop(&mut self) {
        if let Some(value) = self.shared_address() {
            // SAFETY: this gives up the count that `Entry::shared` took.
            unsafe { Rc::decrement_strong_count(value) };
        }
    }
}

// SAFETY: an entry is a transparent `Block`, which ignores the high bits of its word.
unsafe impl<V> Item for Entry<V> {
    #[inline]
    fn key(&self) -> &[u8] {
        Entry::key(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fields_do_not_disturb_each_other() {
        let mut entry = Entry::<()>::inline(&[b'k'; 300], 3, b"abc", Some(-5));
        entry.set_access(u32::MAX);
        entry.set_snapshot_bits(0b101);
        assert!(!entry.overwrite(4, b"abcd", Some(1)) && !entry.overwrite(4, b"xyz", None));
        assert!(entry.overwrite(4, b"xyz", Some(7)));
        assert!(matches!(entry.payload(), Payload::Inline { tag: 4, bytes: b"xyz" }));
        assert_eq!(
            (entry.deadline(), entry.access(), entry.snapshot_bits()),
            (Some(7), 0xff_ffff, 0b101)
        );
        assert_eq!(entry.key(), [b'k'; 300]);
    }

    #[test]
    fn a_lead_is_kept_beside_the_deadline_if_both_fit() {
        let (latest, longest) = ((1 << 43) - 1, (1 << 20) - 1);
        let cases = [
            (latest, longest, true),
            (latest + 1, 1, false),
            (9, longest + 1, false),
            (9, -1, false),
        ];
        for (deadline, lead, fits) in cases {
            let mut entry = Entry::<()>::inline(b"key", 0, b"value", Some(deadline));
            assert_eq!(entry.set_lead(lead), fits);
            assert_eq!(entry.deadline_and_lead(), Some((deadline, if fits { lead } else { 0 })));
        }
        assert!(!Entry::<()>::inline(b"key", 0, b"a long value", None).set_lead(0));
    }

    #[test]
    fn a_shared_value_lives_as_long_as_its_entries() {
        let value = Rc::new(7);
        let mut first = Entry::shared(b"a", value.clone(), None);
        assert!(!first.overwrite(0, b"12345678", None));
        let second = first.rebuilt(b"b", Some(1));
        drop(first);
        assert!(matches!(second.payload(), Payload::Shared(7)));
        drop(second);
        assert_eq!(Rc::strong_count(&value), 1);
    }
}
