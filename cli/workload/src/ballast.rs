//! Keys that never change. They fill memory, make saves, syncs and moves take time, and must appear
//! in every scan.

use fastrand::Rng;

use crate::keys;

#[derive(Default)]
pub struct Ballast {
    names: Vec<Vec<u8>>,
    value_len: usize,
}

impl Ballast {
    /// A tenth of the keys share the first `busy_slots` with the workload. The rest are anywhere.
    pub fn new(count: usize, value_len: usize, busy_slots: usize) -> Ballast {
        let tags = keys::tags(busy_slots);
        let name = |number: usize| match number % 10 {
            0 => format!("{{{}}}ballast:{number}", tags[number / 10 % busy_slots]).into(),
            _ => format!("ballast:{number}").into(),
        };
        Ballast { names: (0..count).map(name).collect(), value_len }
    }

    pub fn names(&self) -> impl Iterator<Item = &[u8]> {
        self.names.iter().map(Vec::as_slice)
    }

    /// The size of the values in the busy slots.
    pub fn busy_bytes(&self) -> usize {
        self.names.len().div_ceil(10) * self.value_len
    }

    /// It does not compress, so files and buffers are as large as the data.
    pub fn value(&self, name: &[u8]) -> Vec<u8> {
        let seed = name.iter().fold(0_u64, |seed, &byte| seed.rotate_left(7) ^ u64::from(byte));
        let mut value = vec![0; self.value_len];
        Rng::with_seed(seed).fill(&mut value);
        value
    }
}
