//! Unions, intersections and differences of sets.

use foldhash::HashSet;
use slotwise_collections::listpack::Text;

use crate::commands::operands::{Operation, cardinality_limit, key_count};
use crate::db::Ref;
use crate::value::Set;
use crate::{Call, Db, Error, Outcome};

/// Reads at least one key. An intersection starts from its smallest set.
fn operands<'a>(
    operation: Operation,
    db: &'a Db,
    keys: &[&[u8]],
) -> Result<Vec<Ref<'a, Set>>, Error> {
    let mut sets: Vec<Ref<Set>> =
        keys.iter().map(|key| db.read_or_empty(key)).collect::<Result<_, _>>()?;
    if operation == Operation::Intersection {
        sets.sort_by_key(|set| set.len());
    }
    Ok(sets)
}

/// The distinct members of the result.
fn members<'a>(
    operation: Operation,
    sets: &'a [Ref<Set>],
) -> Box<dyn Iterator<Item = Text<'a>> + 'a> {
    let (first, others) = (&sets[0], &sets[1..]);
    let all_others = || others.iter().flat_map(|set| set.iter());
    match operation {
        Operation::Union => {
            let mut seen = HashSet::default();
            Box::new(first.iter().chain(all_others()).filter(move |&member| seen.insert(member)))
        }
        Operation::Intersection => {
            Box::new(first.iter().filter(|member| others.iter().all(|set| set.contains(member))))
        }
        // Against many small sets, gathering them is cheaper than asking each one in turn.
        Operation::Difference
            if others.iter().map(|set| set.len()).sum::<usize>()
                < first.len() * others.len() / 2 =>
        {
            let excluded: HashSet<_> = all_others().collect();
            Box::new(first.iter().filter(move |member| !excluded.contains(member)))
        }
        Operation::Difference => {
            Box::new(first.iter().filter(|member| !others.iter().any(|set| set.contains(member))))
        }
    }
}

/// SUNION key [key ...], SINTER and SDIFF
pub fn combine(call: &mut Call, operation: Operation) -> Outcome {
    let sets = operands(operation, call.db, call.args.rest())?;
    let start = call.reply.defer();
    let len = members(operation, &sets).map(|member| call.reply.bulk(member)).count();
    call.reply.finish(start, |reply| reply.set(len));
    Ok(())
}

/// SUNIONSTORE destination key [key ...], SINTERSTORE and SDIFFSTORE
pub fn store(call: &mut Call, operation: Operation) -> Outcome {
    let (destination, mut result) = (call.args.key()?, Set::default());
    for member in members(operation, &operands(operation, call.db, call.args.rest())?) {
        result.insert(&member, &call.db.limits);
    }
    call.reply.count(result.len());
    call.db.store(destination, result, call.spec.name);
    Ok(())
}

/// SINTERCARD numkeys key [key ...] [LIMIT limit]
pub fn sintercard(call: &mut Call) -> Outcome {
    let count = key_count(&mut call.args)?;
    let keys = call.args.take(count);
    let keys = keys.or(Err("ERR Number of keys can't be greater than number of args"))?;
    let limit = cardinality_limit(&mut call.args)?;
    let sets = operands(Operation::Intersection, call.db, keys)?;
    call.reply.count(members(Operation::Intersection, &sets).take(limit).count());
    Ok(())
}
