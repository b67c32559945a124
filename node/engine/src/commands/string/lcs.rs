//! The longest common subsequence of two strings.

use crate::{Call, Error, Outcome};

/// A run of bytes that both strings share: where it starts in each, and its length.
struct Run {
    starts: [usize; 2],
    len: usize,
}

/// The runs that make up the subsequence, the last first.
fn common_runs(a: &[u8], b: &[u8]) -> Vec<Run> {
    let width = b.len() + 1;
    let mut lengths = vec![0u32; (a.len() + 1) * width];
    for (i, byte_a) in a.iter().enumerate() {
        for (j, byte_b) in b.iter().enumerate() {
            let (diagonal, here) = (i * width + j, (i + 1) * width + j + 1);
            let skipping = lengths[here - 1].max(lengths[here - width]);
            lengths[here] = if byte_a == byte_b { lengths[diagonal] + 1 } else { skipping };
        }
    }
    let (mut i, mut j, mut runs) = (a.len(), b.len(), Vec::new());
    while i > 0 && j > 0 {
        let len = a[..i].iter().rev().zip(b[..j].iter().rev()).take_while(|(x, y)| x == y).count();
        if len > 0 {
            (i, j) = (i - len, j - len);
            runs.push(Run { starts: [i, j], len });
        } else if lengths[(i - 1) * width + j] > lengths[i * width + j - 1] {
            i -= 1;
        } else {
            j -= 1;
        }
    }
    runs
}

/// LCS key1 key2 [LEN] [IDX] [MINMATCHLEN n] [WITHMATCHLEN]
pub fn lcs(call: &mut Call) -> Outcome {
    let not_strings = |_| Error::fixed("ERR The specified keys must contain string values");
    let a = call.db.string(call.args.key()?).map_err(not_strings)?;
    let b = call.db.string(call.args.key()?).map_err(not_strings)?;
    let (a, b) = (a.as_deref().unwrap_or_default(), b.as_deref().unwrap_or_default());
    let (mut only_len, mut indexes, mut with_lens, mut shortest) = (false, false, false, 0);
    while let Some(word) = call.args.keyword() {
        match &*word {
            b"LEN" => only_len = true,
            b"IDX" => indexes = true,
            b"WITHMATCHLEN" => with_lens = true,
            b"MINMATCHLEN" => shortest = call.args.integer()?.max(0) as usize,
            _ => return Err(Error::SYNTAX),
        }
    }
    if only_len && indexes {
        return Err("ERR If you want both the length and indexes, please just use IDX.".into());
    }
    if (a.len() + 1).saturating_mul(b.len() + 1) > call.db.longest_string() / size_of::<u32>() {
        return Err(
            "ERR Insufficient memory, transient memory for LCS exceeds proto-max-bulk-len".into()
        );
    }
    let mut runs = common_runs(a, b);
    let (total, reply) = (runs.iter().map(|run| run.len).sum(), &mut *call.reply);
    if only_len {
        reply.count(total);
    } else if indexes {
        runs.retain(|run| run.len >= shortest);
        reply.map(2);
        reply.bulk("matches");
        reply.array(runs.len());
        for Run { starts, len } in runs {
            reply.array(2 + usize::from(with_lens));
            for start in starts {
                reply.array(2);
                reply.count(start);
                reply.count(start + len - 1);
            }
            if with_lens {
                reply.count(len);
            }
        }
        reply.bulk("len");
        reply.count(total);
    } else {
        let pieces: Vec<_> = runs.iter().rev().map(|run| &a[run.starts[0]..][..run.len]).collect();
        reply.bulk(pieces.concat());
    }
    Ok(())
}
