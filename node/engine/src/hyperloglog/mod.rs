//! HyperLogLog, held in a string in Redis's format so that the bytes can travel between the two.
//!
//! A 16-byte header (magic, encoding, cached estimate) precedes 16,384 registers. An element's hash
//! picks a register and offers it the length of a run of zero bits; the register keeps the longest.
//! Registers are six bits each when dense, and run-length coded while few are set. Clients can
//! write any bytes to a string, so nothing here trusts them.

mod dense;
mod estimate;
mod sparse;
#[cfg(test)]
mod tests;

use crate::murmur::murmur64a;

/// The format fixes it.
const SEED: u64 = 0xadc8_3b19;
const INDEX_BITS: u32 = 14;
pub const REGISTERS: usize = 1 << INDEX_BITS;

const MAGIC: &[u8] = b"HYLL";
const ENCODING: usize = 4;
const CACHE: std::ops::Range<usize> = 8..16;
const HEADER: usize = 16;
const DENSE: u8 = 0;
const SPARSE: u8 = 1;
/// Set in the cache's last byte when the registers have changed since it was written.
const STALE: u8 = 0x80;

/// The runs of a sparse sketch do not add up to its registers.
#[derive(Debug, PartialEq, Eq)]
pub struct Corrupt;

/// One element's offer to one register.
#[derive(Clone, Copy)]
pub struct Observation {
    register: usize,
    rank: u8,
}

impl Observation {
    pub fn of(element: &[u8]) -> Self {
        let hash = murmur64a(element, SEED);
        let rest = hash >> INDEX_BITS | 1 << (64 - INDEX_BITS);
        Self { register: hash as usize % REGISTERS, rank: rest.trailing_zeros() as u8 + 1 }
    }
}

/// A string that has a sketch's header.
#[derive(Clone, Copy)]
pub struct Sketch<'a>(&'a [u8]);

impl<'a> Sketch<'a> {
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let valid = bytes.len() >= HEADER
            && bytes.starts_with(MAGIC)
            && match bytes[ENCODING] {
                DENSE => bytes.len() == HEADER + dense::BYTES,
                encoding => encoding == SPARSE,
            };
        valid.then_some(Self(bytes))
    }

    pub fn is_dense(self) -> bool {
        self.0[ENCODING] == DENSE
    }

    pub fn cached_estimate(self) -> Option<u64> {
        let cache: [u8; 8] = self.0[CACHE].try_into().ok()?;
        (cache[7] & STALE == 0).then(|| u64::from_le_bytes(cache))
    }

    pub fn registers(self) -> Result<Registers, Corrupt> {
        let mut registers = Registers::default();
        registers.merge(self).map(|()| registers)
    }

    pub fn estimate(self) -> Result<u64, Corrupt> {
        Ok(self.registers()?.estimate())
    }

    /// The runs of a sparse sketch, as `PFDEBUG DECODE` shows them.
    pub fn describe_runs(self) -> String {
        sparse::describe(&self.0[HEADER..])
    }
}

/// A sketch that has seen nothing.
pub fn empty() -> Vec<u8> {
    let mut bytes = header(SPARSE);
    sparse::push_run(&mut bytes, 0, REGISTERS);
    bytes
}

fn header(encoding: u8) -> Vec<u8> {
    let mut bytes = MAGIC.to_vec();
    bytes.resize(HEADER, 0);
    bytes[ENCODING] = encoding;
    bytes[CACHE.end - 1] = STALE;
    bytes
}

/// Records an observation in `sketch`, which [`Sketch::parse`] accepts, and tells whether that
/// changed it. A sparse one turns dense rather than grow past `sparse_limit` bytes.
pub fn add(sketch: &mut Vec<u8>, seen: Observation, sparse_limit: usize) -> Result<bool, Corrupt> {
    let changed = if sketch[ENCODING] == DENSE {
        dense::raise(&mut sketch[HEADER..], seen.register, seen.rank)
    } else if let Some(changed) = sparse::raise(sketch, seen, sparse_limit)? {
        changed
    } else {
        make_dense(sketch)?;
        dense::raise(&mut sketch[HEADER..], seen.register, seen.rank)
    };
    if changed {
        sketch[CACHE.end - 1] |= STALE;
    }
    Ok(changed)
}

pub fn make_dense(sketch: &mut Vec<u8>) -> Result<(), Corrupt> {
    Sketch(sketch).registers()?.write_over(sketch, 0);
    Ok(())
}

pub fn cache_estimate(sketch: &mut [u8], estimate: u64) {
    sketch[CACHE].copy_from_slice(&estimate.to_le_bytes());
}

/// Registers unpacked to a byte each, for unions and estimates.
pub struct Registers(Box<[u8; REGISTERS]>);

impl Default for Registers {
    fn default() -> Self {
        Self(Box::new([0; REGISTERS]))
    }
}

impl Registers {
    pub fn ranks(&self) -> &[u8] {
        &*self.0
    }

    pub fn merge(&mut self, sketch: Sketch) -> Result<(), Corrupt> {
        let body = &sketch.0[HEADER..];
        if sketch.is_dense() {
            dense::merge_into(body, &mut self.0);
            return Ok(());
        }
        sparse::merge_into(body, &mut self.0)
    }

    pub fn estimate(&self) -> u64 {
        estimate::cardinality(&self.0)
    }

    /// Replaces the registers of `sketch`, sparsely if that takes at most `sparse_limit` bytes.
    pub fn write_over(&self, sketch: &mut Vec<u8>, sparse_limit: usize) {
        sketch.truncate(HEADER);
        sketch[ENCODING] = SPARSE;
        sketch[CACHE.end - 1] |= STALE;
        if !sparse::encode(&self.0, sketch, sparse_limit) {
            sketch.truncate(HEADER);
            sketch[ENCODING] = DENSE;
            dense::encode(&self.0, sketch);
        }
    }
}
