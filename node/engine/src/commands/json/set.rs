//! Storing values.

use std::cmp::Reverse;
use std::collections::HashMap;

use slotwise_wire::resp::Reply;

use super::target::{WRONG_TYPE, utf8, value, write};
use crate::db::Stored;
use crate::value::json::path::{self, Budget, Last, Locations, Path};
use crate::value::json::{Item, Location, Parsed, Precision};
use crate::value::{Json, Type};
use crate::{Call, Db, Error, Keyword, Outcome};

const NOT_AT_ROOT: Error = Error::fixed("ERR new objects must be created at the root");

#[derive(Clone, Copy, Default, PartialEq)]
enum Condition {
    #[default]
    None,
    IfAbsent,
    IfPresent,
}

#[derive(Default)]
struct Options {
    condition: Condition,
    precision: Option<Precision>,
}

impl Options {
    /// `JSON.MERGE` takes only `FORMAT`, which has no effect on either command.
    fn parse(call: &mut Call, is_set: bool) -> Result<Options, Error> {
        let mut options = Options::default();
        while let Some(word) = call.args.keyword() {
            let mut value = || call.args.keyword().ok_or_else(|| Error::arity(call.spec.name));
            let may_have_condition = is_set && options.condition == Condition::None;
            match &*word {
                b"NX" if may_have_condition => options.condition = Condition::IfAbsent,
                b"XX" if may_have_condition => options.condition = Condition::IfPresent,
                b"FPHA" if is_set => options.precision = Some(precision(value()?)?),
                b"FORMAT" if matches!(&*value()?, b"JSON" | b"STRING") => {}
                b"FORMAT" => return Err("ERR wrong format".into()),
                _ => return Err(Error::SYNTAX),
            }
        }
        Ok(options)
    }
}

fn precision(word: Keyword) -> Result<Precision, Error> {
    Ok(match &*word {
        b"FP16" => Precision::F16,
        b"BF16" => Precision::BF16,
        b"FP32" => Precision::F32,
        b"FP64" => Precision::F64,
        _ => return Err("ERR invalid FPHA type".into()),
    })
}

/// How a value takes the place of one that is there.
type Replace = fn(&mut Json, &[u32], &Parsed) -> Outcome;

/// Where a value goes: in the place of others, or into objects as a new member.
struct Plan<'a> {
    locations: Locations,
    new_member: Option<&'a [u8]>,
}

