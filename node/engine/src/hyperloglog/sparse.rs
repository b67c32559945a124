//! Runs of equal registers:
//!
//! | Bits                | Run                                  |
//! |---------------------|--------------------------------------|
//! | `00nnnnnn`          | n + 1 zeros                          |
//! | `01nnnnnn nnnnnnnn` | n + 1 zeros                          |
//! | `1rrrrrnn`          | n + 1 registers that hold rank r + 1 |

use std::hint::select_unpredictable;
use std::ops::Range;

use super::{Corrupt, HEADER, Observation, REGISTERS};

const MAX_RANK: u8 = 32;
const MAX_RANK_RUN: usize = 4;
const MAX_SHORT_ZERO_RUN: usize = 64;

struct Run {
    rank: u8,
    registers: Range<usize>,
    bytes: Range<usize>,
}

fn runs(body: &[u8]) -> impl Iterator<Item = Run> {
    runs_from(body, (0, 0))
}

/// Where a run starts that ends at or before `register`, and its first register. Few lie between.
fn approach(body: &[u8], register: usize) -> (usize, usize) {
    /// By its first byte. A run of two bytes is longer by the second.
    static LENGTHS: [u16; 256] = {
        let (mut lengths, mut byte) = ([0; 256], 0);
        while byte < 256 {
            lengths[byte] = 1 + [byte & 63, (byte & 63) << 8, byte & 3, byte & 3][byte >> 6] as u16;
            byte += 1;
        }
        lengths
    };
    let (mut behind, mut start) = ((0, 0), (0, 0));
    // No branch depends on the kind of a run, which the processor could not foresee.
    while let Some(chunk) = body[start.0..].first_chunk::<16>() {
        let (mut registers, mut is_second) = (start.1, false);
        for (index, &byte) in chunk.iter().enumerate() {
            let first = if index < 15 { LENGTHS[usize::from(byte)] } else { 0 };
            registers += usize::from(select_unpredictable(is_second, byte.into(), first));
            is_second = if index < 15 { !is_second & (byte >> 6 == 1) } else { is_second };
        }
        if registers > register {
            break;
        }
        (behind, start) = (start, (start.0 + 15 + usize::from(is_second), registers));
    }
    behind
}

fn runs_from(body: &[u8], (mut at, mut register): (usize, usize)) -> impl Iterator<Item = Run> {
    std::iter::from_fn(move || {
        let byte = *body.get(at)?;
        let low = usize::from(byte & 63);
        let (rank, length, size) = match byte >> 6 {
            0 => (0, low + 1, 1),
            1 => (0, (low << 8 | usize::from(*body.get(at + 1)?)) + 1, 2),
            _ => ((byte >> 2 & 31) + 1, (low & 3) + 1, 1),
        };
        let run = Run { rank, registers: register..register + length, bytes: at..at + size };
        (at, register) = (run.bytes.end, run.registers.end);
        Some(run)
    })
}

pub fn push_run(out: &mut Vec<u8>, rank: u8, length: usize) {
    match (rank, length) {
        (_, 0) => {}
        (0, ..=MAX_SHORT_ZERO_RUN) => out.push(length as u8 - 1),
        (0, _) => out.extend((0x4000 | (length as u16 - 1)).to_be_bytes()),
        _ => {
            for start in (0..length).step_by(MAX_RANK_RUN) {
                out.push(0x80 | (rank - 1) << 2 | ((length - start).min(MAX_RANK_RUN) as u8 - 1));
            }
        }
    }
}

/// Raises a register of a whole sketch, and tells whether it was lower. `None`, with nothing
/// changed, if the result would not fit.
pub fn raise(
    sketch: &mut Vec<u8>,
    seen: Observation,
    limit: usize,
) -> Result<Option<bool>, Corrupt> {
    let mut previous = 0;
    let run = runs_from(&sketch[HEADER..], approach(&sketch[HEADER..], seen.register))
        .find(|run| {
            let found = seen.register < run.registers.end;
            if !found {
                previous = run.bytes.start;
            }
            found
        })
        .ok_or(Corrupt)?;
    if run.rank >= seen.rank {
        return Ok(Some(false));
    }
    if seen.rank > MAX_RANK {
        return Ok(None);
    }
    let mut pieces = Vec::with_capacity(5);
    push_run(&mut pieces, run.rank, seen.register - run.registers.start);
    push_run(&mut pieces, seen.rank, 1);
    push_run(&mut pieces, run.rank, run.registers.end - seen.register - 1);
    let growth = pieces.len().saturating_sub(run.bytes.len());
    if growth > 0 && sketch.len() + growth > limit {
        return Ok(None);
    }
    sketch.splice(HEADER + run.bytes.start..HEADER + run.bytes.end, pieces);
    join_neighbours(sketch, HEADER + previous);
    Ok(Some(true))
}

/// Joins equal runs among the five from `at` on, which are all that a split can have affected.
fn join_neighbours(sketch: &mut Vec<u8>, mut at: usize) {
    for _ in 0..5 {
        let pair = {
            let mut runs = runs(&sketch[at..]);
            runs.next().zip(runs.next())
        };
        let Some((first, second)) = pair else { return };
        if first.rank != 0 && first.rank == second.rank && second.registers.end <= MAX_RANK_RUN {
            sketch[at] += second.registers.len() as u8;
            sketch.remove(at + 1);
        } else {
            at += first.bytes.len();
        }
    }
}

pub fn merge_into(body: &[u8], registers: &mut [u8; REGISTERS]) -> Result<(), Corrupt> {
    let mut end = (0, 0);
    for run in runs(body) {
        end = (run.registers.end, run.bytes.end);
        let ranks = registers.get_mut(run.registers).ok_or(Corrupt)?;
        if run.rank != 0 {
            ranks.iter_mut().for_each(|rank| *rank = run.rank.max(*rank));
        }
    }
    if end == (REGISTERS, body.len()) { Ok(()) } else { Err(Corrupt) }
}

/// Appends the runs; gives up once a rank is too high or `out` is longer than `limit`.
pub fn encode(registers: &[u8; REGISTERS], out: &mut Vec<u8>, limit: usize) -> bool {
    registers.chunk_by(|a, b| a == b).all(|run| {
        run[0] <= MAX_RANK && {
            push_run(out, run[0], run.len());
            out.len() <= limit
        }
    })
}

pub fn describe(body: &[u8]) -> String {
    let describe = |run: Run| match (run.rank, run.bytes.len()) {
        (0, 1) => format!("z:{}", run.registers.len()),
        (0, _) => format!("Z:{}", run.registers.len()),
        (rank, _) => format!("v:{rank},{}", run.registers.len()),
    };
    runs(body).map(describe).collect::<Vec<_>>().join(" ")
}
