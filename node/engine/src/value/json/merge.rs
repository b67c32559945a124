//! JSON Merge Patch (RFC 7396).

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
        for (name, value) in patch.children() {
            let (name, object) = (name.text(), self.at(location));
            let position = match (object.member(name), value.shape()) {
                (None, Shape::Null) => continue,
                (Some((position, _)), Shape::Null) => {
                    self.remove_member(location, position);
                    continue;
                }
                (Some((position, _)), _) => position,
                (None, _) if removes_members(value) => {
                    let end = object.count();
                    self.push_member(location, name, Item::Packed(EMPTY_OBJECT));
                    end
                }
                (None, _) => {
                    self.push_member(location, name, value);
                    continue;
                }
            };
            location.push(position as u32);
            self.patch(location, value);
            location.pop();
        }
    }
}

/// Whether a patch has a null that stands for a removal, so that it does not arrive as it is.
pub fn removes_members(patch: Item) -> bool {
    let removes = |value: Item| value.shape() == Shape::Null || removes_members(value);
    patch.is_object() && patch.children().any(|(_, value)| removes(value))
}
