//! A node as a file holds it, in one listpack:
//!
//! ```text
//! counts: entries, deleted entries
//! head:   field count, the fields of the node's first entry, 0
//! entry:  flags, ms - base ms, sequence - base sequence,
//!         values (when its fields are the head's) or field count and field-value pairs,
//!         the number of elements before this one in the entry
//! ```

use slotwise_collections::listpack::{Iter, Listpack};

use crate::value::stream::{Node, StreamId};

const DELETED: i64 = 1;
const SAME_FIELDS: i64 = 2;

fn integer(elements: &mut Iter) -> Option<i64> {
    elements.next()?.as_int()
}

fn count(elements: &mut Iter) -> Option<usize> {
    integer(elements)?.try_into().ok()
}

impl Node {
    pub fn to_stored(&self) -> Listpack {
        let mut pack = Listpack::with_capacity(self.bytes);
        [self.len(), 0, self.heads_fields().count()]
            .into_iter()
            .for_each(|it| pack.push(it as i64));
        self.heads_fields().for_each(|field| pack.push(field));
        pack.push(0);
        for entry in self.entries() {
            let (before, is_same) = (pack.len(), entry.has_heads_fields());
            pack.push(if is_same { SAME_FIELDS } else { 0 });
            self.distance_to(entry.id).into_iter().for_each(|part| pack.push(part));
            if is_same {
                entry.pairs().for_each(|(_, value)| pack.push(value));
            } else {
                pack.push(entry.field_count() as i64);
                entry.pairs().flat_map(<[_; 2]>::from).for_each(|element| pack.push(element));
            }
            pack.push((pack.len() - before) as i64);
        }
        pack
    }

    /// `None` if the listpack is not a well-formed node. Deleted entries are left out.
    pub fn from_stored(base: StreamId, pack: Listpack) -> Option<Node> {
        let elements = &mut pack.iter();
        let (len, deleted, field_count) = (count(elements)?, count(elements)?, count(elements)?);
        let head: Vec<_> = elements.take(field_count).collect();
        (integer(elements)? == 0).then_some(())?;
        let (mut node, mut pairs) = (Node::new(base, head.iter().copied()), Vec::new());
        let (mut last, mut appended) = (None, 0);
        while elements.offset() < pack.end() {
            let flags = integer(elements)?;
            let id = StreamId {
                ms: base.ms.wrapping_add_signed(integer(elements)?),
                sequence: base.sequence.wrapping_add_signed(integer(elements)?),
            };
            pairs.clear();
            let before = if flags & SAME_FIELDS != 0 {
                pairs.extend(head.iter().zip(&mut *elements).flat_map(|(&it, value)| [it, value]));
                3 + head.len()
            } else {
                let stored = count(elements)?.checked_mul(2)?;
                pairs.extend(elements.take(stored));
                4 + pairs.len()
            };
            (count(elements)? == before && id >= base && Some(id) > last).then_some(())?;
            (last, appended) = (Some(id), appended + 1);
            if flags & DELETED == 0 {
                // XADD makes no such entry, so it could not move with its slot.
                (!pairs.is_empty() && id != StreamId::MIN).then_some(())?;
                node.push(id, &pairs);
            }
        }
        (node.last, node.appended) = (last?, appended);
        ((node.len(), appended - node.len()) == (len, deleted)).then_some(node)
    }
}
