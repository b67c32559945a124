//! What the paths of one command may cost.

use regex_automata::nfa::thompson::pikevm::{Cache, PikeVM};
use regex_automata::nfa::thompson::{Config, WhichCaptures};

use crate::Error;

/// A step is about the work of looking at one value. Unit tests have limits that are quick to reach.
const MOST_STEPS: usize = if cfg!(test) { 1_000_000 } else { 20_000_000 };
const MOST_MATCHES: usize = if cfg!(test) { 100_000 } else { 4_000_000 };
/// Of a string that is compared or a name that is looked up; of a string that a regular expression
/// searches, this many times its states.
const BYTES_PER_STEP: usize = 128;

const LONGEST_PATTERN: usize = 4096;
const LARGEST_AUTOMATON: usize = 10 << 20;
const STEPS_PER_PATTERN_BYTE: usize = 100;
const PATTERNS_KEPT: usize = 8;

const TOO_COSTLY: Error = Error::fixed("ERR the path takes more than 20 million steps");
const TOO_MANY: Error = Error::fixed("ERR the path matches more than 4 million values");
const PATTERN_TOO_LARGE: Error = Error::fixed("ERR the path's regular expression is too large");

/// `None` if it is malformed, and so matches nothing.
type Compiled = Option<(PikeVM, Cache)>;

#[derive(Default)]
pub struct Budget {
    steps: usize,
    patterns: Vec<(Vec<u8>, Compiled)>,
}

pub fn check_matches(so_far: usize) -> Result<(), Error> {
    (so_far < MOST_MATCHES).then_some(()).ok_or(TOO_MANY)
}

impl Budget {
    #[inline]
    pub fn spend(&mut self, steps: usize) -> Result<(), Error> {
        self.steps = self.steps.saturating_add(steps);
        if self.steps <= MOST_STEPS { Ok(()) } else { Err(TOO_COSTLY) }
    }

    #[inline]
    pub fn spend_on_bytes(&mut self, len: usize) -> Result<(), Error> {
        self.spend(1 + len / BYTES_PER_STEP)
    }

    /// Whether a regular expression matches somewhere in the text.
    pub(super) fn search(&mut self, pattern: &[u8], text: &[u8]) -> Result<bool, Error> {
        let known = self.patterns.iter().position(|(known, _)| known == pattern);
        let at = known.map_or_else(|| self.compile(pattern), Ok)?;
        let states = self.patterns[at].1.as_ref().map_or(0, |it| it.0.get_nfa().states().len());
        self.spend_on_bytes(states * (text.len() + 1) + pattern.len())?;
        Ok(self.patterns[at].1.as_mut().is_some_and(|(regex, cache)| regex.is_match(cache, text)))
    }

    /// Returns its place among the patterns.
    fn compile(&mut self, pattern: &[u8]) -> Result<usize, Error> {
        if pattern.len() > LONGEST_PATTERN {
            return Err(PATTERN_TOO_LARGE);
        }
        let config = Config::new()
            .nfa_size_limit(Some(LARGEST_AUTOMATON))
            .which_captures(WhichCaptures::Implicit);
        let regex =
            match PikeVM::builder().thompson(config).build(&String::from_utf8_lossy(pattern)) {
                Err(error) if error.size_limit().is_some() => return Err(PATTERN_TOO_LARGE),
                built => built.ok(),
            };
        let states = regex.as_ref().map_or(0, |regex| regex.get_nfa().states().len());
        self.spend(states + pattern.len() * STEPS_PER_PATTERN_BYTE)?;
        self.patterns.truncate(PATTERNS_KEPT - 1);
        self.patterns.push((pattern.to_vec(), regex.map(|it| (it.clone(), it.create_cache()))));
        Ok(self.patterns.len() - 1)
    }
}
