//! Reads a document as Redis 8.8 stores it: CBOR, with the typed arrays of RFC 8746 for arrays of
//! numbers, and a tag of its own for those of BF16.

use minicbor::Decoder;
use minicbor::data::Type;

use super::build::Builder;
use super::{MAX_DEPTH, Number, Parsed, Shape};

/// `None` if it is malformed, too deep, or holds what JSON cannot.
pub fn read(bytes: &[u8]) -> Option<Parsed> {
    let (mut input, mut builder) = (Decoder::new(bytes), Builder::for_input_of(bytes.len()));
    read_value(&mut input, &mut builder)?;
    (input.position() == bytes.len()).then(|| builder.into())
}

fn read_value(input: &mut Decoder, builder: &mut Builder) -> Option<()> {
    let scalar = match input.datatype().ok()? {
        Type::Null => input.null().ok().map(|()| Shape::Null)?,
        Type::Bool => Shape::Boolean(input.bool().ok()?),
        Type::String => Shape::String(input.str().ok()?.as_bytes()),
        Type::U8 | Type::U16 | Type::U32 | Type::U64 => Shape::Number(input.u64().ok()?.into()),
        Type::I8 | Type::I16 | Type::I32 | Type::I64 => {
            Shape::Number(Number::Integer(input.i64().ok()?))
        }
        Type::F16 => {
            let start = input.position() + 1;
            let bits = u16::from_be_bytes(*input.input().get(start..)?.first_chunk()?);
            input.set_position(start + 2);
            Shape::Number(finite(half(bits))?)
        }
        Type::F32 | Type::F64 => Shape::Number(finite(input.f64().ok()?)?),
        container if builder.depth() < MAX_DEPTH => {
            return read_container(container, input, builder);
        }
        _ => return None,
    };
    builder.push(scalar);
    Some(())
}

fn read_container(kind: Type, input: &mut Decoder, builder: &mut Builder) -> Option<()> {
    builder.push(if kind == Type::Map { Shape::Object } else { Shape::Array });
    match kind {
        Type::Array => (0..input.array().ok()??).try_for_each(|_| read_value(input, builder))?,
        Type::Map => (0..input.map().ok()??).try_for_each(|_| {
            builder.name(input.str().ok()?.as_bytes());
            read_value(input, builder)
        })?,
        _ => {
            let (width, number) = element_type(input.tag().ok()?.as_u64())?;
            let bytes = input.bytes().ok().filter(|bytes| bytes.len().is_multiple_of(width))?;
            for element in bytes.chunks(width) {
                let mut bits = [0; 8];
                bits[..width].copy_from_slice(element);
                builder.push(Shape::Number(number(u64::from_le_bytes(bits))?));
            }
        }
    }
    builder.close();
    Some(())
}

type FromBits = fn(u64) -> Option<Number>;

/// The width of a typed array's elements, all little-endian, and what their bits mean.
fn element_type(tag: u64) -> Option<(usize, FromBits)> {
    let unsigned: FromBits = |bits| Some(bits.into());
    Some(match tag {
        64 => (1, unsigned),
        69 => (2, unsigned),
        70 => (4, unsigned),
        71 => (8, unsigned),
        72 => (1, |bits| Some(Number::Integer((bits as i8).into()))),
        77 => (2, |bits| Some(Number::Integer((bits as i16).into()))),
        78 => (4, |bits| Some(Number::Integer((bits as i32).into()))),
        79 => (8, |bits| Some(Number::Integer(bits as i64))),
        84 => (2, |bits| finite(half(bits as u16))),
        85 => (4, |bits| finite(f32::from_bits(bits as u32).into())),
        86 => (8, |bits| finite(f64::from_bits(bits))),
        0x1_0000 => (2, |bits| finite(f32::from_bits((bits as u32) << 16).into())),
        _ => return None,
    })
}

fn finite(value: f64) -> Option<Number> {
    value.is_finite().then_some(Number::Float(value))
}

/// The value of an IEEE 754 float of 16 bits.
fn half(bits: u16) -> f64 {
    let (exponent, fraction) = (i32::from(bits >> 10 & 0x1f), f64::from(bits & 0x3ff));
    let magnitude = match exponent {
        0 => libm::scalbn(fraction, -24),
        0x1f => f64::INFINITY,
        _ => libm::scalbn(fraction + 1024.0, exponent - 25),
    };
    if bits >> 15 == 0 { magnitude } else { -magnitude }
}
