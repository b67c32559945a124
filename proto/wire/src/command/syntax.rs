//! Reads a row's syntax into the tree of arguments that `COMMAND DOCS` gives, from which
//! `redis-cli` builds its hints.

use std::iter::Peekable;

#[derive(Debug, PartialEq)]
pub struct Argument {
    pub kind: Kind,
    pub optional: bool,
    pub repeated: bool,
}

#[derive(Debug, PartialEq)]
pub enum Kind {
    /// A word to be sent as it stands.
    Token(&'static str),
    /// A place for the caller's value.
    Value(&'static str),
    Sequence(Vec<Argument>),
    Choice(Vec<Argument>),
}

pub fn parse(syntax: &'static str) -> Vec<Argument> {
    let mut words = words(syntax).peekable();
    match choice(&mut words) {
        Argument { kind: Kind::Sequence(all), optional: false, repeated: false } => all,
        single => vec![single],
    }
}

fn words(mut rest: &'static str) -> impl Iterator<Item = &'static str> {
    std::iter::from_fn(move || {
        rest = rest.trim_start();
        let length = match rest.find([' ', '[', ']', '<', '>', '.']) {
            Some(0) if rest.starts_with("...") => 3,
            Some(at) => at.max(1),
            None => rest.len(),
        };
        let word;
        (word, rest) = rest.split_at(length);
        Some(word).filter(|word| !word.is_empty())
    })
}

fn choice(words: &mut Peekable<impl Iterator<Item = &'static str>>) -> Argument {
    let mut options = vec![sequence(words)];
    while words.next_if_eq(&"|").is_some() {
        options.push(sequence(words));
    }
    gather(options, Kind::Choice)
}

fn sequence(words: &mut Peekable<impl Iterator<Item = &'static str>>) -> Argument {
    let mut parts = Vec::new();
    while let Some(word) = words.next_if(|word| !matches!(*word, "|" | "]" | ">")) {
        let mut part = match word {
            "[" | "<" => {
                let inner = choice(words);
                words.next();
                inner
            }
            _ if word.contains(char::is_lowercase) => plain(Kind::Value(word)),
            _ => plain(Kind::Token(word)),
        };
        part.optional |= word == "[";
        part.repeated |= words.next_if_eq(&"...").is_some();
        parts.push(part);
    }
    gather(parts, Kind::Sequence)
}

fn gather(mut parts: Vec<Argument>, kind: fn(Vec<Argument>) -> Kind) -> Argument {
    if parts.len() == 1 { parts.remove(0) } else { plain(kind(parts)) }
}

fn plain(kind: Kind) -> Argument {
    Argument { kind, optional: false, repeated: false }
}

impl Argument {
    /// The first word in it, in lower case.
    pub fn name(&self) -> String {
        match &self.kind {
            Kind::Token(word) | Kind::Value(word) => word.to_lowercase(),
            Kind::Sequence(parts) | Kind::Choice(parts) => {
                parts.first().map(Self::name).unwrap_or_default()
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn brackets_bars_and_dots_become_a_tree() {
        let either = Kind::Choice(vec![plain(Kind::Token("NX")), plain(Kind::Token("XX"))]);
        let pair = Kind::Sequence(vec![plain(Kind::Value("score")), plain(Kind::Value("member"))]);
        let expected = [
            plain(Kind::Value("key")),
            Argument { optional: true, ..plain(either) },
            Argument { repeated: true, ..plain(pair) },
        ];
        assert_eq!(parse("key [NX | XX] <score member>..."), expected);
        assert_eq!(parse(""), []);
    }
}
