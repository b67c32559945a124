//! A string seen as bits. Bit 0 is the first byte's most significant one, and bits past the end
//! read as zero.

use std::ops::RangeInclusive;

pub fn get(bytes: &[u8], bit: u64) -> bool {
    bytes.get((bit / 8) as usize).is_some_and(|byte| byte & mask(bit) != 0)
}

pub fn set(bytes: &mut [u8], bit: u64, value: bool) {
    let byte = &mut bytes[(bit / 8) as usize];
    *byte = if value { *byte | mask(bit) } else { *byte & !mask(bit) };
}

fn mask(bit: u64) -> u8 {
    0x80 >> (bit % 8)
}

/// The bytes that a range of bits touches, and the bits of the first and last that lie outside it.
fn span<'a>(bytes: &'a [u8], bits: &RangeInclusive<u64>) -> (&'a [u8], u8, u8) {
    let (first, last) = (*bits.start(), *bits.end());
    let touched = &bytes[(first / 8) as usize..=(last / 8) as usize];
    (touched, !(0xff >> (first % 8)), 0x7f >> (last % 8))
}

/// The number of ones in `bits`, which is not empty and lies within `bytes`.
pub fn count(bytes: &[u8], bits: RangeInclusive<u64>) -> u64 {
    let (touched, before, after) = span(bytes, &bits);
    let (first, last) = (touched[0] & before, touched[touched.len() - 1] & after);
    crate::vector::count_ones(touched) - u64::from(first.count_ones() + last.count_ones())
}

/// The first bit equal to `wanted` in `bits`, which is not empty and lies within `bytes`.
pub fn find(bytes: &[u8], wanted: bool, bits: RangeInclusive<u64>) -> Option<u64> {
    let (touched, before, _) = span(bytes, &bits);
    let dull = if wanted { 0 } else { 0xff };
    let (index, hits) = match (touched[0] ^ dull) & !before {
        0 => {
            let words = touched[1..].as_chunks::<16>().0;
            let skipped = 1 + 16 * words.iter().take_while(|word| **word == [dull; 16]).count();
            let index = skipped + touched[skipped..].iter().position(|&byte| byte != dull)?;
            (index, touched[index] ^ dull)
        }
        hits => (0, hits),
    };
    let bit = (bits.start() / 8 + index as u64) * 8 + u64::from(hits.leading_zeros());
    bits.contains(&bit).then_some(bit)
}

/// What happens when a number does not fit its field.
#[derive(Clone, Copy)]
pub enum Overflow {
    Wrap,
    Saturate,
    Fail,
}

/// An integer of 1 to 64 bits at any bit offset, most significant bit first.
#[derive(Clone, Copy)]
pub struct Field {
    pub signed: bool,
    pub width: u32,
    pub offset: u64,
}

impl Field {
    /// How long a string must be to hold the field.
    pub fn end_byte(self) -> usize {
        (self.offset + u64::from(self.width)).div_ceil(8) as usize
    }

    pub fn read(self, bytes: &[u8]) -> i64 {
        let bits = (0..self.width).map(|index| get(bytes, self.offset + u64::from(index)));
        self.wrap(bits.fold(0, |number, bit| number << 1 | i128::from(bit)))
    }

    pub fn write(self, bytes: &mut [u8], number: i64) {
        for index in 0..self.width {
            set(bytes, self.offset + u64::from(index), number >> (self.width - 1 - index) & 1 != 0);
        }
    }

    /// The value that the field takes when it is given `number`.
    pub fn fit(self, number: i128, overflow: Overflow) -> Option<i64> {
        let least = if self.signed { -(1 << (self.width - 1)) } else { 0 };
        let nearest = number.clamp(least, least + (1 << self.width) - 1);
        match overflow {
            Overflow::Wrap => Some(self.wrap(number)),
            Overflow::Saturate => Some(nearest as i64),
            Overflow::Fail => (nearest == number).then_some(number as i64),
        }
    }

    fn wrap(self, number: i128) -> i64 {
        let spare = 128 - self.width;
        let aligned = number << spare;
        if self.signed { (aligned >> spare) as i64 } else { (aligned as u128 >> spare) as i64 }
    }
}

