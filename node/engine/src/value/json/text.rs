//! Writes values as JSON text, and tells how long that is.

use super::item::{Child, Children};
use super::names::{self, Name};
use super::{Item, MAX_TEXT_LEN, Number, Shape, packed};
use crate::Error;

pub const TOO_LONG: Error = Error::fixed("ERR the reply would be larger than 512 MB");

/// No packed byte stands for more text than a shared name of the greatest length does.
const MOST_TEXT_PER_BYTE: usize = 68;

pub fn write(out: &mut Vec<u8>, item: Item) {
    write_value(out, item);
}

#[inline(always)]
fn write_value(out: &mut Vec<u8>, item: Item) {
    match item.shape() {
        Shape::Null => out.extend_from_slice(b"null"),
        Shape::Boolean(true) => out.extend_from_slice(b"true"),
        Shape::Boolean(false) => out.extend_from_slice(b"false"),
        Shape::Number(number) => write_number(out, number),
        Shape::String(bytes) if has_escapes(item, bytes) => write_string(out, bytes),
        Shape::String(bytes) => {
            out.push(b'"');
            out.extend_from_slice(bytes);
            out.push(b'"');
        }
        Shape::Array | Shape::Object => write_container(out, item),
    }
}

fn write_container(out: &mut Vec<u8>, item: Item) {
    let [open, close] = brackets(item.is_object());
    out.push(open);
    write_children(out, item.is_object(), item.children());
    out.push(close);
}

pub(super) fn brackets(is_object: bool) -> [u8; 2] {
    if is_object { *b"{}" } else { *b"[]" }
}

/// With commas between them.
#[inline]
pub(super) fn write_children(out: &mut Vec<u8>, is_object: bool, children: Children) {
    for (position, (name, value)) in children.enumerate() {
        if position > 0 {
            out.push(b',');
        }
        if is_object {
            write_label(out, name);
        }
        write_value(out, value);
    }
}

/// Writes `"name":`.
#[inline]
pub(super) fn write_label(out: &mut Vec<u8>, name: Name) {
    match name {
        Name::Shared(id) => out.extend_from_slice(names::label(id)),
        Name::Written(text) => {
            write_string(out, text);
            out.push(b':');
        }
    }
}

#[inline]
pub fn write_number(out: &mut Vec<u8>, number: Number) {
    with_digits(number, |digits| out.extend_from_slice(digits.as_bytes()));
}

#[inline]
fn with_digits<R>(number: Number, take: impl FnOnce(&str) -> R) -> R {
    match number {
        Number::Integer(value) => take(itoa::Buffer::new().format(value)),
        Number::Unsigned(value) => take(itoa::Buffer::new().format(value)),
        Number::Float(value) => take(ryu::Buffer::new().format_finite(value)),
    }
}

#[inline(always)]
fn has_escapes(string: Item, bytes: &[u8]) -> bool {
    match string {
        Item::Packed(packed) => packed::has_escapes(packed),
        _ => len(string) > bytes.len() + 2,
    }
}

pub(super) fn write_string(out: &mut Vec<u8>, bytes: &[u8]) {
    out.push(b'"');
    write_escaped(out, bytes);
    out.push(b'"');
}

/// The letter that follows the backslash, for a byte that needs one.
#[inline]
fn escape(byte: u8) -> Option<u8> {
    match byte {
        b'"' | b'\\' => Some(byte),
        0x20.. => None,
        0x08 => Some(b'b'),
        b'\t' => Some(b't'),
        b'\n' => Some(b'n'),
        0x0c => Some(b'f'),
        b'\r' => Some(b'r'),
        _ => Some(b'u'),
    }
}

pub(super) fn write_escaped(out: &mut Vec<u8>, bytes: &[u8]) {
    let mut written = 0;
    for (at, &byte) in bytes.iter().enumerate() {
        let Some(letter) = escape(byte) else { continue };
        out.extend_from_slice(&bytes[std::mem::replace(&mut written, at + 1)..at]);
        out.extend([b'\\', letter]);
        if letter == b'u' {
            out.extend([b'0', b'0', b'0' + byte / 16, b"0123456789abcdef"[usize::from(byte % 16)]]);
        }
    }
    out.extend_from_slice(&bytes[written..]);
}

