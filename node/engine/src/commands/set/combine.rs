//! Unions, intersections and differences of sets.

use foldhash::HashSet;
use slotwise_collections::listpack::Text;

use crate::commands::operands::cardinality_limit;
use crate::db::Ref;
use crate::value::Set;
use crate::{Call, Db, Error, Outcome};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operation {
    Union,
    Intersection,
    Difference,
}

impl Operation {
    /// Reads at least one key. An intersection starts from its smallest set.
    fn operands<'a>(self, db: &'a Db, keys: &[&[u8]]) -> Result<Vec<Ref<'a, Set>>, Error> {
        let mut sets: Vec<Ref<Set>> =
            keys.iter().map(|key| db.read_or_empty(key)).collect::<Result<_, _>>()?;
        if self == Operation::Intersection {
            sets.sort_by_key(|set| set.len());
        }
        Ok(sets)
    }

    /// The distinct members of the result.
    fn apply<'a>(self, sets: &'a [Ref<Set>]) -> Box<dyn Iterator<Item = Text<'a>> + 'a> {
        let (first, others) = (&sets[0], &sets[1..]);
        let all_others = || others.iter().flat_map(|set| set.iter());
        match self {
            Operation::Union => {
                let mut seen = HashSet::default();
                Box::new(
                    first.iter().chain(all_others()).filter(move |&member| seen.insert(member)),
                )
            }
            Operation::Intersection => Box::new(
                first.iter().filter(|member| others.iter().all(|set| set.contains(member))),
            ),
            // Against many small sets, gathering them is cheaper than asking each one in turn.
            Operation::Difference
                if others.iter().map(|set| set.len()).sum::<usize>()
                    < first.len() * others.len() / 2 =>
            {
                let excluded: HashSet<_> = all_others().collect();
                Box::new(first.iter().filter(move |member| !excluded.contains(member)))
            }
            Operation::Difference => Box::new(
                first.iter().filter(|member| !others.iter().any(|set| set.contains(member))),
            ),
        }
    }
}

/// SUNION key [key ...], SINTER and SDIFF
pub fn combine(call: &mut Call, operation: Operation) -> Outcome {
    let sets = operation.operands(call.db, call.args.rest())?;
    let start = call.reply.defer();
    let len = operation.apply(&sets).map(|member| call.reply.bulk(member)).count();
    call.reply.finish(start, |reply| reply.set(len));
    Ok(())
}

/// SUNIONSTORE destination key [key ...], SINTERSTORE and SDIFFSTORE
pub fn store(call: &mut Call, operation: Operation) -> Outcome {
    let (destination, mut result) = (call.args.key()?, Set::default());
    for member in operation.apply(&operation.operands(call.db, call.args.rest())?) {
        result.insert(&member, &call.db.limits);
    }
    call.reply.count(result.len());
    call.db.store(destination, result, call.spec.name);
    Ok(())
}

/// SINTERCARD numkeys key [key ...] [LIMIT limit]
pub fn sintercard(call: &mut Call) -> Outcome {
    let count = call.args.at_least(1, "ERR numkeys should be greater than 0")?;
    let keys = call.args.take(count);
    let keys = keys.or(Err("ERR Number of keys can't be greater than number of args"))?;
    let limit = cardinality_limit(&mut call.args)?;
    let sets = Operation::Intersection.operands(call.db, keys)?;
    call.reply.count(Operation::Intersection.apply(&sets).take(limit).count());
    Ok(())
}
