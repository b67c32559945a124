//! Reads one value, in whichever encoding it was written, into the one that our limits call for.

use std::collections::HashSet;
use std::io::BufRead;

use slotwise_collections::ranked::Builder;
use slotwise_collections::{Element, Intset, Listpack, Score};
use slotwise_wire::number::parse_f64;
use smallvec::SmallVec;

use super::format::{Dialect, container, kind};
use super::{Error, Source, legacy, stream};
use crate::Limits;
use crate::value::hash::MAX_DEADLINE;
use crate::value::list::End;
use crate::value::{Hash, List, RawString, Set, SortedSet, Value};

/// So few elements are compared faster than they are hashed.
const FEW: usize = 8;
/// The members whose places in a table are fetched together.
const BATCH: u64 = 32;
const REPEATED: &str = "a member or field comes twice";
const UNPAIRED: &str = "a member or field lacks its value";

/// Reads a value of this kind; `None` if it is a collection with nothing in it.
pub fn value<R: BufRead>(
    source: &mut Source<R>,
    kind: u8,
    dialect: Dialect,
    limits: &Limits,
) -> Result<Option<Value>, Error> {
    let mut decoder = Decoder { source, limits };
    let list = |list: List| (!list.is_empty()).then(|| list.into());
    let set = |set: Set| (!set.is_empty()).then(|| set.into());
    let sorted_set = |set: SortedSet| (!set.is_empty()).then(|| set.into());
    let hash = |hash: Hash| (!hash.is_empty()).then(|| hash.into());
    Ok(match kind {
        kind::VALKEY_HASH_EXPIRING if dialect == Dialect::Valkey => hash(decoder.valkey_hash()?),
        kind::VALKEY_HASH_EXPIRING.. if dialect == Dialect::Valkey => return Err(unknown(kind)),
        kind::STRING => Some(RawString::from(decoder.source.string()?).into()),
        kind::LIST | kind::LIST_ZIPLIST | kind::LIST_ZIPLISTS | kind::LIST_NODES => {
            list(decoder.list(kind)?)
        }
        kind::SET | kind::SET_INTSET | kind::SET_LISTPACK => set(decoder.set(kind)?),
        kind::ZSET | kind::ZSET_TEXT_SCORES => sorted_set(decoder.sorted_set(kind)?),
        kind::ZSET_ZIPLIST | kind::ZSET_LISTPACK => sorted_set(decoder.packed_sorted_set(kind)?),
        kind::HASH | kind::EARLY_HASH_EXPIRING | kind::HASH_EXPIRING => hash(decoder.hash(kind)?),
        kind::HASH_ZIPMAP | kind::HASH_ZIPLIST | kind::HASH_LISTPACK => {
            hash(decoder.packed_hash(kind)?)
        }
        kind::EARLY_HASH_LISTPACK_EXPIRING | kind::HASH_LISTPACK_EXPIRING => {
            hash(decoder.packed_expiring_hash(kind)?)
        }
        kind::STREAM_1 | kind::STREAM_2 | kind::STREAM_3 | kind::STREAM_4 | kind::STREAM_5 => {
            Some(stream::read(decoder.source, kind)?.into())
        }
        kind::EARLY_MODULE | kind::MODULE => {
            let name = module_name(decoder.source.length()?);
            return Err(Error::Unsupported(format!("a value of the module type {name}")));
        }
        kind::ARRAY => return Err(Error::Unsupported("an array".into())),
        _ => return Err(unknown(kind)),
    })
}

fn unknown(kind: u8) -> Error {
    Error::Unsupported(format!("a value of RDB type {kind}"))
}

/// A module type's id is nine characters of six bits, then ten bits of version.
pub fn module_name(id: u64) -> String {
    let alphabet: Vec<_> =
        ('A'..='Z').chain('a'..='z').chain('0'..='9').chain(['-', '_']).collect();
    (0..9).map(|place| alphabet[(id >> (58 - 6 * place)) as usize % 64]).collect()
}

