//! Reads JSON text. The parser's errors are also RedisJSON's.

use std::fmt;

use serde_core::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};

use super::build::Builder;
use super::item::Node;
use super::{Item, Json, MAX_DEPTH, Number, Precision, Shape, TOO_DEEP};
use crate::Error;

/// A value that is in no document yet.
pub struct Parsed {
    node: Node,
    depth: usize,
}

impl Parsed {
    /// With a precision, the numbers that an array begins with become floats of it.
    pub fn new(text: &str, precision: Option<Precision>) -> Result<Parsed, serde_json::Error> {
        let (mut parser, mut builder) =
            (serde_json::Deserializer::from_str(text), Builder::for_input_of(text.len()));
        Reader { builder: &mut builder, precision, is_rounded: false }.deserialize(&mut parser)?;
        parser.end()?;
        Ok(builder.into())
    }

    pub fn item(&self) -> Item<'_> {
        self.node.item()
    }

    pub fn into_document(self) -> Result<Json, Error> {
        let document = Json(Some(self.node));
        document.check_size().map(|()| document)
    }

    /// Whether it may lie inside so many containers.
    pub fn check_depth(&self, containers: usize) -> Result<(), Error> {
        (containers + self.depth <= MAX_DEPTH).then_some(()).ok_or(TOO_DEEP)
    }
}

impl From<Builder> for Parsed {
    fn from(builder: Builder) -> Parsed {
        let (node, depth) = builder.finish();
        Parsed { node, depth }
    }
}

/// Reads one value, and says whether it was a number. The parser bounds the depth.
struct Reader<'a> {
    builder: &'a mut Builder,
    precision: Option<Precision>,
    is_rounded: bool,
}

impl Reader<'_> {
    fn child(&mut self, is_rounded: bool) -> Reader<'_> {
        Reader { builder: self.builder, precision: self.precision, is_rounded }
    }

    #[inline]
    fn scalar<E>(self, shape: Shape) -> Result<bool, E> {
        self.builder.push(shape);
        Ok(matches!(shape, Shape::Number(_)))
    }

    #[inline]
    fn number<E: de::Error>(self, mut number: Number) -> Result<bool, E> {
        if let Some(precision) = self.precision.filter(|_| self.is_rounded) {
            let complain = || E::custom(format_args!("value out of range for {precision:?}"));
            number = Number::Float(precision.round(number.as_f64()).ok_or_else(complain)?);
        }
        self.scalar(Shape::Number(number))
    }
}

impl<'de> DeserializeSeed<'de> for Reader<'_> {
    type Value = bool;

    fn deserialize<D: de::Deserializer<'de>>(self, parser: D) -> Result<bool, D::Error> {
        parser.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Reader<'_> {
    type Value = bool;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a value")
    }

    fn visit_unit<E>(self) -> Result<bool, E> {
        self.scalar(Shape::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<bool, E> {
        self.scalar(Shape::Boolean(value))
    }

    fn visit_str<E>(self, text: &str) -> Result<bool, E> {
        self.scalar(Shape::String(text.as_bytes()))
    }

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<bool, E> {
        self.number(Number::Integer(value))
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<bool, E> {
        self.number(value.into())
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<bool, E> {
        self.number(Number::Float(value))
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut elements: A) -> Result<bool, A::Error> {
        self.builder.push(Shape::Array);
        let mut has_only_numbers = true;
        while let Some(is_number) = elements.next_element_seed(self.child(has_only_numbers))? {
            has_only_numbers &= is_number;
        }
        self.builder.close();
        Ok(false)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut members: A) -> Result<bool, A::Error> {
        self.builder.push(Shape::Object);
        while members.next_key_seed(NameReader(self.builder))?.is_some() {
            members.next_value_seed(self.child(false))?;
        }
        self.builder.close();
        Ok(false)
    }
}

struct NameReader<'a>(&'a mut Builder);

impl<'de> DeserializeSeed<'de> for NameReader<'_> {
    type Value = ();

    fn deserialize<D: de::Deserializer<'de>>(self, parser: D) -> Result<(), D::Error> {
        parser.deserialize_str(self)
    }
}

impl Visitor<'_> for NameReader<'_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a name")
    }

    fn visit_str<E>(self, text: &str) -> Result<(), E> {
        self.0.name(text.as_bytes());
        Ok(())
    }
}
