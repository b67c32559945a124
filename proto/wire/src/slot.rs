//! Key slots: CRC16 of the key, or of its `{hash tag}`, modulo 16,384.

use std::fmt;

/// One of the 16,384 shares of the keyspace.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Slot(u16);

impl Slot {
    /// How many slots a cluster has.
    pub const COUNT: usize = 16_384;

    /// The slot with this number, if there is one.
    pub fn new(number: impl TryInto<u16>) -> Option<Slot> {
        number.try_into().ok().filter(|&number| usize::from(number) < Slot::COUNT).map(Slot)
    }

    /// The slot that holds `key`.
    #[inline]
    pub fn of(key: &[u8]) -> Slot {
        Slot(crc(hashed_part(key)) % Slot::COUNT as u16)
    }

    /// Every slot, in order.
    pub fn all() -> impl DoubleEndedIterator<Item = Slot> + Clone {
        (0..Slot::COUNT as u16).map(Slot)
    }

    pub fn number(self) -> u16 {
        self.0
    }

    #[inline]
    pub fn index(self) -> usize {
        usize::from(self.0) % Slot::COUNT
    }
}

impl fmt::Display for Slot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A set of slots, one bit each.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SlotSet(Box<[u128; Slot::COUNT / SlotSet::GROUP]>);

impl Default for SlotSet {
    fn default() -> SlotSet {
        SlotSet(Box::new([0; _]))
    }
}

impl SlotSet {
    /// How many consecutive slots share a word.
    pub const GROUP: usize = u128::BITS as usize;

    #[inline]
    pub fn contains(&self, slot: Slot) -> bool {
        self.0[slot.index() / Self::GROUP] >> (slot.index() % Self::GROUP) & 1 != 0
    }

    /// Adds `first`, `last` and all between them.
    pub fn insert(&mut self, first: Slot, last: Slot) {
        for group in first.index() / Self::GROUP..=last.index() / Self::GROUP {
            let start = group * Self::GROUP;
            let below = first.index().saturating_sub(start);
            let above = (start + Self::GROUP - 1).saturating_sub(last.index());
            self.0[group] |= u128::MAX << below & u128::MAX >> above;
        }
    }

    pub fn remove(&mut self, slot: Slot) {
        self.0[slot.index() / Self::GROUP] &= !(1 << (slot.index() % Self::GROUP));
    }

    pub fn remove_all(&mut self, other: &SlotSet) {
        self.0.iter_mut().zip(&*other.0).for_each(|(ours, theirs)| *ours &= !theirs);
    }

    pub fn add_all(&mut self, other: &SlotSet) {
        self.0.iter_mut().zip(&*other.0).for_each(|(ours, theirs)| *ours |= theirs);
    }

    pub fn is_empty(&self) -> bool {
        self.0.iter().all(|&bits| bits == 0)
    }

    pub fn includes(&self, other: &SlotSet) -> bool {
        self.0.iter().zip(&*other.0).all(|(ours, theirs)| theirs & !ours == 0)
    }

    pub fn overlaps(&self, other: &SlotSet) -> bool {
        self.0.iter().zip(&*other.0).any(|(ours, theirs)| ours & theirs != 0)
    }

    pub fn keep_only(&mut self, other: &SlotSet) {
        self.0.iter_mut().zip(&*other.0).for_each(|(ours, theirs)| *ours &= theirs);
    }

    pub fn has_whole_group(&self, group: usize) -> bool {
        self.0[group] == u128::MAX
    }

    /// The members among the `group`th [`SlotSet::GROUP`] slots, in order.
    pub fn in_group(&self, group: usize) -> impl Iterator<Item = Slot> + use<> {
        let rest =
            std::iter::successors(Some(self.0[group]), |bits| Some(bits & bits.wrapping_sub(1)));
        rest.take_while(|&bits| bits != 0)
            .map(move |bits| Slot((group * Self::GROUP) as u16 + bits.trailing_zeros() as u16))
    }

    pub fn iter(&self) -> impl Iterator<Item = Slot> {
        (0..self.0.len()).flat_map(|group| self.in_group(group))
    }
}

/// What lies between the first `{` and the next `}`, or the whole key if that is nothing.
#[inline]
pub fn hashed_part(key: &[u8]) -> &[u8] {
    let tag = find(b'{', key).and_then(|open| {
        let rest = &key[open + 1..];
        find(b'}', rest).map(|close| &rest[..close])
    });
    tag.filter(|tag| !tag.is_empty()).unwrap_or(key)
}

