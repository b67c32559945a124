//! Loading an RDB file a slice at a time, so that the node keeps answering.

use std::io::{BufReader, ErrorKind, Read};

use anyhow::{Context, Result};
use slotwise_engine::rdb::{Item, Reader};

use crate::config::Config;
use crate::offset::Offset;
use crate::platform::{Disk, OpenFile};
use crate::replay::Target;
use crate::replication::History;
use crate::scripting::SCRIPT_FIELD;

/// The items whose places in the keyspace are fetched together.
const BATCH: usize = 32;

pub struct RdbLoader {
    reader: Reader<BufReader<Box<dyn Read>>>,
    /// What to call the file in messages.
    name: String,
    size: u64,
    database: usize,
    history: History,
}

impl RdbLoader {
    /// `None` if the node has no snapshot.
    pub fn open(config: &Config, disk: &dyn Disk) -> Result<Option<RdbLoader>> {
        let path = config.path(&config.dbfilename);
        match disk.open(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            opened => {
                let file = opened.with_context(|| format!("cannot open {}", path.display()))?;
                RdbLoader::new(file, path.display().to_string()).map(Some)
            }
        }
    }

    pub fn new(OpenFile { size, content }: OpenFile, name: String) -> Result<RdbLoader> {
        let reader = Reader::new(BufReader::with_capacity(128 << 10, content))
            .with_context(|| format!("cannot load {name}"))?;
        Ok(RdbLoader { reader, name, size, database: 0, history: History::default() })
    }

    /// Where in a replication stream the data stands, if the file says.
    pub fn history(&self) -> Option<History> {
        Some(self.history.clone()).filter(|history| history.id.len() == 40 && history.id.is_ascii())
    }

    /// How many bytes were read, and the input after them.
    pub fn into_rest(self) -> (u64, BufReader<Box<dyn Read>>) {
        (self.reader.offset(), self.reader.into_inner())
    }

    /// How many of how many bytes are done.
    pub fn progress(&self) -> (u64, u64) {
        (self.reader.offset(), self.size)
    }

    /// Loads for one slice of time. True if there is more.
    ///
    /// Expired keys are loaded too: a primary then deletes them, which its replicas must see.
    pub fn step(&mut self, target: &mut impl Target) -> Result<bool> {
        let mut outcome = Ok(true);
        target.slice().repeat(|| {
            outcome = self.load_items(target);
            matches!(outcome, Ok(true))
        });
        outcome.with_context(|| format!("cannot load {}", self.name))
    }

    fn load_items(&mut self, target: &mut impl Target) -> Result<bool> {
        let ((db, _), mut items) = (target.keyspace(self.database), Vec::with_capacity(BATCH));
        while items.len() < BATCH
            && let Some(item) = self.reader.next(&db.limits)?
        {
            items.push(item);
        }

        db.prefetch_keys(items.iter().filter_map(|item| match item {
            Item::Key(key) => Some(&key.name[..]),
            _ => None,
        }));
        let goes_on = items.len() == BATCH;
        items.into_iter().try_for_each(|item| self.load(target, item))?;
        Ok(goes_on)
    }

    fn load(&mut self, target: &mut impl Target, item: Item) -> Result<()> {
        let (db, _) = target.keyspace(self.database);
        match item {
            Item::Key(key) => db.load(key),
            Item::SelectDb(number) => {
                let count = db.database_count();
                self.database = (db.database_number(number).ok()).with_context(|| {
                    format!("it has keys in database {number}, but this node has only {count}")
                })?;
            }
            Item::Aux { name, value } if name == SCRIPT_FIELD => {
                target
                    .run_own(&[b"SCRIPT", b"LOAD", &value])
                    .context("a script in it is refused")?;
            }
            Item::Aux { name, value } => {
                let text = String::from_utf8_lossy(&value);
                match &name[..] {
                    b"repl-id" => self.history.id = text.into_owned(),
                    b"repl-offset" => {
                        self.history.offset = Offset::parse(&value).unwrap_or_default()
                    }
                    b"repl-stream-db" => {
                        self.history.database =
                            db.database_number(text.parse().unwrap_or(0)).unwrap_or(0);
                    }
                    _ => {}
                }
            }
            Item::Function(code) => {
                target
                    .run_own(&[b"FUNCTION", b"LOAD", b"REPLACE", &code])
                    .context("a function library in it is refused")?;
            }
            Item::SkippedModuleData(module) => {
                tracing::warn!(
                    "{} has settings of the module {module}, which are ignored",
                    self.name
                );
            }
        }
        Ok(())
    }
}
