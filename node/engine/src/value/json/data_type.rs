//! How a document is stored, measured and moved.

use std::io::BufRead;

use slotwise_collections::{Dict, prefetch};

use super::item::Node;
use super::tree::Tree;
use super::{Json, Parsed, cbor, freeze, text};
use crate::codec::Error;
use crate::codec::format::kind;
use crate::codec::module::{self, TypeId};
use crate::event_class::EventClass;
use crate::value::pieces::PIECE_BYTES;
use crate::value::{DataType, Decoder, Pieces, RC_OVERHEAD, Unpacker};

/// One string of JSON text. Every RedisJSON since 2.0 reads it, and valkey-json writes it.
const AS_TEXT: TypeId = TypeId::new(b"ReJSON-RL", 3);
/// One string of CBOR, which Redis 8.8 writes.
const AS_CBOR: TypeId = TypeId::new(b"ReJSON-RL", 4);

const FREED_PER_STEP: usize = 256;

impl Json {
    /// The root, if its text is too long to be written whole.
    fn large_root(&self) -> Option<Node> {
        let is_large = |root: &&Node| {
            !matches!(root, Node::Packed(_)) && text::len(root.item()) > 2 * PIECE_BYTES
        };
        self.0.as_ref().filter(is_large).cloned()
    }
}

impl DataType for Json {
    const NAME: &str = "ReJSON-RL";
    const EVENT_CLASS: EventClass = EventClass::MODULE;
    const UNPACKERS: &[Unpacker<Self>] = &[|bytes| Json(Some(Node::Packed(bytes.into())))];
    const RDB_KINDS: &[u8] = &[];
    const MODULE_IDS: &[TypeId] = &[AS_TEXT, AS_CBOR];

    fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    fn element_count(&self) -> usize {
        self.root().count().max(1)
    }

    fn encoding(&self) -> &'static str {
        "raw"
    }

    fn memory_usage(&self) -> usize {
        self.root().memory_usage() + self.pack().map_or(0, |_| RC_OVERHEAD)
    }

    fn duplicate(&self) -> Json {
        self.clone()
    }

    fn free_step(&mut self) -> bool {
        let Some(Node::Tree(tree)) = &mut self.0 else { return true };
        Tree::free_some(tree, &mut { FREED_PER_STEP })
    }

    #[inline]
    fn pack(&self) -> Option<(u8, &[u8])> {
        let Some(Node::Packed(bytes)) = &self.0 else { return None };
        Some((0, bytes))
    }

    #[inline]
    fn table(&self) -> Option<&Dict> {
        None
    }

    #[inline]
    fn prefetch(&self) {
        match &self.0 {
            Some(Node::Packed(bytes)) => {
                bytes.iter().step_by(64).take(8).for_each(|it| prefetch(it))
            }
            Some(Node::Tree(tree)) => prefetch(&**tree),
            _ => {}
        }
    }

    fn rdb_kind(&self) -> u8 {
        kind::MODULE
    }

    fn write_rdb(&self, out: &mut Vec<u8>, compress: bool) {
        let mut bytes = Vec::new();
        text::write(&mut bytes, self.root());
        AS_TEXT.write(out);
        module::write_string(out, &bytes, compress);
        module::write_end(out);
    }

    fn read_rdb(input: &mut Decoder<impl BufRead>, _kind: u8) -> Result<Self, Error> {
        let bytes = module::read_string(input.source)?;
        let parsed = match input.module_id {
            AS_CBOR => cbor::read(&bytes),
            _ => str::from_utf8(&bytes).ok().and_then(|text| Parsed::new(text, None).ok()),
        };
        let malformed = "a JSON document is malformed, or has more than 127 levels";
        let document = parsed.ok_or(input.source.corrupt(malformed))?.into_document();
        document.map_err(|_| Error::Unsupported("a JSON document of more than 512 MB".into()))
    }

    /// Uncompressed, since the compressed length would have to come first.
    fn freeze_for_snapshot(&mut self, out: &mut Vec<u8>, _compress: bool) -> Option<Pieces> {
        let root = self.large_root()?;
        AS_TEXT.write(out);
        module::begin_string(out, text::len(root.item()));
        Some(freeze::as_text(root))
    }

    fn freeze_for_move(&mut self, key: &[u8]) -> Option<Pieces> {
        Some(freeze::as_commands(self.large_root()?, key))
    }
}