/// Most keys are too short to repay the set-up of `memchr`, so those are read a word at a time.
#[inline(always)]
fn find(byte: u8, bytes: &[u8]) -> Option<usize> {
    const ONES: u64 = u64::MAX / 0xff;
    let in_word = |start: usize, word: &[u8; 8]| {
        let differences = u64::from_le_bytes(*word) ^ (ONES * u64::from(byte));
        // The lowest bit of this marks the first zero byte.
        let zeros = differences.wrapping_sub(ONES) & !differences & (ONES << 7);
        (zeros != 0).then(|| start + zeros.trailing_zeros() as usize / 8)
    };
    match bytes.last_chunk() {
        None => bytes.iter().position(|&other| other == byte),
        Some(_) if bytes.len() > 48 => memchr::memchr(byte, bytes),
        Some(last) => {
            let mut words = bytes.as_chunks().0.iter().enumerate();
            words
                .find_map(|(index, word)| in_word(8 * index, word))
                .or_else(|| in_word(bytes.len() - 8, last))
        }
    }
}

/// `SLICES[n][b]` is the CRC of byte `b` followed by `n` zeros.
static SLICES: [[u16; 256]; 8] = {
    const POLYNOMIAL: u16 = 0x1021;
    let mut slices = [[0; 256]; 8];
    let mut byte = 0;
    while byte < 256 {
        let mut crc = (byte as u16) << 8;
        let mut bit = 0;
        while bit < 64 {
            crc = (crc << 1) ^ ((crc >> 15) * POLYNOMIAL);
            slices[bit / 8][byte] = crc;
            bit += 1;
        }
        byte += 1;
    }
    slices
};

/// CRC16/XMODEM. The `crc16` crate's look-ups each wait for the one before, so it takes only short
/// keys. Others go a word at a time through eight independent look-ups.
#[inline]
pub fn crc(bytes: &[u8]) -> u16 {
    let Some(&first) = bytes.first_chunk() else {
        return crc16::State::<crc16::XMODEM>::calculate(bytes);
    };
    let of_word = |word: u64| {
        let bytes = word.to_le_bytes().into_iter();
        bytes.zip(&SLICES).fold(0, |sum, (byte, slice)| sum ^ slice[usize::from(byte)])
    };
    let (odd, words) = bytes.as_rchunks::<8>();
    // Zeros in front change nothing, so they fill the odd bytes up to a word.
    let of_odd =
        u64::from_be_bytes(first).checked_shr(64 - 8 * odd.len() as u32).map_or(0, of_word);
    words.iter().fold(of_odd, |crc, &word| of_word(u64::from_be_bytes(word) ^ u64::from(crc) << 48))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_brace_is_found_wherever_it_first_stands() {
        let mut rng = fastrand::Rng::with_seed(2);
        for len in (0..70).flat_map(|len| [len; 50]) {
            let mut pick =
                || if rng.usize(..=len) == 0 { b'{' } else { b"z|\xfb\0a"[rng.usize(..5)] };
            let bytes: Vec<u8> = (0..len).map(|_| pick()).collect();
            assert_eq!(find(b'{', &bytes), bytes.iter().position(|&byte| byte == b'{'));
        }
    }

    #[test]
    fn word_wise_crc_equals_the_byte_wise_one() {
        let mut rng = fastrand::Rng::with_seed(1);
        for len in 0..200 {
            let bytes: Vec<u8> = (0..len).map(|_| rng.u8(..)).collect();
            assert_eq!(crc(&bytes), crc16::State::<crc16::XMODEM>::calculate(&bytes));
        }
        assert_eq!(crc(b"123456789"), 0x31c3);
    }

    #[test]
    fn a_set_holds_exactly_the_ranges_put_into_it() {
        for (first, last) in [(0, 0), (5, 127), (127, 128), (100, 1000), (128, 16_383)] {
            let mut set = SlotSet::default();
            set.insert(Slot(first), Slot(last));
            assert!(set.iter().eq((first..=last).map(Slot)));
            assert!(Slot::all().filter(|&slot| set.contains(slot)).eq(set.iter()));
        }
    }

    #[test]
    fn only_the_first_non_empty_tag_is_hashed() {
        for (key, part) in [
            ("{user}.a", "user"),
            ("a{}{b}", "a{}{b}"),
            ("a{{b}}c", "{b"),
            ("a{b}{c}", "b"),
            ("a}{b", "a}{b"),
        ] {
            assert_eq!(hashed_part(key.as_bytes()), part.as_bytes());
        }
        assert_eq!(Slot::of(b"foo").number(), 12182);
    }
}
