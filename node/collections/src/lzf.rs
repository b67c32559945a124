//! LZF, the compression of RDB strings and of a list's inner nodes.
//!
//! The compressor is our own because the `lzf` crate clears a 512 KB table on every call, which
//! costs a hundred times more than compressing a typical value. This one sizes the table to fit.

const MAX_LITERALS: usize = 32;
const MAX_DISTANCE: usize = 1 << 13;
const MAX_MATCH: usize = 264;
/// Three bytes of input can stand for one longest match.
const MAX_RATIO: usize = MAX_MATCH / 3;

/// Appends the compressed form of `input` and returns true, unless it would exceed `limit` bytes.
pub fn compress(input: &[u8], limit: usize, out: &mut Vec<u8>) -> bool {
    let start = out.len();
    match input.len() {
        0..=512 => encode::<256>(input, out),
        _ => encode::<4096>(input, out),
    }
    let fits = out.len() - start <= limit;
    if !fits {
        out.truncate(start);
    }
    fits
}

/// Restores exactly `len` bytes from untrusted input.
pub fn decompress(input: &[u8], len: usize) -> Option<Vec<u8>> {
    if len / MAX_RATIO > input.len() {
        return None;
    }
    lzf::decompress(input, len).ok().filter(|output| output.len() == len)
}

fn encode<const SLOTS: usize>(input: &[u8], out: &mut Vec<u8>) {
    // The low bits of the latest position of each four bytes: matches are never far.
    let mut latest = [0_u16; SLOTS];
    let (mut position, mut pending) = (0, 0);
    while let Some(word) = input.get(position..).and_then(<[u8]>::first_chunk) {
        let slot = (u32::from_le_bytes(*word).wrapping_mul(0x9e37_79b1) >> 20) as usize % SLOTS;
        let distance = usize::from((position as u16).wrapping_sub(latest[slot]));
        latest[slot] = position as u16;
        let in_reach = (1..=MAX_DISTANCE.min(position)).contains(&distance);
        if !in_reach || !input[position - distance..].starts_with(word) {
            // The longer nothing matches, the less often it is worth looking.
            position += 1 + (position - pending) / 32;
            continue;
        }
        let pairs = input[position..].iter().zip(&input[position - distance..]);
        let len = pairs.take(MAX_MATCH).take_while(|(a, b)| a == b).count();
        push_literals(&input[pending..position], out);
        let [high, low] = (distance as u16 - 1).to_be_bytes();
        match len - 2 {
            short @ ..7 => out.extend([(short as u8) << 5 | high, low]),
            long => out.extend([7 << 5 | high, (long - 7) as u8, low]),
        }
        position += len;
        pending = position;
    }
    push_literals(&input[pending..], out);
}

fn push_literals(literals: &[u8], out: &mut Vec<u8>) {
    for run in literals.chunks(MAX_LITERALS) {
        out.push(run.len() as u8 - 1);
        out.extend_from_slice(run);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn restores_what_it_compressed() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..100 {
            let (alphabet, len) = (rng.u8(1..) >> rng.u8(..8), 1 << rng.u8(..18));
            let input: Vec<u8> = (0..rng.usize(1..=len)).map(|_| rng.u8(..=alphabet)).collect();
            let mut compressed = Vec::new();
            assert!(compress(&input, usize::MAX, &mut compressed));
            assert_eq!(decompress(&compressed, input.len()), Some(input));
        }
    }

    #[test]
    fn gives_up_when_nothing_is_gained() {
        let mut out = vec![1];
        assert!(!compress(b"no repetition", 12, &mut out));
        assert_eq!(out, [1]);
        assert!(compress(&[0; 1000], 20, &mut out));
    }

    #[test]
    fn refuses_a_length_that_the_input_cannot_produce() {
        assert_eq!(decompress(b"\x00a", usize::MAX), None);
        assert_eq!(decompress(b"\x00a", 2), None);
    }
}
