//! JSON Merge Patch (RFC 7396).

use std::mem::take;

use super::edit::Change;
use super::packed::EMPTY_OBJECT;
use super::{Item, Json, Location, Parsed, Shape};
use crate::Error;

impl Json {
    pub fn merge(&mut self, location: &[u32], patch: &Parsed) -> Result<(), Error> {
        patch.check_depth(location.len())?;
        self.patch(&mut location.into(), patch.item());
        Ok(())
    }

    fn patch(&mut self, location: &mut Location, patch: Item) {
        if !patch.is_object() || !self.at(location).is_object() {
            if !removes_members(patch) {
                return self.change(location, Change::Replace(patch));
            }
            self.change(location, Change::Replace(Item::Packed(EMPTY_OBJECT)));
        }
        // New members that follow each other are added in one change.
        let mut new = Vec::new();
        for (name, value) in patch.children() {
            let known = self.at(location).member(name.text()).map(|(position, _)| position);
            let position = match (known, value.shape()) {
                (None, Shape::Null) => continue,
                (Some(position), Shape::Null) => {
                    self.push_members(location, &take(&mut new));
                    self.remove_member(location, position);
                    continue;
                }
                (Some(position), _) => position,
                (None, _) if removes_members(value) => {
                    new.push((name, Item::Packed(EMPTY_OBJECT)));
                    self.push_members(location, &take(&mut new));
                    self.at(location).count() - 1
                }
                (None, _) => {
                    new.push((name, value));
                    continue;
                }
            };
            location.push(position as u32);
            self.patch(location, value);
            location.pop();
        }
        self.push_members(location, &new);
    }
}

/// Whether a patch has a null that stands for a removal, so that it does not arrive as it is.
pub fn removes_members(patch: Item) -> bool {
    let removes = |value: Item| value.shape() == Shape::Null || removes_members(value);
    patch.is_object() && patch.children().any(|(_, value)| removes(value))
}
