//! MurmurHash64A, which the stored forms of HyperLogLogs and Bloom filters prescribe.

pub const MULTIPLIER: u64 = 0xc6a4_a793_5bd1_e995;

#[inline]
pub fn murmur64a(bytes: &[u8], seed: u64) -> u64 {
    let fold = |word: u64| word ^ word >> 47;
    let (words, tail) = bytes.as_chunks::<8>();
    let mut hash = seed ^ (bytes.len() as u64).wrapping_mul(MULTIPLIER);
    for word in words {
        hash ^= fold(u64::from_le_bytes(*word).wrapping_mul(MULTIPLIER)).wrapping_mul(MULTIPLIER);
        hash = hash.wrapping_mul(MULTIPLIER);
    }
    if !tail.is_empty() {
        hash ^= tail.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte));
        hash = hash.wrapping_mul(MULTIPLIER);
    }
    fold(fold(hash).wrapping_mul(MULTIPLIER))
}
