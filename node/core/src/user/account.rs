//! A user, and the rules that describe one.

use sha2::{Digest, Sha256};
use slotwise_wire::command::Spec;

use super::selector::{Selector, plain};
use super::{Denial, Problem, SYNTAX, Word};

pub const DEFAULT: &[u8] = b"default";

type Hash = [u8; 32];

#[derive(Clone, Debug, PartialEq)]
pub struct User {
    pub name: Word,
    /// Spares the hot path every check.
    pub is_unrestricted: bool,
    pub is_enabled: bool,
    /// Only shown: payloads are always checked.
    skips_sanitizing: bool,
    /// `None` takes any password.
    passwords: Option<Vec<Hash>>,
    /// The first takes the rules that are not in parentheses.
    pub selectors: Vec<Selector>,
}

impl User {
    /// One who may do nothing. `all_channels` is what `acl-pubsub-default` says.
    pub fn new(name: &[u8], all_channels: bool) -> Result<User, String> {
        Ok(User {
            name: plain(name).or(Err("Usernames can't contain spaces or null characters"))?,
            is_unrestricted: false,
            is_enabled: false,
            skips_sanitizing: false,
            passwords: Some(Vec::new()),
            selectors: vec![Selector::new(all_channels)],
        })
    }

    /// The user `default` as `requirepass` alone makes it.
    pub fn default_with(password: &[u8]) -> User {
        let rules = ["on", "allkeys", "allchannels", "allcommands"];
        let user = User::new(DEFAULT, true).and_then(|user| user.changed(&rules, true));
        user.expect("these rules are valid").with_only(password)
    }

    /// An empty password means none.
    pub fn with_only(self, password: &[u8]) -> User {
        User { passwords: (!password.is_empty()).then(|| vec![hash(password)]), ..self }
    }

    /// Any other passwords stay.
    pub fn with_passwords_replaced(mut self, old: &[Word], new: &[Word]) -> User {
        new.iter().for_each(|password| self.add_password(hash(password)));
        for password in old.iter().filter(|password| !new.contains(password)) {
            self.remove_password(hash(password)).ok();
        }
        self
    }

    pub fn has_password(&self, password: &[u8]) -> bool {
        self.passwords.as_ref().is_some_and(|known| known.contains(&hash(password)))
    }

    /// All of the rules apply, or none.
    pub fn changed(
        mut self,
        rules: &[impl AsRef<[u8]>],
        all_channels: bool,
    ) -> Result<User, String> {
        let mut rules = rules.iter().map(AsRef::as_ref);
        while let Some(first) = rules.next() {
            let mut rule = first.to_vec();
            while rule.starts_with(b"(") && !rule.ends_with(b")") {
                let unmatched = || {
                    format!("Unmatched parenthesis in acl selector starting at '{}'.", shown(first))
                };
                rule.push(b' ');
                rule.extend(rules.next().ok_or_else(unmatched)?);
            }
            self.apply(&rule, all_channels).map_err(|problem| {
                format!("Error in ACL SETUSER modifier '{}': {problem}", shown(&rule))
            })?;
        }
        self.is_unrestricted = self.selectors.iter().any(Selector::is_unrestricted);
        Ok(self)
    }

    fn apply(&mut self, rule: &[u8], all_channels: bool) -> Result<(), Problem> {
        match (&rule.to_ascii_lowercase()[..], rule) {
            (b"", _) => {}
            (word @ (b"on" | b"off"), _) => self.is_enabled = word == b"on",
            (b"sanitize-payload", _) => self.skips_sanitizing = false,
            (b"skip-sanitize-payload", _) => self.skips_sanitizing = true,
            (b"nopass", _) => self.passwords = None,
            (b"resetpass", _) => self.passwords = Some(Vec::new()),
            (b"clearselectors", _) => self.selectors.truncate(1),
            (b"reset", _) => *self = User::new(&self.name, all_channels).or(Err(SYNTAX))?,
            (_, [b'>', password @ ..]) => self.add_password(hash(password)),
            (_, [b'#', digits @ ..]) => self.add_password(parse_hash(digits)?),
            (_, [b'<', password @ ..]) => self.remove_password(hash(password))?,
            (_, [b'!', digits @ ..]) => self.remove_password(parse_hash(digits)?)?,
            (_, [b'(', rules @ .., b')']) => {
                let mut selector = Selector::new(all_channels);
                let mut rules =
                    rules.split(u8::is_ascii_whitespace).filter(|rule| !rule.is_empty());
                rules.try_for_each(|rule| selector.apply(rule))?;
                // Some clients send the same change to every node of a cluster.
                if !self.selectors[1..].contains(&selector) {
                    self.selectors.push(selector);
                }
            }
            _ => self.selectors[0].apply(rule)?,
        }
        Ok(())
    }

