//! One listpack of a quicklist: shared between clones until it changes, and perhaps compressed.

use std::borrow::Cow;
use std::rc::Rc;

use crate::listpack::Listpack;
use crate::lzf;

/// Smaller nodes are not worth compressing.
const MIN_COMPRESSED_LEN: usize = 48;
const MIN_GAIN: usize = 8;

#[derive(Clone, Debug)]
pub(super) struct Node {
    /// Kept beside the pointer, so that finding an index touches no listpack.
    len: usize,
    body: Rc<Body>,
}

#[derive(Clone, Debug)]
enum Body {
    Plain(Listpack),
    Compressed { bytes: Box<[u8]>, elements_len: usize, serialized_len: usize },
}

impl Node {
    pub fn new(listpack: Listpack) -> Node {
        Node { len: listpack.len(), body: Rc::new(Body::Plain(listpack)) }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn serialized_len(&self) -> usize {
        match &*self.body {
            Body::Plain(listpack) => listpack.serialized_len(),
            Body::Compressed { serialized_len, .. } => *serialized_len,
        }
    }

    pub fn memory_usage(&self) -> usize {
        let contents = match &*self.body {
            Body::Plain(listpack) => listpack.memory_usage(),
            Body::Compressed { bytes, .. } => bytes.len(),
        };
        2 * size_of::<usize>() + size_of::<Body>() + contents
    }

    pub fn is_compressed(&self) -> bool {
        matches!(*self.body, Body::Compressed { .. })
    }

    pub fn read(&self) -> Cow<'_, Listpack> {
        match &*self.body {
            Body::Plain(listpack) => Cow::Borrowed(listpack),
            Body::Compressed { bytes, elements_len, .. } => {
                let elements = lzf::decompress(bytes, *elements_len).expect("we compressed it");
                Cow::Owned(Listpack::from_elements(&elements))
            }
        }
    }

    /// Changes the listpack, and leaves it uncompressed.
    pub fn edit<T>(&mut self, change: impl FnOnce(&mut Listpack) -> T) -> T {
        self.decompress();
        let Body::Plain(listpack) = Rc::make_mut(&mut self.body) else {
            unreachable!("just decompressed")
        };
        let result = change(listpack);
        self.len = listpack.len();
        result
    }

    pub fn decompress(&mut self) {
        if self.is_compressed() {
            *self = Node::new(self.read().into_owned());
        }
    }

    pub fn compress(&mut self) {
        let Body::Plain(listpack) = &*self.body else { return };
        let (elements, mut bytes) = (listpack.elements(), Vec::new());
        if elements.len() >= MIN_COMPRESSED_LEN
            && lzf::compress(elements, elements.len() - MIN_GAIN, &mut bytes)
        {
            self.body = Rc::new(Body::Compressed {
                bytes: bytes.into(),
                elements_len: elements.len(),
                serialized_len: listpack.serialized_len(),
            });
        }
    }
}