/// How `BITOP` combines its sources.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operator {
    And,
    Or,
    Xor,
    Not,
    /// In the first source and in none of the others.
    Diff,
    /// In one of the others and not in the first.
    Diff1,
    /// In the first and in one of the others.
    AndOr,
    /// In exactly one source.
    One,
}

/// Combines one or more strings; the shorter ones count as padded with zeros.
pub fn combine(operator: Operator, sources: &[&[u8]]) -> Vec<u8> {
    let length = sources.iter().map(|source| source.len()).max().unwrap_or(0);
    let mut result = vec![0; length];
    let (first, others) = (&sources[..1], &sources[1..]);
    match operator {
        Operator::Or => fold(&mut result, sources, |a, b| a | b),
        Operator::Xor => fold(&mut result, sources, |a, b| a ^ b),
        Operator::Not => fold(&mut result, first, |_, b| !b),
        Operator::And => {
            result.fill(0xff);
            fold(&mut result, sources, |a, b| a & b);
        }
        Operator::Diff | Operator::Diff1 | Operator::AndOr => {
            fold(&mut result, others, |a, b| a | b);
            match operator {
                Operator::Diff => fold(&mut result, first, |others, first| first & !others),
                Operator::Diff1 => fold(&mut result, first, |others, first| others & !first),
                _ => fold(&mut result, first, |others, first| others & first),
            }
        }
        Operator::One => {
            let mut seen = vec![0; length];
            for source in sources {
                for ((once, seen), byte) in result.iter_mut().zip(&mut seen).zip(*source) {
                    *once = (*once & !byte) | (byte & !*seen);
                    *seen |= byte;
                }
            }
        }
    }
    result
}

fn fold(result: &mut [u8], sources: &[&[u8]], merge: impl Fn(u8, u8) -> u8) {
    for source in sources {
        let (covered, padded) = result.split_at_mut(source.len());
        covered.iter_mut().zip(*source).for_each(|(byte, other)| *byte = merge(*byte, *other));
        padded.iter_mut().for_each(|byte| *byte = merge(*byte, 0));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counting_and_finding_agree_with_a_bit_by_bit_walk() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let mut bytes = vec![if random.bool() { 0 } else { 0xff }; random.usize(1..60)];
            let end = bytes.len() as u64 * 8;
            for _ in 0..3 {
                set(&mut bytes, random.u64(..end), random.bool());
            }
            let first = random.u64(..end);
            let bits = first..=random.u64(first..end);
            let ones = bits.clone().filter(|&bit| get(&bytes, bit)).count();
            assert_eq!(count(&bytes, bits.clone()), ones as u64);
            for wanted in [false, true] {
                let expected = bits.clone().find(|&bit| get(&bytes, bit) == wanted);
                assert_eq!(find(&bytes, wanted, bits.clone()), expected);
            }
        }
    }

    #[test]
    fn fields_wrap_saturate_or_fail() {
        let field = Field { signed: true, width: 5, offset: 6 };
        assert_eq!(field.fit(17, Overflow::Wrap), Some(-15));
        assert_eq!(field.fit(-99, Overflow::Saturate), Some(-16));
        assert_eq!(field.fit(16, Overflow::Fail), None);
        let mut bytes = [0; 2];
        field.write(&mut bytes, -15);
        assert_eq!((bytes, field.read(&bytes)), ([0b10, 0b0010_0000], -15));
        assert_eq!(Field { signed: false, ..field }.read(&bytes), 17);
    }

    #[test]
    fn operators_pad_short_sources() {
        let sources: [&[u8]; 3] = [&[0b1111_0000], &[0b1100_1100, 1], &[0b1010_1010]];
        for (operator, expected) in [
            (Operator::And, [0b1000_0000, 0]),
            (Operator::Or, [0b1111_1110, 1]),
            (Operator::Xor, [0b1001_0110, 1]),
            (Operator::Diff, [0b0001_0000, 0]),
            (Operator::Diff1, [0b0000_1110, 1]),
            (Operator::AndOr, [0b1110_0000, 0]),
            (Operator::One, [0b0001_0110, 1]),
        ] {
            assert_eq!(combine(operator, &sources), expected);
        }
    }
}
