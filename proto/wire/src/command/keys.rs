//! Which arguments of a request are keys.

use super::{CommandId, Flags, KeyFlags, Spec};

/// One run of keys among a command's arguments.
#[derive(Clone, Copy, Debug)]
pub struct KeySpec {
    pub start: KeyStart,
    pub search: KeySearch,
    /// The distance from one key to the next.
    pub step: u8,
    pub flags: KeyFlags,
}

/// Where a run of keys begins.
#[derive(Clone, Copy, Debug)]
pub enum KeyStart {
    Index(u8),
    /// After `word`, which is looked for from position `from` (backwards when negative).
    Keyword {
        word: &'static str,
        from: i8,
    },
    Unknown,
}

/// How far a run of keys reaches.
#[derive(Clone, Copy, Debug)]
pub enum KeySearch {
    /// To `last`, counted from the run's start or, when negative, from the request's end. With a
    /// `limit` of 2, only the first half of that.
    Range {
        last: i8,
        limit: u8,
    },
    /// The run opens with the number of its keys.
    Counted,
    Unknown,
}

/// The vocabulary of the table's `keys[..]` column.
pub(super) mod builder {
    use super::{KeyFlags, KeySearch, KeySpec, KeyStart};

    const ONE: KeySearch = KeySearch::Range { last: 0, limit: 0 };

    const fn new(start: KeyStart, search: KeySearch) -> KeySpec {
        KeySpec { start, search, step: 1, flags: KeyFlags::empty() }
    }

    pub const fn at(index: u8) -> KeySpec {
        new(KeyStart::Index(index), ONE)
    }

    pub const fn counted(index: u8) -> KeySpec {
        new(KeyStart::Index(index), KeySearch::Counted)
    }

    pub const fn after(word: &'static str, from: i8) -> KeySpec {
        new(KeyStart::Keyword { word, from }, ONE)
    }

    pub const fn unknown() -> KeySpec {
        new(KeyStart::Unknown, KeySearch::Unknown)
    }

    impl KeySpec {
        pub(in crate::command) const fn until(self, last: i8) -> Self {
            Self { search: KeySearch::Range { last, limit: 0 }, ..self }
        }

        pub(in crate::command) const fn first_half(self) -> Self {
            Self { search: KeySearch::Range { last: -1, limit: 2 }, ..self }
        }

        pub(in crate::command) const fn step(self, step: u8) -> Self {
            Self { step, ..self }
        }

        pub(in crate::command) const fn flags(self, flags: KeyFlags) -> Self {
            Self { flags, ..self }
        }
    }
}

/// The keys at fixed positions, as `COMMAND`'s first, last and step describe them.
pub(super) struct FixedRange {
    pub first: u8,
    pub last: i8,
    pub step: u8,
    /// Whether those are all of the command's keys.
    pub complete: bool,
}

/// Joins the leading specs that have fixed positions; in the table they always adjoin.
pub(super) const fn fixed_range(mut specs: &[KeySpec]) -> FixedRange {
    let mut range = FixedRange { first: 0, last: 0, step: 0, complete: true };
    while let [spec, rest @ ..] = specs {
        let (KeyStart::Index(index), KeySearch::Range { last, .. }) = (spec.start, spec.search)
        else {
            range.complete = false;
            break;
        };
        if range.first == 0 {
            range.first = index;
        }
        range.last = if last < 0 { last } else { index as i8 + last };
        range.step = spec.step;
        specs = rest;
    }
    range
}

/// Positions `next`, `next + step` and so on, below `end`.
#[derive(Clone, Copy)]
struct Run {
    next: usize,
    end: usize,
    step: usize,
}

impl Run {
    const EMPTY: Self = Self::between(0, 0);

    const fn between(next: usize, end: usize) -> Self {
        Self { next, end, step: 1 }
    }

    fn single(position: Option<usize>) -> Self {
        position.map_or(Self::EMPTY, |position| Self::between(position, position + 1))
    }
}

/// No command has more than a run of fixed keys and a run of movable ones.
#[derive(Clone)]
struct Positions {
    current: Run,
    then: Run,
}

impl Iterator for Positions {
    type Item = usize;

    #[inline]
    fn next(&mut self) -> Option<usize> {
        if self.current.next >= self.current.end {
            if self.then.next >= self.then.end {
                return None;
            }
            self.current = std::mem::replace(&mut self.then, Run::EMPTY);
        }
        let position = self.current.next;
        self.current.next += self.current.step;
        Some(position)
    }
}

impl Spec {
    /// The positions in `argv` of everything that has a slot: keys and shard channels. Each is in
    /// bounds. Where the request is malformed, its movable keys are left out.
    #[inline]
    pub fn key_positions(&self, argv: &[&[u8]]) -> impl Iterator<Item = usize> + Clone + use<> {
        let end = match self.last_key {
            0 => 0,
            last @ 1.. => argv.len().min(last as usize + 1),
            last => (argv.len() + 1).saturating_sub(usize::from(last.unsigned_abs())),
        };
        let fixed = Run { next: self.first_key.into(), end, step: self.key_step.into() };
        if self.flags.contains(Flags::MOVABLE_KEYS) {
            self.with_movable(fixed, argv)
        } else {
            Positions { current: fixed, then: Run::EMPTY }
        }
    }

