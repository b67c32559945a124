//! Otmar Ertl's improved raw estimator, which needs no bias tables at either end of the range.

use std::f64::consts::LN_2;

use super::{INDEX_BITS, REGISTERS};

/// The hash bits that are left once the register is chosen.
const RANK_BITS: usize = 64 - INDEX_BITS as usize;

pub fn cardinality(registers: &[u8; REGISTERS]) -> u64 {
    let histogram = crate::vector::histogram(registers.as_chunks().0);
    let size = REGISTERS as f64;
    let share = |rank: usize| f64::from(histogram[rank]) / size;
    let saturated = size * tau(1.0 - share(RANK_BITS + 1));
    let counts = histogram[1..=RANK_BITS].iter().rev();
    let sum = counts.fold(saturated, |sum, &count| (sum + f64::from(count)) * 0.5);
    (0.5 / LN_2 * size * size / (sum + size * sigma(share(0)))).round() as u64
}

/// Corrects for registers that are still empty.
fn sigma(mut share: f64) -> f64 {
    if share == 1.0 {
        return f64::INFINITY;
    }
    let (mut sum, mut weight) = (share, 1.0);
    loop {
        share *= share;
        let next = sum + share * weight;
        if next == sum {
            return sum;
        }
        (sum, weight) = (next, weight * 2.0);
    }
}

/// Corrects for registers that can rise no further.
fn tau(mut share: f64) -> f64 {
    if share == 0.0 || share == 1.0 {
        return 0.0;
    }
    let (mut sum, mut weight) = (1.0 - share, 0.5);
    loop {
        share = share.sqrt();
        let next = sum - (1.0 - share).powi(2) * weight;
        if next == sum {
            return sum / 3.0;
        }
        (sum, weight) = (next, weight * 0.5);
    }
}