impl<'a> Plan<'a> {
    #[inline]
    fn new(root: Item, path: &'a Path, condition: Condition) -> Result<Plan<'a>, Error> {
        let budget = &mut Budget::default();
        let mut plan = Plan { locations: path.locations(root, budget)?, new_member: None };
        let exists = !plan.locations.is_empty();
        if condition == Condition::IfPresent || (exists && condition == Condition::None) {
            // The deepest come first, since a change may move what lies inside its value.
            plan.locations.sort_by_key(|location| Reverse(location.len()));
            return Ok(plan);
        }
        match path.last().ok_or("Err wrong static path")? {
            _ if exists => plan.locations.clear(),
            Last::Element => return Err("ERR array index out of range".into()),
            Last::Member(name) => {
                plan = Plan { locations: path.parents(root, budget)?, new_member: Some(name) };
            }
        }
        Ok(plan)
    }

    /// Keeps the places that are still there in a later version of the document.
    fn carry_over(&mut self, then: Item, now: Item) {
        self.locations.retain(|it| follow(it, then, now).map(|later| *it = later).is_some());
    }

    /// False if there was no place for the value.
    #[inline]
    fn carry_out(
        mut self,
        json: &mut Json,
        value: &Parsed,
        replace: Replace,
    ) -> Result<bool, Error> {
        if let Some(name) = self.new_member {
            let can_take = |parent: Item| parent.is_object() && parent.member(name).is_none();
            self.locations.retain(|parent| can_take(json.at(parent)));
        }
        let added = (&[value.item()][..], self.new_member.unwrap_or_default());
        json.atomically(self.locations.len(), added, |json| {
            self.locations.iter().try_for_each(|location| match self.new_member {
                Some(name) => json.add_member(location, name, value),
                None => replace(json, location, value),
            })
        })?;
        Ok(!self.locations.is_empty())
    }
}

/// Finds in `now` the members of the same names, and the elements at the same positions.
fn follow(location: &[u32], mut then: Item, mut now: Item) -> Option<Location> {
    let mut later = Location::new();
    for position in location.iter().map(|&position| position as usize) {
        let (name, child) = then.child(position);
        let found = match then.is_object() {
            true => now.member(name.text())?,
            false if now.is_array() => (position, now.children_from(position).next()?.1),
            false => return None,
        };
        later.push(found.0 as u32);
        (then, now) = (child, found.1);
    }
    Some(later)
}

fn exists(db: &Db, key: &[u8]) -> Result<bool, Error> {
    match db.peek(key).map(Stored::value_type) {
        None => Ok(false),
        Some(Type::Json) => Ok(true),
        Some(_) => Err(WRONG_TYPE),
    }
}

/// JSON.SET key path value [NX | XX] [FPHA type]
pub fn set(call: &mut Call) -> Outcome {
    store(call, true, "json.set", Json::replace)
}

/// JSON.MERGE key path value
pub fn merge(call: &mut Call) -> Outcome {
    store(call, false, "json.merge", Json::merge)
}

fn store(call: &mut Call, is_set: bool, event: &'static str, replace: Replace) -> Outcome {
    let (key, path, text) =
        (call.args.key()?, utf8(call.args.bytes()?)?, utf8(call.args.bytes()?)?);
    let Options { condition, precision } = Options::parse(call, is_set)?;
    let value = || Parsed::new(text, precision).map_err(Error::new);
    let is_root = path::is_root(path.as_bytes());
    if !(is_root && is_set)
        && let Some(mut json) = write(call.db, key, event)?
    {
        let (value, path) = (value()?, Path::parse(path)?);
        let outcome =
            Plan::new(json.root(), &path, condition)?.carry_out(&mut json, &value, replace);
        json.changed_if(outcome == Ok(true));
        return outcome.map(|is_done| confirm(call.reply, is_done));
    }
    let (exists, value) = (exists(call.db, key)?, value()?);
    let is_allowed = condition != if exists { Condition::IfAbsent } else { Condition::IfPresent };
    if is_allowed {
        let document = is_root.then_some(value).ok_or(NOT_AT_ROOT)?.into_document()?;
        call.db.replace(key, document, event);
    }
    confirm(call.reply, is_allowed);
    Ok(())
}

fn confirm(reply: &mut Reply, is_done: bool) {
    if is_done { reply.ok() } else { reply.null() }
}

/// JSON.MSET <key path value>...
///
/// As in RedisJSON, every path is resolved in the document as it was before the command.
pub fn mset(call: &mut Call) -> Outcome {
    let (triples, []) = call.args.rest().as_chunks() else {
        return Err(Error::arity(call.spec.name));
    };
    // The changes are made to copies, so that an error leaves every key as it was.
    let (mut copies, mut changed) = (HashMap::<&[u8], Json>::new(), Vec::new());
    for &[key, path, text] in triples {
        let stored = call.db.peek(key).map(Stored::typed::<Json>);
        let stored = stored.transpose().map_err(|_| WRONG_TYPE)?;
        if path::is_root(path) {
            copies.insert(key, value(utf8(text)?)?.into_document()?);
            changed.push(key);
            continue;
        }
        let (path, stored) = (utf8(path)?, stored.ok_or(NOT_AT_ROOT)?);
        let path = Path::parse(path)?;
        let (mut plan, value) =
            (Plan::new(stored.root(), &path, Condition::None)?, value(utf8(text)?)?);
        let copy = copies.entry(key).or_insert_with(|| stored.clone());
        plan.carry_over(stored.root(), copy.root());
        changed.extend(plan.carry_out(copy, &value, Json::replace)?.then_some(key));
    }
    changed.into_iter().for_each(|key| call.db.replace(key, copies[key].clone(), "json.mset"));
    call.reply.ok();
    Ok(())
}
