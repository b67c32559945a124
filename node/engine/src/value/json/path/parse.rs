//! Reads a path. Spaces may stand between any two of its tokens.

use std::borrow::Cow;
use std::cmp::Ordering;

use smallvec::SmallVec;

use super::filter::{Comparison, Filter, Term};
use super::{Path, Segment, is_legacy, is_root};
use crate::Error;
use crate::value::json::build::Builder;
use crate::value::json::{Number, Shape};

/// A filter's own paths may go to the bottom of the document, each on top of the one outside it.
const MOST_NESTED_FILTERS: usize = 4;
const MOST_NESTED_PARENTHESES: usize = 32;
/// Of segments, names, indexes and conditions together.
const MOST_PARTS: usize = 1 << 16;

const TOO_COMPLEX: Error = Error::fixed("ERR the path is too long or too deeply nested");

const COMPARISONS: [(&str, Comparison); 6] = [
    ("==", Comparison::Equal),
    ("=~", Comparison::Matches),
    ("<=", Comparison::Order(Ordering::is_le)),
    (">=", Comparison::Order(Ordering::is_ge)),
    ("<", Comparison::Order(Ordering::is_lt)),
    (">", Comparison::Order(Ordering::is_gt)),
];

/// The bytes of a name that needs no quotes.
static IS_PLAIN: [bool; 256] = {
    let (mut table, mut byte) = ([false; 256], 0u8);
    while byte < 128 {
        table[byte as usize] = byte.is_ascii_alphanumeric()
            || matches!(byte, b'#' | b'$' | b'%' | b'+' | b'-' | b'/' | b':' | b'^'..=b'`' | b'~');
        byte += 1;
    }
    table
};

impl<'a> Path<'a> {
    pub fn parse(text: &'a str) -> Result<Path<'a>, Error> {
        let (text, mut segments) = (text.as_bytes(), SmallVec::new());
        let is_legacy = is_legacy(text);
        if !is_root(text) {
            // A legacy path stands for `$` or `$.` and itself, and errors count those bytes too.
            let lacks_dot = is_legacy && !text.starts_with(b".");
            let len = text.len() + usize::from(is_legacy) + usize::from(lacks_dot);
            let rest = &text[usize::from(!is_legacy)..];
            let mut parser = Parser { rest, len, parts: 0, filters: 0, parentheses: 0 };
            if lacks_dot {
                segments.push(parser.selector()?);
            }
            parser.segments(&mut segments)?;
            if parser.peek().is_some() {
                return Err(parser.expected("one of the following: EOI, '..'"));
            }
        }
        Ok(Path { segments, is_legacy })
    }
}

struct Parser<'a> {
    rest: &'a [u8],
    len: usize,
    parts: usize,
    filters: usize,
    parentheses: usize,
}

impl<'a> Parser<'a> {
    #[cold]
    fn expected(&self, what: &str) -> Error {
        let at = self.len - self.rest.len();
        format!("Error occurred at position {at}, Error at position {at}: expected {what}").into()
    }

    #[inline]
    fn peek(&mut self) -> Option<u8> {
        while let [b' ', rest @ ..] = self.rest {
            self.rest = rest;
        }
        self.rest.first().copied()
    }

    #[inline]
    fn accept(&mut self, token: &str) -> bool {
        self.peek();
        self.rest.strip_prefix(token.as_bytes()).map(|rest| self.rest = rest).is_some()
    }

    fn expect(&mut self, token: &str) -> Result<(), Error> {
        self.accept(token).then_some(()).ok_or_else(|| self.expected(&format!("'{token}'")))
    }

