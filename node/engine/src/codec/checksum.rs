//! The CRC-64 that ends an RDB file and a DUMP payload.

use crc::{CRC_64_REDIS, Crc, Digest, Table};

static ALGORITHM: Crc<u64, Table<16>> = Crc::<u64, Table<16>>::new(&CRC_64_REDIS);

#[derive(Clone)]
pub struct Checksum(Digest<'static, u64, Table<16>>);

impl Default for Checksum {
    fn default() -> Self {
        Checksum(ALGORITHM.digest())
    }
}

impl Checksum {
    pub fn update(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    /// The eight bytes that follow what was summed.
    pub fn trailer(&self) -> [u8; 8] {
        self.0.clone().finalize().to_le_bytes()
    }

    pub fn of(bytes: &[u8]) -> [u8; 8] {
        ALGORITHM.checksum(bytes).to_le_bytes()
    }
}
