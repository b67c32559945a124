//! Unions, intersections and differences of sorted sets, and of sets, whose members score 1.

use std::collections::hash_map::{Entry, HashMap};

use slotwise_collections::Score;
use slotwise_collections::listpack::Text;
use slotwise_collections::ranked::compare_scores;
use slotwise_collections::table::Seed;
use slotwise_wire::number::parse_f64;

use super::Listing;
use crate::commands::operands::{Operation, cardinality_limit};
use crate::db::Ref;
use crate::value::{Set, SortedSet, Type};
use crate::{Args, Call, Db, Error, Outcome};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Aggregate {
    Sum,
    Min,
    Max,
    /// The sum of the weights alone.
    Count,
}

impl Aggregate {
    fn weigh(self, score: f64, weight: f64) -> f64 {
        if self == Aggregate::Count { weight } else { score * weight }
    }

    fn merge(self, total: f64, score: f64) -> f64 {
        match self {
            Aggregate::Sum | Aggregate::Count => nan_as_zero(total + score),
            Aggregate::Min if score < total => score,
            Aggregate::Max if score > total => score,
            Aggregate::Min | Aggregate::Max => total,
        }
    }
}

/// Opposite infinities, or infinity with no weight, come to zero.
fn nan_as_zero(score: f64) -> f64 {
    if score.is_nan() { 0.0 } else { score }
}

enum Members<'a> {
    Scored(Ref<'a, SortedSet>),
    Plain(Ref<'a, Set>),
}

struct Operand<'a> {
    members: Members<'a>,
    weight: f64,
}

impl<'a> Operand<'a> {
    /// Reads `numkeys key [key ...]`.
    fn parse_all(args: &mut Args, db: &'a Db, command: &str) -> Result<Vec<Self>, Error> {
        let count = usize::try_from(args.integer()?).ok().filter(|&count| count > 0);
        let count = count
            .ok_or_else(|| format!("ERR at least 1 input key is needed for '{command}' command"))?;
        let operand = |key: &&[u8]| {
            let members = match db.lookup(key) {
                Some(stored) if stored.value_type() == Type::Set => Members::Plain(stored.typed()?),
                Some(stored) => Members::Scored(stored.typed()?),
                None => Members::Scored(Ref::Unpacked(SortedSet::default())),
            };
            Ok(Operand { members, weight: 1.0 })
        };
        args.take(count)?.iter().map(operand).collect()
    }

    fn len(&self) -> usize {
        match &self.members {
            Members::Scored(set) => set.len(),
            Members::Plain(set) => set.len(),
        }
    }

    fn score(&self, member: &[u8]) -> Option<f64> {
        match &self.members {
            Members::Scored(set) => set.score(member),
            Members::Plain(set) => set.contains(member).then_some(1.0),
        }
    }

    fn iter(&self) -> Box<dyn Iterator<Item = (Text<'_>, f64)> + '_> {
        match &self.members {
            Members::Scored(set) => Box::new(set.iter()),
            Members::Plain(set) => Box::new(set.iter().map(|member| (member, 1.0))),
        }
    }
}

struct Combination<'a> {
    operation: Operation,
    /// Never empty. Unless the order is part of the operation, the smallest comes first.
    operands: Vec<Operand<'a>>,
    aggregate: Aggregate,
    with_scores: bool,
}

impl<'a> Combination<'a> {
    fn parse(
        args: &mut Args,
        db: &'a Db,
        command: &str,
        operation: Operation,
        storing: bool,
    ) -> Result<Self, Error> {
        let mut operands = Operand::parse_all(args, db, command)?;
        let (mut aggregate, mut with_scores) = (Aggregate::Sum, false);
        let merges = operation != Operation::Difference;
        while let Some(word) = args.keyword() {
            match &*word {
                b"WEIGHTS" if merges => {
                    let weights = args.take(operands.len())?;
                    for (operand, weight) in operands.iter_mut().zip(weights) {
                        operand.weight =
                            parse_f64(weight).ok_or("ERR weight value is not a float")?;
                    }
                }
                b"AGGREGATE" if merges => {
                    aggregate = match args.keyword().as_deref() {
                        Some(b"SUM") => Aggregate::Sum,
                        Some(b"MIN") => Aggregate::Min,
                        Some(b"MAX") => Aggregate::Max,
                        Some(b"COUNT") => Aggregate::Count,
                        _ => return Err(Error::SYNTAX),
                    }
                }
                b"WITHSCORES" if !storing => with_scores = true,
                _ => return Err(Error::SYNTAX),
            }
        }
        if merges {
            operands.sort_by_key(Operand::len);
        }
        Ok(Combination { operation, operands, aggregate, with_scores })
    }

