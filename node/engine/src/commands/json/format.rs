//! Values as RESP: the forms of `FORMAT` and of `JSON.RESP`.

use slotwise_wire::resp::Reply;

use crate::value::json::text::{self, Layout, Printer, TOO_LONG};
use crate::value::json::{Item, MAX_TEXT_LEN, Number, Shape};
use crate::{Error, Keyword, Outcome};

pub const NEEDS_RESP3: Error = Error::fixed("ERR FORMAT argument is not supported on RESP2");

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    /// One text for the whole reply.
    String,
    /// A text for each match.
    Strings,
    /// Numbers, booleans and null as RESP3, and a text for anything else.
    Expand1,
    /// All as RESP3.
    Expand,
}

impl Format {
    /// Each command takes one of the two formats of text.
    pub fn parse(word: &[u8], plain: Format) -> Result<Format, Error> {
        match (&*Keyword::new(word), plain) {
            (b"STRING", Format::String) | (b"STRINGS", Format::Strings) => Ok(plain),
            (b"EXPAND1", _) => Ok(Format::Expand1),
            (b"EXPAND", _) => Ok(Format::Expand),
            _ => Err("ERR wrong reply format".into()),
        }
    }

    pub fn write(self, reply: &mut Reply, item: Item, layout: Layout) -> Outcome {
        match (self, item.shape()) {
            (Format::Expand, _)
            | (Format::Expand1, Shape::Null | Shape::Boolean(_) | Shape::Number(_)) => {
                expand(reply, item);
            }
            _ => {
                let mut printer = Printer::new(layout);
                printer.value(item)?;
                reply.bulk(printer.text());
            }
        }
        Ok(())
    }
}

/// Bounds a reply that is written value by value, since a path may match one value many times.
pub struct Allowance(usize);

impl Allowance {
    pub fn new() -> Allowance {
        Allowance(MAX_TEXT_LEN)
    }

    pub fn spend(&mut self, len: usize) -> Outcome {
        self.0 = self.0.checked_sub(len).ok_or(TOO_LONG)?;
        Ok(())
    }

    pub fn spend_on(&mut self, items: &[Item]) -> Outcome {
        items.iter().try_for_each(|item| self.spend(text::len(*item)))
    }
}

pub fn number(reply: &mut Reply, number: Number) {
    match number {
        Number::Integer(value) => reply.integer(value),
        _ => reply.double(number.as_f64()),
    }
}

fn expand(reply: &mut Reply, item: Item) {
    match item.shape() {
        Shape::Null => reply.null(),
        Shape::Boolean(value) => reply.boolean(value),
        Shape::Number(value) => number(reply, value),
        Shape::String(text) => reply.bulk(text),
        Shape::Array => reply.array(item.count()),
        Shape::Object => reply.map(item.count()),
    }
    children(reply, item, expand);
}

/// An array or object is an array that begins with its opening bracket.
pub fn bracketed(reply: &mut Reply, item: Item) {
    match item.shape() {
        Shape::Boolean(value) => reply.simple(if value { "true" } else { "false" }),
        Shape::Array | Shape::Object => {
            let (width, bracket) = if item.is_object() { (2, "{") } else { (1, "[") };
            reply.array(1 + width * item.count());
            reply.simple(bracket);
            children(reply, item, bracketed);
        }
        _ => expand(reply, item),
    }
}

fn children(reply: &mut Reply, item: Item, write: fn(&mut Reply, Item)) {
    for (name, value) in item.children() {
        if item.is_object() {
            reply.bulk(name.text());
        }
        write(reply, value);
    }
}
