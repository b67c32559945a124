//! Loading the parts of an append-only file, and dealing with a tail that a crash cut short.

use std::collections::VecDeque;
use std::io::{BufReader, Read};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result, bail, ensure};
use slotwise_wire::database::Databases;
use slotwise_wire::number::parse_i64;

use super::manifest::Manifest;
use super::rdb_loader::RdbLoader;
use crate::clock::Clock;
use crate::config::Config;
use crate::offset::Offset;
use crate::platform::{Disk, is_full};
use crate::replay::{Replayer, Target};
use crate::replication::History;
use crate::session::{Kind, Session};

/// Starts a line that gives the replication id and offset. Redis skips such lines.
pub(super) const HISTORY_ANNOTATION: &str = "#HISTORY";

type Input = BufReader<Box<dyn Read>>;

/// An unfinished command or transaction that was cut off the file at the start.
pub(super) struct CutTail {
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
    input: Input,
    /// Of the first byte that is not applied.
    offset: u64,
    replayer: Replayer,
    session: Session,
}

pub struct AofLoader {
    disk: Rc<dyn Disk>,
    clock: Clock,
    may_cut: bool,
    manifest: Manifest,
    /// The current part first.
    paths: VecDeque<PathBuf>,
    stage: Option<Stage>,
    history: Option<History>,
    cut_tail: Option<CutTail>,
}

impl AofLoader {
    /// `None` if there is no append-only file, in parts or in the single file of Redis 6.
    pub fn open(config: &Config, disk: Rc<dyn Disk>, clock: Clock) -> Result<Option<AofLoader>> {
        let manifest = Manifest::read(config, &*disk)?;
        let mut paths: VecDeque<_> = manifest.parts().map(|part| manifest.path_of(part)).collect();
        if paths.is_empty() {
            paths.extend(
                Some(config.path(&config.appendfilename)).filter(|it| disk.size(it).is_ok()),
            );
        }
        Ok((!paths.is_empty()).then_some(AofLoader {
            disk,
            clock,
            may_cut: config.aof_load_truncated,
            manifest,
            paths,
            stage: None,
            history: None,
            cut_tail: None,
        }))
    }

    /// The last place in a replication stream that the file has noted. Commands may follow it.
    pub fn history(&self) -> Option<History> {
        self.history.clone()
    }

    /// How many of how many bytes of the base are done, while that is being loaded.
    pub fn progress(&self) -> Option<(u64, u64)> {
        match &self.stage {
            Some(Stage::Snapshot(loader)) => Some(loader.progress()),
            _ => None,
        }
    }

    pub(super) fn finish(self) -> (Manifest, Option<CutTail>) {
        (self.manifest, self.cut_tail)
    }

    /// Loads for one slice of time. True if there is more.
    pub fn step(&mut self, target: &mut impl Target) -> Result<bool> {
        let Some(path) = self.paths.front().cloned() else { return Ok(false) };
        let name = path.display().to_string();
        self.stage = match self.stage.take() {
            None => Some(open_part(&*self.disk, &path)?),
            Some(Stage::Snapshot(mut loader)) => Some(if loader.step(target)? {
                Stage::Snapshot(loader)
            } else {
                self.history = loader.history();
                let (offset, input) = loader.into_rest();
                commands_from(input, offset)
            }),
            Some(Stage::Commands(mut commands)) => {
                if commands.step(target).with_context(|| format!("cannot load {name}"))? {
                    Some(Stage::Commands(commands))
                } else {
                    self.paths.pop_front();
                    self.history = commands.history().or(self.history.take());
                    self.check_tail(path, &commands)?;
                    None
                }
            }
        };
        Ok(true)
    }

    fn check_tail(&mut self, path: PathBuf, commands: &Commands) -> Result<()> {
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
        ensure!(self.may_cut, "{problem}; set aof-load-truncated yes to load without them");
        let kept_in =
            path.with_added_extension(format!("cut-{offset}-{}", self.clock.unix_millis()));
        let moved =
            self.disk.replace(&kept_in, tail).and_then(|()| self.disk.truncate(&path, offset));
        let unsaved = moved.as_ref().is_err_and(is_full).then(|| tail.to_vec());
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
        self.cut_tail = Some(CutTail { offset, bytes: tail.len(), kept_in, unsaved });
        Ok(())
    }
}

fn open_part(disk: &dyn Disk, path: &Path) -> Result<Stage> {
    let open = || disk.open(path).with_context(|| format!("cannot open {}", path.display()));
    let mut magic = Vec::new();
    open()?.content.take(5).read_to_end(&mut magic)?;
    let is_snapshot = matches!(&magic[..], b"REDIS" | b"VALKE")
        || path.extension().is_some_and(|kind| kind == "rdb");
    Ok(match is_snapshot {
        true => Stage::Snapshot(Box::new(RdbLoader::new(open()?, path.display().to_string())?)),
        false => commands_from(BufReader::new(open()?.content), 0),
    })
}

fn commands_from(input: Input, offset: u64) -> Stage {
    let session = Session::internal(Kind::Replay);
    Stage::Commands(Box::new(Commands { input, offset, replayer: Replayer::default(), session }))
}

impl Commands {
    fn step(&mut self, target: &mut impl Target) -> Result<bool> {
        let replayed = self.replayer.run(target, &mut self.session);
        self.offset += replayed.bytes.len() as u64;
        if let Some(damage) = replayed.damage {
            ensure!(
                !damage.starts_with("ERR unknown command"),
                "it has a command that Slotwise lacks, or is damaged at offset {}: {damage}",
                self.offset
            );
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
        let [tag, id, offset, rest @ ..] = self.replayer.annotation() else { return None };
        let id = str::from_utf8(id).ok().filter(|id| id.len() == 40 && id.is_ascii())?;
        let database = rest.first().map_or(Some(0), |word| parse_i64(word)?.try_into().ok());
        let database = database.filter(|&number| number < Databases::LIMIT)?;
        let history = History { id: id.into(), offset: Offset::parse(offset)?, database };
        (tag == HISTORY_ANNOTATION.as_bytes()).then_some(history)
    }
}