pub(super) fn escaped_len(bytes: &[u8]) -> usize {
    if !packed::needs_escapes(bytes) {
        return bytes.len();
    }
    let len = |&byte| escape(byte).map_or(1, |letter| if letter == b'u' { 6 } else { 2 });
    bytes.iter().map(len).sum()
}

/// The length of what [`write`] writes.
pub fn len(item: Item) -> usize {
    match item {
        Item::Tree(tree) => tree.text_len(),
        Item::String(string) => string.text_len(),
        Item::Packed(_) => match item.shape() {
            Shape::Null | Shape::Boolean(true) => 4,
            Shape::Boolean(false) => 5,
            Shape::Number(number) => with_digits(number, str::len),
            Shape::String(bytes) if has_escapes(item, bytes) => escaped_len(bytes) + 2,
            Shape::String(bytes) => bytes.len() + 2,
            Shape::Array | Shape::Object => container_len(item.is_object(), item.children()),
        },
    }
}

/// A bound on [`len`] that costs nothing.
#[inline]
pub(super) fn len_at_most(item: Item) -> usize {
    if let Item::Packed(bytes) = item { bytes.len() * MOST_TEXT_PER_BYTE } else { len(item) }
}

pub(super) fn container_len(is_object: bool, children: Children) -> usize {
    1 + children.map(|child| child_len(is_object, child) + 1).sum::<usize>().max(1)
}

pub(super) fn child_len(is_object: bool, (name, value): Child) -> usize {
    len(value) + if is_object { escaped_len(name.text()) + 3 } else { 0 }
}

/// What `JSON.GET` puts between the parts of a value.
#[derive(Clone, Copy, Default)]
pub struct Layout<'a> {
    pub indent: &'a [u8],
    pub newline: &'a [u8],
    pub space: &'a [u8],
}

/// Writes a reply: values, and arrays and objects that the caller makes around them.
pub struct Printer<'a> {
    text: Vec<u8>,
    layout: Layout<'a>,
    depth: usize,
    /// Whether the innermost open container has no child yet.
    is_first: bool,
}

impl<'a> Printer<'a> {
    #[inline]
    pub fn new(layout: Layout<'a>) -> Printer<'a> {
        Printer { text: Vec::with_capacity(128), layout, depth: 0, is_first: true }
    }

    pub fn text(&self) -> &[u8] {
        &self.text
    }

    pub fn open(&mut self, is_object: bool) {
        self.text.push(brackets(is_object)[0]);
        (self.depth, self.is_first) = (self.depth + 1, true);
    }

    /// Comes before each child. An object's has a name.
    #[inline]
    pub fn begin_child(&mut self, name: Option<&[u8]>) -> Result<(), Error> {
        if !std::mem::take(&mut self.is_first) {
            self.text.push(b',');
        }
        self.break_line()?;
        if let Some(name) = name {
            write_label(&mut self.text, Name::Written(name));
            self.text.extend_from_slice(self.layout.space);
        }
        Ok(())
    }

    pub fn close(&mut self, is_object: bool) -> Result<(), Error> {
        self.depth -= 1;
        if !std::mem::take(&mut self.is_first) {
            self.break_line()?;
        }
        self.text.push(brackets(is_object)[1]);
        Ok(())
    }

    pub fn value(&mut self, item: Item) -> Result<(), Error> {
        let Layout { indent, newline, space } = self.layout;
        if indent.len() + newline.len() + space.len() == 0 || !item.is_container() {
            let expected = if let Item::Packed(bytes) = item { bytes.len() * 3 } else { len(item) };
            self.text.reserve(expected + 2);
            write(&mut self.text, item);
            return Ok(());
        }
        let is_object = item.is_object();
        self.open(is_object);
        for (name, value) in item.children() {
            self.begin_child(is_object.then(|| name.text()))?;
            self.value(value)?;
        }
        self.close(is_object)
    }

    /// It comes between any two values, so it is where the length is checked.
    #[inline]
    fn break_line(&mut self) -> Result<(), Error> {
        let Layout { indent, newline, .. } = self.layout;
        let added = newline.len() + indent.len() * self.depth;
        // A document of the greatest size may still be read inside brackets.
        if self.text.len() + added > MAX_TEXT_LEN + 1 {
            return Err(TOO_LONG);
        }
        if added > 0 {
            self.text.extend_from_slice(newline);
            (0..self.depth).for_each(|_| self.text.extend_from_slice(indent));
        }
        Ok(())
    }
}
