//! A password or the cluster secret.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, bail, ensure};
use slotwise_wire::text;

/// Text that cannot be printed by accident. While it is being rotated there are two values: a
/// process shows the first, and accepts both.
#[derive(Clone)]
pub struct Secret {
    shown: String,
    second: Option<String>,
    file: Option<PathBuf>,
    pub(super) loaded: SystemTime,
}

impl Secret {
    const SHORTEST_CLUSTER_SECRET: usize = 16;

    pub fn new(text: impl Into<String>) -> Secret {
        Secret { shown: text.into(), second: None, file: None, loaded: SystemTime::now() }
    }

    /// The one or two lines of a file.
    pub fn read(path: &Path) -> Result<Secret> {
        let read = || anyhow::Ok(String::from_utf8(text::read(path)?)?);
        let text = read().with_context(|| format!("cannot read {}", path.display()))?;
        let lines: Vec<_> = text.lines().map(str::trim).filter(|it| !it.is_empty()).collect();
        let (shown, second) = match lines[..] {
            [only] => (only, None),
            [shown, second] => (shown, Some(second.into())),
            _ => bail!(
                "{} must hold one line with the secret, or two while that is being changed",
                path.display()
            ),
        };
        let is_descriptor =
            ["/dev/fd", "/dev/stdin", "/proc"].iter().any(|it| path.starts_with(it));
        let is_lasting = path.is_file() && !is_descriptor;
        let file = is_lasting.then(|| std::path::absolute(path)).transpose()?;
        Ok(Secret { second, file, ..Secret::new(shown) })
    }

    /// Checks that it can travel in a header, and is too long to guess.
    pub fn for_cluster(self) -> Result<Secret> {
        let least = Self::SHORTEST_CLUSTER_SECRET;
        let is_fit = |it: &str| it.len() >= least && it.bytes().all(|byte| byte.is_ascii_graphic());
        ensure!(
            self.accepted().all(is_fit),
            "the cluster secret must be at least {least} ASCII characters, without spaces"
        );
        Ok(self)
    }

    pub fn matches(&self, offered: &[u8]) -> bool {
        self.accepted().any(|it| constant_time_eq::constant_time_eq(it.as_bytes(), offered))
    }

    /// The value to show to others.
    pub fn expose(&self) -> &str {
        &self.shown
    }

    /// The one that is shown comes first.
    pub fn accepted(&self) -> impl Iterator<Item = &str> {
        [&self.shown].into_iter().chain(&self.second).map(String::as_str)
    }

    /// Where it can be read again, unlike from a pipe or a variable.
    pub fn file(&self) -> Option<&Path> {
        self.file.as_deref()
    }
}
