//! An unrolled skip list with spans, ordered by score and then by member.
//!
//! It departs from the textbook in two ways, both to spare cache misses. A node holds a block of
//! up to 72 entries instead of one. And the towers are kept apart from the blocks, together in one
//! array, each link carrying the first score of the node that it leads to: 100,000 members need
//! about 40 KB of links, so a search stays in the cache until it reaches its one block.

use std::cmp::Ordering;
use std::ops::Range;

use super::block::{Block, CAPACITY};
use super::member::Member;

/// With p = 1/4, this many levels serve far more than the 2^32 entries that a span can count.
const MAX_HEIGHT: usize = 16;
/// The head is a node like any other, except that it is as tall as can be and may be empty.
const HEAD: NodeId = 0;
/// No link leads to the head, so its id also marks the end.
const END: NodeId = HEAD;
/// A block with fewer entries looks for a neighbour to merge with.
const SPARSE: usize = CAPACITY / 4;
/// Merging stops short of a full block, which the next insertion would split again.
const MERGED: usize = CAPACITY * 3 / 4;

/// The index of a node's lowest link; the rest of its tower follows.
pub(super) type NodeId = u32;

/// Describes a place in the order by the entries that lie before it.
pub(super) trait Probe {
    /// `Less` if entries with this score are passed, `Equal` if that depends on the member.
    fn by_score(&self, score: f64) -> Ordering;
    fn passes(&self, member: &Member) -> bool;
}

/// The place just after one entry.
struct After(f64, Member);

impl Probe for After {
    #[inline]
    fn by_score(&self, score: f64) -> Ordering {
        super::compare_scores(score, self.0)
    }

    #[inline]
    fn passes(&self, member: &Member) -> bool {
        *member == self.1 || member.bytes() < self.1.bytes()
    }
}

#[derive(Clone, Copy, Default)]
struct Link {
    next: NodeId,
    /// The entries from the start of this node to the start of `next`, or to the end.
    span: u32,
    next_score: f64,
}

/// At each level, the last node that starts at or before some place, and its first entry's rank.
#[derive(Default)]
struct Path {
    nodes: [NodeId; MAX_HEIGHT],
    ranks: [u32; MAX_HEIGHT],
}

pub(super) struct SkipList {
    links: Vec<Link>,
    /// By node id; the places of the upper links stay empty.
    blocks: Vec<Option<Box<Block>>>,
    /// For each height, the first unused tower; they are chained through their lowest links.
    unused: [NodeId; MAX_HEIGHT],
    height: usize,
    node_count: usize,
    len: usize,
}

impl SkipList {
    pub fn new() -> SkipList {
        SkipList::with_head(Block::new())
    }

    fn with_head(head: Box<Block>) -> SkipList {
        let (len, mut links) = (head.len(), vec![Link::default(); MAX_HEIGHT]);
        links[0].span = len as u32;
        let mut blocks = vec![Some(head)];
        blocks.resize_with(MAX_HEIGHT, || None);
        SkipList { links, blocks, unused: [END; MAX_HEIGHT], height: 1, node_count: 1, len }
    }

    /// Links blocks that are already in order and not empty.
    pub fn from_blocks(mut blocks: impl Iterator<Item = Box<Block>>) -> SkipList {
        let mut list = SkipList::with_head(blocks.next().unwrap_or_else(Block::new));
        for block in blocks {
            let path = list.path_to_rank(list.len);
            list.adjust_spans(&path, block.len() as i32);
            list.link_after(path, block);
        }
        list
    }

    pub fn memory_usage(&self) -> usize {
        self.node_count * size_of::<Block>()
            + self.links.capacity() * size_of::<Link>()
            + self.blocks.capacity() * size_of::<usize>()
    }

    /// Frees a bounded number of blocks, after which the list is fit only to be dropped.
    pub fn free_step(&mut self) -> bool {
        self.blocks.truncate(self.blocks.len().saturating_sub(1024));
        self.blocks.is_empty()
    }

    #[inline]
    pub fn block(&self, node: NodeId) -> &Block {
        self.blocks[node as usize].as_deref().expect("a linked node has a block")
    }

    #[inline]
    fn block_mut(&mut self, node: NodeId) -> &mut Block {
        self.blocks[node as usize].as_deref_mut().expect("a linked node has a block")
    }

    #[inline]
    fn link_mut(&mut self, node: NodeId, level: usize) -> &mut Link {
        &mut self.links[node as usize + level]
    }

    #[inline]
    pub fn next(&self, node: NodeId) -> NodeId {
        self.links[node as usize].next
    }

