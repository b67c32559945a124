//! Reading hashes.

use crate::commands::ScanOptions;
use crate::commands::random::Draws;
use crate::db::{Expiry, Ref};
use crate::value::Hash;
use crate::value::hash::Field;
use crate::value::sample::Population;
use crate::{Call, Db, Error, Outcome};

/// A hash without the expired fields that a replica keeps until its primary deletes them.
pub struct Visible<'a> {
    hash: Ref<'a, Hash>,
    /// Fields with an earlier deadline are hidden.
    horizon: i64,
}

fn horizon(db: &Db) -> i64 {
    if db.expiry == Expiry::Ignore { i64::MIN } else { db.now }
}

impl<'a> Visible<'a> {
    #[inline]
    pub fn read(db: &'a Db, key: &[u8]) -> Result<Visible<'a>, Error> {
        Ok(Visible { hash: db.read_or_empty(key)?, horizon: horizon(db) })
    }

    #[inline]
    pub fn get<'f>(&'f self, name: &'f [u8]) -> Option<Field<'f>> {
        self.hash.get(name).filter(|field| field.lives_at(self.horizon))
    }

    fn len(&self) -> usize {
        self.hash.len() - self.hash.expired(self.horizon).count()
    }

    fn iter(&self) -> impl Iterator<Item = Field<'_>> {
        self.hash.iter().filter(|field| field.lives_at(self.horizon))
    }
}

impl<'a> Population for &'a Visible<'_> {
    type Item = Field<'a>;

    fn size(self) -> usize {
        self.len()
    }

    fn all(self) -> Vec<Field<'a>> {
        self.iter().collect()
    }

    fn draw(self) -> Option<(usize, Field<'a>)> {
        self.hash.draw().filter(|_| self.hash.expired(self.horizon).next().is_none())
    }
}

/// HGET key field
pub fn hget(call: &mut Call) -> Outcome {
    let hash = Visible::read(call.db, call.args.key()?)?;
    call.reply.optional_bulk(hash.get(call.args.bytes()?).map(|field| field.value));
    Ok(())
}

/// HMGET key field [field ...]
pub fn hmget(call: &mut Call) -> Outcome {
    let hash = Visible::read(call.db, call.args.key()?)?;
    call.reply.array(call.args.len());
    for name in call.args.rest() {
        call.reply.optional_bulk(hash.get(name).map(|field| field.value));
    }
    Ok(())
}

/// HEXISTS key field
pub fn hexists(call: &mut Call) -> Outcome {
    let hash = Visible::read(call.db, call.args.key()?)?;
    call.reply.flag(hash.get(call.args.bytes()?).is_some());
    Ok(())
}

/// HSTRLEN key field
pub fn hstrlen(call: &mut Call) -> Outcome {
    let hash = Visible::read(call.db, call.args.key()?)?;
    call.reply.count(hash.get(call.args.bytes()?).map_or(0, |field| field.value.len()));
    Ok(())
}

/// HLEN key
pub fn hlen(call: &mut Call) -> Outcome {
    call.reply.count(Visible::read(call.db, call.args.key()?)?.len());
    Ok(())
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Part {
    Names,
    Values,
    Both,
}

/// HGETALL key, HKEYS and HVALS
pub fn list(call: &mut Call, part: Part) -> Outcome {
    let hash = Visible::read(call.db, call.args.key()?)?;
    if part == Part::Both {
        call.reply.map(hash.len())
    } else {
        call.reply.array(hash.len())
    }
    for field in hash.iter() {
        if part != Part::Values {
            call.reply.bulk(field.name);
        }
        if part != Part::Names {
            call.reply.bulk(field.value);
        }
    }
    Ok(())
}

/// HRANDFIELD key [count [WITHVALUES]]
pub fn hrandfield(call: &mut Call) -> Outcome {
    let (key, draws) = (call.args.key()?, Draws::parse(&mut call.args, Some("WITHVALUES"))?);
    let hash = Visible::read(call.db, key)?;
    let Some(draws) = draws else {
        call.reply.optional_bulk(hash.repeated().next().map(|field| field.name));
        return Ok(());
    };
    draws.reply(&hash, call.reply, &call.db.limits, |reply, field| {
        reply.bulk(field.name);
        if draws.paired {
            reply.bulk(field.value);
        }
    })
}

/// HSCAN key cursor [MATCH pattern] [COUNT count] [NOVALUES]
pub fn hscan(call: &mut Call) -> Outcome {
    let horizon = horizon(call.db);
    ScanOptions::scan_value(call, |hash: &Hash, cursor, options, emit| {
        hash.scan(cursor, options.count, |field| {
            if field.lives_at(horizon) && options.matches(&field.name) {
                emit(&field.name);
                if !options.without_values {
                    emit(&field.value);
                }
            }
        })
    })
}
