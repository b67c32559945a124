//! `ARGREP`: the elements of a range that pass tests on their text.

use memchr::memmem::Finder;
use regex::bytes::{Regex, RegexBuilder};
use slotwise_wire::glob;

use super::{Span, index, limit, reply_found};
use crate::value::array::{Array, MAX_INDEX};
use crate::{Args, Call, Error, Keyword, Outcome};

const MAX_PREDICATES: usize = 250;
const MAX_REGEX_LEN: usize = 2048;
/// What one compiled expression may take, and as much again while it searches.
const MAX_REGEX_MEMORY: usize = 256 << 10;

enum Predicate {
    Exact(Vec<u8>),
    Contains(Box<Finder<'static>>),
    Glob(Vec<u8>),
    Regex(Regex),
}

impl Predicate {
    /// With `ignores_case`, it must be shown values in lower case.
    fn new(kind: &[u8], text: &[u8], ignores_case: bool) -> Result<Predicate, Error> {
        let folded = || if ignores_case { text.to_ascii_lowercase() } else { text.to_vec() };
        Ok(match kind {
            b"EXACT" => Predicate::Exact(folded()),
            b"MATCH" => Predicate::Contains(Box::new(Finder::new(&folded()).into_owned())),
            b"GLOB" => Predicate::Glob(folded()),
            _ => Predicate::Regex(compile(text, ignores_case)?),
        })
    }

    fn accepts(&self, value: &[u8]) -> bool {
        match self {
            Predicate::Exact(text) => value == text,
            Predicate::Contains(finder) => finder.find(value).is_some(),
            // In Redis, not even a star matches an empty element.
            Predicate::Glob(pattern) if value.is_empty() => pattern.is_empty(),
            Predicate::Glob(pattern) => glob::matches(pattern, value),
            Predicate::Regex(regex) => regex.is_match(value),
        }
    }
}

/// An expression over bytes, which searches in time linear in the value's length.
fn compile(pattern: &[u8], ignores_case: bool) -> Result<Regex, Error> {
    if pattern.is_empty() {
        return Err("ERR regular expression is empty".into());
    }
    let spell = |&byte: &u8| match byte {
        ..0x80 => char::from(byte).to_string(),
        _ => format!("\\x{byte:02x}"),
    };
    let built = RegexBuilder::new(&pattern.iter().map(spell).collect::<String>())
        .unicode(false)
        .dot_matches_new_line(true)
        .case_insensitive(ignores_case)
        .size_limit(MAX_REGEX_MEMORY)
        .dfa_size_limit(MAX_REGEX_MEMORY)
        .build();
    built.map_err(|error| {
        // The lines before the last point into the pattern.
        let text = error.to_string();
        match text.lines().last().unwrap_or_default().trim_start_matches("error: ") {
            cause if cause.starts_with("backreferences") => {
                format!("ERR regular expression {cause}")
            }
            cause => format!("ERR invalid regular expression: {cause}"),
        }
        .into()
    })
}

#[derive(Default)]
struct Search {
    predicates: Vec<Predicate>,
    needs_all: bool,
    ignores_case: bool,
    with_values: bool,
    limit: Option<usize>,
}

impl Search {
    fn parse(args: &mut Args) -> Result<Search, Error> {
        let (mut search, mut tests) = (Search::default(), Vec::<(Keyword, _)>::new());
        while let Some(word) = args.keyword() {
            match &*word {
                b"EXACT" | b"MATCH" | b"GLOB" | b"RE" => {
                    let text = args.bytes()?;
                    if tests.len() == MAX_PREDICATES {
                        return Err(Error::new(format_args!(
                            "ERR too many predicates, maximum is {MAX_PREDICATES}"
                        )));
                    }
                    if &*word == b"RE" && text.len() > MAX_REGEX_LEN {
                        return Err(Error::new(format_args!(
                            "ERR regular expression is too long, maximum is {MAX_REGEX_LEN} bytes"
                        )));
                    }
                    tests.push((word, text));
                }
                b"AND" | b"OR" => search.needs_all = &*word == b"AND",
                b"NOCASE" => search.ignores_case = true,
                b"WITHVALUES" => search.with_values = true,
                b"LIMIT" => search.limit = Some(limit(args)?),
                _ => return Err(Error::SYNTAX),
            }
        }
        for (kind, text) in tests {
            search.predicates.push(Predicate::new(&kind, text, search.ignores_case)?);
        }
        if search.predicates.is_empty() { Err(Error::SYNTAX) } else { Ok(search) }
    }

    fn accepts<'a>(&self, mut value: &'a [u8], folded: &'a mut Vec<u8>) -> bool {
        if self.ignores_case {
            folded.clear();
            folded.extend(value.iter().map(u8::to_ascii_lowercase));
            value = folded;
        }
        let mut verdicts = self.predicates.iter().map(|predicate| predicate.accepts(value));
        if self.needs_all { verdicts.all(|it| it) } else { verdicts.any(|it| it) }
    }
}

fn bound(text: &[u8]) -> Result<u64, Error> {
    match text {
        b"-" => Ok(0),
        b"+" => Ok(MAX_INDEX),
        _ => index(text),
    }
}

/// ARGREP key start end <EXACT text | MATCH text | GLOB pattern | RE pattern | option>...
pub fn argrep(call: &mut Call) -> Outcome {
    let (key, start, end) = (call.args.key()?, call.args.bytes()?, call.args.bytes()?);
    let mut span = Span { start: bound(start)?, end: bound(end)? };
    let search = Search::parse(&mut call.args)?;
    let array = call.db.read_or_empty::<Array>(key)?;
    // `+` is the highest index in use, so a range that starts beyond that runs backwards to it.
    for (text, bound) in [(start, &mut span.start), (end, &mut span.end)] {
        if text == b"+" {
            *bound = array.length().saturating_sub(1);
        }
    }
    let mut folded = Vec::new();
    let found = span.elements(&array).filter(|(_, value)| search.accepts(value, &mut folded));
    reply_found(call.reply, found.take(search.limit.unwrap_or(usize::MAX)), search.with_values);
    Ok(())
}
