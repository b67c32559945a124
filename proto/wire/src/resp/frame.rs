//! Replies as a client reads them.

use crate::number::parse_i64;

/// Deeper nesting is refused, since parsing and dropping recurse.
const MAX_DEPTH: usize = 128;

/// One reply. Sets and pushes read as arrays; doubles, big numbers and verbatim text as bulks.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Frame {
    Simple(String),
    Error(String),
    Integer(i64),
    Bulk(Vec<u8>),
    Null,
    Array(Vec<Frame>),
    Map(Vec<(Frame, Frame)>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the reply is not valid RESP")]
pub struct MalformedFrame;

enum Stop {
    Incomplete,
    Malformed,
}

impl Frame {
    /// The reply at the start of `input` and its length, or `None` if more must arrive.
    pub fn parse(input: &[u8]) -> Result<Option<(Frame, usize)>, MalformedFrame> {
        let mut rest = input;
        match read(&mut rest, MAX_DEPTH) {
            Ok(frame) => Ok(Some((frame, input.len() - rest.len()))),
            Err(Stop::Incomplete) => Ok(None),
            Err(Stop::Malformed) => Err(MalformedFrame),
        }
    }

    /// The content of a simple or bulk string.
    pub fn as_bytes(&self) -> Option<&[u8]> {
        match self {
            Frame::Simple(text) => Some(text.as_bytes()),
            Frame::Bulk(bytes) => Some(bytes),
            _ => None,
        }
    }

    pub fn as_str(&self) -> Option<&str> {
        str::from_utf8(self.as_bytes()?).ok()
    }

    pub fn as_integer(&self) -> Option<i64> {
        if let Frame::Integer(value) = self { Some(*value) } else { None }
    }

    pub fn as_array(&self) -> Option<&[Frame]> {
        if let Frame::Array(items) = self { Some(items) } else { None }
    }
}

fn read(input: &mut &[u8], depth: usize) -> Result<Frame, Stop> {
    let depth = depth.checked_sub(1).ok_or(Stop::Malformed)?;
    let end = memchr::memchr(b'\n', input).ok_or(Stop::Incomplete)?;
    let [marker, line @ .., b'\r'] = &input[..end] else { return Err(Stop::Malformed) };
    *input = &input[end + 1..];
    let number = || parse_i64(line).ok_or(Stop::Malformed);
    let length = || usize::try_from(number()?).map_err(|_| Stop::Malformed);
    Ok(match marker {
        b'+' => Frame::Simple(String::from_utf8_lossy(line).into_owned()),
        b'-' => Frame::Error(String::from_utf8_lossy(line).into_owned()),
        b':' => Frame::Integer(number()?),
        b'#' => Frame::Integer((line == b"t").into()),
        b',' | b'(' => Frame::Bulk(line.to_vec()),
        b'_' => Frame::Null,
        b'$' | b'*' if line == b"-1" => Frame::Null,
        b'$' | b'=' => {
            let len = length()?;
            let (body, rest) = input.split_at_checked(len + 2).ok_or(Stop::Incomplete)?;
            *input = rest;
            let format_len = if *marker == b'=' { "txt:".len() } else { 0 };
            Frame::Bulk(body.get(format_len..len).ok_or(Stop::Malformed)?.to_vec())
        }
        b'*' | b'~' | b'>' => {
            Frame::Array((0..length()?).map(|_| read(input, depth)).collect::<Result<_, _>>()?)
        }
        b'%' => {
            let pairs = (0..length()?).map(|_| Ok((read(input, depth)?, read(input, depth)?)));
            Frame::Map(pairs.collect::<Result<_, _>>()?)
        }
        _ => return Err(Stop::Malformed),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_nested_reply_is_complete_only_at_its_end() {
        let input = b"*2\r\n%1\r\n+a\r\n:1\r\n$2\r\n\r\n\r\n";
        for len in 0..input.len() {
            assert_eq!(Frame::parse(&input[..len]), Ok(None));
        }
        let map = Frame::Map(vec![(Frame::Simple("a".into()), Frame::Integer(1))]);
        let expected = Frame::Array(vec![map, Frame::Bulk(b"\r\n".to_vec())]);
        assert_eq!(Frame::parse(input), Ok(Some((expected, input.len()))));
    }

    #[test]
    fn endless_nesting_is_refused() {
        assert_eq!(Frame::parse(&b"*1\r\n".repeat(100_000)), Err(MalformedFrame));
    }
}
