//! JSON documents.
//!
//! A value of up to 4 KB is one string of bytes ([`packed`]), whose members' names are mostly
//! numbers in a table that all documents share ([`names`]). A larger array or object is a [`tree`]
//! of such strings. Everything is copied on write, so a clone is a frozen document, and a change
//! rewrites one string of bytes.
//!
//! No reply, limit or change depends on how a document happens to be held, since that may differ
//! on a replica.

mod build;
mod cbor;
mod data_type;
mod edit;
mod freeze;
mod index;
mod item;
mod merge;
mod names;
mod number;
mod packed;
mod parse;
pub mod path;
#[cfg(test)]
mod tests;
pub mod text;
mod tree;

use std::ops::Range;
use std::rc::Rc;

use edit::Change;
use item::{Child, Node};
pub use item::{Item, Shape};
use names::Name;
pub use number::{Number, Precision};
use packed::MOST_CHILDREN;
pub use parse::Parsed;
use smallvec::SmallVec;
use tree::Tree;

use crate::Error;

/// How many arrays and objects may lie inside each other. RedisJSON reads no more.
const MAX_DEPTH: usize = 127;
/// The longest text of a document, and of a reply. Unit tests have a size that is quick to reach.
pub const MAX_TEXT_LEN: usize = if cfg!(test) { 4 << 20 } else { 512 << 20 };
/// Arithmetic may lengthen a number's text by no more.
const LONGEST_NUMBER: usize = 24;

const TOO_DEEP: Error = Error::fixed("ERR recursion limit exceeded");
const TOO_LARGE: Error = Error::fixed("ERR the document would be larger than 512 MB");

/// Where a value is: its position in each array or object on the way from the root.
pub type Location = SmallVec<[u32; 6]>;

/// A document. Only the stand-in for a missing key has no root.
#[derive(Clone, Default)]
pub struct Json(Option<Node>);

impl From<Item<'_>> for Json {
    fn from(value: Item) -> Json {
        Json(Some(value.into()))
    }
}

impl Json {
    #[inline]
    pub fn root(&self) -> Item<'_> {
        self.0.as_ref().map_or(Item::NULL, Node::item)
    }

    /// The location must come from this document as it is now.
    pub fn at(&self, location: &[u32]) -> Item<'_> {
        self.root().at(location)
    }

    /// Runs `edit`, which changes so many places and adds to each at most these values and a
    /// member's name. If it fails or the document grows too large, nothing has changed. With one
    /// place, `edit` itself must fail before it changes anything.
    pub fn atomically<R>(
        &mut self,
        places: usize,
        (added, name): (&[Item], &[u8]),
        edit: impl FnOnce(&mut Json) -> Result<R, Error>,
    ) -> Result<R, Error> {
        let at_most = added.iter().map(|item| text::len_at_most(*item) + 1).sum::<usize>()
            + text::escaped_len(name)
            + LONGEST_NUMBER;
        let is_roomy = text::len_at_most(self.root()) + at_most * places <= MAX_TEXT_LEN;
        if is_roomy && places <= 1 {
            return edit(self);
        }
        let exactly = || added.iter().map(|item| text::len(*item)).sum::<usize>();
        if !is_roomy && exactly() * places > MAX_TEXT_LEN {
            return Err(TOO_LARGE);
        }
        let before = self.clone();
        edit(self).and_then(|result| self.check_size().map(|()| result)).inspect_err(|_| {
            *self = before;
        })
    }

    fn check_size(&self) -> Result<(), Error> {
        let root = self.root();
        let fits = text::len_at_most(root) <= MAX_TEXT_LEN || text::len(root) <= MAX_TEXT_LEN;
        fits.then_some(()).ok_or(TOO_LARGE)
    }

    pub fn replace(&mut self, location: &[u32], value: &Parsed) -> Result<(), Error> {
        value.check_depth(location.len())?;
        self.change(location, Change::Replace(value.item()));
        Ok(())
    }

    /// The object must not have the member yet.
    pub fn add_member(&mut self, object: &[u32], name: &[u8], value: &Parsed) -> Result<(), Error> {
        value.check_depth(object.len() + 1)?;
        let name = Name::for_member(name, self.at(object).count());
        self.push_members(object, &[(name, value.item())]);
        Ok(())
    }

    pub fn insert(&mut self, array: &[u32], at: usize, values: &[Parsed]) -> Result<(), Error> {
        values.iter().try_for_each(|value| value.check_depth(array.len() + 1))?;
        let elements: SmallVec<[_; 2]> = values.iter().map(|it| (Name::NONE, it.item())).collect();
        self.change(array, Change::Splice(at..at, &elements));
        Ok(())
    }

    pub fn remove_elements(&mut self, array: &[u32], range: Range<usize>) {
        if !range.is_empty() {
            self.change(array, Change::Splice(range, &[]));
        }
    }

    /// The positions are in rising order.
    pub fn remove_scattered(&mut self, array: &[u32], positions: &[usize]) {
        let (elements, ranges) = (self.at(array), positions.chunk_by(|one, next| one + 1 == *next));
        // Each removal renumbers the runs after it, so for many it is quicker to start afresh.
        if ranges.clone().count() <= MOST_CHILDREN.max(elements.count() / MOST_CHILDREN) {
            return ranges
                .rev()
                .for_each(|it| self.remove_elements(array, it[0]..it[0] + it.len()));
        }
        let mut removed = positions.iter().peekable();
        let kept =
            elements.children().enumerate().filter(|(at, _)| removed.next_if_eq(&at).is_none());
        let tree = Rc::new(Tree::of_children(false, kept.map(|(_, element)| element)));
        self.change(array, Change::Replace(Item::Tree(&tree)));
    }

    /// The last member takes its place, as in RedisJSON.
    pub fn remove_member(&mut self, object: &[u32], position: usize) {
        let members = self.at(object);
        let last = members.count() - 1;
        let (name, value) = members.child(last);
        let (name, value) = (name.packed(), Node::from(value));
        self.change(object, Change::Splice(last..last + 1, &[]));
        if position < last {
            let moved = [(Name::read(&name).0, value.item())];
            self.change(object, Change::Splice(position..position + 1, &moved));
        }
    }

    pub fn append_text(&mut self, string: &[u32], text: &[u8]) {
        self.change(string, Change::Append(text));
    }

    /// Stores a number or a boolean, or empties an array or object.
    pub fn set(&mut self, location: &[u32], shape: Shape) {
        let mut bytes = Vec::new();
        packed::write(&mut bytes, shape);
        self.change(location, Change::Replace(Item::Packed(&bytes)));
    }

    fn push_members(&mut self, object: &[u32], members: &[Child]) {
        if !members.is_empty() {
            let end = self.at(object).count();
            self.change(object, Change::Splice(end..end, members));
        }
    }

    fn change(&mut self, location: &[u32], change: Change) {
        if let Some(root) = &mut self.0 {
            edit::apply(root, location, &change, None);
        }
    }
}
