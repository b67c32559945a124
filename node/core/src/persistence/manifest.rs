//! The list of an append-only file's parts, in Redis 7's format.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use slotwise_wire::resp::{quoted, split_words};

use crate::config::Config;
use crate::platform::Disk;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Part {
    pub name: String,
    pub sequence: u64,
}

#[derive(Clone, Debug)]
pub struct Manifest {
    pub directory: PathBuf,
    prefix: String,
    pub base: Option<Part>,
    /// Commands since the base, the oldest first.
    pub increments: Vec<Part>,
}

impl Manifest {
    /// The manifest on disk, which has no parts if there is none.
    pub fn read(config: &Config, disk: &dyn Disk) -> Result<Manifest> {
        let (directory, prefix) =
            (config.path(&config.appenddirname), config.appendfilename.clone());
        let mut manifest = Manifest { directory, prefix, base: None, increments: Vec::new() };
        let path = manifest.path();
        let text = match disk.read_text(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(manifest),
            read => read.with_context(|| format!("cannot read {}", path.display()))?,
        };
        for (line, number) in text.split(|&byte| byte == b'\n').zip(1..) {
            manifest
                .add(line.trim_ascii())
                .with_context(|| format!("{}, line {number}", path.display()))?;
        }
        ensure!(manifest.parts().next().is_some(), "{} lists no file", path.display());
        Ok(manifest)
    }

    fn add(&mut self, line: &[u8]) -> Result<()> {
        if line.is_empty() || line.starts_with(b"#") {
            return Ok(());
        }
        let words = split_words(line).context("unbalanced quotes")?;
        let field = |name: &str| {
            let pair =
                words.chunks_exact(2).find(|pair| pair[0].eq_ignore_ascii_case(name.as_bytes()));
            Ok::<_, anyhow::Error>(str::from_utf8(
                &pair.with_context(|| format!("no '{name}'"))?[1],
            )?)
        };
        let part = Part {
            name: field("file")?.into(),
            sequence: field("seq")?.parse::<u32>().context("bad 'seq'")?.into(),
        };
        ensure!(Path::new(&part.name).file_name() == Some(part.name.as_ref()), "'file' is a path");
        match field("type")? {
            "b" => ensure!(self.base.replace(part).is_none(), "a second base file"),
            "i" => self.increments.push(part),
            // A part that a rewrite has replaced.
            "h" => {}
            other => bail!("unknown type '{}'", other.escape_debug()),
        }
        Ok(())
    }

    pub fn path(&self) -> PathBuf {
        self.directory.join(format!("{}.manifest", self.prefix))
    }

    pub fn path_of(&self, part: &Part) -> PathBuf {
        self.directory.join(&part.name)
    }

    /// In the order of loading.
    pub fn parts(&self) -> impl Iterator<Item = &Part> {
        self.base.iter().chain(&self.increments)
    }

    /// Of all parts.
    pub fn size(&self, disk: &dyn Disk) -> u64 {
        self.parts().filter_map(|part| disk.size(&self.path_of(part)).ok()).sum()
    }

    pub fn next_base(&self) -> Part {
        self.part_after(self.base.as_ref(), "base.rdb")
    }

    pub fn next_increment(&self) -> Part {
        self.part_after(self.increments.iter().max_by_key(|part| part.sequence), "incr.aof")
    }

    fn part_after(&self, previous: Option<&Part>, suffix: &str) -> Part {
        let sequence = previous.map_or(0, |part| part.sequence) + 1;
        Part { name: format!("{}.{sequence}.{suffix}", self.prefix), sequence }
    }

    pub fn write(&self, disk: &dyn Disk) -> Result<()> {
        let kinds = self
            .base
            .iter()
            .map(|part| (part, 'b'))
            .chain(self.increments.iter().map(|part| (part, 'i')));
        let lines = kinds.map(|(Part { name, sequence }, kind)| {
            let plain = name.bytes().all(|byte| byte.is_ascii_graphic() && !b"\"'".contains(&byte));
            let name = if plain { name.clone() } else { quoted(name.as_bytes()) };
            format!("file {name} seq {sequence} type {kind}\n")
        });
        disk.replace(&self.path(), lines.collect::<String>().as_bytes())
            .with_context(|| format!("cannot write {}", self.path().display()))
    }
}
