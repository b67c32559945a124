//! Finding one's way in replies without decoding them.

use slotwise_wire::number::parse_i64;
use slotwise_wire::resp::MalformedFrame;

/// Finds where a reply ends. It counts the values that are still due, so nesting costs nothing,
/// and it goes on where it stopped when more of a large reply arrives.
#[derive(Default)]
pub struct Scanner {
    offset: usize,
    /// Besides the one at `offset`.
    values_due: usize,
}

impl Scanner {
    /// The length of the reply at the start of `input`. After `None`, give it the same one again.
    #[inline]
    pub fn reply_len(&mut self, input: &[u8]) -> Result<Option<usize>, MalformedFrame> {
        loop {
            let rest = &input[self.offset..];
            let Some((size, mut len)) = header(rest) else { return Ok(None) };
            let size = || size.ok_or(MalformedFrame);
            let children = match rest[0] {
                b'+' | b'-' | b':' | b'_' | b',' | b'#' | b'(' => 0,
                b'$' | b'*' if rest[1] == b'-' => 0,
                b'$' | b'=' | b'!' => {
                    len += size()? + 2;
                    0
                }
                b'*' | b'~' | b'>' => size()?,
                b'%' => size()? * 2,
                b'|' => size()? * 2 + 1,
                _ => return Err(MalformedFrame),
            };
            if len > rest.len() {
                return Ok(None);
            }
            self.offset += len;
            match self.values_due.saturating_add(children).checked_sub(1) {
                Some(due) => self.values_due = due,
                None => return Ok(Some(std::mem::take(self).offset)),
            }
        }
    }
}

/// The first line's number, if it is a size, and the line's length. `None` if it has not ended.
#[inline(always)]
fn header(input: &[u8]) -> Option<(Option<usize>, usize)> {
    let digit = |byte: u8| usize::from(byte - b'0');
    match *input {
        [_, ones @ b'0'..=b'9', b'\r', _, ..] => Some((Some(digit(ones)), 4)),
        [_, tens @ b'1'..=b'9', ones @ b'0'..=b'9', b'\r', _, ..] => {
            Some((Some(digit(tens) * 10 + digit(ones)), 5))
        }
        [_, _, _, b'\r', b'\n', ..] => Some((None, 5)),
        _ => {
            let end = memchr::memchr(b'\n', input)?;
            let number = input.get(1..end.saturating_sub(1)).and_then(parse_i64);
            let size = number.and_then(|number| u32::try_from(number).ok());
            Some((size.map(|size| size as usize), (end + 1).max(3)))
        }
    }
}

/// An aggregate's first line and its elements; a map's keys and values alternate. Any other reply
/// is all header.
pub fn split(reply: &[u8]) -> (&[u8], impl Iterator<Item = &[u8]>) {
    let is_aggregate = matches!(reply.first(), Some(b'*' | b'~' | b'%' | b'>'));
    let len = header(reply).filter(|_| is_aggregate).map_or(reply.len(), |(_, len)| len);
    let (header, mut rest) = reply.split_at(len);
    let next = move || rest.split_off(..Scanner::default().reply_len(rest).ok()??);
    (header, std::iter::from_fn(next))
}

pub fn elements(reply: &[u8]) -> impl Iterator<Item = &[u8]> {
    split(reply).1
}

/// The content of a bulk or verbatim string.
pub fn text(reply: &[u8]) -> Option<&[u8]> {
    let (size, start) = header(reply)?;
    let content = reply.get(start..start + size?)?;
    match reply[0] {
        b'$' => Some(content),
        b'=' => content.get("txt:".len()..),
        _ => None,
    }
}

pub fn integer(reply: &[u8]) -> Option<i64> {
    parse_i64(reply.strip_prefix(b":")?.trim_ascii_end())
}

pub fn is_error(reply: &[u8]) -> bool {
    reply.starts_with(b"-")
}

#[cfg(test)]
mod tests {
    use super::*;

    const NESTED: &[u8] =
        b"*5\r\n%1\r\n+a\r\n*0\r\n$2\r\n\r\n\r\n$-1\r\n_\r\n*2\r\n*-1\r\n~1\r\n,1.5\r\n";

    #[test]
    fn a_nested_reply_may_arrive_a_byte_at_a_time() {
        let (input, mut scanner) = ([NESTED, b"+OK\r\n"].concat(), Scanner::default());
        for len in 0..NESTED.len() {
            assert_eq!(scanner.reply_len(&input[..len]), Ok(None));
        }
        assert_eq!(scanner.reply_len(&input), Ok(Some(NESTED.len())));
        assert_eq!(scanner.reply_len(&input[NESTED.len()..]), Ok(Some(5)));
    }

    #[test]
    fn elements_are_whole_replies() {
        let found: Vec<_> = elements(NESTED).collect();
        assert_eq!((found.len(), found[0]), (5, &b"%1\r\n+a\r\n*0\r\n"[..]));
        assert_eq!((text(found[1]), text(found[2])), (Some(&b"\r\n"[..]), None));
    }

    #[test]
    fn noise_never_panics() {
        let mut rng = fastrand::Rng::with_seed(5);
        for _ in 0..50_000 {
            let noise = (0..rng.usize(..16)).map(|_| rng.choice(*b"*$%=\r\n\r\n012-+").unwrap());
            let input: Vec<u8> = noise.collect();
            if let Ok(Some(len)) = Scanner::default().reply_len(&input) {
                assert!(elements(&input[..len]).filter_map(text).all(|text| text.len() < len));
            }
        }
    }
}
