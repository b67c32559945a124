//! Six bits per register, low bits first: every three bytes hold four registers.

use super::REGISTERS;

pub const BYTES: usize = REGISTERS / 4 * 3;

fn unpack([a, b, c]: [u8; 3]) -> [u8; 4] {
    [a & 63, (a >> 6 | b << 2) & 63, (b >> 4 | c << 4) & 63, c >> 2]
}

fn pack([a, b, c, d]: [u8; 4]) -> [u8; 3] {
    [a | b << 6, b >> 2 | c << 4, c >> 4 | d << 2]
}

/// Raises a register to `rank`, and tells whether it was lower.
pub fn raise(body: &mut [u8], register: usize, rank: u8) -> bool {
    let group = &mut body.as_chunks_mut().0[register / 4];
    let mut ranks = unpack(*group);
    let was_lower = std::mem::replace(&mut ranks[register % 4], rank) < rank;
    if was_lower {
        *group = pack(ranks);
    }
    was_lower
}

pub fn merge_into(body: &[u8], registers: &mut [u8; REGISTERS]) {
    crate::vector::raise_to_fields(registers.as_chunks_mut().0, body.as_chunks().0);
}

pub fn encode(registers: &[u8; REGISTERS], out: &mut Vec<u8>) {
    out.reserve_exact(BYTES);
    out.extend(registers.as_chunks().0.iter().flat_map(|ranks| pack(*ranks)));
}
