//! Requests, parsed in place. A declared length is only compared with what has arrived, so memory
//! follows the bytes received.

use smallvec::SmallVec;

use super::split_words;
use crate::number::parse_i64;

/// The arguments of one or more requests, borrowed from the input.
pub type Argv<'a> = SmallVec<[&'a [u8]; 128]>;

/// The longest inline request or length line.
const MAX_LINE: usize = 64 * 1024;
const UNAUTHENTICATED_ARGUMENTS: usize = 10;
const UNAUTHENTICATED_BULK: usize = 16 * 1024;

/// Input after which the start of the next request cannot be found.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ProtocolError {
    #[error("Protocol error: invalid multibulk length")]
    ArgumentCount,
    #[error("Protocol error: invalid bulk length")]
    BulkLength,
    #[error("Protocol error: expected '$', got '{}'", char::from(*.0))]
    ExpectedBulk(u8),
    #[error("Protocol error: too big mbulk count string")]
    LongArgumentCount,
    #[error("Protocol error: too big bulk count string")]
    LongBulkLength,
    #[error("Protocol error: too big inline request")]
    LongInline,
    #[error("Protocol error: unbalanced quotes in request")]
    UnbalancedQuotes,
    #[error("Protocol error: unauthenticated multibulk length")]
    UnauthenticatedArgumentCount,
    #[error("Protocol error: unauthenticated bulk length")]
    UnauthenticatedBulkLength,
}

/// What stands at the start of the input.
#[derive(Debug, PartialEq, Eq)]
pub enum Parsed {
    /// A request of `len` bytes, whose arguments (perhaps none) were appended to the [`Argv`].
    Request {
        len: usize,
    },
    /// A typed line of `len` bytes. Its words (perhaps none) are unescaped, so they are copies.
    Inline {
        len: usize,
        words: Vec<Vec<u8>>,
    },
    Incomplete,
}

/// Parses one connection's requests.
#[derive(Debug)]
pub struct RequestParser {
    /// The longest argument allowed.
    pub max_bulk: usize,
    /// Its client has yet to authenticate, and so may send only small requests.
    pub is_unauthenticated: bool,
    /// How far an incomplete request has been checked, so that a large one is not read again
    /// from its start whenever more of it arrives.
    checked: Option<Progress>,
}

#[derive(Clone, Copy, Debug)]
struct Progress {
    offset: usize,
    arguments_left: usize,
}

impl RequestParser {
    pub fn new(max_bulk: usize) -> RequestParser {
        RequestParser { max_bulk, is_unauthenticated: false, checked: None }
    }

    /// Forgets an incomplete request, for a caller that goes back to an earlier one.
    pub fn rewind(&mut self) {
        self.checked = None;
    }

    /// Parses the request at the start of `input`. After [`Parsed::Incomplete`], the next call
    /// must be given the same request again, unless the parser is rewound.
    #[inline]
    pub fn parse<'a>(
        &mut self,
        input: &'a [u8],
        argv: &mut Argv<'a>,
    ) -> Result<Parsed, ProtocolError> {
        match input.first() {
            None => return Ok(Parsed::Incomplete),
            Some(b'*') => {}
            Some(_) => return parse_inline(input),
        }
        if let Some(progress) = self.checked.take()
            && self.read_arguments(input, progress, |_| {})?.is_none()
        {
            return Ok(Parsed::Incomplete);
        }
        let Some((count, offset)) = read_length(input, ProtocolError::LongArgumentCount)? else {
            return Ok(Parsed::Incomplete);
        };
        let count = count.filter(|&count| count <= i32::MAX.into());
        let arguments_left = count.ok_or(ProtocolError::ArgumentCount)?.max(0) as usize;
        if arguments_left > UNAUTHENTICATED_ARGUMENTS && self.is_unauthenticated {
            return Err(ProtocolError::UnauthenticatedArgumentCount);
        }
        let before = argv.len();
        let start = Progress { offset, arguments_left };
        let end = self.read_arguments(input, start, |argument| argv.push(argument));
        if let Ok(Some(len)) = end {
            return Ok(Parsed::Request { len });
        }
        argv.truncate(before);
        end.map(|_| Parsed::Incomplete)
    }

    /// Returns the end of the request, or notes how far it reaches.
    #[inline(always)]
    fn read_arguments<'a>(
        &mut self,
        input: &'a [u8],
        mut progress: Progress,
        mut visit: impl FnMut(&'a [u8]),
    ) -> Result<Option<usize>, ProtocolError> {
        while progress.arguments_left > 0 {
            let Some((argument, len)) = self.read_bulk(&input[progress.offset..])? else {
                self.checked = Some(progress);
                return Ok(None);
            };
            visit(argument);
            progress.offset += len;
            progress.arguments_left -= 1;
        }
        Ok(Some(progress.offset))
    }

    #[inline(always)]
    fn read_bulk<'a>(&self, input: &'a [u8]) -> Result<Option<(&'a [u8], usize)>, ProtocolError> {
        let Some((len, start)) = read_length(input, ProtocolError::LongBulkLength)? else {
            return Ok(None);
        };
        if input[0] != b'$' {
            return Err(ProtocolError::ExpectedBulk(input[0]));
        }
        let len = len.and_then(|len| usize::try_from(len).ok()).filter(|&len| len <= self.max_bulk);
        let end = start + len.ok_or(ProtocolError::BulkLength)?;
        if end - start > UNAUTHENTICATED_BULK && self.is_unauthenticated {
            return Err(ProtocolError::UnauthenticatedBulkLength);
        }
        Ok((input.len() >= end + 2).then(|| (&input[start..end], end + 2)))
    }
}

