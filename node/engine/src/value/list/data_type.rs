//! How a list is stored, measured and moved.

use std::io::BufRead;

use slotwise_collections::{Dict, Listpack, Quicklist, prefetch};

use super::{List, rdb};
use crate::codec::Error;
use crate::codec::format::kind;
use crate::event_class::EventClass;
use crate::value::rebuild::Command;
use crate::value::{DataType, Decoder, Pieces, Unpacker};

impl DataType for List {
    const NAME: &str = "list";
    const EVENT_CLASS: EventClass = EventClass::LIST;
    const HISTOGRAM: Option<&str> = Some("lists_items");
    const UNPACKERS: &[Unpacker<Self>] = &[|bytes| List::Packed(Listpack::from_elements(bytes))];
    const RDB_KINDS: &[u8] =
        &[kind::LIST, kind::LIST_ZIPLIST, kind::LIST_ZIPLISTS, kind::LIST_NODES];

    fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline]
    fn element_count(&self) -> usize {
        self.len()
    }

    fn encoding(&self) -> &'static str {
        match self {
            List::Packed(_) => "listpack",
            List::Nodes(_) => "quicklist",
        }
    }

    fn memory_usage(&self) -> usize {
        match self {
            List::Packed(listpack) => listpack.memory_usage(),
            List::Nodes(nodes) => size_of::<Quicklist>() + nodes.memory_usage(),
        }
    }

    fn duplicate(&self) -> List {
        self.clone()
    }

    fn free_step(&mut self) -> bool {
        let List::Nodes(nodes) = self else { return true };
        nodes.free_step()
    }

    #[inline]
    fn pack(&self) -> Option<(u8, &[u8])> {
        let List::Packed(listpack) = self else { return None };
        Some((0, listpack.elements()))
    }

    #[inline]
    fn table(&self) -> Option<&Dict> {
        None
    }

    #[inline]
    fn prefetch(&self) {
        match self {
            List::Packed(listpack) => listpack.prefetch_ends(),
            List::Nodes(nodes) => prefetch(&**nodes),
        }
    }

    fn rdb_kind(&self) -> u8 {
        kind::LIST_NODES
    }

    fn write_rdb(&self, out: &mut Vec<u8>, compress: bool) {
        rdb::write(out, self, compress);
    }

    fn read_rdb(input: &mut Decoder<impl BufRead>, kind: u8) -> Result<Self, Error> {
        rdb::read(input, kind)
    }

    fn freeze_for_snapshot(&mut self, out: &mut Vec<u8>, compress: bool) -> Option<Pieces> {
        rdb::freeze(out, self, compress)
    }

    fn freeze_for_move(&mut self, key: &[u8]) -> Option<Pieces> {
        let (key, nodes, mut position) = (key.to_vec(), self.large_nodes()?.clone(), 0);
        Some(Pieces::new(move |out| {
            let mut command = Command::new("RPUSH", &key);
            nodes.node(position).iter().for_each(|element| command.push(&element.text()));
            command.write(out);
            position += 1;
            position == nodes.node_count()
        }))
    }
}
