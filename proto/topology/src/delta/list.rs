//! The difference between two lists.

use crate::control::ListEdit;

impl ListEdit {
    /// The edit, unless it only appends, and the entries that it needs. It is right for any two
    /// lists, and short if entries were only changed in place, removed, or added at the end.
    pub(crate) fn between<T: Clone + PartialEq>(
        old: &[T],
        new: &[T],
        is_same_subject: impl Fn(&T, &T) -> bool,
    ) -> (Option<ListEdit>, Vec<T>) {
        let (mut edit, mut entries, mut rest) = (ListEdit::default(), Vec::new(), new);
        for (index, before) in (0..).zip(old) {
            match rest {
                [after, later @ ..] if after == before => rest = later,
                [after, later @ ..] if is_same_subject(after, before) => {
                    edit.replaced.push(index);
                    entries.push(after.clone());
                    rest = later;
                }
                _ => edit.dropped.push(index),
            }
        }
        entries.extend_from_slice(rest);
        (Some(edit).filter(|edit| *edit != ListEdit::default()), entries)
    }

    /// `None` if a position is out of order, named twice or not in `old`, or an entry is missing.
    pub(crate) fn apply<T: Clone>(&self, old: &[T], entries: Vec<T>) -> Option<Vec<T>> {
        let (mut dropped, mut replaced) = (&self.dropped[..], &self.replaced[..]);
        let (mut list, mut entries) =
            (Vec::with_capacity(old.len() + entries.len()), entries.into_iter());
        for (index, before) in (0..).zip(old) {
            if dropped.first() == Some(&index) {
                dropped = &dropped[1..];
            } else if replaced.first() == Some(&index) {
                replaced = &replaced[1..];
                list.push(entries.next()?);
            } else {
                list.push(before.clone());
            }
        }
        list.extend(entries);
        (dropped.is_empty() && replaced.is_empty()).then_some(list)
    }
}