/// Whether the first elements of all groups of `stride` differ.
fn are_distinct(listpack: &Listpack, stride: usize) -> bool {
    if listpack.len() <= FEW * stride {
        let names: SmallVec<[_; FEW]> = listpack.iter().step_by(stride).collect();
        return (1..names.len()).all(|index| !names[..index].contains(&names[index]));
    }
    let hasher = foldhash::fast::RandomState::default();
    let mut seen = HashSet::with_capacity_and_hasher(listpack.len() / stride, hasher);
    listpack.iter().step_by(stride).all(|element| seen.insert(element))
}

struct Decoder<'a, R> {
    source: &'a mut Source<R>,
    limits: &'a Limits,
}

impl<R: BufRead> Decoder<'_, R> {
    fn check(&self, holds: bool, reason: &'static str) -> Result<(), Error> {
        if holds { Ok(()) } else { Err(self.source.corrupt(reason)) }
    }

    /// Reads the listpack, ziplist or zipmap that this kind holds.
    fn packed(&mut self, kind: u8) -> Result<Listpack, Error> {
        let listpack = match kind {
            kind::HASH_ZIPMAP => legacy::zipmap(&self.source.string()?),
            kind::LIST_ZIPLIST | kind::LIST_ZIPLISTS | kind::ZSET_ZIPLIST | kind::HASH_ZIPLIST => {
                legacy::ziplist(&self.source.string()?)
            }
            _ => return self.source.listpack(),
        };
        listpack.ok_or(self.source.corrupt("a ziplist or zipmap is malformed"))
    }

    fn list(&mut self, kind: u8) -> Result<List, Error> {
        let mut list = List::default();
        for _ in 0..if kind == kind::LIST_ZIPLIST { 1 } else { self.source.length()? } {
            let container = match kind {
                kind::LIST => container::ELEMENT,
                kind::LIST_NODES => self.source.length()?,
                _ => container::LISTPACK,
            };
            match container {
                container::ELEMENT => list.push(End::Back, &self.source.string()?, self.limits),
                container::LISTPACK => list.append(self.packed(kind)?, self.limits),
                _ => return Err(self.source.corrupt("a list node has an unknown container")),
            }
        }
        Ok(list)
    }

    fn set(&mut self, kind: u8) -> Result<Set, Error> {
        if kind == kind::SET_INTSET {
            let integers = Intset::deserialize(&self.source.string()?);
            let integers = integers.ok_or(self.source.corrupt("an intset is malformed"))?;
            return Ok(Set::from_intset(integers, self.limits));
        }
        if kind == kind::SET_LISTPACK {
            let listpack = self.packed(kind)?;
            self.check(are_distinct(&listpack, 1), REPEATED)?;
            return Ok(Set::from_listpack(listpack, self.limits));
        }
        let mut set = Set::default();
        let (mut left, mut members) = (self.source.length()?, Vec::new());
        while left > 0 {
            for _ in 0..left.min(BATCH) {
                let member = self.source.string()?;
                if let Set::Table(table) = &set {
                    table.prefetch_bucket(&member);
                }
                members.push(member);
            }
            left -= members.len() as u64;
            let are_new = members.drain(..).all(|member| set.insert(&member, self.limits));
            self.check(are_new, REPEATED)?;
        }
        Ok(set)
    }

    fn scored_member(&mut self, kind: u8) -> Result<(Vec<u8>, Score), Error> {
        let member = self.source.string()?;
        let score = match kind {
            kind::ZSET => Some(f64::from_le_bytes(self.source.array()?)),
            _ => match self.source.byte()? {
                253 => None,
                254 => Some(f64::INFINITY),
                255 => Some(f64::NEG_INFINITY),
                len => parse_f64(&self.source.bytes(len.into())?),
            },
        };
        Ok((member, self.valid_score(score)?))
    }

    fn valid_score(&self, score: Option<f64>) -> Result<Score, Error> {
        score.and_then(Score::new).ok_or(self.source.corrupt("a score is not a number"))
    }

    fn sorted_set(&mut self, kind: u8) -> Result<SortedSet, Error> {
        let len = self.source.length()?;
        if len <= self.limits.zset_max_listpack_entries as u64 {
            let entries = (0..len).map(|_| self.scored_member(kind)).collect::<Result<_, _>>()?;
            return SortedSet::from_entries(entries, self.limits)
                .ok_or(self.source.corrupt(REPEATED));
        }
        let mut builder = Builder::default();
        for _ in 0..len {
            let (member, score) = self.scored_member(kind)?;
            self.check(builder.add(&member, score), REPEATED)?;
        }
        Ok(SortedSet::Ranked(Box::new(builder.finish())))
    }

    fn packed_sorted_set(&mut self, kind: u8) -> Result<SortedSet, Error> {
        let listpack = self.packed(kind)?;
        self.check(listpack.len() % 2 == 0, UNPAIRED)?;
        let (mut elements, mut entries) = (listpack.iter(), Vec::new());
        while let Some((member, score)) = elements.next_pair() {
            let score = match score {
                Element::Int(number) => Score::from_integer(number),
                Element::Bytes(text) => self.valid_score(parse_f64(text))?,
            };
            entries.push((member.text(), score));
        }
        SortedSet::from_entries(entries, self.limits).ok_or(self.source.corrupt(REPEATED))
    }

    /// Adds a field whose deadline is 0 if it has none.
    fn add_field(
        &self,
        hash: &mut Hash,
        name: &[u8],
        value: &[u8],
        deadline: u64,
    ) -> Result<(), Error> {
        self.check(deadline <= MAX_DEADLINE as u64, "a field's deadline is out of range")?;
        let deadline = (deadline != 0).then_some(deadline as i64);
        self.check(hash.insert(name, value, deadline, self.limits), REPEATED)
    }

    /// An empty hash in the encoding that `len` fields will need.
    fn hash_for(&self, len: u64) -> Hash {
        let fits = len <= self.limits.hash_max_listpack_entries as u64;
        if fits { Hash::default() } else { Hash::Table(Box::default()) }
    }

    fn hash(&mut self, kind: u8) -> Result<Hash, Error> {
        let soonest = if kind == kind::HASH_EXPIRING { self.source.millis()? } else { 1 };
        let len = self.source.length()?;
        let mut hash = self.hash_for(len);
        for _ in 0..len {
            let stored = if kind == kind::HASH { 0 } else { self.source.length()? };
            let deadline = stored.checked_sub(1).map_or(0, |delay| soonest.saturating_add(delay));
            let (name, value) = (self.source.string()?, self.source.string()?);
            self.add_field(&mut hash, &name, &value, deadline)?;
        }
        Ok(hash)
    }

    fn valkey_hash(&mut self) -> Result<Hash, Error> {
        let len = self.source.length()?;
        let mut hash = self.hash_for(len);
        for _ in 0..len {
            let (name, value) = (self.source.string()?, self.source.string()?);
            let deadline = match self.source.millis()? {
                u64::MAX => 0,
                deadline => deadline.clamp(1, MAX_DEADLINE as u64),
            };
            self.add_field(&mut hash, &name, &value, deadline)?;
        }
        Ok(hash)
    }

    fn packed_hash(&mut self, kind: u8) -> Result<Hash, Error> {
        let listpack = self.packed(kind)?;
        self.check(listpack.len() % 2 == 0, UNPAIRED)?;
        self.check(are_distinct(&listpack, 2), REPEATED)?;
        Ok(Hash::from_listpack(listpack, self.limits))
    }

    fn packed_expiring_hash(&mut self, kind: u8) -> Result<Hash, Error> {
        if kind == kind::HASH_LISTPACK_EXPIRING {
            let _soonest = self.source.millis()?;
        }
        let listpack = self.packed(kind)?;
        self.check(listpack.len() % 3 == 0, UNPAIRED)?;
        let (mut elements, mut hash) = (listpack.iter(), self.hash_for(listpack.len() as u64 / 3));
        while let (Some((name, value)), Some(deadline)) = (elements.next_pair(), elements.next()) {
            let deadline = deadline.as_int().map_or(u64::MAX, |deadline| deadline as u64);
            self.add_field(&mut hash, &name.text(), &value.text(), deadline)?;
        }
        Ok(hash)
    }
}
