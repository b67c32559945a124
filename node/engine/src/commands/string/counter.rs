//! Strings as numbers.

use slotwise_wire::number::parse_i64;

use super::options::ExpiryOption;
use super::set::write;
use crate::db::{Stored, Ttl};
use crate::long_double::LongDouble;
use crate::{Call, Db, Error, Outcome};

fn current_integer(db: &Db, key: &[u8]) -> Result<i64, Error> {
    db.peek(key).map_or(Ok(0), Stored::integer)
}

fn current_float(db: &Db, key: &[u8]) -> Result<LongDouble, Error> {
    let parse = |stored: Stored| LongDouble::parse(&stored.string()?).ok_or(Error::NOT_FLOAT);
    db.peek(key).map_or(Ok(LongDouble::ZERO), parse)
}

fn add(call: &mut Call, key: &[u8], amount: i64) -> Outcome {
    let sum = current_integer(call.db, key)?.checked_add(amount).ok_or(Error::OVERFLOW)?;
    call.db.set_integer(key, sum, Ttl::Keep, "incrby");
    call.reply.integer(sum);
    Ok(())
}

/// INCR key, and DECR
pub fn incr(call: &mut Call, amount: i64) -> Outcome {
    let key = call.args.key()?;
    add(call, key, amount)
}

/// INCRBY key increment
pub fn incrby(call: &mut Call) -> Outcome {
    let (key, amount) = (call.args.key()?, call.args.integer()?);
    add(call, key, amount)
}

/// DECRBY key decrement
pub fn decrby(call: &mut Call) -> Outcome {
    let (key, amount) = (call.args.key()?, call.args.integer()?);
    add(call, key, amount.checked_neg().ok_or("ERR decrement would overflow")?)
}

/// INCRBYFLOAT key increment
pub fn incrbyfloat(call: &mut Call) -> Outcome {
    let (key, amount) = (call.args.key()?, call.args.bytes()?);
    let current = current_float(call.db, key)?;
    let sum = current.checked_add(LongDouble::parse(amount).ok_or(Error::NOT_FLOAT)?)?.to_text();
    write(call, key, sum.as_bytes(), Ttl::Keep, "incrbyfloat");
    call.reply.bulk(sum);
    Ok(())
}

#[derive(Default)]
struct Increment<'a> {
    by_integer: Option<&'a [u8]>,
    by_float: Option<&'a [u8]>,
    lower: Option<&'a [u8]>,
    upper: Option<&'a [u8]>,
    saturate: bool,
}

/// The value after an increment and the amount added, as text; and whether it took place.
type Incremented = ([String; 2], bool);

impl Increment<'_> {
    fn bounds<T: PartialOrd>(
        &self,
        widest: [T; 2],
        parse: impl Fn(&[u8]) -> Option<T>,
        complaint: &str,
    ) -> Result<[T; 2], Error> {
        let read = |name: &str, text: Option<&[u8]>, widest: T| {
            text.map_or(Some(widest), &parse)
                .ok_or_else(|| format!("ERR {name} is not {complaint}"))
        };
        let [least, most] = widest;
        let bounds = [read("LBOUND", self.lower, least)?, read("UBOUND", self.upper, most)?];
        if bounds[0] > bounds[1] {
            return Err("ERR LBOUND can't be greater than UBOUND".into());
        }
        Ok(bounds)
    }

    fn on_integer(&self, db: &Db, key: &[u8]) -> Result<Incremented, Error> {
        let amount = self.by_integer.map_or(Some(1), parse_i64);
        let amount = amount.ok_or("ERR Increment is not an integer or out of range")?;
        let bounds = self.bounds([i64::MIN, i64::MAX], parse_i64, "an integer or out of range")?;
        let current = i128::from(current_integer(db, key)?);
        let exact = current + i128::from(amount);
        let bounded = exact.clamp(bounds[0].into(), bounds[1].into());
        let allowed = bounded == exact || self.saturate;
        let result = if allowed { bounded } else { current };
        let added =
            i64::try_from(result - current).or(Err("ERR applied increment would overflow"))?;
        Ok(([result.to_string(), added.to_string()], allowed))
    }

    fn on_float(&self, db: &Db, key: &[u8], amount: &[u8]) -> Result<Incremented, Error> {
        let amount = LongDouble::parse(amount).ok_or("ERR Increment is not a valid float")?;
        if !amount.is_finite() {
            return Err("ERR BYFLOAT increment cannot be Infinity".into());
        }
        let widest = [-LongDouble::largest(), LongDouble::largest()];
        let [lower, upper] = self.bounds(widest, LongDouble::parse, "a valid float")?;
        let current = current_float(db, key)?;
        let exact = current + amount;
        let passed =
            [(exact < lower, lower), (exact > upper, upper)].into_iter().find(|(is, _)| *is);
        let (result, allowed) = match passed {
            None => (exact, true),
            Some((_, bound)) if self.saturate => (bound, true),
            Some(_) => (current, false),
        };
        Ok(([result.to_text(), result.checked_add(-current)?.to_text()], allowed))
    }
}

/// INCREX key [BYFLOAT n | BYINT n] [SATURATE] [LBOUND n] [UBOUND n] [EX seconds | ...] [ENX]
pub fn increx(call: &mut Call) -> Outcome {
    let key = call.args.key()?;
    let (mut increment, mut expiry) = (Increment::default(), ExpiryOption::default());
    let mut only_if_persistent = false;
    while let Some(word) = call.args.keyword() {
        let no_amount = increment.by_integer.or(increment.by_float).is_none();
        match &*word {
            b"BYINT" if no_amount => increment.by_integer = Some(call.args.bytes()?),
            b"BYFLOAT" if no_amount => increment.by_float = Some(call.args.bytes()?),
            b"LBOUND" if increment.lower.is_none() => increment.lower = Some(call.args.bytes()?),
            b"UBOUND" if increment.upper.is_none() => increment.upper = Some(call.args.bytes()?),
            b"SATURATE" if !increment.saturate => increment.saturate = true,
            b"ENX" if !only_if_persistent => only_if_persistent = true,
            _ if !matches!(expiry, ExpiryOption::Absent) => return Err(Error::SYNTAX),
            b"PERSIST" => expiry.accept_word(Ttl::Clear)?,
            word => expiry.accept(word, &mut call.args)?,
        }
    }
    let mut ttl = expiry.resolve(call, Ttl::Keep)?;
    match ttl {
        _ if !only_if_persistent => {}
        Ttl::Clear => return Err(Error::SYNTAX),
        Ttl::Keep => return Err("ERR ENX flag requires an expiration".into()),
        Ttl::At(_) if call.db.peek(key).and_then(Stored::deadline).is_some() => ttl = Ttl::Keep,
        Ttl::At(_) => {}
    }
    let ((numbers, allowed), event) = match increment.by_float {
        Some(amount) => (increment.on_float(call.db, key, amount)?, "incrbyfloat"),
        None => (increment.on_integer(call.db, key)?, "incrby"),
    };
    if allowed {
        write(call, key, numbers[0].as_bytes(), ttl, event);
    }
    call.reply.array(2);
    for number in numbers {
        match (increment.by_float, call.reply.is_resp3()) {
            (None, _) => call.reply.raw(format!(":{number}\r\n").as_bytes()),
            (Some(_), true) => call.reply.raw(format!(",{number}\r\n").as_bytes()),
            (Some(_), false) => call.reply.bulk(number),
        }
    }
    Ok(())
}
