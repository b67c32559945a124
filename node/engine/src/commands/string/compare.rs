//! Comparing a string with a value or a digest, for compare-and-set and compare-and-delete.

use crate::{Call, Error, Keyword, Outcome};

/// `IFEQ`, `IFNE`, `IFDEQ` or `IFDNE`.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Comparison {
    pub wants_equal: bool,
    by_digest: bool,
}

impl Comparison {
    pub fn of_option(word: &[u8]) -> Option<Comparison> {
        let (wants_equal, by_digest) = match word {
            b"IFEQ" => (true, false),
            b"IFNE" => (false, false),
            b"IFDEQ" => (true, true),
            b"IFDNE" => (false, true),
            _ => return None,
        };
        Some(Comparison { wants_equal, by_digest })
    }

    pub fn holds(self, string: &[u8], operand: &[u8]) -> Result<bool, Error> {
        let equal = match (self.by_digest, operand.len()) {
            (false, _) => string == operand,
            (true, 16) => digest_of(string).as_bytes().eq_ignore_ascii_case(operand),
            (true, _) => return Err("ERR must be exactly 16 hexadecimal characters".into()),
        };
        Ok(equal == self.wants_equal)
    }
}

fn digest_of(string: &[u8]) -> String {
    format!("{:016x}", xxhash_rust::xxh3::xxh3_64(string))
}

/// DIGEST key
pub fn digest(call: &mut Call) -> Outcome {
    call.reply.optional_bulk(call.db.string(call.args.key()?)?.map(|string| digest_of(&string)));
    Ok(())
}

/// DELEX key [IFEQ value | IFNE value | IFDEQ digest | IFDNE digest]
pub fn delex(call: &mut Call) -> Outcome {
    let key = call.args.key()?;
    let allowed = match (call.args.rest(), call.db.peek(key)) {
        ([], _) => true,
        ([_, _], None) => false,
        ([word, operand], Some(stored)) => {
            let string = stored
                .string()
                .or(Err("ERR Key should be of string type if conditions are specified"))?;
            let comparison = Comparison::of_option(&Keyword::new(word))
                .ok_or("ERR Invalid condition. Use IFEQ, IFNE, IFDEQ, or IFDNE")?;
            comparison.holds(&string, operand)?
        }
        _ => return Err(Error::arity(call.spec.name)),
    };
    delete_if(call, key, allowed)
}

/// DELIFEQ key value
pub fn delifeq(call: &mut Call) -> Outcome {
    let (key, expected) = (call.args.key()?, call.args.bytes()?);
    let string = call.db.peek(key).map(|stored| stored.string()).transpose()?;
    let is_equal = string.is_some_and(|string| *string == *expected);
    delete_if(call, key, is_equal)
}

fn delete_if(call: &mut Call, key: &[u8], allowed: bool) -> Outcome {
    let deleted = allowed && call.delete_key(key);
    call.reply.flag(deleted);
    Ok(())
}
