//! An array or object that is too large to be packed.

use std::ops::Range;
use std::rc::Rc;

use super::index::{Entry, Index};
use super::item::{Child, Children, Item, Node};
use super::names::Name;
use super::packed::MOST_CHILDREN;
use super::text;
use crate::value::RC_OVERHEAD;

/// A change walks and copies one run. With its reference counts, this fills an allocation of 1.5 KB.
const RUN_BYTES: usize = 1520;

#[derive(Clone)]
pub struct Tree {
    is_object: bool,
    /// An RDB file needs it before the text, and the size limit at every change.
    text_len: usize,
    parts: Vec<Part>,
    /// Built once an object has more members than one run can.
    index: Index,
}

/// A run of packed children, or one large child. It is never empty.
#[derive(Clone)]
pub struct Part {
    /// The position after its last child.
    end: u32,
    /// With a large child, this is only the child's name.
    pub run: Rc<[u8]>,
    pub large: Option<Node>,
}

/// Fills parts with children.
#[derive(Default)]
pub struct Filler {
    parts: Vec<Part>,
    run: Vec<u8>,
    in_run: usize,
    end: usize,
}

impl Filler {
    /// Starts with so many packed children, which fit one run.
    pub fn with_run(run: &[u8], count: usize) -> Filler {
        Filler { parts: Vec::new(), run: run.to_vec(), in_run: count, end: count }
    }

    /// Adds a packed child, or the name of a large one.
    pub fn push_bytes(&mut self, bytes: [&[u8]; 2], large: Option<Node>) {
        let len = self.run.len() + bytes[0].len() + bytes[1].len();
        if large.is_some() || self.in_run == MOST_CHILDREN || len > RUN_BYTES {
            self.end_part(None);
        }
        bytes.iter().for_each(|bytes| self.run.extend_from_slice(bytes));
        (self.in_run, self.end) = (self.in_run + 1, self.end + 1);
        if large.is_some() {
            self.end_part(large);
        }
    }

    pub fn extend<'a>(&mut self, is_object: bool, children: impl Iterator<Item = Child<'a>>) {
        let mut packed_name = Vec::new();
        for (name, value) in children {
            if is_object {
                packed_name.clear();
                name.write(&mut packed_name);
            }
            match value {
                Item::Packed(bytes) => self.push_bytes([&packed_name, bytes], None),
                large => self.push_bytes([&packed_name, &[]], Some(large.into())),
            }
        }
    }

    fn end_part(&mut self, large: Option<Node>) {
        if std::mem::take(&mut self.in_run) > 0 {
            self.parts.push(Part { end: self.end as u32, run: self.run[..].into(), large });
            self.run.clear();
        }
    }

    fn finish(mut self) -> Vec<Part> {
        self.end_part(None);
        self.parts
    }
}

impl Tree {
    /// `entries` are those of all members, sorted, or else none.
    pub fn new(is_object: bool, filler: Filler, entries: &[Entry]) -> Tree {
        let mut parts = filler.finish();
        parts.shrink_to_fit();
        let text_len = text::container_len(is_object, Children::new(is_object, &[], &parts));
        let index = Index::of_sorted(if entries.len() > MOST_CHILDREN { entries } else { &[] });
        let mut tree = Tree { is_object, text_len, parts, index };
        tree.index_if_due();
        tree
    }

