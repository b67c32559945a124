//! Replies, written straight into a connection's output buffer.

use crate::number::Digits;

/// The RESP version that a connection speaks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Protocol {
    #[default]
    Resp2,
    Resp3,
}

/// An output buffer. Callers state what a value is; the RESP2 stand-in is chosen here.
#[derive(Debug)]
pub struct Reply {
    pub bytes: Vec<u8>,
    pub protocol: Protocol,
    limit: usize,
    has_overflowed: bool,
}

impl Default for Reply {
    fn default() -> Reply {
        Reply::new(Protocol::default())
    }
}

/// The place of an aggregate whose length is known only after its elements are written.
#[must_use]
pub struct Deferred(usize);

impl Reply {
    pub fn new(protocol: Protocol) -> Reply {
        Reply { bytes: Vec::new(), protocol, limit: usize::MAX, has_overflowed: false }
    }

    /// Once the buffer holds this many bytes, whatever else is written is dropped. So it exceeds
    /// the limit by at most one value, and a command can still run to its end.
    #[inline]
    pub fn set_limit(&mut self, bytes: usize) {
        self.limit = bytes;
    }

    /// Whether something was dropped. The buffer is then no longer valid RESP, and must not be sent.
    #[inline]
    pub fn has_overflowed(&self) -> bool {
        self.has_overflowed
    }

    #[inline]
    pub fn clear_overflow(&mut self) {
        self.has_overflowed = false;
    }

    /// Lets `write` append one value, unless the buffer is at its limit.
    #[inline]
    fn append(&mut self, write: impl FnOnce(&mut Vec<u8>)) {
        if self.bytes.len() < self.limit {
            write(&mut self.bytes);
        } else {
            std::hint::cold_path();
            self.has_overflowed = true;
        }
    }

    #[inline]
    fn header(&mut self, marker: u8, number: usize) {
        self.append(|out| write_header(out, marker, number));
    }

    #[inline]
    pub fn is_resp3(&self) -> bool {
        self.protocol == Protocol::Resp3
    }

    /// Bytes that are RESP already.
    #[inline]
    pub fn raw(&mut self, bytes: &[u8]) {
        self.append(|out| out.extend_from_slice(bytes));
    }

    #[inline]
    pub fn ok(&mut self) {
        self.raw(b"+OK\r\n");
    }

    pub fn simple(&mut self, text: impl AsRef<[u8]>) {
        self.line(b'+', text.as_ref());
    }

    /// An error whose `text` starts with its code, such as `ERR`.
    pub fn error(&mut self, text: impl AsRef<[u8]>) {
        self.line(b'-', text.as_ref());
    }

    /// Line breaks become spaces, since they would end the reply early.
    fn line(&mut self, marker: u8, text: &[u8]) {
        self.append(|out| {
            out.push(marker);
            out.extend(text.iter().map(|&b| if matches!(b, b'\r' | b'\n') { b' ' } else { b }));
            out.extend_from_slice(b"\r\n");
        });
    }

    #[inline]
    pub fn integer(&mut self, value: i64) {
        match usize::try_from(value) {
            Ok(count) => self.count(count),
            Err(_) => self.line(b':', &Digits::of_i64(value)),
        }
    }

    /// An integer reply that is a length or a count.
    #[inline]
    pub fn count(&mut self, count: usize) {
        self.header(b':', count);
    }

    /// The integer 1 or 0, in either protocol.
    #[inline]
    pub fn flag(&mut self, value: bool) {
        self.count(value.into());
    }

    pub fn boolean(&mut self, value: bool) {
        match self.protocol {
            Protocol::Resp2 => self.flag(value),
            Protocol::Resp3 => self.raw(if value { b"#t\r\n" } else { b"#f\r\n" }),
        }
    }

    #[inline]
    pub fn bulk(&mut self, bytes: impl AsRef<[u8]>) {
        self.append(|out| write_bulk(out, bytes.as_ref()));
    }

