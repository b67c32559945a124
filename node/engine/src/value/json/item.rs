//! A value inside a document, however it is held.

use std::rc::Rc;

use super::names::{Name, Wanted};
use super::packed::{self, HEADER_LEN};
use super::tree::{Part, Tree};
use super::{Number, text};
use crate::value::RC_OVERHEAD;

/// A value that has an allocation of its own.
#[derive(Clone)]
pub enum Node {
    Packed(Rc<[u8]>),
    String(Rc<LongString>),
    Tree(Rc<Tree>),
}

#[derive(Clone)]
pub struct LongString {
    bytes: Vec<u8>,
    text_len: usize,
}

/// A view of a value.
#[derive(Clone, Copy)]
pub enum Item<'a> {
    Packed(&'a [u8]),
    String(&'a Rc<LongString>),
    Tree(&'a Rc<Tree>),
}

/// A scalar, or the kind of a container. A string is valid UTF-8.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shape<'a> {
    Null,
    Boolean(bool),
    Number(Number),
    String(&'a [u8]),
    Array,
    Object,
}

pub type Child<'a> = (Name<'a>, Item<'a>);

impl LongString {
    pub fn new(bytes: &[u8]) -> LongString {
        LongString { bytes: bytes.to_vec(), text_len: text::escaped_len(bytes) + 2 }
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn text_len(&self) -> usize {
        self.text_len
    }

    pub fn append(&mut self, bytes: &[u8]) {
        if self.bytes.capacity() - self.bytes.len() < bytes.len() {
            self.bytes.reserve_exact(bytes.len() + self.bytes.len() / 8);
        }
        self.bytes.extend_from_slice(bytes);
        self.text_len += text::escaped_len(bytes);
    }
}

impl Node {
    #[inline]
    pub fn item(&self) -> Item<'_> {
        match self {
            Node::Packed(bytes) => Item::Packed(bytes),
            Node::String(string) => Item::String(string),
            Node::Tree(tree) => Item::Tree(tree),
        }
    }
}

impl From<Item<'_>> for Node {
    fn from(item: Item) -> Node {
        match item {
            Item::Packed(bytes) => Node::Packed(bytes.into()),
            Item::String(string) => Node::String(string.clone()),
            Item::Tree(tree) => Node::Tree(tree.clone()),
        }
    }
}

impl<'a> Item<'a> {
    pub const NULL: Item<'static> = Item::Packed(packed::NULL_VALUE);

    #[inline(always)]
    pub fn shape(self) -> Shape<'a> {
        match self {
            Item::Packed(bytes) => packed::read(bytes),
            Item::String(string) => Shape::String(&string.bytes),
            Item::Tree(tree) if tree.is_object() => Shape::Object,
            Item::Tree(_) => Shape::Array,
        }
    }

    #[inline]
    pub fn is_object(self) -> bool {
        match self {
            Item::Packed(bytes) => packed::is_object(bytes),
            Item::String(_) => false,
            Item::Tree(tree) => tree.is_object(),
        }
    }

    #[inline]
    pub fn is_container(self) -> bool {
        match self {
            Item::Packed(bytes) => packed::is_container(bytes),
            Item::String(_) => false,
            Item::Tree(_) => true,
        }
    }

    #[inline]
    pub fn is_array(self) -> bool {
        self.is_container() && !self.is_object()
    }

    /// How many members or elements it has.
    pub fn count(self) -> usize {
        if let Item::Tree(tree) = self { tree.count() } else { self.children().count() }
    }

    /// Its members or elements. A scalar has none.
    #[inline]
    pub fn children(self) -> Children<'a> {
        match self {
            Item::Packed(bytes) if packed::is_container(bytes) => {
                Children::new(packed::is_object(bytes), &bytes[HEADER_LEN..], &[])
            }
            Item::Tree(tree) => Children::new(tree.is_object(), &[], tree.parts()),
            _ => Children::new(false, &[], &[]),
        }
    }

    #[inline]
    pub fn children_from(self, position: usize) -> Children<'a> {
        let (mut children, before) = match self {
            Item::Tree(tree) => {
                let (part, start) = tree.part_of(position);
                (Children::new(tree.is_object(), &[], &tree.parts()[part..]), position - start)
            }
            _ => (self.children(), position),
        };
        children.by_ref().take(before).for_each(drop);
        children
    }

    /// It must have one at this position.
    #[inline]
    pub fn child(self, position: usize) -> Child<'a> {
        self.children_from(position).next().expect("a location fits its document")
    }

    pub fn at(self, location: &[u32]) -> Item<'a> {
        location.iter().fold(self, |item, &position| item.child(position as usize).1)
    }

    /// The position and value of an object's member.
    pub fn member(self, name: &[u8]) -> Option<(usize, Item<'a>)> {
        self.find(Wanted::new(name))
    }

    #[inline]
    pub(super) fn find(self, wanted: Wanted) -> Option<(usize, Item<'a>)> {
        let if_wanted = |(at, (name, value))| wanted.is(name).then_some((at, value));
        if let Item::Tree(tree) = self
            && let Some(mut candidates) = tree.candidates(wanted.text)
        {
            return candidates.find_map(|at| if_wanted((at, self.child(at))));
        }
        self.is_object().then(|| self.children().enumerate().find_map(if_wanted))?
    }

    /// The bytes that it takes inside its parent, or in allocations of its own.
    pub fn memory_usage(self) -> usize {
        match self {
            Item::Packed(bytes) => bytes.len(),
            Item::String(string) => RC_OVERHEAD + size_of::<LongString>() + string.bytes.capacity(),
            Item::Tree(tree) => tree.memory_usage(),
        }
    }
}

pub struct Children<'a> {
    is_object: bool,
    run: &'a [u8],
    parts: &'a [Part],
}

impl<'a> Children<'a> {
    /// Those that are packed in `run`, and then those of the parts.
    #[inline]
    pub(super) fn new(is_object: bool, run: &'a [u8], parts: &'a [Part]) -> Children<'a> {
        Children { is_object, run, parts }
    }

    #[inline(always)]
    fn split_name(&self, bytes: &'a [u8]) -> (Name<'a>, &'a [u8]) {
        if self.is_object { Name::read(bytes) } else { (Name::NONE, bytes) }
    }

    /// Where in a run the child at this position begins. Its end counts as a position.
    #[inline]
    pub(super) fn offset(is_object: bool, run: &[u8], position: usize) -> usize {
        let mut children = Children::new(is_object, run, &[]);
        children.by_ref().take(position).for_each(drop);
        run.len() - children.run.len()
    }

    /// The same for the child's value, which follows its name.
    #[inline]
    pub(super) fn value_offset(is_object: bool, run: &[u8], position: usize) -> usize {
        let child = &run[Children::offset(is_object, run, position)..];
        run.len() - if is_object { Name::read(child).1.len() } else { child.len() }
    }
}

impl<'a> Iterator for Children<'a> {
    type Item = Child<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Child<'a>> {
        if self.run.is_empty() {
            let part = self.parts.split_off_first()?;
            if let Some(large) = &part.large {
                return Some((self.split_name(&part.run).0, large.item()));
            }
            self.run = &part.run;
        }
        let (name, rest) = self.split_name(self.run);
        let value;
        (value, self.run) = rest.split_at(packed::size(rest));
        Some((name, Item::Packed(value)))
    }
}
