//! Deleting values, and emptying them.

use std::cmp::Reverse;

use super::target::{NO_KEY, no_more_arguments, optional_path, write};
use crate::value::Json;
use crate::value::json::path::{self, Budget, Locations, Path};
use crate::value::json::{Location, Number, Shape};
use crate::{Call, Error, Outcome};

/// The matches in the document's order, each once, and none that lies inside another.
fn outermost(json: &Json, path: &str) -> Result<Locations, Error> {
    let mut locations = Path::parse(path)?.locations(json.root(), &mut Budget::default())?;
    locations.sort_unstable();
    locations.dedup_by(|later, earlier| later.starts_with(earlier));
    Ok(locations)
}

/// JSON.DEL key [path], and JSON.FORGET
pub fn del(call: &mut Call) -> Outcome {
    const EVENT: &str = "json.del";
    let (key, path) = (call.args.key()?, optional_path(&mut call.args)?);
    let (count, is_gone) = match write(call.db, key, EVENT)? {
        None => (0, false),
        Some(_) if path::is_root(path.as_bytes()) => (1, true),
        Some(mut json) => {
            let mut locations = outermost(&json, path)?;
            // The deepest come first, since a removal moves its siblings.
            locations.sort_by_key(|location| Reverse(location.len()));
            let families = locations.chunk_by(|one, other| parent(one) == parent(other));
            families.for_each(|siblings| remove_siblings(&mut json, siblings));
            // As in RedisJSON, the key goes with the root's last member or element.
            let is_gone = !locations.is_empty() && json.root().children().next().is_none();
            json.changed_if(!locations.is_empty() && !is_gone);
            (locations.len(), is_gone)
        }
    };
    if is_gone {
        call.db.delete_as::<Json>(key, EVENT);
    }
    call.reply.count(count);
    Ok(())
}

fn parent(location: &[u32]) -> &[u32] {
    &location[..location.len() - 1]
}

fn remove_siblings(json: &mut Json, siblings: &[Location]) {
    let parent = parent(&siblings[0]);
    let (container, position) = (json.at(parent), |it: &Location| it[parent.len()] as usize);
    if container.is_array() {
        return json.remove_scattered(parent, &Vec::from_iter(siblings.iter().map(position)));
    }
    // The order of removal decides that of the members that stay. RedisJSON goes by name.
    let name = |location| container.child(position(location)).0.text().to_vec();
    let mut names: Vec<_> = siblings.iter().map(name).collect();
    names.sort_unstable();
    for name in names {
        if let Some((position, _)) = json.at(parent).member(&name) {
            json.remove_member(parent, position);
        }
    }
}

/// JSON.CLEAR key [path]
pub fn clear(call: &mut Call) -> Outcome {
    let (key, path) = (call.args.key()?, optional_path(&mut call.args)?);
    no_more_arguments(call)?;
    let (mut json, mut count) = (write(call.db, key, "json.clear")?.ok_or(NO_KEY)?, 0);
    for location in outermost(&json, path)? {
        let item = json.at(&location);
        let cleared = match item.shape() {
            Shape::Number(number) if number.as_f64() != 0.0 => Shape::Number(Number::Integer(0)),
            _ if item.children().next().is_none() => continue,
            Shape::Object => Shape::Object,
            _ => Shape::Array,
        };
        json.set(&location, cleared);
        count += 1;
    }
    call.reply.count(count);
    Ok(())
}
