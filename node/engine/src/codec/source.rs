//! The primitives of the format, read from untrusted bytes.
//!
//! Memory follows the bytes that arrive, never a length that they declare.

use std::io::{BufRead, ErrorKind};

use slotwise_collections::{Listpack, lzf};

use super::format::prefix;
use super::{Checksum, Error};
use crate::limits::BULK_LIMITS;

/// The longest string that is loaded: the most that `proto-max-bulk-len` can allow, and a bit field
/// that starts in its last byte.
const MAX_STRING_LEN: u64 = *BULK_LIMITS.end() as u64 + 8;
/// The most that is allocated for a string before its bytes have arrived.
const TRUSTED_LEN: usize = 4096;

pub struct Source<R> {
    input: R,
    /// How much of the input's buffer was read. It is consumed late, to be summed in large pieces.
    used: usize,
    offset: u64,
    checksum: Checksum,
}

impl<R: BufRead> Source<R> {
    pub fn new(input: R) -> Self {
        Source { input, used: 0, offset: 0, checksum: Checksum::default() }
    }

    /// How many bytes were read.
    pub fn offset(&self) -> u64 {
        self.offset + self.used as u64
    }

    pub fn corrupt(&self, reason: &'static str) -> Error {
        Error::Corrupt { offset: self.offset(), reason }
    }

    /// Consumes what was read, and returns the checksum of everything so far.
    pub fn settle(&mut self) -> Result<&Checksum, Error> {
        if self.used > 0 {
            self.checksum.update(&self.input.fill_buf()?[..self.used]);
            self.input.consume(self.used);
            self.offset += std::mem::take(&mut self.used) as u64;
        }
        Ok(&self.checksum)
    }

    /// The input, which stands where [`Source::settle`] left it.
    pub fn into_inner(self) -> R {
        self.input
    }

    /// Hands the next `len` bytes to `receive`, in as many pieces as they arrive in.
    #[inline(always)]
    fn read(&mut self, len: usize, mut receive: impl FnMut(&[u8])) -> Result<(), Error> {
        // Once some of the buffer is used, asking for it again cannot wait or fail.
        if self.used > 0
            && let Some(whole) = self.input.fill_buf()?[self.used..].get(..len)
        {
            receive(whole);
            self.used += len;
            return Ok(());
        }
        self.read_in_pieces(len, &mut receive)
    }

    #[cold]
    fn read_in_pieces(
        &mut self,
        mut len: usize,
        receive: &mut dyn FnMut(&[u8]),
    ) -> Result<(), Error> {
        while len > 0 {
            let buffer = match self.input.fill_buf() {
                Ok([]) => return Err(Error::Truncated { offset: self.offset() }),
                Ok(buffer) => &buffer[self.used..],
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                Err(error) => return Err(error.into()),
            };
            let taken = len.min(buffer.len());
            receive(&buffer[..taken]);
            (self.used, len) = (self.used + taken, len - taken);
            if len > 0 {
                self.settle()?;
            }
        }
        Ok(())
    }

    #[inline]
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N], Error> {
        let (mut array, mut filled) = ([0; N], 0);
        self.read(N, |piece| {
            array[filled..filled + piece.len()].copy_from_slice(piece);
            filled += piece.len();
        })?;
        Ok(array)
    }

    #[inline]
    pub fn byte(&mut self) -> Result<u8, Error> {
        Ok(self.array::<1>()?[0])
    }

    /// A time in Unix milliseconds.
    pub fn millis(&mut self) -> Result<u64, Error> {
        self.array().map(u64::from_le_bytes)
    }

    pub fn length(&mut self) -> Result<u64, Error> {
        let first = self.byte()?;
        self.length_after(first)
    }

    fn length_after(&mut self, first: u8) -> Result<u64, Error> {
        Ok(match first {
            ..prefix::LENGTH_14 => first.into(),
            prefix::LENGTH_14..prefix::LENGTH_32 => {
                u16::from_be_bytes([first - prefix::LENGTH_14, self.byte()?]).into()
            }
            prefix::LENGTH_32 => u32::from_be_bytes(self.array()?).into(),
            prefix::LENGTH_64 => u64::from_be_bytes(self.array()?),
            _ => return Err(self.corrupt("a length has an unknown encoding")),
        })
    }

    fn string_len(&self, len: u64) -> Result<usize, Error> {
        (len <= MAX_STRING_LEN).then_some(len as usize).ok_or(self.corrupt("a string is too long"))
    }

    /// The next `len` bytes as they are.
    pub fn bytes(&mut self, len: u64) -> Result<Vec<u8>, Error> {
        let len = self.string_len(len)?;
        let mut bytes = Vec::with_capacity(len.min(TRUSTED_LEN));
        self.read(len, |piece| bytes.extend_from_slice(piece))?;
        bytes.shrink_to_fit();
        Ok(bytes)
    }

    pub fn string(&mut self) -> Result<Vec<u8>, Error> {
        let first = self.byte()?;
        self.string_after(first)
    }

    /// Hands on a string, which must have `len` bytes. A plain one is never held whole.
    pub fn string_in_pieces(
        &mut self,
        len: usize,
        mut receive: impl FnMut(&[u8]),
    ) -> Result<(), Error> {
        const WRONG_LENGTH: &str = "a string has the wrong length";
        match self.byte()? {
            first @ prefix::INT_8.. => {
                let whole = Some(self.string_after(first)?).filter(|whole| whole.len() == len);
                whole.map(|whole| receive(&whole)).ok_or(self.corrupt(WRONG_LENGTH))
            }
            first if self.length_after(first)? == len as u64 => self.read(len, receive),
            _ => Err(self.corrupt(WRONG_LENGTH)),
        }
    }

    #[inline]
    fn string_after(&mut self, first: u8) -> Result<Vec<u8>, Error> {
        let number = match first {
            prefix::INT_8 => i8::from_le_bytes(self.array()?).into(),
            prefix::INT_16 => i16::from_le_bytes(self.array()?).into(),
            prefix::INT_32 => i32::from_le_bytes(self.array()?),
            prefix::LZF => {
                let (compressed_len, len) = (self.length()?, self.length()?);
                return lzf::decompress(&self.bytes(compressed_len)?, self.string_len(len)?)
                    .ok_or(self.corrupt("a compressed string is malformed"));
            }
            first => return self.length_after(first).and_then(|len| self.bytes(len)),
        };
        Ok(itoa::Buffer::new().format(number).into())
    }

    pub fn listpack(&mut self) -> Result<Listpack, Error> {
        Listpack::deserialize(&self.string()?).ok_or(self.corrupt("a listpack is malformed"))
    }
}
