//! A typed cursor over a command's arguments.

use std::ops::Deref;

use slotwise_wire::number::{parse_f64, parse_i64};

use crate::Error;

/// Starts after the command's name. Asking for an argument that is not there is a syntax error.
#[derive(Clone, Copy)]
pub struct Args<'a> {
    all: &'a [&'a [u8]],
    rest: &'a [&'a [u8]],
}

/// An option word in upper case, for matching against byte strings. A longer word reads as empty.
#[derive(Clone, Copy)]
pub struct Keyword<'a> {
    upper: [u8; 31],
    len: u8,
    /// The word as it was sent.
    pub original: &'a [u8],
}

impl<'a> Args<'a> {
    /// The arguments after the first `name_words`.
    #[inline]
    pub fn new(all: &'a [&'a [u8]], name_words: usize) -> Args<'a> {
        Args { all, rest: all.get(name_words..).unwrap_or_default() }
    }

    /// The whole command, its name included.
    #[inline]
    pub fn all(&self) -> &'a [&'a [u8]] {
        self.all
    }

    /// How many are left.
    #[inline]
    pub fn len(&self) -> usize {
        self.rest.len()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.rest.is_empty()
    }

    pub fn peek(&self) -> Option<&'a [u8]> {
        self.rest.first().copied()
    }

    #[inline]
    pub fn optional(&mut self) -> Option<&'a [u8]> {
        self.rest.split_off_first().copied()
    }

    #[inline]
    pub fn bytes(&mut self) -> Result<&'a [u8], Error> {
        self.optional().ok_or(Error::SYNTAX)
    }

    #[inline]
    pub fn key(&mut self) -> Result<&'a [u8], Error> {
        self.bytes()
    }

    /// An argument that is meant as text, such as a name.
    pub fn text(&mut self) -> Result<std::borrow::Cow<'a, str>, Error> {
        self.bytes().map(String::from_utf8_lossy)
    }

    #[inline]
    pub fn integer(&mut self) -> Result<i64, Error> {
        parse_i64(self.bytes()?).ok_or(Error::NOT_INTEGER)
    }

    /// An integer of at least `least` that fits `T`, or else the error `complaint`.
    pub fn at_least<T: TryFrom<i64>>(
        &mut self,
        least: i64,
        complaint: impl Into<Error>,
    ) -> Result<T, Error> {
        let value = parse_i64(self.bytes()?).filter(|&value| value >= least);
        value.and_then(|value| value.try_into().ok()).ok_or_else(|| complaint.into())
    }

    #[inline]
    pub fn double(&mut self) -> Result<f64, Error> {
        parse_f64(self.bytes()?).ok_or(Error::NOT_FLOAT)
    }

    /// The next `count` arguments.
    pub fn take(&mut self, count: usize) -> Result<&'a [&'a [u8]], Error> {
        self.rest.split_off(..count).ok_or(Error::SYNTAX)
    }

    /// All that are left.
    #[inline]
    pub fn rest(&mut self) -> &'a [&'a [u8]] {
        std::mem::take(&mut self.rest)
    }

    /// All that are left, in pairs; `None` if one is left over.
    pub fn pairs(&mut self) -> Option<&'a [[&'a [u8]; 2]]> {
        let (pairs, odd) = self.rest().as_chunks();
        odd.is_empty().then_some(pairs)
    }

    /// Takes the next argument if it is `word`, in any letter case.
    #[inline]
    pub fn accept(&mut self, word: &str) -> bool {
        self.peek().is_some_and(|next| next.eq_ignore_ascii_case(word.as_bytes()))
            && self.optional().is_some()
    }

    /// The next argument as an option word: `while let Some(word) = args.keyword() { match &*word`.
    #[inline]
    pub fn keyword(&mut self) -> Option<Keyword<'a>> {
        self.optional().map(Keyword::new)
    }

    /// Fails if any argument is left.
    pub fn finish(&self) -> Result<(), Error> {
        if self.is_empty() { Ok(()) } else { Err(Error::SYNTAX) }
    }

    /// For a subcommand whose arguments make no sense.
    pub fn subcommand_syntax_error(&self) -> Error {
        let word =
            |at: usize| String::from_utf8_lossy(self.all.get(at).copied().unwrap_or_default());
        Error::new(format_args!(
            "ERR unknown subcommand or wrong number of arguments for '{:.128}'. Try {} HELP.",
            word(1),
            word(0).to_uppercase()
        ))
    }
}

impl<'a> Keyword<'a> {
    #[inline]
    pub fn new(original: &'a [u8]) -> Keyword<'a> {
        let mut keyword = Keyword { upper: [0; _], len: 0, original };
        if let Some(upper) = keyword.upper.get_mut(..original.len()) {
            upper.iter_mut().zip(original).for_each(|(to, from)| *to = from.to_ascii_uppercase());
            keyword.len = original.len() as u8;
        }
        keyword
    }
}

impl Deref for Keyword<'_> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.upper[..usize::from(self.len)]
    }
}

impl std::fmt::Display for Keyword<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        String::from_utf8_lossy(self.original).fmt(f)
    }
}
