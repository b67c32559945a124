//! The words of `SHUTDOWN`, which `shutdown-on-sigint` and `shutdown-on-sigterm` take too.

use super::codec::{Codec, Words, joined, words};

/// How to stop.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Shutdown {
    /// `None` saves if save points are configured.
    pub save: Option<bool>,
    /// Do not wait for replicas.
    pub now: bool,
    /// Exit even if the data cannot be saved.
    pub force: bool,
    /// Carry on rather than leave slots without a primary.
    pub safe: bool,
}

impl Shutdown {
    /// Takes a word in upper case. False if it is unknown, or contradicts an earlier one.
    pub(crate) fn accept(&mut self, word: &[u8]) -> bool {
        match word {
            b"SAVE" if self.save != Some(false) => self.save = Some(true),
            b"NOSAVE" if self.save != Some(true) => self.save = Some(false),
            b"NOW" => self.now = true,
            b"FORCE" => self.force = true,
            b"SAFE" => self.safe = true,
            _ => return false,
        }
        true
    }

    /// Whether a primary that still has slots may exit.
    pub(crate) fn may_abandon_slots(self) -> bool {
        !self.safe || self.force
    }
}

impl Codec<Shutdown> for Words {
    const WORDS: bool = true;

    fn parse(&self, text: &[u8], value: &mut Shutdown) -> Result<(), String> {
        *value = Shutdown::default();
        for word in words(&text.to_ascii_uppercase())? {
            // A primary hands its shard over in any case.
            if !matches!(word, "DEFAULT" | "FAILOVER") && !value.accept(word.as_bytes()) {
                return Err("argument(s) must be among the following: default, save or nosave, \
                            now, force, safe, failover"
                    .into());
            }
        }
        Ok(())
    }

    fn render(&self, &Shutdown { save, now, force, safe }: &Shutdown) -> Vec<u8> {
        let (saves, discards) = (save == Some(true), save == Some(false));
        let words =
            [("save", saves), ("nosave", discards), ("now", now), ("force", force), ("safe", safe)];
        let text = joined(words.iter().filter(|(_, is_on)| *is_on).map(|(word, _)| word));
        if text.is_empty() { "default".into() } else { text }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Shutdown, String> {
        let mut options = Shutdown::default();
        Words.parse(text.as_bytes(), &mut options).map(|()| options)
    }

    #[test]
    fn safe_keeps_a_primary_with_slots_running_unless_it_is_forced() {
        for (text, may_exit) in
            [("default", true), ("Safe", false), ("nosave now safe", false), ("safe force", true)]
        {
            assert_eq!(parse(text).unwrap().may_abandon_slots(), may_exit, "{text}");
        }
    }

    #[test]
    fn unknown_and_contradictory_words_are_refused() {
        for text in ["save nosave", "nosave save", "abort"] {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
