//! The ziplists and zipmaps that Redis wrote before 7.0, read into listpacks.

use slotwise_collections::Listpack;

const END: u8 = 0xff;
/// A length that does not fit in one byte; four follow.
const LONG: u8 = 0xfe;

struct Bytes<'a>(&'a [u8]);

impl<'a> Bytes<'a> {
    fn take(&mut self, len: usize) -> Option<&'a [u8]> {
        self.0.split_off(..len)
    }

    fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.take(N)?.try_into().ok()
    }

    fn byte(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    fn length(&mut self) -> Option<usize> {
        match self.byte()? {
            END => None,
            LONG => Some(u32::from_le_bytes(self.array()?) as usize),
            short => Some(short.into()),
        }
    }

    /// A signed little-endian integer of `width` bytes.
    fn integer(&mut self, width: usize) -> Option<i64> {
        let mut wide = [0; 8];
        wide[8 - width..].copy_from_slice(self.take(width)?);
        Some(i64::from_le_bytes(wide) >> (64 - 8 * width))
    }
}

pub fn ziplist(bytes: &[u8]) -> Option<Listpack> {
    let mut rest = Bytes(bytes.strip_suffix(&[END])?);
    let (size, _tail_offset) = (u32::from_le_bytes(rest.array()?), rest.take(4)?);
    let count = u16::from_le_bytes(rest.array()?);
    let (mut listpack, mut previous_len) = (Listpack::new(), 0);
    while !rest.0.is_empty() {
        let before = rest.0.len();
        if rest.length()? != previous_len {
            return None;
        }
        match rest.byte()? {
            tag @ ..0x40 => listpack.push(rest.take(tag.into())?),
            tag @ 0x40..0x80 => {
                let len = u16::from_be_bytes([tag & 0x3f, rest.byte()?]);
                listpack.push(rest.take(len.into())?);
            }
            0x80 => {
                let len = u32::from_be_bytes(rest.array()?);
                listpack.push(rest.take(len as usize)?);
            }
            0xfe => listpack.push(rest.integer(1)?),
            0xc0 => listpack.push(rest.integer(2)?),
            0xf0 => listpack.push(rest.integer(3)?),
            0xd0 => listpack.push(rest.integer(4)?),
            0xe0 => listpack.push(rest.integer(8)?),
            tag @ 0xf1..=0xfd => listpack.push(i64::from(tag - 0xf1)),
            _ => return None,
        }
        previous_len = before - rest.0.len();
    }
    let count_agrees = count == u16::MAX || usize::from(count) == listpack.len();
    (size as usize == bytes.len() && count_agrees).then_some(listpack)
}

pub fn zipmap(bytes: &[u8]) -> Option<Listpack> {
    let mut rest = Bytes(bytes.strip_suffix(&[END])?);
    let (count, mut listpack) = (rest.byte()?, Listpack::new());
    while !rest.0.is_empty() {
        let name_len = rest.length()?;
        listpack.push(rest.take(name_len)?);
        let (value_len, padding) = (rest.length()?, rest.byte()?);
        listpack.push(rest.take(value_len)?);
        rest.take(padding.into())?;
    }
    (count >= LONG || usize::from(count) * 2 == listpack.len()).then_some(listpack)
}
