//! From the words of a request to its row of the table.

use std::fmt;

use super::table::{COUNT, SPECS, is_subcommand};
use super::{CommandId, Spec};

const BUCKET_BITS: u32 = 10;
const BUCKETS: usize = 1 << BUCKET_BITS;

/// How much of what a client sent is quoted back in an error.
const QUOTED_BYTES: usize = 128;

#[derive(Clone, Copy)]
struct Bucket {
    fingerprint: u64,
    id: CommandId,
    /// 0 in an empty bucket.
    length: u8,
    /// Whether the fingerprint alone proves a match: it does for up to eight letters.
    conclusive: bool,
}

/// An open-addressing table of the top-level commands, a quarter full.
static INDEX: [Bucket; BUCKETS] = {
    let empty = Bucket { fingerprint: 0, id: CommandId::Get, length: 0, conclusive: false };
    let mut index = [empty; BUCKETS];
    let mut row = 0;
    while row < COUNT {
        let Spec { id, name, .. } = SPECS[row];
        if !is_subcommand(name) {
            let fingerprint = fingerprint(name.as_bytes());
            let mut at = home(fingerprint);
            while index[at].length != 0 {
                at = (at + 1) % BUCKETS;
            }
            let conclusive = name.len() <= 8 && all_letters(name.as_bytes());
            index[at] = Bucket { fingerprint, id, length: name.len() as u8, conclusive };
        }
        row += 1;
    }
    index
};

/// The first and last four bytes, with letters folded to lower case.
#[inline]
const fn fingerprint(name: &[u8]) -> u64 {
    let bytes = match (name.first_chunk::<4>(), name.last_chunk::<4>(), name) {
        (Some(head), Some(tail), _) => {
            (u32::from_le_bytes(*head) as u64) << 32 | u32::from_le_bytes(*tail) as u64
        }
        (_, _, &[a, b, c]) => u32::from_le_bytes([a, b, c, 0]) as u64,
        _ => 0,
    };
    bytes | 0x2020_2020_2020_2020
}

#[inline]
const fn home(fingerprint: u64) -> usize {
    (fingerprint.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - BUCKET_BITS)) as usize
}

const fn all_letters(mut name: &[u8]) -> bool {
    while let [b'a'..=b'z', rest @ ..] = name {
        name = rest;
    }
    name.is_empty()
}

/// The top-level command called `name`, in any letter case.
#[inline(always)]
pub fn lookup(name: &[u8]) -> Option<&'static Spec> {
    let fingerprint = fingerprint(name);
    let mut at = home(fingerprint);
    loop {
        let bucket = &INDEX[at % BUCKETS];
        if bucket.length == 0 {
            return None;
        }
        if bucket.fingerprint == fingerprint && usize::from(bucket.length) == name.len() {
            let spec = bucket.id.spec();
            if bucket.conclusive || name.eq_ignore_ascii_case(spec.name.as_bytes()) {
                return Some(spec);
            }
        }
        at += 1;
    }
}

/// The command or subcommand that `argv` asks for, with its arity checked.
#[inline(always)]
pub fn resolve(argv: &[&[u8]]) -> Result<&'static Spec, ResolveError> {
    let Some(mut spec) = argv.first().and_then(|name| lookup(name)) else {
        return Err(ResolveError::unknown_command(argv));
    };
    if spec.subcommand_count > 0 && argv.len() > 1 {
        spec = spec.subcommand(argv[1]).ok_or_else(|| ResolveError::unknown_subcommand(argv))?;
    }
    if spec.accepts(argv.len()) { Ok(spec) } else { Err(ResolveError::WrongArity(spec)) }
}

impl Spec {
    /// This container's subcommand called `name`, in any letter case.
    pub fn subcommand(&self, name: &[u8]) -> Option<&'static Spec> {
        let prefix = self.name.len() + 1;
        let called = |spec: &&Spec| name.eq_ignore_ascii_case(&spec.name.as_bytes()[prefix..]);
        self.subcommands().iter().find(called)
    }
}

/// Why a request names nothing that can run. It displays as the whole error reply.
#[derive(Clone, Debug)]
pub enum ResolveError {
    /// No such command or subcommand; holds the message.
    Unknown(Box<str>),
    WrongArity(&'static Spec),
}

impl ResolveError {
    /// The command that was meant, when that much is known.
    pub fn spec(&self) -> Option<&'static Spec> {
        match self {
            Self::Unknown(_) => None,
            Self::WrongArity(spec) => Some(spec),
        }
    }

    /// The error for a command that does not exist, or is not served.
    #[cold]
    pub fn unknown_command(argv: &[&[u8]]) -> Self {
        let name = quote(argv.first().copied().unwrap_or_default(), QUOTED_BYTES);
        let mut quoted = String::new();
        for argument in argv.iter().skip(1) {
            if quoted.len() >= QUOTED_BYTES {
                break;
            }
            quoted += &format!("'{}' ", quote(argument, QUOTED_BYTES - quoted.len()));
        }
        let lead = if quoted.is_empty() { "" } else { ", with args beginning with: " };
        Self::Unknown(format!("unknown command '{name}'{lead}{quoted}").into())
    }

    /// The error for a subcommand that does not exist, or is not served.
    #[cold]
    pub fn unknown_subcommand(argv: &[&[u8]]) -> Self {
        let word = |at: usize| quote(argv.get(at).copied().unwrap_or_default(), QUOTED_BYTES);
        let (container, name) = (word(0).to_ascii_uppercase(), word(1));
        Self::Unknown(format!("unknown subcommand '{name}'. Try {container} HELP.").into())
    }
}

/// The start of a client's word, made safe for a one-line reply.
fn quote(word: &[u8], limit: usize) -> String {
    let end = memchr::memchr(0, word).unwrap_or(word.len()).min(limit);
    String::from_utf8_lossy(&word[..end]).replace(['\r', '\n'], " ")
}

impl fmt::Display for ResolveError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unknown(message) => write!(formatter, "ERR {message}"),
            Self::WrongArity(spec) => {
                write!(formatter, "ERR wrong number of arguments for '{}' command", spec.name)
            }
        }
    }
}

impl std::error::Error for ResolveError {}
