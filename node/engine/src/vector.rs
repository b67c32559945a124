//! Loops that are compiled for several sets of vector instructions, one of which is chosen at run time.

use multiversion::multiversion;

const LANES: usize = 64;

#[multiversion(targets("x86_64+avx512f+avx512vpopcntdq", "x86_64+avx2+popcnt"))]
pub fn count_ones(bytes: &[u8]) -> u64 {
    let (words, tail) = bytes.as_chunks::<8>();
    let mut ones = tail.iter().map(|byte| u64::from(byte.count_ones())).sum();
    for word in words {
        ones += u64::from(u64::from_ne_bytes(*word).count_ones());
    }
    ones
}

/// Raises each of `values` to the six-bit field in its place. Fields are packed low bits first.
#[multiversion(targets("x86_64+avx512f+avx512bw", "x86_64+avx2"))]
pub fn raise_to_fields(values: &mut [[u8; LANES]], fields: &[[u8; LANES / 4 * 3]]) {
    for (values, fields) in values.iter_mut().zip(fields) {
        let mut spread = [0; LANES];
        for (spread, &[a, b, c]) in spread.as_chunks_mut().0.iter_mut().zip(fields.as_chunks().0) {
            let bits = u32::from_le_bytes([a, b, c, 0]);
            let field = |index: u32| (bits << (2 * index)) & (63 << (8 * index));
            *spread = (field(0) | field(1) | field(2) | field(3)).to_le_bytes();
        }
        for (value, field) in values.iter_mut().zip(spread) {
            *value = field.max(*value);
        }
    }
}

/// How often each value occurs. A pass for each beats one pass of scattered increments, as long as
/// the values are small.
#[multiversion(targets("x86_64+avx512f+avx512bw", "x86_64+avx2"))]
pub fn histogram(values: &[[u8; LANES]]) -> [u32; 256] {
    let (mut counts, mut left) = ([0; 256], values.len() * LANES);
    for (value, count) in (0..=u8::MAX).zip(&mut counts) {
        if left == 0 {
            break;
        }
        for rows in values.chunks(u8::MAX.into()) {
            let mut hits = [0u8; LANES];
            for row in rows {
                for (hits, &other) in hits.iter_mut().zip(row) {
                    *hits += u8::from(other == value);
                }
            }
            *count += hits.into_iter().map(u32::from).sum::<u32>();
        }
        left -= *count as usize;
    }
    counts
}
