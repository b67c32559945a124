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

enum Found {
    Number,
    OutOfRange(Precision),
    Other,
}

/// Reads one value. The parser bounds the depth.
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
    fn scalar<E>(self, shape: Shape) -> Result<Found, E> {
        self.builder.push(shape);
        Ok(Found::Other)
    }

    #[inline]
    fn number<E>(self, mut number: Number) -> Result<Found, E> {
        if let Some(precision) = self.precision.filter(|_| self.is_rounded) {
            let Some(rounded) = precision.round(number.as_f64()) else {
                return Ok(Found::OutOfRange(precision));
            };
            number = Number::Float(rounded);
        }
        self.scalar(Shape::Number(number)).map(|_| Found::Number)
    }
}

impl<'de> DeserializeSeed<'de> for Reader<'_> {
    type Value = Found;

    fn deserialize<D: de::Deserializer<'de>>(self, parser: D) -> Result<Found, D::Error> {
        parser.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Reader<'_> {
    type Value = Found;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a value")
    }

    fn visit_unit<E>(self) -> Result<Found, E> {
        self.scalar(Shape::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Found, E> {
        self.scalar(Shape::Boolean(value))
    }

    fn visit_str<E>(self, text: &str) -> Result<Found, E> {
        self.scalar(Shape::String(text.as_bytes()))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Found, E> {
        self.number(Number::Integer(value))
    }

    fn visit_u64<E>(self, value: u64) -> Result<Found, E> {
        self.number(value.into())
    }

    fn visit_f64<E>(self, value: f64) -> Result<Found, E> {
        self.number(Number::Float(value))
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut elements: A) -> Result<Found, A::Error> {
        self.builder.push(Shape::Array);
        let mut has_only_numbers = true;
        while let Some(found) = elements.next_element_seed(self.child(has_only_numbers))? {
            if let Found::OutOfRange(precision) = found {
                return Err(de::Error::custom(format_args!(
                    "value out of range for {precision:?}"
                )));
            }
            has_only_numbers &= matches!(found, Found::Number);
        }
        self.builder.close();
        Ok(Found::Other)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut members: A) -> Result<Found, A::Error> {
        self.builder.push(Shape::Object);
        while members.next_key_seed(NameReader(self.builder))?.is_some() {
            members.next_value_seed(self.child(false))?;
        }
        self.builder.close();
        Ok(Found::Other)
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