    pub fn of_children<'a>(is_object: bool, children: impl Iterator<Item = Child<'a>>) -> Tree {
        let mut filler = Filler::default();
        filler.extend(is_object, children);
        Tree::new(is_object, filler, &[])
    }

    #[inline]
    pub fn is_object(&self) -> bool {
        self.is_object
    }

    pub fn text_len(&self) -> usize {
        self.text_len
    }

    pub fn grow_text(&mut self, by: isize) {
        self.text_len = self.text_len.wrapping_add_signed(by);
    }

    #[inline]
    pub fn parts(&self) -> &[Part] {
        &self.parts
    }

    pub fn children_of(&self, parts: Range<usize>) -> Children<'_> {
        Children::new(self.is_object, &[], &self.parts[parts])
    }

    pub fn count(&self) -> usize {
        self.start_of(self.parts.len())
    }

    /// The position of a part's first child.
    #[inline]
    pub fn start_of(&self, part: usize) -> usize {
        part.checked_sub(1).map_or(0, |before| self.parts[before].end as usize)
    }

    /// The part that has this position, and where it starts. Beyond the last child, the end.
    #[inline]
    pub fn part_of(&self, position: usize) -> (usize, usize) {
        let part = self.parts.partition_point(|part| part.end as usize <= position);
        (part, self.start_of(part))
    }

    /// Where a member of this name may be, if there is an index to say.
    pub fn candidates(&self, name: &[u8]) -> Option<impl Iterator<Item = usize> + use<'_>> {
        self.index.is_built().then(|| self.index.candidates(name))
    }

    /// The part of a child, with the child's position in it. [`Tree::settle`] must follow.
    pub fn part_mut(&mut self, position: usize) -> (&mut Part, usize) {
        let (part, start) = self.part_of(position);
        (&mut self.parts[part], position - start)
    }

    /// Divides the part of this child if it has grown too long, or packs the child if it has become
    /// small. A run may be somewhat too long, so that it is not divided at every change.
    pub fn settle(&mut self, position: usize) {
        let (at, start) = self.part_of(position);
        let part = &self.parts[at];
        let is_long = part.run.len() > RUN_BYTES * 3 / 2 && part.end as usize - start > 1;
        if is_long || matches!(part.large, Some(Node::Packed(_))) {
            let mut filler = Filler::default();
            filler.extend(self.is_object, self.children_of(at..at + 1));
            self.replace_parts(at..at + 1, filler);
        }
    }

    /// Gives a packed child another value, and leaves its name.
    pub fn replace_value(&mut self, position: usize, value: Item) {
        let name = self.children_from(position).next().map(|(name, _)| name.packed());
        let name = name.as_deref().map_or(Name::NONE, |name| Name::read(name).0);
        self.refill(position..position + 1, &[(name, value)]);
    }

    /// In an object, no member after the range may change its position.
    pub fn splice(&mut self, range: Range<usize>, children: &[Child]) {
        if self.index.is_built() {
            let entry = |(at, (name, _)): (usize, Child)| Entry::new(name.text(), at);
            let old: Vec<_> =
                range.clone().zip(self.children_from(range.start)).map(entry).collect();
            old.into_iter().for_each(|old| self.index.remove(old));
            let new = (range.start..).zip(children.iter().copied());
            new.for_each(|new| self.index.insert(entry(new)));
        }
        self.refill(range, children);
        self.index_if_due();
    }

    fn children_from(&self, position: usize) -> impl Iterator<Item = Child<'_>> {
        let (part, start) = self.part_of(position);
        self.children_of(part..self.parts.len()).skip(position - start)
    }

    fn refill(&mut self, range: Range<usize>, children: &[Child]) {
        // The run before is continued, and a short one after is taken in, or runs would splinter.
        let (mut first, start) = self.part_of(range.start.saturating_sub(1));
        let mut filler = match self.parts.get(first).filter(|_| range.start > 0) {
            Some(Part { large: Some(_), .. }) => {
                first += 1;
                Filler::default()
            }
            Some(Part { run, end, .. }) if *end as usize == range.start => {
                Filler::with_run(run, range.start - start)
            }
            Some(Part { run, .. }) => {
                let kept = range.start - start;
                Filler::with_run(&run[..Children::offset(self.is_object, run, kept)], kept)
            }
            None => Filler::default(),
        };
        let mut end = (self.part_of(range.end).0 + 1).min(self.parts.len());
        end += usize::from(self.parts.get(end).is_some_and(|next| {
            let count = next.end as usize - self.start_of(end);
            count < MOST_CHILDREN / 2 && next.run.len() < RUN_BYTES / 2
        }));
        let after = self.children_from(range.end).take(self.start_of(end) - range.end);
        filler.extend(self.is_object, children.iter().copied().chain(after));
        self.replace_parts(first..end, filler);
    }

    fn replace_parts(&mut self, old: Range<usize>, filler: Filler) {
        let (start, old_end) = (self.start_of(old.start) as u32, self.start_of(old.end) as u32);
        let shift = (start + filler.end as u32).wrapping_sub(old_end);
        if shift != 0 {
            self.parts[old.end..].iter_mut().for_each(|it| it.end = it.end.wrapping_add(shift));
        }
        let new = filler.finish().into_iter().map(|part| Part { end: start + part.end, ..part });
        self.parts.splice(old, new);
        if self.parts.len() < self.parts.capacity() / 4 {
            self.parts.shrink_to_fit();
        }
    }

    fn index_if_due(&mut self) {
        if self.is_object && !self.index.is_built() && self.count() > MOST_CHILDREN {
            let members = self.children_from(0).enumerate();
            let mut entries: Vec<_> = members.map(|(at, it)| Entry::new(it.0.text(), at)).collect();
            entries.sort_unstable();
            self.index = Index::of_sorted(&entries);
        }
    }

    pub fn memory_usage(&self) -> usize {
        let parts = self.parts.iter().map(|Part { run, large, .. }| {
            RC_OVERHEAD + run.len() + large.as_ref().map_or(0, |it| it.item().memory_usage())
        });
        let own = RC_OVERHEAD + size_of::<Tree>() + self.parts.capacity() * size_of::<Part>();
        own + self.index.memory_usage() + parts.sum::<usize>()
    }

    /// Frees about `allowance` allocations, unless another holder keeps them. True if none is left.
    pub fn free_some(tree: &mut Rc<Tree>, allowance: &mut usize) -> bool {
        let Some(tree) = Rc::get_mut(tree) else { return true };
        while *allowance > 0 {
            if let Some(Part { large: Some(Node::Tree(child)), .. }) = tree.parts.last_mut()
                && !Tree::free_some(child, allowance)
            {
                return false;
            }
            if tree.parts.pop().is_none() && !tree.index.free_block() {
                return true;
            }
            *allowance = allowance.saturating_sub(1);
        }
        false
    }
}
