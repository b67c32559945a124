//! Users as lines of an ACL file, or of `redis.conf`.

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::Config;
use super::lines::{for_each_directive, quote_if_needed};
use crate::platform::Disk;
use crate::user::{DEFAULT, User, Word};

/// Adds the user that follows the word `user` on a line.
pub fn declare(users: &mut Vec<User>, words: &[Word], all_channels: bool) -> Result<()> {
    let [name, rules @ ..] = words else { bail!("'user' needs a name") };
    ensure!(
        users.iter().all(|user| user.name != *name),
        "Duplicate user '{}' found",
        name.escape_ascii()
    );
    let user = User::new(name, all_channels).and_then(|user| user.changed(rules, all_channels));
    users.push(user.map_err(|problem| anyhow!(problem))?);
    Ok(())
}

impl Config {
    /// Takes the lines of a password file in place of `requirepass`. They are never written.
    pub fn use_passwords(&mut self, lines: &[Word]) {
        if let [first, others @ ..] = lines {
            self.cover("requirepass", first).expect("any bytes are a password");
            self.second_password = others.first().cloned();
        }
    }

    /// The user `default`, unless it is declared.
    pub(crate) fn implied_user(&self) -> User {
        User::default_with(&self.requirepass)
            .with_passwords_replaced(&[], self.second_password.as_slice())
    }
}

/// The users that the configuration or its ACL file declares.
pub fn declared(config: &Config, disk: &dyn Disk) -> Result<Vec<User>> {
    let mut users = config.users.clone();
    if !config.aclfile.is_empty() {
        ensure!(
            users.is_empty(),
            "users are declared both with 'user' and in an aclfile; keep one"
        );
        for_each_directive(disk, config.aclfile.as_ref(), |word, rest| {
            ensure!(word.eq_ignore_ascii_case("user"), "the line should start with user keyword");
            declare(&mut users, rest, config.acl_pubsub_default)
        })?;
    }
    Ok(users)
}

/// The same with the default one, which `requirepass` makes unless it is declared.
pub fn configured(config: &Config, disk: &dyn Disk) -> Result<Vec<User>> {
    let mut users = declared(config, disk)?;
    match users.iter().find(|user| user.name == DEFAULT) {
        None => users.push(config.implied_user()),
        Some(user)
            if !config.requirepass.is_empty()
                && (user.is_open() || !user.accepts(&config.requirepass)) =>
        {
            tracing::warn!("requirepass has no effect, since the user 'default' is declared");
        }
        Some(_) => {}
    }
    Ok(users)
}

pub fn line(user: &User) -> Vec<u8> {
    let words = [b"user".into(), user.name.clone()].into_iter().chain(user.rules());
    let quoted = |word: Word| {
        // Without quotes, a selector ends at its first rule that ends in a parenthesis.
        let ends_early = word.windows(2).any(|pair| pair == b") ");
        quote_if_needed(word, !ends_early)
    };
    [&words.map(quoted).collect::<Vec<_>>().join(&b' ')[..], b"\n"].concat()
}

pub fn save<'a>(disk: &dyn Disk, path: &Path, users: impl Iterator<Item = &'a User>) -> Result<()> {
    disk.replace(path, &users.flat_map(line).collect::<Vec<_>>())
        .with_context(|| format!("cannot write {}", path.display()))
}