    /// The resulting members, in no order.
    fn entries(&self) -> Vec<(Text<'_>, f64)> {
        let (first, others) = (&self.operands[0], &self.operands[1..]);
        match self.operation {
            Operation::Union => self.union(),
            Operation::Intersection => intersection(&self.operands, self.aggregate).collect(),
            Operation::Difference => {
                let is_elsewhere = |member: &[u8]| others.iter().any(|o| o.score(member).is_some());
                first.iter().filter(|(member, _)| !is_elsewhere(member)).collect()
            }
        }
    }

    fn union(&self) -> Vec<(Text<'_>, f64)> {
        let mut totals = HashMap::with_hasher(Seed::default());
        totals.reserve(self.operands.last().map_or(0, Operand::len));
        for operand in &self.operands {
            for (member, score) in operand.iter() {
                let score = nan_as_zero(self.aggregate.weigh(score, operand.weight));
                match totals.entry(member) {
                    Entry::Occupied(mut total) => {
                        total.insert(self.aggregate.merge(*total.get(), score))
                    }
                    Entry::Vacant(total) => *total.insert(score),
                };
            }
        }
        totals.into_iter().collect()
    }
}

fn intersection<'a>(
    operands: &'a [Operand],
    aggregate: Aggregate,
) -> impl Iterator<Item = (Text<'a>, f64)> {
    let (first, others) = (&operands[0], &operands[1..]);
    first.iter().filter_map(move |(member, score)| {
        let start = nan_as_zero(aggregate.weigh(score, first.weight));
        let total = others.iter().try_fold(start, |total, other| {
            Some(aggregate.merge(total, aggregate.weigh(other.score(&member)?, other.weight)))
        })?;
        Some((member, total))
    })
}

/// ZUNION numkeys key [key ...] [WEIGHTS ...] [AGGREGATE ...] [WITHSCORES], ZINTER and ZDIFF
pub fn combine(call: &mut Call, operation: Operation) -> Outcome {
    let combination =
        Combination::parse(&mut call.args, call.db, call.spec.name, operation, false)?;
    let mut entries = combination.entries();
    entries.sort_unstable_by(|a, b| compare_scores(a.1, b.1).then_with(|| a.0.cmp(&b.0)));
    let listing = Listing::of(combination.with_scores, call.reply);
    listing.write(call.reply, entries.len(), entries.into_iter());
    Ok(())
}

/// ZUNIONSTORE destination numkeys key [key ...] [WEIGHTS ...] [AGGREGATE ...], and its siblings
pub fn store(call: &mut Call, operation: Operation) -> Outcome {
    let destination = call.args.key()?;
    let combination = Combination::parse(&mut call.args, call.db, call.spec.name, operation, true)?;
    let entries = combination.entries().into_iter();
    let entries = entries.map(|(member, score)| (member, Score::new(score).unwrap_or_default()));
    let result = SortedSet::from_entries(entries.collect(), &call.db.limits);
    let result = result.expect("members are distinct");
    drop(combination);
    call.reply.count(result.len());
    call.db.store(destination, result, call.spec.name);
    Ok(())
}

/// ZINTERCARD numkeys key [key ...] [LIMIT limit]
pub fn zintercard(call: &mut Call) -> Outcome {
    let mut operands = Operand::parse_all(&mut call.args, call.db, call.spec.name)?;
    let limit = cardinality_limit(&mut call.args)?;
    operands.sort_by_key(Operand::len);
    call.reply.count(intersection(&operands, Aggregate::Sum).take(limit).count());
    Ok(())
}