    #[inline]
    pub fn bulk_integer(&mut self, value: i64) {
        self.bulk(&*Digits::of_i64(value));
    }

    #[inline]
    pub fn optional_bulk(&mut self, bytes: Option<impl AsRef<[u8]>>) {
        match bytes {
            Some(bytes) => self.bulk(bytes),
            None => self.null(),
        }
    }

    /// An array of bulk strings.
    pub fn bulks(
        &mut self,
        items: impl IntoIterator<Item: AsRef<[u8]>, IntoIter: ExactSizeIterator>,
    ) {
        let items = items.into_iter();
        self.array(items.len());
        items.for_each(|item| self.bulk(item));
    }

    pub fn double(&mut self, value: f64) {
        let digits = Digits::of_f64(value);
        match self.protocol {
            Protocol::Resp2 => self.bulk(&*digits),
            Protocol::Resp3 => self.line(b',', &digits),
        }
    }

    pub fn optional_double(&mut self, value: Option<f64>) {
        match value {
            Some(value) => self.double(value),
            None => self.null(),
        }
    }

    pub fn big_number(&mut self, digits: &[u8]) {
        match self.protocol {
            Protocol::Resp2 => self.bulk(digits),
            Protocol::Resp3 => self.line(b'(', digits),
        }
    }

    /// Text to be shown as it is, in a three-letter `format` such as `txt`.
    pub fn verbatim(&mut self, format: &[u8; 3], text: impl AsRef<[u8]>) {
        let text = text.as_ref();
        if !self.is_resp3() {
            return self.bulk(text);
        }
        self.append(|out| {
            write_header(out, b'=', text.len() + 4);
            for part in [format, &b":"[..], text, b"\r\n"] {
                out.extend_from_slice(part);
            }
        });
    }

    /// No value, where a bulk string was expected.
    #[inline]
    pub fn null(&mut self) {
        self.raw(if self.is_resp3() { b"_\r\n" } else { b"$-1\r\n" });
    }

    /// No value, where an array was expected.
    pub fn null_array(&mut self) {
        self.raw(if self.is_resp3() { b"_\r\n" } else { b"*-1\r\n" });
    }

    #[inline]
    pub fn array(&mut self, len: usize) {
        self.header(b'*', len);
    }

    pub fn map(&mut self, pairs: usize) {
        match self.protocol {
            Protocol::Resp2 => self.array(pairs * 2),
            Protocol::Resp3 => self.header(b'%', pairs),
        }
    }

    pub fn set(&mut self, len: usize) {
        self.aggregate(b'~', len);
    }

    /// A message that the client did not ask for.
    pub fn push(&mut self, len: usize) {
        self.aggregate(b'>', len);
    }

    fn aggregate(&mut self, resp3_marker: u8, len: usize) {
        let marker = if self.is_resp3() { resp3_marker } else { b'*' };
        self.header(marker, len);
    }

    /// Marks the start of an aggregate, to be completed by [`Reply::finish`].
    pub fn defer(&self) -> Deferred {
        Deferred(self.bytes.len())
    }

    /// Puts the header that `write` produces before the elements written since `deferred`, as in
    /// `reply.finish(deferred, |reply| reply.array(len))`.
    pub fn finish(&mut self, deferred: Deferred, write: impl FnOnce(&mut Reply)) {
        let end = self.bytes.len();
        write(self);
        let header_len = self.bytes.len() - end;
        self.bytes[deferred.0..].rotate_right(header_len);
    }
}

/// Appends a command as a client would send it.
#[inline]
pub fn encode_command(out: &mut Vec<u8>, argv: &[impl AsRef<[u8]>]) {
    write_header(out, b'*', argv.len());
    for argument in argv {
        write_bulk(out, argument.as_ref());
    }
}

