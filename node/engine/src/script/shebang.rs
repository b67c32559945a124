//! The first line of a script (`#!lua flags=no-writes`) or of a library (`#!lua name=rooms`).

use slotwise_wire::resp::split_words;

bitflags::bitflags! {
    /// What a script or function declares about itself.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct ScriptFlags: u8 {
        const NO_WRITES = 1;
        const ALLOW_OOM = 1 << 1;
        const ALLOW_STALE = 1 << 2;
        const NO_CLUSTER = 1 << 3;
        const ALLOW_CROSS_SLOT_KEYS = 1 << 4;
    }
}

impl ScriptFlags {
    /// The flags as scripts spell them, such as `no-writes`.
    pub fn names(self) -> impl Iterator<Item = String> {
        self.iter_names().map(|(name, _)| name.to_lowercase().replace('_', "-"))
    }

    pub(super) fn named(name: &[u8]) -> Option<Self> {
        Self::all().iter().find(|flag| flag.names().any(|known| known.as_bytes() == name))
    }
}

struct Shebang<'a> {
    engine: String,
    options: Vec<String>,
    /// It starts with the shebang's line break, so that line numbers stay right.
    code: &'a [u8],
}

/// Splits a source that starts with `#!`.
fn split(source: &[u8]) -> Option<Shebang<'_>> {
    let (line, code) = source.split_at(memchr::memchr(b'\n', source)?);
    let words = split_words(line)?;
    let mut words = words.iter().map(|word| String::from_utf8_lossy(word).into_owned());
    let engine = words.next()?.strip_prefix("#!")?.to_owned();
    Some(Shebang { engine, options: words.collect(), code })
}

/// A script's flags, if it has a shebang, and its code.
pub fn of_script(source: &[u8]) -> Result<(Option<ScriptFlags>, &[u8]), String> {
    if !source.starts_with(b"#!") {
        return Ok((None, source));
    }
    let Shebang { engine, options, code } = split(source).ok_or("ERR Invalid script shebang")?;
    if engine != "lua" {
        return Err(format!("ERR Unexpected engine in script shebang: #!{engine}"));
    }
    let mut flags = ScriptFlags::empty();
    for option in options {
        let names = option.strip_prefix("flags=");
        let names = names.ok_or_else(|| format!("ERR Unknown lua shebang option: {option}"))?;
        for name in names.split_terminator(',') {
            flags |= ScriptFlags::named(name.as_bytes())
                .ok_or_else(|| format!("ERR Unexpected flag in script shebang: {name}"))?;
        }
    }
    Ok((Some(flags), code))
}

/// A library's name and its code.
pub fn of_library(source: &[u8]) -> Result<(String, &[u8]), String> {
    if !source.starts_with(b"#!") {
        return Err("ERR Missing library metadata".into());
    }
    let Shebang { engine, options, code } = split(source).ok_or("ERR Invalid library metadata")?;
    let mut name = None;
    for option in &options {
        let value = option.split_once('=').filter(|(key, _)| key.eq_ignore_ascii_case("name"));
        let (_, value) =
            value.ok_or_else(|| format!("ERR Invalid metadata value given: {option}"))?;
        if name.replace(value).is_some() {
            return Err("ERR Invalid metadata value, name argument was given multiple times".into());
        }
    }
    let name = name.ok_or("ERR Library name was not given")?;
    check_name(name.as_bytes())?;
    if !engine.eq_ignore_ascii_case("lua") {
        return Err(format!("ERR Engine '{engine}' not found"));
    }
    Ok((name.to_owned(), code))
}

/// The rule for the names of both libraries and functions.
pub fn check_name(name: &[u8]) -> Result<(), &'static str> {
    if name.is_empty() || !name.iter().all(|&byte| byte.is_ascii_alphanumeric() || byte == b'_') {
        return Err("ERR Library names can only contain letters, numbers, or underscores(_) and \
                    must be at least one character long");
    }
    Ok(())
}
