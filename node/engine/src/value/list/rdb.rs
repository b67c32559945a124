//! Lists in RDB files.

use std::io::BufRead;

use slotwise_collections::{Element, Listpack};

use super::{End, List};
use crate::codec::format::{container, kind};
use crate::codec::{Error, write};
use crate::value::pieces::PIECE_NODES;
use crate::value::{Decoder, Pieces};

pub fn write(out: &mut Vec<u8>, list: &List, compress: bool) {
    match list {
        List::Packed(listpack) => {
            write::length(out, 1);
            write_node(out, listpack, compress);
        }
        List::Nodes(nodes) => {
            write::length(out, nodes.node_count() as u64);
            (0..nodes.node_count()).for_each(|at| write_node(out, &nodes.node(at), compress));
        }
    }
}

pub fn freeze(out: &mut Vec<u8>, list: &List, compress: bool) -> Option<Pieces> {
    let nodes = list.large_nodes()?.clone();
    write::length(out, nodes.node_count() as u64);
    let mut left = 0..nodes.node_count();
    Some(Pieces::new(move |out| {
        left.by_ref().take(PIECE_NODES).for_each(|at| write_node(out, &nodes.node(at), compress));
        left.is_empty()
    }))
}

fn write_node(out: &mut Vec<u8>, listpack: &Listpack, compress: bool) {
    /// Redis keeps a longer element outside any listpack.
    const LONGEST_PACKED_ELEMENT: usize = 64 << 10;
    match listpack.get(0) {
        Some(Element::Bytes(only))
            if listpack.len() == 1 && only.len() > LONGEST_PACKED_ELEMENT =>
        {
            write::length(out, container::ELEMENT);
            write::string(out, only, compress);
        }
        _ => {
            write::length(out, container::LISTPACK);
            write::listpack(out, listpack, compress);
        }
    }
}

pub fn read(input: &mut Decoder<impl BufRead>, kind: u8) -> Result<List, Error> {
    let mut list = List::default();
    for _ in 0..if kind == kind::LIST_ZIPLIST { 1 } else { input.source.length()? } {
        let container = match kind {
            kind::LIST => container::ELEMENT,
            kind::LIST_NODES => input.source.length()?,
            _ => container::LISTPACK,
        };
        match container {
            container::ELEMENT => list.push(End::Back, &input.source.string()?, input.limits),
            container::LISTPACK => list.append(input.packed(kind)?, input.limits),
            _ => return Err(input.source.corrupt("a list node has an unknown container")),
        }
    }
    Ok(list)
}
