//! Keeping keys that have no hash tag in one slot, by their prefix.

use std::borrow::Cow;
use std::rc::Rc;

use crate::command::Spec;

/// That of RQ, the Python job queue, which uses many keys in one transaction.
pub const DEFAULT_PREFIX: &str = "rq:";

/// Any client of a node may name prefixes, so they must take little memory and time.
const MOST_PREFIXES: usize = 256;
const LONGEST_PREFIX: usize = 1024;

/// A key with one of these prefixes is stored with that prefix in front of it as a hash tag:
/// `rq:queues` as `{rq:}rq:queues`. A stored name has no such prefix, so renaming twice is harmless.
#[derive(Clone, Default, PartialEq)]
pub struct Colocation(Rc<[Vec<u8>]>);

#[derive(Debug, thiserror::Error)]
#[error(
    "a prefix to colocate must not be empty or contain a brace, and there may be {MOST_PREFIXES} \
    of up to {LONGEST_PREFIX} bytes"
)]
pub struct InvalidPrefix;

impl Colocation {
    pub fn of(prefixes: &[String]) -> Result<Colocation, InvalidPrefix> {
        prefixes.iter().try_fold(Colocation::default(), |all, prefix| all.with(prefix.as_bytes()))
    }

    pub fn with(&self, prefix: &[u8]) -> Result<Colocation, InvalidPrefix> {
        if self.prefixes().any(|known| known == prefix) {
            return Ok(self.clone());
        }
        let fits = self.0.len() < MOST_PREFIXES && (1..=LONGEST_PREFIX).contains(&prefix.len());
        if !fits || prefix.iter().any(|byte| b"{}".contains(byte)) {
            return Err(InvalidPrefix);
        }
        // The shortest prefix that fits decides, whatever the order in which they were given.
        let mut prefixes: Vec<_> = self.prefixes().chain([prefix]).map(Vec::from).collect();
        prefixes.sort();
        Ok(Colocation(prefixes.into()))
    }

    pub fn prefixes(&self) -> impl Iterator<Item = &[u8]> {
        self.0.iter().map(Vec::as_slice)
    }

    #[inline]
    fn prefix_of(&self, key: &[u8]) -> Option<&[u8]> {
        self.prefixes().find(|prefix| key.first() == prefix.first() && key.starts_with(prefix))
    }

    /// The request with its keys' stored names, unless that changes nothing.
    #[inline]
    pub fn rename<'a>(&self, spec: &Spec, argv: &[&'a [u8]]) -> Option<Vec<Cow<'a, [u8]>>> {
        let mut renamed = None;
        for at in spec.key_positions(argv) {
            if self.prefix_of(argv[at]).is_some() && spec.has_keys() {
                let words = renamed.get_or_insert_with(|| {
                    argv.iter().map(|&word| word.into()).collect::<Vec<_>>()
                });
                words[at] = self.store(argv[at]);
            }
        }
        renamed
    }

    /// Whether this is the plain name of a colocated key, or its stored name.
    pub fn concerns(&self, key: &[u8]) -> bool {
        self.prefix_of(self.restore(key)).is_some()
    }

    /// The name under which a key is stored.
    pub fn store<'a>(&self, key: &'a [u8]) -> Cow<'a, [u8]> {
        self.prefix_of(key).map_or(key.into(), |prefix| [b"{", prefix, b"}", key].concat().into())
    }

    /// The name by which clients know a stored key.
    pub fn restore<'a>(&self, stored: &'a [u8]) -> &'a [u8] {
        let untagged = |prefix: &[u8]| {
            let key = stored.strip_prefix(b"{")?.strip_prefix(prefix)?.strip_prefix(b"}")?;
            (self.prefix_of(key) == Some(prefix)).then_some(key)
        };
        self.prefixes().find_map(untagged).unwrap_or(stored)
    }

    /// The same for a listing. That leaves out a key which a cluster client has stored with such a
    /// prefix and no tag, since its name would lead to another key.
    pub fn listed<'a>(&self, stored: &'a [u8]) -> Option<&'a [u8]> {
        self.prefix_of(stored).is_none().then(|| self.restore(stored))
    }

    /// A glob pattern that fits the stored name of every key that `pattern` fits, and maybe others.
    pub fn widen<'a>(&self, pattern: &'a [u8]) -> Cow<'a, [u8]> {
        let literal = pattern.split(|byte| b"*?[\\".contains(byte)).next().unwrap_or_default();
        let may_fit = |prefix: &[u8]| prefix.starts_with(literal) || literal.starts_with(prefix);
        match !pattern.starts_with(b"*") && self.prefixes().any(may_fit) {
            true => [b"*", pattern].concat().into(),
            false => pattern.into(),
        }
    }
}

/// The plain name of a key, if its stored name is one that some prefix would give it.
pub fn untagged(stored: &[u8]) -> Option<&[u8]> {
    let mut parts = stored.strip_prefix(b"{")?.splitn(2, |&byte| byte == b'}');
    let (prefix, key) = parts.next().zip(parts.next())?;
    key.starts_with(prefix).then_some(key)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::command::CommandId;

    #[test]
    fn only_keys_with_a_prefix_are_renamed_and_the_shortest_prefix_wins() {
        let colocation = Colocation::default().with(b"rq:job").unwrap().with(b"rq:").unwrap();
        let argv: [&[u8]; 5] = [b"MSET", b"rq:job:{1}", b"rq:value", b"other", b"x"];
        let renamed = colocation.rename(CommandId::Mset.spec(), &argv).unwrap();
        assert_eq!(renamed.join(&b' '), b"MSET {rq:}rq:job:{1} rq:value other x");
        assert_eq!(colocation.restore(&renamed[1]), argv[1]);
        assert_eq!(colocation.restore(b"{rq:}other"), b"{rq:}other");
        assert!(colocation.rename(CommandId::Get.spec(), &[b"GET", &renamed[1]]).is_none());
        assert!(colocation.with(b"{a").is_err());
    }
}
