//! Strings as HyperLogLog sketches.

use slotwise_wire::command::CommandId;

use crate::db::{Expiry, Mut};
use crate::hyperloglog::{self, Corrupt, Observation, Registers, Sketch};
use crate::value::RawString;
use crate::{Call, Db, Error, Handler, Outcome};

pub(super) fn handler(id: CommandId) -> Option<Handler> {
    Some(match id {
        CommandId::Pfadd => pfadd,
        CommandId::Pfcount => pfcount,
        CommandId::Pfdebug => pfdebug,
        CommandId::Pfmerge => pfmerge,
        CommandId::Pfselftest => pfselftest,
        _ => return None,
    })
}

impl From<Corrupt> for Error {
    fn from(_: Corrupt) -> Error {
        Error::fixed("INVALIDOBJ Corrupted HLL object detected")
    }
}

fn sketch(bytes: &[u8]) -> Result<Sketch<'_>, Error> {
    Sketch::parse(bytes).ok_or("WRONGTYPE Key is not a valid HyperLogLog string value.".into())
}

/// Opens a sketch, creating it if the key is missing.
fn open<'a>(db: &'a mut Db, key: &'a [u8]) -> Result<Mut<'a, RawString>, Error> {
    let mut string = db.write_or_create::<RawString>(key, "pfadd")?;
    if !string.existed() {
        *string = hyperloglog::empty().into();
    }
    sketch(&string)?;
    Ok(string)
}

/// The union of the sketches at `keys`, and whether any of them is dense.
fn union(db: &Db, keys: &[&[u8]]) -> Result<(Registers, bool), Error> {
    let (mut registers, mut dense) = (Registers::default(), false);
    for key in keys {
        if let Some(string) = db.string(key)? {
            let sketch = sketch(&string)?;
            registers.merge(sketch)?;
            dense |= sketch.is_dense();
        }
    }
    Ok((registers, dense))
}

/// PFADD key [element]...
fn pfadd(call: &mut Call) -> Outcome {
    let (key, sparse_limit) = (call.args.key()?, call.db.limits.hll_sparse_max_bytes);
    let mut string = open(call.db, key)?;
    let mut changed = !string.existed();
    let outcome = call.args.rest().iter().try_for_each(|element| {
        hyperloglog::add(&mut string, Observation::of(element), sparse_limit)
            .map(|new| changed |= new)
    });
    string.changed_if(changed);
    outcome?;
    call.reply.flag(changed);
    Ok(())
}

/// PFCOUNT key...
fn pfcount(call: &mut Call) -> Outcome {
    let estimate = match call.args.rest() {
        [key] => cached_estimate(call.db, key)?,
        keys => union(call.db, keys)?.0.estimate(),
    };
    call.reply.integer(estimate as i64);
    Ok(())
}

fn cached_estimate(db: &mut Db, key: &[u8]) -> Result<u64, Error> {
    let estimate = {
        let Some(string) = db.string(key)? else { return Ok(0) };
        let sketch = sketch(&string)?;
        if let Some(estimate) = sketch.cached_estimate() {
            return Ok(estimate);
        }
        sketch.estimate()?
    };
    // The cache is part of the value, so a replica's or a paused node's reader leaves it alone.
    if db.expiry != Expiry::Hide
        && let Some(mut string) = db.write::<RawString>(key, "")?
    {
        hyperloglog::cache_estimate(&mut string, estimate);
    }
    Ok(estimate)
}

/// PFMERGE destination [source]...
fn pfmerge(call: &mut Call) -> Outcome {
    let keys = call.args.rest();
    let (registers, dense) = union(call.db, keys)?;
    let sparse_limit = if dense { 0 } else { call.db.limits.hll_sparse_max_bytes };
    registers.write_over(&mut *open(call.db, keys[0])?, sparse_limit);
    call.reply.ok();
    Ok(())
}

/// PFDEBUG GETREG | DECODE | ENCODING | TODENSE key
fn pfdebug(call: &mut Call) -> Outcome {
    let (word, key) = (call.args.keyword().ok_or(Error::SYNTAX)?, call.args.key()?);
    let string = call.db.write::<RawString>(key, "")?;
    let mut string = string.ok_or("ERR The specified key does not exist")?;
    let dense = sketch(&string)?.is_dense();
    if !dense && matches!(&*word, b"GETREG" | b"TODENSE") {
        hyperloglog::make_dense(&mut string)?;
    }
    match &*word {
        b"ENCODING" => call.reply.simple(if dense { "dense" } else { "sparse" }),
        b"TODENSE" => call.reply.flag(!dense),
        b"DECODE" if dense => return Err("ERR HLL encoding is not sparse".into()),
        b"DECODE" => call.reply.bulk(sketch(&string)?.describe_runs()),
        b"GETREG" => {
            let registers = sketch(&string)?.registers()?;
            call.reply.array(hyperloglog::REGISTERS);
            registers.ranks().iter().for_each(|&rank| call.reply.integer(rank.into()));
        }
        _ => return Err(format!("ERR Unknown PFDEBUG subcommand '{word}'").into()),
    }
    Ok(())
}

/// PFSELFTEST: both encodings agree, and stay within six standard errors, as a sketch fills.
fn pfselftest(call: &mut Call) -> Outcome {
    let mut sketches =
        [0, call.db.limits.hll_sparse_max_bytes].map(|limit| (hyperloglog::empty(), limit));
    let mut added = 0;
    for size in [10, 100, 1000, 10_000, 100_000_u64] {
        let mut estimates = [0; 2];
        for ((bytes, limit), estimate) in sketches.iter_mut().zip(&mut estimates) {
            for element in added..size {
                hyperloglog::add(bytes, Observation::of(&element.to_le_bytes()), *limit)?;
            }
            *estimate = sketch(bytes)?.estimate()?;
        }
        added = size;
        if estimates[0] != estimates[1] || estimates[0].abs_diff(size) > size / 20 {
            return Err(
                format!("TESTFAILED {size} elements were estimated as {estimates:?}").into()
            );
        }
    }
    call.reply.ok();
    Ok(())
}

#[cfg(test)]
mod tests {
    use crate::db::Expiry;
    use crate::testing::Fixture;

    #[test]
    fn sketches_count_and_merge_distinct_elements() {
        Fixture::new().expect(&[
            ("PFADD a 1 2 3", "1"),
            ("PFADD a 3", "0"),
            ("PFADD b 3 4", "1"),
            ("PFCOUNT a b missing", "4"),
            ("PFDEBUG TODENSE b", "1"),
            ("PFMERGE a b", "OK"),
            ("PFDEBUG ENCODING a", "dense"),
            ("PFCOUNT a", "4"),
            ("PFSELFTEST", "OK"),
            ("SET s text", "OK"),
            ("PFADD s 1", "WRONGTYPE Key is not a valid HyperLogLog string value."),
            ("PFADD c", "1"),
            ("APPEND c x", "19"),
            ("PFCOUNT c", "INVALIDOBJ Corrupted HLL object detected"),
        ]);
    }

    #[test]
    fn only_a_primary_caches_the_estimate_and_it_tells_its_replicas_once() {
        let mut fixture = Fixture::new();
        fixture.run("PFADD a 1");
        for (expiry, journalled) in [(Expiry::Hide, "PFADD a 1"), (Expiry::Delete, "PFCOUNT a")] {
            fixture.db.expiry = expiry;
            fixture.expect(&[("PFCOUNT a", "1"), ("PFCOUNT a", "1")]);
            assert_eq!(fixture.journal(), [journalled]);
        }
    }
}
