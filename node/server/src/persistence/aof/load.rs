//! Loading the parts of an append-only file, and dealing with a tail that a crash cut short.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{BufReader, Read, Seek};
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};

use super::{HISTORY_ANNOTATION, Manifest};
use crate::client::{Client, ClientId, Kind};
use crate::config::Config;
use crate::dispatch::Replayer;
use crate::files;
use crate::node::{Node, random_id};
use crate::persistence::RdbLoader;
use crate::replication::History;

/// An unfinished command or transaction that was cut off the file at the start.
pub struct CutTail {
    pub offset: u64,
    pub bytes: usize,
    pub kept_in: PathBuf,
    /// The bytes, while a full disk has not taken them. The file is then still as it was.
    pub unsaved: Option<Vec<u8>>,
}

enum Stage {
    /// A part may start with a snapshot.
    Snapshot(Box<RdbLoader>),
    Commands(Box<Commands>),
}

struct Commands {
    input: BufReader<File>,
    /// Of the first byte that is not applied.
    offset: u64,
    replayer: Replayer,
    client: Client,
}

pub struct AofLoader {
    manifest: Manifest,
    /// The current part first.
    paths: VecDeque<PathBuf>,
    stage: Option<Stage>,
    history: Option<History>,
}

impl AofLoader {
    /// `None` if there is no append-only file, in parts or in the single file of Redis 6.
    pub fn open(config: &Config) -> Result<Option<AofLoader>> {
        let manifest = Manifest::read(config)?;
        let mut paths: VecDeque<_> = manifest.parts().map(|part| manifest.path_of(part)).collect();
        if paths.is_empty() {
            paths.extend(
                Some(config.path(&config.appendfilename)).filter(|single| single.is_file()),
            );
        }
        Ok((!paths.is_empty()).then_some(AofLoader { manifest, paths, stage: None, history: None }))
    }

    pub(super) fn into_manifest(self) -> Manifest {
        self.manifest
    }

    /// Loads for one slice of time. True if there is more.
    pub fn step(&mut self, node: &mut Node) -> Result<bool> {
        let Some(path) = self.paths.front().cloned() else {
            // Commands may follow the last note of the offset, so this history is one of its own.
            // The start of the id, which tells a cluster the epoch, stays.
            let own = |history: History| History {
                id: [&history.id[..20], &random_id()[20..]].concat(),
                ..history
            };
            if node.config.cluster_enabled && node.replication.history().is_none() {
                node.adopt_history(self.history.take().map(own));
            }
            return Ok(false);
        };
        let name = path.display().to_string();
        self.stage = match self.stage.take() {
            None => Some(open_part(&path)?),
            Some(Stage::Snapshot(mut loader)) => Some(if loader.step(node)? {
                Stage::Snapshot(loader)
            } else {
                self.history = loader.history();
                let (offset, input) = loader.into_rest();
                commands_from(input, offset)
            }),
            Some(Stage::Commands(mut commands)) => {
                if commands.step(node).with_context(|| format!("cannot load {name}"))? {
                    Some(Stage::Commands(commands))
                } else {
                    self.paths.pop_front();
                    self.history = commands.history().or(self.history.take());
                    self.check_tail(node, path, &commands)?;
                    None
                }
            }
        };
        Ok(true)
    }

    fn check_tail(&self, node: &mut Node, path: PathBuf, commands: &Commands) -> Result<()> {
        let (tail, offset) = (commands.replayer.unapplied(), commands.offset);
        if tail.is_empty() {
            return Ok(());
        }
        let problem = format!(
            "{} ends in {} bytes of an unfinished command at offset {offset}",
            path.display(),
            tail.len()
        );
        ensure!(self.paths.is_empty(), "{problem}, and later parts depend on it");
        ensure!(
            node.config.aof_load_truncated,
            "{problem}; set aof-load-truncated yes to load without them"
        );
        let kept_in =
            path.with_added_extension(format!("cut-{offset}-{}", node.clock.unix_millis()));
        let moved = files::replace(&kept_in, tail)
            .and_then(|()| File::options().write(true).open(&path))
            .and_then(|file| file.set_len(offset).and_then(|()| file.sync_all()));
        let unsaved = moved.as_ref().is_err_and(files::is_full).then(|| tail.to_vec());
        if unsaved.is_some() {
            tracing::warn!(
                "{problem}, and the disk is full; writes are refused until there is room"
            );
        } else {
            moved.with_context(|| {
                format!("{problem}, which cannot be moved to {}", kept_in.display())
            })?;
            tracing::warn!("{problem}; they were dropped, and are kept in {}", kept_in.display());
        }
        node.persistence.cut_tail = Some(CutTail { offset, bytes: tail.len(), kept_in, unsaved });
        Ok(())
    }
}

fn open_part(path: &PathBuf) -> Result<Stage> {
    let (mut file, mut magic) =
        (File::open(path).with_context(|| format!("cannot open {}", path.display()))?, Vec::new());
    Read::by_ref(&mut file).take(5).read_to_end(&mut magic)?;
    file.rewind()?;
    let is_snapshot = matches!(&magic[..], b"REDIS" | b"VALKE")
        || path.extension().is_some_and(|kind| kind == "rdb");
    Ok(if is_snapshot {
        Stage::Snapshot(Box::new(RdbLoader::new(file, path.display().to_string())?))
    } else {
        commands_from(BufReader::new(file), 0)
    })
}

fn commands_from(input: BufReader<File>, offset: u64) -> Stage {
    let client = Client::new(ClientId(0), Kind::Replay);
    Stage::Commands(Box::new(Commands { input, offset, replayer: Replayer::default(), client }))
}

impl Commands {
    fn step(&mut self, node: &mut Node) -> Result<bool> {
        let replayed = self.replayer.run(node, &mut self.client);
        self.offset += replayed.bytes.len() as u64;
        if let Some(damage) = replayed.damage {
            bail!("it is damaged at offset {}: {damage}", self.offset);
        }
        if let Some(failure) = replayed.failure {
            bail!(
                "the write at offset {} fails: {failure}; remove it from the file to go on without it",
                self.offset
            );
        }
        Ok(replayed.has_more
            || self.input.by_ref().take(256 << 10).read_to_end(self.replayer.input())? > 0)
    }

    fn history(&self) -> Option<History> {
        let words: Vec<_> = self
            .replayer
            .annotation
            .iter()
            .flatten()
            .map(|word| str::from_utf8(word).ok())
            .collect();
        let [Some(HISTORY_ANNOTATION), Some(id), Some(offset)] = words[..] else { return None };
        let offset = offset.parse::<i64>().ok()?.max(0) as u64;
        (id.len() == 40 && id.is_ascii()).then(|| History { id: id.into(), offset, database: 0 })
    }
}
