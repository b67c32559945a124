//! How a stream is stored, measured and moved.

use std::io::BufRead;
use std::rc::Rc;

use slotwise_collections::Dict;
use slotwise_wire::resp::encode_command;

use super::{Node, Producers, Stream, rdb};
use crate::codec::Error;
use crate::codec::format::kind;
use crate::event_class::EventClass;
use crate::value::pieces::{PIECE_BYTES, PIECE_NODES, PIECE_RECORDS};
use crate::value::rebuild::{Command, write_restore};
use crate::value::{DataType, Decoder, Pieces};

impl DataType for Stream {
    const NAME: &str = "stream";
    const EVENT_CLASS: EventClass = EventClass::STREAM;
    const RDB_KINDS: &[u8] =
        &[kind::STREAM_1, kind::STREAM_2, kind::STREAM_3, kind::STREAM_4, kind::STREAM_5];

    fn is_bookkeeping(event: &str) -> bool {
        !matches!(event, "xadd" | "xtrim" | "xdel")
    }

    /// A stream without entries still has its last id and its groups.
    fn is_empty(&self) -> bool {
        false
    }

    fn element_count(&self) -> usize {
        self.len()
    }

    fn encoding(&self) -> &'static str {
        "stream"
    }

    fn duplicate(&self) -> Self {
        self.clone()
    }

    fn free_step(&mut self) -> bool {
        self.nodes.truncate(self.nodes.len().saturating_sub(256));
        let producers = self.producers.as_mut().and_then(Rc::get_mut);
        self.nodes.is_empty()
            && producers.is_none_or(Producers::free_step)
            && self.pop_group().is_none_or(|_| self.groups.is_empty())
    }

    fn memory_usage(&self) -> usize {
        let nodes: usize = self.nodes.iter().map(|node| node.memory_usage()).sum();
        let groups: usize =
            self.groups().map(|(name, group)| name.len() + group.memory_usage()).sum();
        let producers = self.producers().map_or(0, Producers::memory_usage);
        self.nodes.capacity() * size_of::<Rc<Node>>() + nodes + groups + producers
    }

    #[inline]
    fn table(&self) -> Option<&Dict> {
        None
    }

    #[inline]
    fn rdb_kind(&self) -> u8 {
        match self.producers() {
            _ if self.has_released() => kind::STREAM_5,
            Some(producers) if !producers.is_unused() => kind::STREAM_4,
            _ => kind::STREAM_3,
        }
    }

    fn write_rdb(&self, out: &mut Vec<u8>, compress: bool) {
        rdb::Writer::new(self).write(out, usize::MAX, compress);
    }

    fn read_rdb(input: &mut Decoder<impl BufRead>, kind: u8) -> Result<Self, Error> {
        rdb::read(input.source, kind)
    }

    fn freeze_for_snapshot(&mut self, _out: &mut Vec<u8>, compress: bool) -> Option<Pieces> {
        let mut writer = self.is_large().then(|| rdb::Writer::new(self))?;
        Some(Pieces::new(move |out| writer.write(out, out.len() + PIECE_BYTES, compress)))
    }

    fn freeze_for_move(&mut self, key: &[u8]) -> Option<Pieces> {
        let (stream, key, mut position) = (self.is_large().then(|| self.clone())?, key.to_vec(), 0);
        Some(Pieces::new(move |out| {
            if position == 0 {
                write_restore(out, &key, &stream.without_entries().into(), b"0");
            }
            position += 1;
            write_entries(out, &key, &stream, position - 1)
        }))
    }
}

impl Stream {
    /// Whether writing it whole would take longer than a piece.
    fn is_large(&self) -> bool {
        let pending = self.groups().map(|(_, group)| group.pending().len());
        let producers = self.producers().into_iter().flat_map(|it| it.by_name().values());
        let messages = producers.map(|producer| producer.messages().len()).take(PIECE_RECORDS + 1);
        self.nodes.len() > PIECE_NODES || pending.chain(messages).sum::<usize>() > PIECE_RECORDS
    }
}

/// Writes the entries of one node or, after the last, what adding them has disturbed.
fn write_entries(out: &mut Vec<u8>, key: &[u8], stream: &Stream, position: usize) -> bool {
    let Some(node) = stream.nodes().get(position) else {
        let (last, deleted) = (stream.last_id.text(), stream.max_deleted_id.text());
        let added = stream.entries_added.min(i64::MAX as u64).to_string();
        let added = added.as_bytes();
        let words = [b"XSETID", key, &last, b"ENTRIESADDED", added, b"MAXDELETEDID", &deleted];
        encode_command(out, &words);
        return true;
    };
    for entry in node.entries() {
        let mut command = Command::new("XADD", key);
        command.push(&entry.id.text());
        entry.pairs().flat_map(<[_; 2]>::from).for_each(|element| command.push(&element.text()));
        command.write(out);
    }
    false
}
