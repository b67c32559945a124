//! Reads the five stream encodings, from Redis 5 to 8.8.

use std::collections::BTreeMap;
use std::io::BufRead;
use std::rc::Rc;

use crate::codec::format::kind;
use crate::codec::{Error, Source};
use crate::value::Stream;
use crate::value::stream::{Group, Node, Producers, StreamId, Window};

/// Reads a value whose type byte, `version`, is one of the stream kinds.
pub fn read(source: &mut Source<impl BufRead>, version: u8) -> Result<Stream, Error> {
    let mut stream = Stream::default();
    for _ in 0..source.length()? {
        let base = source.string()?.try_into().map(|raw| u128::from_be_bytes(raw).into());
        let base = base.map_err(|_| source.corrupt("a stream node's key is not an id"))?;
        if !Node::from_stored(base, source.listpack()?).is_some_and(|node| stream.push_node(node)) {
            return Err(source.corrupt("a stream node is malformed or out of order"));
        }
    }
    let (len, last_id) = (source.length()?, read_id(source)?);
    if len != stream.len() as u64 || Some(last_id) < stream.top_id() {
        return Err(source.corrupt("a stream's length or last id contradicts its entries"));
    }
    stream.set_last_id(last_id);
    stream.entries_added = len;
    if version >= kind::STREAM_2 {
        let _first_id = read_id(source)?;
        // A slot's move restores these with XSETID, which takes no others. They only serve to
        // estimate lag, so a file that has them wrong is not worth refusing.
        stream.max_deleted_id = read_id(source)?.min(last_id);
        stream.entries_added = source.length()?.max(len);
    }
    for _ in 0..source.length()? {
        let name = source.string()?;
        let group = read_group(source, &stream, version)?;
        if !stream.add_group(&name, group) {
            return Err(source.corrupt("a stream has two groups of one name"));
        }
    }
    if version >= kind::STREAM_4 {
        stream.producers = Some(read_producers(source)?).filter(|it| !it.is_unused()).map(Rc::new);
    }
    Ok(stream)
}

fn read_id(source: &mut Source<impl BufRead>) -> Result<StreamId, Error> {
    Ok(StreamId { ms: source.length()?, sequence: source.length()? })
}

fn read_raw_id(source: &mut Source<impl BufRead>) -> Result<StreamId, Error> {
    Ok(u128::from_be_bytes(source.array()?).into())
}

fn read_group(
    source: &mut Source<impl BufRead>,
    stream: &Stream,
    version: u8,
) -> Result<Group, Error> {
    let last_delivered = read_id(source)?;
    let entries_read = match version {
        kind::STREAM_1 => stream.entries_up_to(last_delivered),
        _ => Some(source.length()?).filter(|&read| read != u64::MAX),
    };
    let mut group = Group::new(last_delivered, entries_read);
    let mut unowned = BTreeMap::new();
    for _ in 0..source.length()? {
        if unowned.insert(read_raw_id(source)?, (source.millis()?, source.length()?)).is_some() {
            return Err(source.corrupt("a stream entry is pending twice"));
        }
    }
    let mut read_holdings = |source: &mut Source<_>, group: &mut Group, owner: Option<&[u8]>| {
        for _ in 0..source.length()? {
            let id = read_raw_id(source)?;
            let pending = unowned.remove(&id);
            let (at, count) =
                pending.ok_or_else(|| source.corrupt("a consumer holds a stray entry"))?;
            match owner {
                Some(owner) => group.assign(id, owner, at as i64, count),
                None => group.release(id, count),
            }
        }
        Ok::<_, Error>(())
    };
    for _ in 0..source.length()? {
        let (name, seen) = (source.string()?, source.millis()? as i64);
        let active = if version >= kind::STREAM_3 { source.millis()? as i64 } else { seen };
        if !group.add_consumer(&name, seen) {
            return Err(source.corrupt("a group has two consumers of one name"));
        }
        if let Some(consumer) = group.consumer_mut(&name) {
            consumer.active_ms = Some(active).filter(|&active| active != -1);
        }
        read_holdings(source, &mut group, Some(&name))?;
    }
    if version >= kind::STREAM_5 {
        read_holdings(source, &mut group, None)?;
    }
    if !unowned.is_empty() {
        return Err(source.corrupt("a pending stream entry has no consumer"));
    }
    Ok(group)
}

fn read_producers(source: &mut Source<impl BufRead>) -> Result<Producers, Error> {
    let window = Window { seconds: source.length()?, messages: source.length()? };
    if !Window::SECONDS.contains(&window.seconds) || !Window::MESSAGES.contains(&window.messages) {
        return Err(source.corrupt("a stream's window for duplicates is out of range"));
    }
    let mut producers = Producers::new(window);
    for _ in 0..source.length()? {
        let producer = source.string()?;
        for _ in 0..source.length()? {
            producers.insert(&producer, &source.string()?, read_id(source)?);
        }
    }
    (producers.added, producers.duplicates) = (source.length()?, source.length()?);
    Ok(producers)
}
