//! SORT and SORT_RO.

use std::cmp::Ordering;
use std::rc::Rc;

use foldhash::HashMap;
use slotwise_collections::ranked::compare_scores;
use slotwise_wire::command::CommandId;
use slotwise_wire::number::parse_f64;
use slotwise_wire::slot::Slot;

use super::hash::Visible;
use crate::value::list::End;
use crate::value::{List, Value};
use crate::{Args, Call, Db, Error, Handler, Outcome};

pub(super) fn handler(id: CommandId) -> Option<Handler> {
    matches!(id, CommandId::Sort | CommandId::SortRo).then_some(sort)
}

/// A key, or a key and `->field`, in which the first `*` stands for an element.
#[derive(Clone, Copy)]
struct Pattern<'a>(&'a [u8]);

impl Pattern<'_> {
    /// What comes before and after the `*`.
    fn halves(&self) -> Option<(&[u8], &[u8])> {
        let star = memchr::memchr(b'*', self.0)?;
        Some((&self.0[..star], &self.0[star + 1..]))
    }

    /// Fails unless every key that the pattern can form is in the slot of `key`.
    fn check_slot(self, db: &Db, key: &[u8], option: &str) -> Outcome {
        let is_spread = db.home(db.selected()).is_none();
        let Some((fixed, _)) = self.halves().filter(|_| is_spread) else { return Ok(()) };
        let tag = memchr::memchr(b'{', fixed).and_then(|open| memchr::memchr(b'}', &fixed[open..]));
        if tag.is_some_and(|len| len > 1) && Slot::of(fixed) == Slot::of(key) {
            return Ok(());
        }
        Err(Error::new(format_args!(
            "ERR {option} option of SORT denied in Cluster mode when keys formed by the pattern \
             may be in different slots."
        )))
    }

    fn look_up(self, db: &Db, element: &[u8]) -> Option<Vec<u8>> {
        if self.0 == b"#" {
            return Some(element.to_vec());
        }
        let (before, after) = self.halves()?;
        let arrow = memchr::memmem::find(after, b"->").filter(|arrow| arrow + 2 < after.len());
        let key = [before, element, &after[..arrow.unwrap_or(after.len())]].concat();
        Some(match arrow {
            Some(arrow) => Visible::read(db, &key).ok()?.get(&after[arrow + 2..])?.value.to_vec(),
            None => db.string(&key).ok()??.to_vec(),
        })
    }
}

#[derive(Default)]
struct Options<'a> {
    descending: bool,
    alphabetic: bool,
    /// A `BY` without `*` asks for the order that the elements are stored in.
    unsorted: bool,
    by: Option<Pattern<'a>>,
    get: Vec<Pattern<'a>>,
    offset: usize,
    count: Option<usize>,
    destination: Option<&'a [u8]>,
}

impl<'a> Options<'a> {
    fn parse(args: &mut Args<'a>, db: &Db, key: &[u8], may_store: bool) -> Result<Self, Error> {
        let mut options = Options::default();
        while let Some(word) = args.keyword() {
            match &*word {
                b"ASC" => options.descending = false,
                b"DESC" => options.descending = true,
                b"ALPHA" => options.alphabetic = true,
                b"LIMIT" if args.len() >= 2 => {
                    options.offset = args.integer()?.try_into().unwrap_or(0);
                    options.count = args.integer()?.try_into().ok();
                }
                b"STORE" if may_store => options.destination = Some(args.key()?),
                b"BY" => {
                    let pattern = *options.by.insert(Pattern(args.bytes()?));
                    pattern.check_slot(db, key, "BY")?;
                    options.unsorted |= pattern.halves().is_none();
                }
                b"GET" => {
                    let pattern = Pattern(args.bytes()?);
                    pattern.check_slot(db, key, "GET")?;
                    options.get.push(pattern);
                }
                _ => return Err(Error::SYNTAX),
            }
        }
        Ok(options)
    }

    /// The elements of `key` in the order that was asked for.
    fn ordered(&self, db: &Db, key: &[u8]) -> Result<Vec<Vec<u8>>, Error> {
        let mut elements = Vec::new();
        let value = db.lookup(key).map(|stored| stored.value());
        match value.as_deref() {
            Some(Value::List(list)) => {
                list.for_each(0..list.len(), End::Front, |element| elements.push(element.to_vec()));
            }
            Some(Value::Set(set)) => elements.extend(set.iter().map(|member| member.to_vec())),
            Some(Value::SortedSet(set)) => {
                elements.extend(set.iter().map(|entry| entry.0.to_vec()))
            }
            Some(_) => return Err(Error::WRONG_TYPE),
            None => {}
        }
        if !self.unsorted {
            elements = self.sorted(db, elements)?;
        } else if matches!(value.as_deref(), Some(Value::Set(_))) {
            // A set has no order of its own, and a replica or a script must see the same one.
            elements.sort_unstable();
        }
        if self.descending {
            elements.reverse();
        }
        Ok(elements)
    }

