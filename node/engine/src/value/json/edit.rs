//! The three changes from which all others are made.

use std::borrow::Cow;
use std::ops::Range;
use std::rc::Rc;

use smallvec::SmallVec;

use super::item::{Child, Children, LongString, Node};
use super::packed::{self, HEADER_LEN, MOST_BYTES, MOST_CHILDREN};
use super::tree::Tree;
use super::{Item, Shape, text};

pub enum Change<'a> {
    Replace(Item<'a>),
    /// Puts children in the place of some of an array's or object's.
    Splice(Range<usize>, &'a [Child<'a>]),
    /// Lengthens a string.
    Append(&'a [u8]),
}

impl Change<'_> {
    /// How much longer it makes the text of its target.
    fn growth(&self, target: Item) -> isize {
        let (added, removed) = match self {
            Change::Replace(value) => (text::len(*value), text::len(target)),
            Change::Append(bytes) => (text::escaped_len(bytes), 0),
            Change::Splice(range, children) => {
                let len = |child| text::child_len(target.is_object(), child);
                let old = target.children_from(range.start).take(range.len());
                let commas = |count: usize| count.saturating_sub(1);
                let before = target.count();
                let after = before - range.len() + children.len();
                (
                    children.iter().copied().map(len).sum::<usize>() + commas(after),
                    old.map(len).sum::<usize>() + commas(before),
                )
            }
        };
        added as isize - removed as isize
    }
}

/// `growth` is that of the change, once a tree on the way has needed it.
pub fn apply(node: &mut Node, location: &[u32], change: &Change, growth: Option<isize>) {
    match (&mut *node, location, change) {
        (_, [], Change::Replace(value)) => *node = Node::from(*value),
        (Node::String(string), _, Change::Append(bytes)) => Rc::make_mut(string).append(bytes),
        (Node::String(_), ..) => unreachable!("a string has no children"),
        (Node::Packed(bytes), ..) => {
            if !apply_in_place(bytes, 0, location, change) {
                *node = unpacked(node.item());
                apply(node, location, change, growth);
            }
        }
        (Node::Tree(tree), ..) => {
            let growth = growth.unwrap_or_else(|| change.growth(Item::Tree(tree).at(location)));
            let tree = Rc::make_mut(tree);
            tree.grow_text(growth);
            match (location, change) {
                ([position, rest @ ..], _) => {
                    apply_to_child(tree, *position as usize, rest, change, growth);
                }
                ([], Change::Splice(range, children)) => tree.splice(range.clone(), children),
                ([], _) => unreachable!("only a string is appended to"),
            }
        }
    }
}

fn apply_to_child(tree: &mut Tree, position: usize, rest: &[u32], change: &Change, growth: isize) {
    let is_object = tree.is_object();
    let (part, in_part) = tree.part_mut(position);
    if let Some(large) = &mut part.large {
        apply(large, rest, change, Some(growth));
    } else {
        let start = Children::value_offset(is_object, &part.run, in_part);
        if !apply_in_place(&mut part.run, start, rest, change) {
            let mut child = Node::Packed(value_at(&part.run, start).into());
            apply(&mut child, rest, change, Some(growth));
            return tree.replace_value(position, child.item());
        }
    }
    tree.settle(position);
}

fn unpacked(item: Item) -> Node {
    match item.shape() {
        Shape::String(bytes) => Node::String(Rc::new(LongString::new(bytes))),
        _ => Node::Tree(Rc::new(Tree::of_children(item.is_object(), item.children()))),
    }
}

fn value_at(bytes: &[u8], start: usize) -> &[u8] {
    &bytes[start..start + packed::size(&bytes[start..])]
}

/// Changes the value that begins at `start`. False if the result could not be packed.
fn apply_in_place(bytes: &mut Rc<[u8]>, start: usize, location: &[u32], change: &Change) -> bool {
    let (mut containers, mut at) = (SmallVec::<[usize; 8]>::new(), start);
    for &position in location {
        containers.push(at);
        let (is_object, contents) = (packed::is_object(&bytes[at..]), &bytes[at + HEADER_LEN..]);
        at += HEADER_LEN + Children::value_offset(is_object, contents, position as usize);
    }
    let Some((old, new)) = rewritten(value_at(bytes, at), change) else { return false };
    containers.extend(matches!(change, Change::Splice(..)).then_some(at));
    let old = at + old.start..at + old.end;
    if new.len() == old.len() {
        Rc::make_mut(bytes)[old].copy_from_slice(&new);
        return true;
    }
    let new_len = |at: usize| packed::size(&bytes[at..]) - HEADER_LEN + new.len() - old.len();
    if containers.first().is_some_and(|&outermost| new_len(outermost) > MOST_BYTES) {
        return false;
    }
    let mut changed = [&bytes[..old.start], &new, &bytes[old.end..]].concat();
    containers.iter().for_each(|&at| packed::set_len(&mut changed[at..], new_len(at)));
    *bytes = changed.into();
    true
}

/// The bytes of a packed value that a change replaces, and what with.
fn rewritten<'a>(target: &[u8], change: &Change<'a>) -> Option<(Range<usize>, Cow<'a, [u8]>)> {
    let mut new = Vec::new();
    let old = match (change, packed::read(target)) {
        (Change::Replace(Item::Packed(value)), _) => {
            return Some((0..target.len(), (*value).into()));
        }
        (Change::Append(more), Shape::String(text)) if text.len() + more.len() <= MOST_BYTES => {
            packed::write(&mut new, Shape::String(&[text, more].concat()));
            0..target.len()
        }
        (Change::Splice(range, children), shape)
            if Item::Packed(target).count() - range.len() + children.len() <= MOST_CHILDREN =>
        {
            let is_object = shape == Shape::Object;
            for (name, value) in *children {
                let Item::Packed(value) = value else { return None };
                if is_object {
                    name.write(&mut new);
                }
                new.extend_from_slice(value);
            }
            let offset = |at| HEADER_LEN + Children::offset(is_object, &target[HEADER_LEN..], at);
            offset(range.start)..offset(range.end)
        }
        _ => return None,
    };
    Some((old, new.into()))
}
