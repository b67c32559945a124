//! Loading an RDB file a slice at a time, so that the node keeps answering.

use std::fs::File;
use std::io::BufReader;

use anyhow::{Context, Result};
use slotwise_engine::db::{EventClass, Expiry};
use slotwise_engine::rdb::{Item, Reader};

use crate::clock::Slice;
use crate::node::{Node, Shared};
use crate::replication::History;

/// The items whose places in the keyspace are fetched together.
const BATCH: usize = 32;

/// Repeats `step`, which says whether there is more, and lets other tasks run in between.
pub async fn load_in_slices(
    node: &Shared,
    mut step: impl FnMut(&mut Node) -> Result<bool>,
) -> Result<()> {
    while step(&mut node.borrow_mut())? {
        tokio::task::yield_now().await;
    }
    Ok(())
}

pub struct RdbLoader {
    reader: Reader<BufReader<File>>,
    /// What to call the file in messages.
    name: String,
    size: u64,
    database: usize,
    history: History,
}

impl RdbLoader {
    pub fn new(file: File, name: String) -> Result<RdbLoader> {
        let size = file.metadata()?.len();
        let reader = Reader::new(BufReader::with_capacity(128 << 10, file))
            .with_context(|| format!("cannot load {name}"))?;
        Ok(RdbLoader { reader, name, size, database: 0, history: History::default() })
    }

    /// Where in a replication stream the data stands, if the file says.
    pub fn history(&self) -> Option<History> {
        Some(self.history.clone()).filter(|history| history.id.len() == 40 && history.id.is_ascii())
    }

    /// How many bytes were read, and the input after them.
    pub fn into_rest(self) -> (u64, BufReader<File>) {
        (self.reader.offset(), self.reader.into_inner())
    }

    /// Loads for one slice of time. True if there is more.
    pub fn step(&mut self, node: &mut Node) -> Result<bool> {
        node.tick();
        // Expired keys are loaded too: a primary then deletes them, which its replicas must see.
        node.db.expiry = Expiry::Ignore;
        node.db.events.get_mut().wanted = EventClass::empty();
        let mut outcome = Ok(true);
        Slice::start().repeat(|| {
            outcome = self.load_items(node);
            matches!(outcome, Ok(true))
        });
        if !matches!(outcome, Ok(true)) {
            node.db.order_loaded_deadlines();
        }
        node.refresh_role();
        node.refresh_interest();
        if let Some((_, done, total)) = &mut node.persistence.loading {
            (*done, *total) = (self.reader.offset(), self.size);
        }
        outcome.with_context(|| format!("cannot load {}", self.name))
    }

    fn load_items(&mut self, node: &mut Node) -> Result<bool> {
        let mut items = Vec::with_capacity(BATCH);
        while items.len() < BATCH
            && let Some(item) = self.reader.next(&node.db.limits)?
        {
            items.push(item);
        }
        node.db.select(self.database);
        node.db.prefetch_keys(items.iter().filter_map(|item| match item {
            Item::Key(key) => Some(&key.name[..]),
            _ => None,
        }));
        let goes_on = items.len() == BATCH;
        items.into_iter().try_for_each(|item| self.load(node, item))?;
        Ok(goes_on)
    }

    fn load(&mut self, node: &mut Node, item: Item) -> Result<()> {
        match item {
            Item::Key(key) => {
                node.db.select(self.database);
                node.db.load(key);
            }
            Item::SelectDb(number) => {
                let count = node.db.database_count();
                self.database = (node.db.database_number(number).ok()).with_context(|| {
                    format!("it has keys in database {number}, but this node has only {count}")
                })?;
            }
            Item::Aux { name, value } if name == crate::scripting::SCRIPT_FIELD => {
                node.run_internal(0, &[b"SCRIPT", b"LOAD", &value])
                    .context("a script in it is refused")?;
            }
            Item::Aux { name, value } => {
                let text = String::from_utf8_lossy(&value);
                match &name[..] {
                    b"repl-id" => self.history.id = text.into_owned(),
                    b"repl-offset" => {
                        self.history.offset =
                            text.parse::<i64>().map_or(0, |offset| offset.max(0) as u64)
                    }
                    b"repl-stream-db" => {
                        self.history.database =
                            node.db.database_number(text.parse().unwrap_or(0)).unwrap_or(0);
                    }
                    _ => {}
                }
            }
            Item::Function(code) => {
                node.run_internal(0, &[b"FUNCTION", b"LOAD", b"REPLACE", &code])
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
