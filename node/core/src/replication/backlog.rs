//! The latest bytes of the replication stream, for replicas that come back.

use std::collections::VecDeque;

/// Blocks, so that a large backlog is never moved and takes memory only as it fills.
const BLOCK: usize = 16 << 10;

#[derive(Default)]
pub struct Backlog {
    blocks: VecDeque<Vec<u8>>,
    len: usize,
}

impl Backlog {
    pub fn len(&self) -> usize {
        self.len
    }

    /// Appends, and forgets what is not needed to keep `capacity` bytes.
    pub fn push(&mut self, mut bytes: &[u8], capacity: usize) {
        while !bytes.is_empty() {
            if self.blocks.back().is_none_or(|last| last.len() == BLOCK) {
                let mut block = Vec::new();
                while self.len >= capacity + BLOCK {
                    block = self.blocks.pop_front().unwrap_or_default();
                    self.len -= BLOCK;
                }
                block.clear();
                block.reserve_exact(BLOCK);
                self.blocks.push_back(block);
            }
            let Some(last) = self.blocks.back_mut() else { return };
            let fitting;
            (fitting, bytes) = bytes.split_at(bytes.len().min(BLOCK - last.len()));
            last.extend_from_slice(fitting);
            self.len += fitting.len();
        }
    }

    /// The last `count` bytes, if it has so many.
    pub fn tail(&self, count: u64) -> Option<impl Iterator<Item = &[u8]>> {
        let start = self.len.checked_sub(count.try_into().ok()?)?;
        let blocks = self.blocks.iter().skip(start / BLOCK).enumerate();
        Some(blocks.map(move |(index, block)| &block[if index == 0 { start % BLOCK } else { 0 }..]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_at_least_its_capacity_and_little_more() {
        let mut rng = fastrand::Rng::with_seed(9);
        let (mut backlog, mut stream) = (Backlog::default(), Vec::new());
        for _ in 0..200 {
            let bytes = vec![rng.u8(..); rng.usize(..2 * BLOCK)];
            backlog.push(&bytes, 50_000);
            stream.extend(bytes);
            let count = rng.usize(..=stream.len().min(50_000));
            assert_eq!(
                backlog.tail(count as u64).unwrap().collect::<Vec<_>>().concat(),
                stream[stream.len() - count..]
            );
        }
        assert!(backlog.tail(50_001 + 2 * BLOCK as u64).is_none());
    }
}
