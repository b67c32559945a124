//! Random members of a hash, set or sorted set.

use foldhash::HashSet;

/// A reference to a collection that can be sampled.
pub trait Population: Copy {
    type Item: Copy;

    fn size(self) -> usize;
    fn all(self) -> Vec<Self::Item>;
    /// A random item, with a number that identifies it; `None` from a packed encoding, which is
    /// better listed once than walked for each draw.
    fn draw(self) -> Option<(usize, Self::Item)>;

    /// `count` distinct items, or all of them in their own order if there are no more than that.
    fn distinct(self, count: usize) -> Vec<Self::Item> {
        // Drawing finds new items quickly only while most are still to be found.
        if count < self.size() / 3 {
            let mut seen = HashSet::default();
            let drawn = std::iter::from_fn(|| self.draw()).filter(|&(id, _)| seen.insert(id));
            let items: Vec<_> = drawn.map(|(_, item)| item).take(count).collect();
            if items.len() == count {
                return items;
            }
        }
        let mut items = self.all();
        let len = items.len();
        if count < len {
            (0..count).for_each(|place| items.swap(place, fastrand::usize(place..len)));
            items.truncate(count);
        }
        items
    }

    /// Endless independent draws from a collection that is not empty.
    fn repeated(self) -> impl Iterator<Item = Self::Item> {
        let listed = if self.draw().is_none() { self.all() } else { Vec::new() };
        std::iter::from_fn(move || {
            fastrand::choice(&listed).copied().or_else(|| self.draw().map(|(_, item)| item))
        })
    }
}