    /// Follows each link for which `follow`, given the rank that it leads to, says so.
    #[inline]
    fn descend(&self, follow: impl Fn(&Link, u32) -> bool) -> Path {
        let (mut path, mut node, mut rank) = (Path::default(), HEAD, 0);
        for level in (0..self.height.min(MAX_HEIGHT)).rev() {
            loop {
                let link = &self.links[node as usize + level];
                if link.next == END || !follow(link, rank + link.span) {
                    break;
                }
                (node, rank) = (link.next, rank + link.span);
            }
            (path.nodes[level], path.ranks[level]) = (node, rank);
        }
        path
    }

    #[inline]
    fn path_to(&self, probe: &impl Probe) -> Path {
        self.descend(|link, _| match probe.by_score(link.next_score) {
            Ordering::Equal => probe.passes(&self.block(link.next).members()[0]),
            order => order == Ordering::Less,
        })
    }

    #[inline]
    fn path_to_rank(&self, rank: usize) -> Path {
        self.descend(|_, next_rank| next_rank as usize <= rank)
    }

    /// How many entries the probe passes.
    #[inline]
    pub fn passed(&self, probe: &impl Probe) -> usize {
        let path = self.path_to(probe);
        let block = self.block(path.nodes[0]);
        block.prefetch_scores();
        path.ranks[0] as usize + block.passed(probe)
    }

    /// The node that holds the entry of this rank, and the entry's index in its block.
    #[inline]
    pub fn locate(&self, rank: usize) -> (NodeId, usize) {
        let path = self.path_to_rank(rank);
        (path.nodes[0], rank - path.ranks[0] as usize)
    }

    /// The path to a block that is about to change.
    #[inline]
    fn approach(&self, entry: &After) -> Path {
        let path = self.path_to(entry);
        self.block(path.nodes[0]).prefetch_all();
        path
    }

    /// The rank of an entry that is in the list.
    #[inline]
    pub fn rank(&self, score: f64, member: Member) -> usize {
        let probe = After(score, member);
        let path = self.path_to(&probe);
        let block = self.block(path.nodes[0]);
        block.prefetch_scores();
        path.ranks[0] as usize + block.position(member, &probe)
    }

    /// Adds an entry whose member is not in the list.
    pub fn insert(&mut self, score: f64, member: Member) {
        let probe = After(score, member);
        let path = self.approach(&probe);
        let node = path.nodes[0];
        let is_last = self.next(node) == END;
        self.adjust_spans(&path, 1);
        let block = self.block_mut(node);
        let index = block.passed(&probe);
        if block.len() < CAPACITY {
            return block.insert(index, score, member);
        }
        // Scores that keep rising or falling leave full blocks behind them, not half-full ones.
        let cut = match index.cmp(&(CAPACITY / 2)) {
            Ordering::Greater if is_last => index,
            Ordering::Less if node == HEAD => index,
            _ => CAPACITY / 2,
        };
        let mut right = Block::new();
        right.take_from(block, cut);
        if index <= cut && cut < CAPACITY {
            block.insert(index, score, member);
        } else {
            right.insert(index - cut, score, member);
        }
        self.link_after(path, right);
    }

    /// Removes an entry that is in the list.
    pub fn remove(&mut self, score: f64, member: Member) {
        let probe = After(score, member);
        let path = self.approach(&probe);
        let index = self.block(path.nodes[0]).verified_position(member, &probe);
        self.remove_from_block(&path, index..index + 1);
    }

    /// Gives an entry that is in the list a different score.
    pub fn rescore(&mut self, member: Member, old: f64, new: f64) {
        // Both blocks are found before either is read, so that their cache misses overlap.
        let (before, after) = (After(old, member), After(new, member));
        let (from, to) = (self.approach(&before), self.approach(&after));
        let (source, target) = (self.block(from.nodes[0]), self.block(to.nodes[0]));
        let index = source.verified_position(member, &before);
        let keeps_links = index > 0 && source.len() > SPARSE && target.len() < CAPACITY;
        self.remove_from_block(&from, index..index + 1);
        if keeps_links {
            self.adjust_spans(&to, 1);
            let target = self.block_mut(to.nodes[0]);
            target.insert(target.passed(&after), new, member);
        } else {
            self.insert(new, member);
        }
    }