    #[inline]
    fn take(&mut self, len: usize) -> &'a [u8] {
        self.rest.split_off(..len).unwrap_or_default()
    }

    #[inline]
    fn count_part(&mut self) -> Result<(), Error> {
        self.parts += 1;
        if self.parts <= MOST_PARTS { Ok(()) } else { Err(TOO_COMPLEX) }
    }

    /// One or more, with the separator between them.
    fn list<T, All: Default + Extend<T>>(
        &mut self,
        separator: &str,
        mut one: impl FnMut(&mut Self) -> Result<T, Error>,
    ) -> Result<All, Error> {
        let mut all = All::default();
        loop {
            self.count_part()?;
            all.extend([one(self)?]);
            if !self.accept(separator) {
                return Ok(all);
            }
        }
    }

    #[inline]
    fn segments(&mut self, segments: &mut SmallVec<[Segment<'a>; 4]>) -> Result<(), Error> {
        loop {
            if self.accept("..") {
                segments.push(Segment::Descendants);
            } else if !self.accept(".") && self.peek() != Some(b'[') {
                return Ok(());
            }
            self.count_part()?;
            segments.push(self.selector()?);
        }
    }

    /// What follows a dot.
    #[inline]
    fn selector(&mut self) -> Result<Segment<'a>, Error> {
        if self.accept("*") {
            return Ok(Segment::Wildcard);
        }
        if self.accept("[") {
            let segment = self.bracketed()?;
            return self.expect("]").map(|()| segment);
        }
        match self.rest.iter().take_while(|&&byte| IS_PLAIN[usize::from(byte)]).count() {
            0 => Err(self.expected("one of the following: <string>, '*'")),
            len => Ok(Segment::Name(self.take(len).into())),
        }
    }

    fn bracketed(&mut self) -> Result<Segment<'a>, Error> {
        if self.accept("*") {
            return Ok(Segment::Wildcard);
        }
        if self.accept("?") {
            self.filters += 1;
            let filter =
                if self.filters > MOST_NESTED_FILTERS { Err(TOO_COMPLEX) } else { self.any() };
            self.filters -= 1;
            return Ok(Segment::Filter(Box::new(filter?)));
        }
        if matches!(self.peek(), Some(b'"' | b'\'')) {
            let mut names: Vec<_> = self.list(",", Parser::quoted)?;
            let is_one = names.len() == 1;
            return Ok(names.pop_if(|_| is_one).map_or(Segment::Names(names), Segment::Name));
        }
        let (before, start) = (self.rest, self.integer());
        if self.accept(":") {
            let end = self.integer();
            let step = match self.accept(":").then(|| self.integer()).flatten() {
                Some(..=0) => return Err(self.expected("a positive number")),
                step => step.unwrap_or(1) as usize,
            };
            return Ok(Segment::Slice { start, end, step });
        }
        self.rest = before;
        let all = "one of the following: '<string>[,<string>,...]', '<number>', \
                   ['start:end:steps'], '*'";
        self.list(",", |it| it.integer().ok_or_else(|| it.expected(all))).map(Segment::Indexes)
    }

    /// A backslash may stand only before another, or before the quote.
    fn quoted(&mut self) -> Result<Cow<'a, [u8]>, Error> {
        let Some(quote @ (b'"' | b'\'')) = self.peek() else {
            return Err(self.expected("a string"));
        };
        let (mut rest, mut unescaped) = (&self.rest[1..], Vec::new());
        loop {
            let end = memchr::memchr2(quote, b'\\', rest).unwrap_or(rest.len());
            match rest.split_at(end) {
                (text, [b'\\', byte, after @ ..]) if *byte == quote || *byte == b'\\' => {
                    unescaped.extend(text.iter().chain([byte]));
                    rest = after;
                }
                (text, [byte, after @ ..]) if *byte == quote => {
                    self.rest = after;
                    return Ok(match unescaped.is_empty() {
                        true => text.into(),
                        false => [&unescaped, text].concat().into(),
                    });
                }
                _ => return Err(self.expected("a string")),
            }
        }
    }

    /// The length of the integer that comes next, which has no leading zero.
    fn integer_len(&mut self) -> Option<usize> {
        let sign = usize::from(self.peek() == Some(b'-'));
        match &self.rest[sign..] {
            [b'0', ..] => Some(sign + 1),
            digits => Some(sign + count_digits(digits)).filter(|&len| len > sign),
        }
    }

    /// One beyond the range is the nearest in it.
    fn integer(&mut self) -> Option<i64> {
        let len = self.integer_len()?;
        let text = self.take(len);
        let digits = text.strip_prefix(b"-").unwrap_or(text);
        let add =
            |sum: i64, digit: &u8| sum.saturating_mul(10).saturating_add((digit - b'0').into());
        Some(digits.iter().fold(0, add) * if digits.len() < len { -1 } else { 1 })
    }

    fn number(&mut self) -> Option<Number> {
        let mut len = self.integer_len()?;
        if let [b'.', fraction @ ..] = &self.rest[len..]
            && count_digits(fraction) > 0
        {
            len += 1 + count_digits(fraction);
        }
        let text = str::from_utf8(self.take(len)).ok()?;
        text.parse().map(Number::Integer).or_else(|_| text.parse().map(Number::Float)).ok()
    }

    fn any(&mut self) -> Result<Filter<'a>, Error> {
        self.list("||", |it| it.list("&&", Parser::condition).map(Filter::All)).map(Filter::Any)
    }

    fn condition(&mut self) -> Result<Filter<'a>, Error> {
        if self.accept("(") {
            self.parentheses += 1;
            if self.parentheses > MOST_NESTED_PARENTHESES {
                return Err(TOO_COMPLEX);
            }
            let inner = self.any()?;
            self.parentheses -= 1;
            return self.expect(")").map(|()| inner);
        }
        let left = self.term()?;
        if self.accept("!=") {
            return Ok(Filter::NotEqual(left, self.term()?));
        }
        Ok(match COMPARISONS.iter().find(|(token, _)| self.accept(token)) {
            Some(&(_, comparison)) => Filter::Compare(left, comparison, self.term()?),
            None => Filter::Exists(left),
        })
    }

    fn term(&mut self) -> Result<Term<'a>, Error> {
        let mut literal = Builder::default();
        match self.peek() {
            Some(b'@') => return self.inner_path().map(Term::Current),
            Some(b'$') => return self.inner_path().map(Term::Root),
            Some(b'"' | b'\'') => literal.push(Shape::String(&self.quoted()?)),
            _ if self.accept("true") => literal.push(Shape::Boolean(true)),
            _ if self.accept("false") => literal.push(Shape::Boolean(false)),
            _ if self.accept("null") => literal.push(Shape::Null),
            _ => {
                literal.push(Shape::Number(self.number().ok_or_else(|| self.expected("a value"))?))
            }
        }
        Ok(Term::Literal(literal.into()))
    }

    /// After its `@` or `$`, the first dot may be left out.
    fn inner_path(&mut self) -> Result<Vec<Segment<'a>>, Error> {
        self.take(1);
        let mut segments = SmallVec::new();
        if self.peek().is_some_and(|byte| byte == b'*' || IS_PLAIN[usize::from(byte)]) {
            segments.push(self.selector()?);
        }
        self.segments(&mut segments)?;
        Ok(segments.into_vec())
    }
}

fn count_digits(bytes: &[u8]) -> usize {
    bytes.iter().take_while(|byte| byte.is_ascii_digit()).count()
}