/// Reads a line such as `$12`: its number, if valid, and its length. `None` if it has not ended.
#[inline(always)]
fn read_length(
    input: &[u8],
    too_long: ProtocolError,
) -> Result<Option<(Option<i64>, usize)>, ProtocolError> {
    let digit = |byte: u8| i64::from(byte - b'0');
    Ok(match *input {
        [_, ones @ b'0'..=b'9', b'\r', _, ..] => Some((Some(digit(ones)), 4)),
        [_, tens @ b'1'..=b'9', ones @ b'0'..=b'9', b'\r', _, ..] => {
            Some((Some(digit(tens) * 10 + digit(ones)), 5))
        }
        [_, hundreds @ b'1'..=b'9', tens @ b'0'..=b'9', ones @ b'0'..=b'9', b'\r', _, ..] => {
            Some((Some(digit(hundreds) * 100 + digit(tens) * 10 + digit(ones)), 6))
        }
        _ => match memchr::memchr(b'\r', input) {
            Some(end) if end + 1 < input.len() => {
                Some((input.get(1..end).and_then(parse_i64), end + 2))
            }
            None if input.len() > MAX_LINE => return Err(too_long),
            _ => None,
        },
    })
}

#[cold]
fn parse_inline(input: &[u8]) -> Result<Parsed, ProtocolError> {
    match memchr::memchr(b'\n', input) {
        Some(end) => {
            let words = split_words(&input[..end]).ok_or(ProtocolError::UnbalancedQuotes)?;
            Ok(Parsed::Inline { len: end + 1, words })
        }
        None if input.len() > MAX_LINE => Err(ProtocolError::LongInline),
        None => Ok(Parsed::Incomplete),
    }
}

/// A web page can make a browser send a request whose body would read as inline commands.
pub fn is_http(argv: &[&[u8]]) -> bool {
    argv.first().is_some_and(|name| {
        name.eq_ignore_ascii_case(b"post") || name.eq_ignore_ascii_case(b"host:")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(input: &[u8]) -> Result<Parsed, ProtocolError> {
        RequestParser::new(1 << 29).parse(input, &mut Argv::new())
    }

    #[test]
    fn a_request_may_arrive_a_byte_at_a_time() {
        let input = b"*3\r\n$3\r\nSET\r\n$0\r\n\r\n$12\r\nbinary\r\n\0\xffok\r\n";
        let (mut parser, mut argv) = (RequestParser::new(100), Argv::new());
        for len in 0..input.len() {
            assert_eq!(parser.parse(&input[..len], &mut argv), Ok(Parsed::Incomplete));
            assert!(argv.is_empty());
        }
        assert_eq!(parser.parse(input, &mut argv), Ok(Parsed::Request { len: input.len() }));
        assert_eq!(argv[..], [&b"SET"[..], b"", b"binary\r\n\0\xffok"]);
    }

    #[test]
    fn malformed_frames_are_named() {
        assert_eq!(parse(b"*x\r\n"), Err(ProtocolError::ArgumentCount));
        assert_eq!(parse(b"*3000000000\r\n"), Err(ProtocolError::ArgumentCount));
        assert_eq!(parse(b"*1\r\n$-1\r\n"), Err(ProtocolError::BulkLength));
        assert_eq!(parse(b"*1\r\n$2000000000\r\n"), Err(ProtocolError::BulkLength));
        assert_eq!(parse(b"*1\r\nfoo\r\n"), Err(ProtocolError::ExpectedBulk(b'f')));
        assert_eq!(parse(b"get \"a\r\n"), Err(ProtocolError::UnbalancedQuotes));
        assert_eq!(parse(&[b'a'; MAX_LINE + 1]), Err(ProtocolError::LongInline));
    }

    #[test]
    fn noise_never_panics() {
        let mut rng = fastrand::Rng::with_seed(3);
        for _ in 0..50_000 {
            let start = &b"*1\r\n"[..rng.usize(..5)];
            let noise = (0..rng.usize(..16)).map(|_| rng.choice(*b"*$\r\n012-a").unwrap());
            let input: Vec<u8> = start.iter().copied().chain(noise).collect();
            if let Ok(Parsed::Request { len } | Parsed::Inline { len, .. }) = parse(&input) {
                assert!(len <= input.len());
            }
        }
    }
}
