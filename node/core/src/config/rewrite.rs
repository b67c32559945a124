//! `CONFIG REWRITE`: the running values go back into the file, whose comments and order are kept.

use std::collections::BTreeSet;

use anyhow::{Context, Result};

use super::lines::{directive, quote_if_needed, read};
use super::table::{SETTINGS, Setting};
use super::{Config, Known, users};
use crate::platform::Disk;

impl Config {
    pub fn rewrite(&self, disk: &dyn Disk) -> Result<()> {
        let path = self.file.as_ref().context("The server is running without a config file")?;
        let old = if disk.size(path).is_ok() { read(disk, path)? } else { Vec::new() };
        let directives = |line| directive(line).ok().flatten().map(|(name, _)| name);
        let lines =
            || old.trim_ascii_end().split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii_end);
        // An included file may set anything, so with one, every option is stated after it.
        let includes =
            lines().filter_map(directives).any(|name| name.eq_ignore_ascii_case("include"));
        let (mut text, mut written) = (Vec::new(), BTreeSet::new());
        let declares_user =
            |line| directives(line).is_some_and(|name| name.eq_ignore_ascii_case("user"));
        for line in lines().filter(|&line| !declares_user(line)) {
            match directives(line).and_then(|name| Known::find(&name)) {
                Some(Known::Effective(_)) if includes => {}
                Some(Known::Effective(setting)) if written.insert(setting.name()) => {
                    text.extend(self.line(setting, false));
                }
                Some(Known::Effective(_)) => {}
                _ => text.extend([line, b"\n"].concat()),
            }
        }
        let defaults = Config::default();
        for setting in SETTINGS.iter().filter(|setting| !written.contains(&setting.name())) {
            if includes || self.own_value(setting) != (setting.render)(&defaults) {
                text.extend(self.line(setting, includes));
            }
        }
        text.extend(self.users.iter().flat_map(users::line));
        disk.replace(path, &text)
            .with_context(|| format!("Rewriting config file {}", path.display()))
    }

    fn line(&self, setting: &Setting, after_includes: bool) -> Vec<u8> {
        let (name, value) = (setting.name(), self.own_value(setting));
        let value = quote_if_needed(value, setting.is_words);
        // Save points add up, so any from an included file are cleared first.
        let reset = if after_includes && name == "save" { "save \"\"\n" } else { "" };
        [reset.as_bytes(), name.as_bytes(), b" ", &value, b"\n"].concat()
    }
}
