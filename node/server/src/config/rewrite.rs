//! `CONFIG REWRITE`: the running values go back into the file, whose comments and order are kept.

use std::collections::HashSet;

use anyhow::{Context, Result};
use slotwise_wire::resp::quoted;

use super::table::{SETTINGS, Setting};
use super::{Config, Known, file};
use crate::{acl, files};

impl Config {
    pub fn rewrite(&self) -> Result<()> {
        let path = self.file.as_ref().context("The server is running without a config file")?;
        let old = if path.exists() { file::read(path)? } else { Vec::new() };
        let directives = |line| file::directive(line).ok().flatten().map(|(name, _)| name);
        let lines =
            || old.trim_ascii_end().split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii_end);
        // An included file may set anything, so with one, every option is stated after it.
        let includes =
            lines().filter_map(directives).any(|name| name.eq_ignore_ascii_case("include"));
        let (mut text, mut written) = (Vec::new(), HashSet::new());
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
            if includes || (setting.render)(self) != (setting.render)(&defaults) {
                text.extend(self.line(setting, includes));
            }
        }
        text.extend(self.users.iter().flat_map(acl::file::line));
        files::replace(path, &text)
            .with_context(|| format!("Rewriting config file {}", path.display()))
    }

    fn line(&self, setting: &Setting, after_includes: bool) -> Vec<u8> {
        let (name, value) = (setting.name(), (setting.render)(self));
        let value = quote_if_needed(value, setting.is_words);
        // Save points add up, so any from an included file are cleared first.
        let reset = if after_includes && name == "save" { "save \"\"\n" } else { "" };
        [reset.as_bytes(), name.as_bytes(), b" ", &value, b"\n"].concat()
    }
}

pub fn quote_if_needed(value: Vec<u8>, may_have_spaces: bool) -> Vec<u8> {
    let is_plain = |byte: &u8| {
        (byte.is_ascii_graphic() || (may_have_spaces && *byte == b' ')) && !b"\"'\\".contains(byte)
    };
    if !value.is_empty() && value.iter().all(is_plain) { value } else { quoted(&value).into() }
}
