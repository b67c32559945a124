//! What the commands share: reading their arguments, and finding the values that they work on.

use std::cmp::{Ordering, Reverse};

use slotwise_wire::number::parse_i64;
use slotwise_wire::resp::Reply;
use smallvec::SmallVec;

use crate::db::{Mut, Ref};
use crate::value::Json;
use crate::value::json::path::{self, Budget, Locations, Matches, Path};
use crate::value::json::{Item, Parsed};
use crate::{Args, Call, Db, Error, Outcome};

pub const WRONG_TYPE: Error = Error::fixed("Existing key has wrong Redis type");
pub const NO_KEY: Error =
    Error::fixed("ERR could not perform this operation on a key that doesn't exist");
pub const NO_PATH: Error = Error::fixed("ERR Path does not exist");
pub const NO_ARRAY: Error = Error::fixed("ERR Path does not exist or not an array");
pub const NOT_A_STRING: Error =
    Error::fixed("WRONGTYPE wrong type of path value - expected string");

/// The path of a command that is given none.
pub const ROOT: &str = ".";

#[inline]
pub fn utf8(bytes: &[u8]) -> Result<&str, Error> {
    str::from_utf8(bytes).map_err(|_| "Couldn't parse as UTF-8 string".into())
}

pub fn optional_path<'a>(args: &mut Args<'a>) -> Result<&'a str, Error> {
    args.optional().map_or(Ok(ROOT), utf8)
}

pub fn integer(bytes: &[u8]) -> Result<i64, Error> {
    parse_i64(bytes).ok_or("Couldn't parse as integer".into())
}

/// A value to store. The complaints about one have no error code.
pub fn value(text: &str) -> Result<Parsed, Error> {
    Parsed::new(text, None).map_err(Error::new)
}

/// A value to compute with or look for.
pub fn operand(text: &str) -> Result<Parsed, Error> {
    Parsed::new(text, None).map_err(|error| format!("ERR {error}").into())
}

pub fn no_more_arguments(call: &Call) -> Outcome {
    if call.args.is_empty() { Ok(()) } else { Err(Error::arity(call.spec.name)) }
}

#[inline]
pub fn read<'a>(db: &'a Db, key: &[u8]) -> Result<Option<Ref<'a, Json>>, Error> {
    db.read(key).map_err(|_| WRONG_TYPE)
}

#[inline]
pub fn write<'a>(
    db: &'a mut Db,
    key: &'a [u8],
    event: &'static str,
) -> Result<Option<Mut<'a, Json>>, Error> {
    db.write(key, event).map_err(|_| WRONG_TYPE)
}

/// All that a JSONPath matches, or the first that a legacy path does.
#[inline]
pub fn find<'a>(json: &'a Json, path: &str, budget: &mut Budget) -> Result<Matches<'a>, Error> {
    let path = Path::parse(path)?;
    match path.is_legacy() {
        true => Ok(path.first(json.root(), budget)?.into_iter().collect()),
        false => path.matches(json.root(), budget),
    }
}

pub fn is_legacy(path: &str) -> bool {
    path::is_legacy(path.as_bytes())
}

/// The result for each match, unless it had the wrong type.
pub struct Results<R> {
    locations: Locations,
    results: SmallVec<[Option<R>; 1]>,
}

impl<R> Results<R> {
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Option<&R>> {
        self.results.iter().map(Option::as_ref)
    }

    pub fn last(&self) -> Option<&R> {
        self.iter().flatten().last()
    }

    /// What RedisJSON gives for a legacy path when a command moves elements: the result of the
    /// match that is reached by the greatest names and the lowest indexes, and is inside no other.
    pub fn outermost(&self, json: &Json) -> Option<&R> {
        let order = |one: &[u32], other: &[u32]| {
            let Some(depth) = one.iter().zip(other).position(|(one, other)| one != other) else {
                return Ordering::Equal;
            };
            let parent = json.at(&one[..depth]);
            let name = |location: &[u32]| parent.child(location[depth] as usize).0.text();
            name(one).cmp(name(other)).then(other[depth].cmp(&one[depth]))
        };
        let changed = self.locations.iter().zip(self.iter()).filter(|it| it.1.is_some());
        let mut changed: SmallVec<[_; 1]> = changed.collect();
        changed.sort_by_key(|(location, _)| *location);
        changed.dedup_by(|later, earlier| later.0.starts_with(earlier.0));
        changed.into_iter().max_by(|one, other| order(one.0, other.0))?.1
    }
}

impl Results<usize> {
    /// `single` is the reply for a legacy path.
    pub fn reply(&self, reply: &mut Reply, path: &str, single: Result<&usize, Error>) -> Outcome {
        if is_legacy(path) {
            reply.count(*single?);
        } else {
            reply_with_each(reply, self.iter(), |reply, &count| reply.count(count));
        }
        Ok(())
    }
}

pub fn reply_with_each<R>(
    reply: &mut Reply,
    results: impl ExactSizeIterator<Item = Option<R>>,
    mut write: impl FnMut(&mut Reply, R),
) {
    reply.array(results.len());
    for result in results {
        match result {
            Some(result) => write(reply, result),
            None => reply.null(),
        }
    }
}

/// Lets `edit` change each match, or none if it fails. It adds at most `added` to one, and gives
/// `None` for one that it leaves alone.
pub fn update<R>(
    json: &mut Mut<Json>,
    path: &str,
    added: &[Item],
    mut edit: impl FnMut(&mut Json, &[u32]) -> Result<Option<R>, Error>,
) -> Result<Results<R>, Error> {
    let locations = Path::parse(path)?.locations(json.root(), &mut Budget::default())?;
    let mut results: SmallVec<[_; 1]> = locations.iter().map(|_| None).collect();
    // The deepest come first, since a change may move what lies inside its value.
    let mut order: SmallVec<[usize; 1]> = (0..locations.len()).collect();
    order.sort_by_key(|&at| Reverse(locations[at].len()));
    let outcome = json.atomically(locations.len(), (added, b""), |json| {
        order.into_iter().try_for_each(|at| edit(json, &locations[at]).map(|it| results[at] = it))
    });
    let results = outcome.map(|()| Results { locations, results });
    json.changed_if(results.as_ref().is_ok_and(|results| results.last().is_some()));
    results
}