    fn add_password(&mut self, hash: Hash) {
        let passwords = self.passwords.get_or_insert_default();
        if !passwords.contains(&hash) {
            passwords.push(hash);
        }
    }

    fn remove_password(&mut self, hash: Hash) -> Result<(), Problem> {
        let passwords = self.passwords.as_mut().filter(|passwords| passwords.contains(&hash));
        passwords
            .map(|passwords| passwords.retain(|known| *known != hash))
            .ok_or("The password you are trying to remove from the user does not exist")
    }

    pub fn needs_no_password(&self) -> bool {
        self.passwords.is_none()
    }

    /// Whether anybody may be this user without saying so.
    pub fn is_open(&self) -> bool {
        self.is_enabled && self.needs_no_password()
    }

    pub fn accepts(&self, password: &[u8]) -> bool {
        let offered = hash(password);
        let fits = |known: &Hash| constant_time_eq::constant_time_eq_32(known, &offered);
        self.is_enabled && self.passwords.as_ref().is_none_or(|known| known.iter().any(fits))
    }

    /// If no selector allows the command, the error is from the one that came closest.
    pub fn check(
        &self,
        database: Option<usize>,
        spec: &Spec,
        argv: &[&[u8]],
    ) -> Result<(), Denial> {
        let mut closest = Denial::Database(0);
        for selector in &self.selectors {
            match selector.check(database, spec, argv) {
                Ok(()) => return Ok(()),
                Err(denial) => closest = closest.max(denial),
            }
        }
        Err(closest)
    }

    pub fn limits_databases(&self) -> bool {
        self.selectors.iter().any(Selector::limits_databases)
    }

    pub fn flags(&self) -> Vec<&'static str> {
        let sanitizing =
            if self.skips_sanitizing { "skip-sanitize-payload" } else { "sanitize-payload" };
        let state = if self.is_enabled { "on" } else { "off" };
        [state]
            .into_iter()
            .chain(self.needs_no_password().then_some("nopass"))
            .chain([sanitizing])
            .collect()
    }

    pub fn password_hashes(&self) -> Vec<String> {
        self.passwords.iter().flatten().map(hex::encode).collect()
    }

    /// Rules that make this user from a new one. Passwords appear as their hashes.
    pub fn rules(&self) -> Vec<Word> {
        let flags = self.flags().into_iter().map(Word::from);
        let passwords = self.password_hashes().into_iter().map(|hash| format!("#{hash}").into());
        let enclosed =
            |selector: &Selector| [b"(", &selector.rules().join(&b' ')[..], b")"].concat();
        let others = self.selectors[1..].iter().map(enclosed);
        flags.chain(passwords).chain(self.selectors[0].rules()).chain(others).collect()
    }
}

fn hash(password: &[u8]) -> Hash {
    Sha256::digest(password).into()
}

fn parse_hash(digits: &[u8]) -> Result<Hash, Problem> {
    let is_lower_case = !digits.iter().any(u8::is_ascii_uppercase);
    hex::FromHex::from_hex(digits).ok().filter(|_| is_lower_case).ok_or(
        "The password hash must be exactly 64 characters and contain only lowercase hexadecimal characters",
    )
}

/// A rule as an error may quote it, since errors reach logs.
fn shown(rule: &[u8]) -> String {
    let secret = rule.iter().position(|byte| b"><".contains(byte));
    match secret {
        Some(at) => format!("{}(redacted)", String::from_utf8_lossy(&rule[..=at])),
        None => String::from_utf8_lossy(rule).into(),
    }
}