    fn sorted(&self, db: &Db, elements: Vec<Vec<u8>>) -> Result<Vec<Vec<u8>>, Error> {
        /// A longer text is copied once, however often a list repeats the element that leads to it.
        const LONGEST_REPEATED: usize = 64;
        let mut long_texts = HashMap::<Vec<u8>, Rc<[u8]>>::default();
        let weigh = |element: Vec<u8>| {
            let text = self.by.and_then(|by| by.look_up(db, &element));
            if self.alphabetic {
                let text = text.map(|text| match text.len() {
                    ..=LONGEST_REPEATED => text.into(),
                    _ => long_texts.entry(element.clone()).or_insert_with(|| text.into()).clone(),
                });
                return Ok(Weighted { number: 0.0, text, element });
            }
            let source = if self.by.is_some() { text.as_ref() } else { Some(&element) };
            let number = source.map_or(Some(0.0), |source| parse_f64(source));
            let number = number.ok_or("ERR One or more scores can't be converted into double")?;
            Ok(Weighted { number, text: None, element })
        };
        let mut weighted = elements.into_iter().map(weigh).collect::<Result<Vec<_>, Error>>()?;
        weighted.sort_unstable_by(Weighted::order);
        Ok(weighted.into_iter().map(|weighted| weighted.element).collect())
    }
}

/// An element with what it is sorted by: a number, or a text that may be missing.
struct Weighted {
    number: f64,
    text: Option<Rc<[u8]>>,
    element: Vec<u8>,
}

impl Weighted {
    fn order(a: &Weighted, b: &Weighted) -> Ordering {
        compare_scores(a.number, b.number)
            .then_with(|| (&a.text, &a.element).cmp(&(&b.text, &b.element)))
    }
}

/// SORT key [BY pattern] [LIMIT offset count] [GET pattern ...] [ASC | DESC] [ALPHA] [STORE key]
fn sort(call: &mut Call) -> Outcome {
    let key = call.args.key()?;
    let mut options =
        Options::parse(&mut call.args, call.db, key, call.spec.id == CommandId::Sort)?;
    if options.get.is_empty() {
        options.get.push(Pattern(b"#"));
    }
    let elements = options.ordered(call.db, key)?;
    let chosen = elements.iter().skip(options.offset).take(options.count.unwrap_or(usize::MAX));
    let (db, len) = (&*call.db, chosen.len() * options.get.len());
    let results = chosen.flat_map(|element| options.get.iter().map(|get| get.look_up(db, element)));
    let Some(destination) = options.destination else {
        call.reply.array(len);
        for result in results {
            call.reply.optional_bulk(result);
            if call.reply.has_overflowed() {
                break;
            }
        }
        return Ok(());
    };
    let mut list = List::default();
    results.for_each(|result| list.push(End::Back, &result.unwrap_or_default(), &db.limits));
    if options.by.is_some() || options.get.iter().any(|get| get.halves().is_some()) {
        replicate_result(call, destination, &list);
    }
    call.db.store(destination, list, "sortstore");
    call.reply.count(len);
    Ok(())
}

/// Sends the list itself, because a pattern may have passed over fields that have expired here but
/// that a replica still holds.
fn replicate_result(call: &mut Call, destination: &[u8], list: &List) {
    const ELEMENTS_PER_EFFECT: usize = 1024;
    call.effects.emit(&[b"DEL", destination]);
    for start in (0..list.len()).step_by(ELEMENTS_PER_EFFECT) {
        let mut argv = vec![b"RPUSH".to_vec(), destination.to_vec()];
        let indexes = start..list.len().min(start + ELEMENTS_PER_EFFECT);
        list.for_each(indexes, End::Front, |element| argv.push(element.to_vec()));
        call.effects.emit(&argv);
    }
}

#[cfg(test)]
mod tests {
    use crate::Db;
    use crate::testing::Fixture;

    #[test]
    fn sorts_by_other_keys_and_fetches_from_them() {
        Fixture::new().expect(&[
            ("RPUSH l 10 9 2.5", "3"),
            ("MSET w10 1 w9 2", "OK"),
            ("HSET h9 name nine", "1"),
            ("SORT l", "[2.5 9 10]"),
            ("SORT l ALPHA", "[10 2.5 9]"),
            ("SORT l BY nothing DESC", "[2.5 9 10]"),
            ("SORT l BY w* GET # GET h*->name LIMIT 1 5", "[10 nil 9 nine]"),
            ("SORT l GET h*->name STORE names", "3"),
            ("SORT l BY w* ALPHA DESC", "[9 10 2.5]"),
            ("SORT names BY h*->name", "[  nine]"),
            ("SORT names", "ERR One or more scores can't be converted into double"),
            ("SORT_RO l STORE names", "ERR syntax error"),
        ]);
    }

    #[test]
    fn in_a_cluster_a_pattern_must_stay_in_the_slot() {
        let mut fixture = Fixture { db: Db::clustered(Default::default()) };
        fixture.expect(&[("RPUSH {a}l 2 1", "2"), ("SORT {a}l BY {a}w* GET #", "[1 2]")]);
        for pattern in ["w*", "{b}w*", "{a*}", "*{a}"] {
            assert!(fixture.run(&format!("SORT {{a}}l GET {pattern}")).contains("denied"));
        }
    }
}
