//! One Bloom filter of a fixed size. Its sizing, hashes and bit positions are part of the stored
//! form, so that a filter answers alike here and in Redis.

use super::bits::Bits;
use crate::murmur::{self, murmur64a};

/// The format's own roundings of ln(2) and its square. The exact ones give other sizes.
const LN_2: f64 = 693_147_180_559_945.0 / 1e15;
const LN_2_SQUARED: f64 = 480_453_013_918_201.0 / 1e15;
/// What the smallest error rate that a double can hold asks for.
const MOST_HASHES: u32 = 1075;
/// A layer with more bytes is unlikely to be in the processor's cache.
const CACHED_BYTES: usize = 64 << 10;

/// The two numbers from which every bit of an item follows.
#[derive(Clone, Copy)]
pub struct Hashes {
    first: u64,
    stride: u64,
}

impl Hashes {
    #[inline]
    pub fn of(item: &[u8]) -> Hashes {
        let first = murmur64a(item, murmur::MULTIPLIER);
        Hashes { first, stride: murmur64a(item, first) }
    }
}

/// All that describes a layer, but for its bits.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Shape {
    pub capacity: u64,
    pub error_rate: f64,
    pub bits_per_item: f64,
    pub hash_count: u32,
    pub bit_count: u64,
    /// If not zero, only the first 2^n bits are used. Early versions of Redis's module did that.
    pub power_of_two: u8,
}

impl Shape {
    pub fn fitting(capacity: u64, error_rate: f64) -> Shape {
        let bits_per_item = -error_rate.ln() / LN_2_SQUARED;
        let bits = ((capacity as f64 * bits_per_item) as u64).clamp(1, 1 << 62);
        Shape {
            capacity,
            error_rate,
            bits_per_item,
            hash_count: (LN_2 * bits_per_item).ceil() as u32,
            bit_count: bits.next_multiple_of(64),
            power_of_two: 0,
        }
    }

    pub fn byte_count(self) -> u64 {
        self.bit_count / 8
    }

    pub fn is_sound(self) -> bool {
        self.capacity > 0
            && (self.error_rate > 0.0 && self.error_rate < 1.0)
            && (1..=MOST_HASHES).contains(&self.hash_count)
            && (self.bit_count > 0 && self.bit_count.is_multiple_of(8))
            && u32::from(self.power_of_two) <= self.bit_count.ilog2()
    }

    fn modulus(self) -> u64 {
        if self.power_of_two > 0 { 1 << self.power_of_two } else { self.bit_count }
    }
}

#[derive(Clone)]
pub struct Layer {
    shape: Shape,
    /// What passing 2^64 takes off a position: 2^64 modulo the shape's modulus.
    wrap: u64,
    pub(super) bits: Bits,
    pub(super) item_count: u64,
}

impl Layer {
    /// The shape must be sound.
    pub(super) fn new(shape: Shape) -> Layer {
        let wrap = shape.modulus().wrapping_neg() % shape.modulus();
        Layer { shape, wrap, bits: Bits::zeroed(shape.byte_count() as usize), item_count: 0 }
    }

    pub fn shape(&self) -> Shape {
        self.shape
    }

    pub fn item_count(&self) -> u64 {
        self.item_count
    }

    pub(super) fn is_full(&self) -> bool {
        self.item_count >= self.shape.capacity
    }

    /// Each is `first + n * stride`, wrapped to 64 bits, modulo the size. Stepping from one to the
    /// next saves a division for each.
    #[inline]
    fn positions(&self, hashes: Hashes) -> impl Iterator<Item = u64> + use<> {
        let modulus = self.shape.modulus();
        let add =
            move |one: u64, other: u64| (one + other).min((one + other).wrapping_sub(modulus));
        let step = hashes.stride % modulus;
        let steps = [step, add(step, modulus - self.wrap)];
        let (mut hash, mut next) = (hashes.first, hashes.first % modulus);
        (0..self.shape.hash_count).map(move |_| {
            let (position, (sum, has_wrapped)) = (next, hash.overflowing_add(hashes.stride));
            (hash, next) = (sum, add(position, steps[usize::from(has_wrapped)]));
            position
        })
    }

    #[inline]
    pub(super) fn prefetch(&self, hashes: Hashes) {
        self.positions(hashes).for_each(|position| self.bits.prefetch(position));
    }

    #[inline]
    pub(super) fn contains(&self, hashes: Hashes) -> bool {
        let mut bits = self.positions(hashes).map(|position| self.bits.get(position));
        match self.bits.byte_count() > CACHED_BYTES {
            // A branch on each bit would keep the cache misses from overlapping.
            true => bits.map(u32::from).sum::<u32>() == self.shape.hash_count,
            false => bits.all(|bit| bit),
        }
    }

    #[inline]
    pub(super) fn insert(&mut self, hashes: Hashes) {
        self.positions(hashes).for_each(|position| self.bits.set(position));
        self.item_count += 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stepping_gives_the_positions_that_dividing_does() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let power_of_two = [0, random.u8(1..=6)][random.usize(..2)];
            let shape = Shape { power_of_two, ..Shape::fitting(random.u64(1..100_000), 0.001) };
            let hashes = Hashes { first: random.u64(..), stride: random.u64(..) };
            let divided = (0..shape.hash_count.into()).map(|n| {
                hashes.first.wrapping_add(hashes.stride.wrapping_mul(n)) % shape.modulus()
            });
            assert!(Layer::new(shape).positions(hashes).eq(divided));
        }
    }
}