#[inline]
pub fn write_bulk(out: &mut Vec<u8>, bytes: &[u8]) {
    write_header(out, b'$', bytes.len());
    // Room for the terminator too, or a large value would be copied again for its sake.
    out.reserve(bytes.len() + 2);
    out.extend_from_slice(bytes);
    out.extend_from_slice(b"\r\n");
}

#[inline(always)]
pub fn write_header(out: &mut Vec<u8>, marker: u8, number: usize) {
    let digit = |number: usize| b'0' + (number % 10) as u8;
    match number {
        0..10 => out.extend_from_slice(&[marker, digit(number), b'\r', b'\n']),
        10..100 => {
            out.extend_from_slice(&[marker, digit(number / 10), digit(number), b'\r', b'\n'])
        }
        100..100_000 => write_word_header(out, marker, number as u32),
        _ => write_long_header(out, marker, number),
    }
}

/// Built in a register: bytes that were just stored one by one are slow to load together.
fn write_word_header(out: &mut Vec<u8>, marker: u8, number: u32) {
    let unused = u32::from(number < 10_000) + u32::from(number < 1000);
    let [a, b, c, d, e] = [10_000, 1000, 100, 10, 1].map(|unit| b'0' + (number / unit % 10) as u8);
    let line = u64::from_le_bytes([a, b, c, d, e, b'\r', b'\n', 0]) >> (8 * unused);
    out.extend_from_slice(&(line << 8 | u64::from(marker)).to_le_bytes());
    out.truncate(out.len() - unused as usize);
}

fn write_long_header(out: &mut Vec<u8>, marker: u8, mut number: usize) {
    let digits = number.ilog10() as usize + 1;
    let (mut line, start) = ([marker; 24], out.len());
    for digit in line[1..=digits].iter_mut().rev() {
        (*digit, number) = (b'0' + (number % 10) as u8, number / 10);
    }
    line[digits + 1..digits + 3].copy_from_slice(b"\r\n");
    // A copy of a fixed size is quicker than an exact one.
    out.extend_from_slice(&line);
    out.truncate(start + digits + 3);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_header_has_every_digit_of_its_number() {
        let edges = (0..19).flat_map(|power| [10usize.pow(power) - 1, 10usize.pow(power)]);
        for number in edges.chain([123, 4567, 89_012, usize::MAX]) {
            let mut out = b"x".to_vec();
            write_header(&mut out, b':', number);
            assert_eq!(String::from_utf8(out).unwrap(), format!("x:{number}\r\n"));
        }
    }

    fn sample(protocol: Protocol) -> String {
        let mut reply = Reply::new(protocol);
        let map = reply.defer();
        reply.bulk("score");
        reply.double(1.5);
        reply.finish(map, |reply| reply.map(1));
        reply.null();
        reply.integer(-120);
        reply.error("ERR two\r\nlines");
        String::from_utf8(reply.bytes).unwrap().replace("\r\n", "|")
    }

    #[test]
    fn each_protocol_gets_its_own_types() {
        assert_eq!(sample(Protocol::Resp2), "*2|$5|score|$3|1.5|$-1|:-120|-ERR two  lines|");
        assert_eq!(sample(Protocol::Resp3), "%1|$5|score|,1.5|_|:-120|-ERR two  lines|");
    }

    #[test]
    fn a_full_buffer_takes_nothing_more_and_says_so() {
        let mut reply = Reply::new(Protocol::Resp3);
        reply.set_limit(8);
        let array = reply.defer();
        reply.bulk("longer than the limit");
        assert!(!reply.has_overflowed());
        let whole = reply.bytes.clone();
        reply.bulk("a");
        reply.simple("b");
        reply.verbatim(b"txt", "c");
        reply.null();
        reply.count(1);
        reply.finish(array, |reply| reply.array(6));
        assert!(reply.has_overflowed());
        assert_eq!(reply.bytes, whole);

        reply.bytes.clear();
        reply.ok();
        assert!(reply.has_overflowed());
        reply.clear_overflow();
        assert!(!reply.has_overflowed());
    }
}