    /// Removes the entries of these ranks, and then hands each member to `removed`.
    pub fn remove_ranks(&mut self, mut ranks: Range<usize>, mut removed: impl FnMut(Member)) {
        while !ranks.is_empty() {
            let path = self.path_to_rank(ranks.start);
            let (block, start) = (self.block(path.nodes[0]), ranks.start - path.ranks[0] as usize);
            let indexes = start..block.len().min(start + ranks.len());
            let mut members = [Member::default(); CAPACITY];
            let members = &mut members[..indexes.len()];
            members.copy_from_slice(&block.members()[indexes.clone()]);
            members.iter().for_each(|member| member.prefetch());
            ranks.end -= indexes.len();
            self.remove_from_block(&path, indexes);
            members.iter().copied().for_each(&mut removed);
        }
    }

    #[inline]
    fn adjust_spans(&mut self, path: &Path, change: i32) {
        for level in 0..self.height {
            let link = self.link_mut(path.nodes[level], level);
            link.span = link.span.wrapping_add_signed(change);
        }
        self.len = self.len.wrapping_add_signed(change as isize);
    }

    fn remove_from_block(&mut self, path: &Path, indexes: Range<usize>) {
        let node = path.nodes[0];
        self.adjust_spans(path, -(indexes.len() as i32));
        self.block_mut(node).remove(indexes.clone());
        let len = self.block(node).len();
        let can_merge = |other: &Block| len == 0 || len < SPARSE && len + other.len() <= MERGED;
        if node != HEAD && (indexes.start == 0 || len < SPARSE) {
            let before = self.path_to_rank(path.ranks[0] as usize - 1);
            if can_merge(self.block(before.nodes[0])) {
                return self.absorb_next(&before);
            }
            let first_score = self.block(node).scores()[0];
            for level in (0..self.height).take_while(|&level| path.nodes[level] == node) {
                self.link_mut(before.nodes[level], level).next_score = first_score;
            }
        }
        if len < SPARSE && self.next(node) != END && can_merge(self.block(self.next(node))) {
            self.absorb_next(path);
        }
    }

    /// Makes `block`, whose entries the spans already count, follow the path's lowest node.
    fn link_after(&mut self, path: Path, mut block: Box<Block>) {
        let height = (1 + fastrand::u32(..).trailing_zeros() as usize / 2).min(MAX_HEIGHT);
        while self.height < height {
            self.links[self.height] = Link { next: END, span: self.len as u32, next_score: 0.0 };
            self.height += 1;
        }
        let node = self.new_tower(height);
        let rank = path.ranks[0] + self.block(path.nodes[0]).len() as u32;
        for level in 0..height {
            let span = rank - path.ranks[level];
            let link = Link { next: node, span, next_score: block.scores()[0] };
            let old = std::mem::replace(self.link_mut(path.nodes[level], level), link);
            *self.link_mut(node, level) = Link { span: old.span - span, ..old };
        }
        block.previous = path.nodes[0];
        self.blocks[node as usize] = Some(block);
        self.block_mut(self.next(node)).previous = node;
        self.node_count += 1;
    }

    fn new_tower(&mut self, height: usize) -> NodeId {
        let node = self.unused[height - 1];
        if node != END {
            self.unused[height - 1] = self.next(node);
            return node;
        }
        let node = self.links.len();
        self.links.resize(node + height, Link::default());
        self.blocks.resize_with(node + height, || None);
        node as NodeId
    }

    /// Moves the entries of the node that follows the path's lowest into that one, and unlinks it.
    fn absorb_next(&mut self, path: &Path) {
        let (node, gone) = (path.nodes[0], self.next(path.nodes[0]));
        let mut height = 0;
        while height < self.height && self.link_mut(path.nodes[height], height).next == gone {
            let onward = *self.link_mut(gone, height);
            let link = self.link_mut(path.nodes[height], height);
            *link = Link { span: link.span + onward.span, ..onward };
            height += 1;
        }
        let mut block = self.blocks[gone as usize].take().expect("a linked node has a block");
        self.block_mut(node).take_from(&mut block, 0);
        self.block_mut(self.next(node)).previous = node;
        self.link_mut(gone, 0).next = std::mem::replace(&mut self.unused[height - 1], gone);
        self.node_count -= 1;
        if self.links.len() > 16 * self.node_count + 4 * MAX_HEIGHT {
            self.rebuild_towers();
        }
    }

    /// Gives back the towers of a list that has lost most of its nodes.
    fn rebuild_towers(&mut self) {
        let mut node = HEAD;
        *self = SkipList::from_blocks(std::iter::from_fn(|| {
            let block = self.blocks[node as usize].take()?;
            node = self.next(node);
            Some(block)
        }));
    }
}