    #[inline]
    pub fn first_key_position(&self, argv: &[&[u8]]) -> Option<usize> {
        match self.flags.contains(Flags::MOVABLE_KEYS) {
            true => self.key_positions(argv).next(),
            false => {
                Some(self.first_key.into()).filter(|position| (1..argv.len()).contains(position))
            }
        }
    }

    /// Whether the command takes keys. Shard channels do not count.
    #[inline]
    pub fn has_keys(&self) -> bool {
        self.key_specs.iter().any(|spec| !spec.flags.contains(KeyFlags::NOT_KEY))
    }

    /// What the request does to the key at `position`, which is one of [`Self::key_positions`].
    pub fn key_flags(&self, argv: &[&[u8]], position: usize) -> KeyFlags {
        let has = |from: usize, word: &str| argv.iter().skip(from).any(|arg| is(arg, word));
        match self.id {
            CommandId::Set if !has(3, "get") => KeyFlags::OW | KeyFlags::UPDATE,
            CommandId::Bitfield if !has(2, "set") && !has(2, "incrby") => {
                KeyFlags::RO | KeyFlags::ACCESS
            }
            CommandId::Delex if argv.len() == 2 => KeyFlags::RM | KeyFlags::DELETE,
            _ => {
                let first = position == usize::from(self.first_key);
                let spec = if first { self.key_specs.first() } else { self.key_specs.last() };
                spec.map_or(KeyFlags::empty(), |spec| spec.flags)
                    - (KeyFlags::VARIABLE_FLAGS | KeyFlags::INCOMPLETE)
            }
        }
    }

    fn with_movable(&self, fixed: Run, argv: &[&[u8]]) -> Positions {
        let movable = match self.id {
            CommandId::Migrate if argv.get(3).is_some_and(|key| key.is_empty()) => {
                let keys = options(argv, 6, &[("auth", 1), ("auth2", 2)])
                    .find(|&at| is(argv[at], "keys"))
                    .map_or(fixed, |at| Run::between(at + 1, argv.len()));
                return Positions { current: keys, then: Run::EMPTY };
            }
            CommandId::Sort => {
                destination(argv, 2, &[("limit", 2), ("get", 1), ("by", 1), ("store", 1)])
            }
            CommandId::Georadius | CommandId::Georadiusbymember => {
                destination(argv, 5, &[("store", 1), ("storedist", 1)])
            }
            CommandId::Xread | CommandId::Xreadgroup => {
                options(argv, 1, &[("group", 2), ("count", 1), ("block", 1), ("claim", 1)])
                    .find(|&at| is(argv[at], "streams"))
                    .filter(|at| (argv.len() - at - 1).is_multiple_of(2))
                    .map_or(Run::EMPTY, |at| Run::between(at + 1, at + 1 + (argv.len() - at) / 2))
            }
            _ => self.key_specs.last().and_then(|spec| counted(spec, argv)).unwrap_or(Run::EMPTY),
        };
        Positions { current: fixed, then: movable }
    }
}

fn is(argument: &[u8], word: &str) -> bool {
    argument.eq_ignore_ascii_case(word.as_bytes())
}

/// The positions of option words from `from` on, skipping as many values as each one takes.
fn options(argv: &[&[u8]], from: usize, values: &[(&str, usize)]) -> impl Iterator<Item = usize> {
    let next = move |&at: &usize| {
        let word = argv.get(at)?;
        Some(at + 1 + values.iter().find(|(name, _)| is(word, name)).map_or(0, |(_, count)| *count))
    };
    std::iter::successors(Some(from), next).take_while(|&at| at < argv.len())
}

/// The key after the last `STORE` or `STOREDIST`.
fn destination(argv: &[&[u8]], from: usize, values: &[(&str, usize)]) -> Run {
    let stores = |&at: &usize| is(argv[at], "store") || is(argv[at], "storedist");
    let keys = options(argv, from, values).filter(stores).map(|at| at + 1);
    Run::single(keys.filter(|&key| key < argv.len()).last())
}

fn counted(spec: &KeySpec, argv: &[&[u8]]) -> Option<Run> {
    let (KeyStart::Index(index), KeySearch::Counted) = (spec.start, spec.search) else {
        return None;
    };
    let (next, step) = (usize::from(index) + 1, usize::from(spec.step));
    let count: usize = str::from_utf8(argv.get(next - 1)?).ok()?.parse().ok()?;
    let end = count.checked_mul(step)?.checked_add(next)?;
    (end <= argv.len()).then_some(Run { next, end, step })
}
