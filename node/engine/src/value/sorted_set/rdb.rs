//! Sorted sets in RDB files.

use std::io::BufRead;

use slotwise_collections::ranked::{Builder, stored_score};
use slotwise_collections::{Element, Listpack, Record, Score};
use slotwise_wire::number::{Digits, parse_f64};

use super::SortedSet;
use crate::codec::format::kind;
use crate::codec::{Error, write};
use crate::value::decoder::{REPEATED, UNPAIRED};
use crate::value::{Decoder, Pieces};

pub fn kind_of(set: &SortedSet) -> u8 {
    match set {
        SortedSet::Packed(_) => kind::ZSET_LISTPACK,
        SortedSet::Ranked(_) => kind::ZSET,
    }
}

pub fn write(out: &mut Vec<u8>, set: &SortedSet, compress: bool) {
    match set {
        SortedSet::Packed(_) => {
            let mut listpack = Listpack::new();
            for (member, score) in set.iter() {
                listpack.push(&*member);
                listpack.push(&*Digits::of_f64(score));
            }
            write::listpack(out, &listpack, compress);
        }
        SortedSet::Ranked(set) => {
            write::length(out, set.len() as u64);
            set.table().iter().for_each(|record| write_member(out, record, compress));
        }
    }
}

pub fn freeze(out: &mut Vec<u8>, set: &mut SortedSet, compress: bool) -> Option<Pieces> {
    let set = set.large_set()?;
    write::length(out, set.len() as u64);
    Some(Pieces::of_records(set.freeze(), move |out, record| write_member(out, record, compress)))
}

fn write_member(out: &mut Vec<u8>, record: &Record, compress: bool) {
    write::string(out, record.key(), compress);
    out.extend(stored_score(record.value()).to_le_bytes());
}

pub fn read(input: &mut Decoder<impl BufRead>, kind: u8) -> Result<SortedSet, Error> {
    match kind {
        kind::ZSET_ZIPLIST | kind::ZSET_LISTPACK => read_packed(input, kind),
        _ => read_members(input, kind),
    }
}

fn scored_member(input: &mut Decoder<impl BufRead>, kind: u8) -> Result<(Vec<u8>, Score), Error> {
    let member = input.source.string()?;
    let score = match kind {
        kind::ZSET => Some(f64::from_le_bytes(input.source.array()?)),
        _ => match input.source.byte()? {
            253 => None,
            254 => Some(f64::INFINITY),
            255 => Some(f64::NEG_INFINITY),
            len => parse_f64(&input.source.bytes(len.into())?),
        },
    };
    Ok((member, valid_score(input, score)?))
}

fn valid_score(input: &Decoder<impl BufRead>, score: Option<f64>) -> Result<Score, Error> {
    score.and_then(Score::new).ok_or(input.source.corrupt("a score is not a number"))
}

fn read_members(input: &mut Decoder<impl BufRead>, kind: u8) -> Result<SortedSet, Error> {
    let len = input.source.length()?;
    if len <= input.limits.zset_max_listpack_entries as u64 {
        let entries = (0..len).map(|_| scored_member(input, kind)).collect::<Result<_, _>>()?;
        return SortedSet::from_entries(entries, input.limits)
            .ok_or(input.source.corrupt(REPEATED));
    }
    let mut builder = Builder::default();
    for _ in 0..len {
        let (member, score) = scored_member(input, kind)?;
        input.check(builder.add(&member, score), REPEATED)?;
    }
    Ok(SortedSet::Ranked(Box::new(builder.finish())))
}

fn read_packed(input: &mut Decoder<impl BufRead>, kind: u8) -> Result<SortedSet, Error> {
    let listpack = input.packed(kind)?;
    input.check(listpack.len() % 2 == 0, UNPAIRED)?;
    let (mut elements, mut entries) = (listpack.iter(), Vec::new());
    while let Some((member, score)) = elements.next_pair() {
        let score = match score {
            Element::Int(number) => Score::from_integer(number),
            Element::Bytes(text) => valid_score(input, parse_f64(text))?,
        };
        entries.push((member.text(), score));
    }
    SortedSet::from_entries(entries, input.limits).ok_or(input.source.corrupt(REPEATED))
}
