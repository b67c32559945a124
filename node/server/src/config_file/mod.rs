//! Reading `redis.conf` files and `--name value` arguments.

#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use slotwise_core::config::{Config, Known, for_each_directive, users};
use slotwise_wire::resp::split_words;

use crate::platform::LocalDisk;

/// Stops a file that includes itself.
const MAX_INCLUDE_DEPTH: usize = 16;

#[derive(Default)]
struct Loader {
    config: Config,
    /// The first `save` replaces the default; later ones add to it.
    save_points: Vec<u8>,
    depth: usize,
    /// The main file may declare these again, as `CONFIG REWRITE` does.
    included_users: HashSet<Vec<u8>>,
}

/// Reads `[redis.conf] [--name value...]... [-]`. The dash stands for a file on standard input, and
/// may come first instead. The arguments win over the files.
pub fn read(args: &[String]) -> Result<Config> {
    let (mut loader, mut args) = (Loader::default(), args);
    if let [file, rest @ ..] = args
        && !file.starts_with("--")
        && file != "-"
    {
        loader.load(Path::new(file))?;
        loader.config.file = Some(std::path::absolute(file)?);
        args = rest;
    }
    let beside_dash = match args {
        [dash, rest @ ..] if dash == "-" => Some(rest),
        [.., before, _] if is_option(before) => None,
        [rest @ .., dash] if dash == "-" => Some(rest),
        _ => None,
    };
    if let Some(rest) = beside_dash {
        loader.load(Path::new("/dev/stdin"))?;
        args = rest;
    }
    while let [flag, rest @ ..] = args {
        let Some(name) = flag.strip_prefix("--") else {
            bail!("expected an option such as --port, but found '{flag}'");
        };
        // A name and its values may be one argument.
        let mut values = split_words(name.as_bytes()).unwrap_or_default();
        ensure!(!values.is_empty(), "expected an option such as --port, but found '{flag}'");
        let name = &*String::from_utf8_lossy(&values.remove(0)).into_owned();
        // A first value may start with dashes, as a password might.
        let first = usize::from(values.is_empty() && rest.first().is_some_and(|it| !is_option(it)));
        let count = first + rest[first..].iter().take_while(|word| !word.starts_with("--")).count();
        values.extend(rest[..count].iter().map(|word| word.clone().into_bytes()));
        loader
            .apply(name, &values, Path::new(""))
            .with_context(|| format!("bad argument --{name}"))?;
        args = &rest[count..];
    }
    Ok(loader.config)
}

fn is_option(word: &str) -> bool {
    word.strip_prefix("--").is_some_and(|name| Known::find(name).is_some())
}

impl Loader {
    fn load(&mut self, path: &Path) -> Result<()> {
        ensure!(self.depth < MAX_INCLUDE_DEPTH, "{} includes itself", path.display());
        self.depth += 1;
        for_each_directive(&LocalDisk, path, |name, values| self.apply(name, values, path))?;
        self.depth -= 1;
        Ok(())
    }

    fn apply(&mut self, name: &str, values: &[Vec<u8>], file: &Path) -> Result<()> {
        let mut value = values.join(&b' ');
        if name.eq_ignore_ascii_case("include") {
            return self.include(&String::from_utf8_lossy(&value), file);
        }
        if name.eq_ignore_ascii_case("user") {
            let words = match values {
                [all] => &split_words(all).context("unbalanced quotes")?,
                words => words,
            };
            if let Some(declared) = words.first() {
                if self.depth > 1 {
                    self.included_users.insert(declared.clone());
                } else if self.included_users.remove(declared) {
                    self.config.users.retain(|user| user.name != *declared);
                }
            }
            let all_channels = self.config.acl_pubsub_default;
            return users::declare(&mut self.config.users, words, all_channels);
        }
        if name.eq_ignore_ascii_case("rename-command") {
            return match values {
                [old, new] => self.config.renames.add(old, new),
                _ if value.is_empty() => Ok(()),
                _ => bail!("'rename-command' takes a command and its new name, or \"\" for none"),
            };
        }
        // The options of a module, which is reported as having no effect.
        if name.contains('.') && self.config.inert_names().iter().any(|it| it == "loadmodule") {
            return Ok(());
        }
        let option = Known::find(name).ok_or_else(|| unknown_option(name))?;
        if let Known::Effective(setting) = option {
            ensure!(
                setting.is_words || values.len() == 1,
                "'{name}' takes one value, but has {}; quote a value with spaces, and put comments on lines of their own",
                values.len()
            );
            if setting.name() == "save" {
                self.save_points = if value.is_empty() {
                    vec![]
                } else {
                    [&self.save_points[..], &value].join(&b' ')
                };
                value.clone_from(&self.save_points);
            }
        }
        self.config
            .set(option, &value)
            .map_err(|problem| anyhow!("bad value for '{name}': {problem}"))
    }

    /// A relative path is tried from the working directory, as in Redis, and then from the file.
    fn include(&mut self, pattern: &str, file: &Path) -> Result<()> {
        if pattern.contains(['*', '?', '[']) {
            return glob::glob(pattern)?.try_for_each(|path| self.load(&path?));
        }
        let beside = file.with_file_name(pattern);
        self.load(if Path::new(pattern).exists() { Path::new(pattern) } else { &beside })
    }
}

fn unknown_option(name: &str) -> anyhow::Error {
    let lower = name.to_lowercase();
    let known = Config::names().chain(["include", "rename-command", "user"].map(String::from));
    let nearest =
        known.min_by_key(|known| strsim::damerau_levenshtein(&lower, known)).unwrap_or_default();
    anyhow!("unknown option '{}'; the nearest is '{nearest}'", name.escape_debug())
}
