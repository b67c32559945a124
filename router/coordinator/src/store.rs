//! The Raft log in memory: a checkpoint and the entries after it. It mirrors the log file, and is
//! changed by the same records.

use anyhow::{Context, ensure};
use raft::eraftpb::{Entry, HardState, Snapshot};
use raft::{GetEntriesContext, RaftState, StorageError};
use slotwise_transport::control::{Checkpoint, LogEntry, LogRecord};

use crate::wire;

#[derive(Default)]
pub struct Store {
    pub checkpoint: Checkpoint,
    entries: Vec<LogEntry>,
    hard_state: HardState,
}

impl Store {
    pub fn replay(records: &[LogRecord]) -> anyhow::Result<Store> {
        records
            .first()
            .and_then(|first| first.checkpoint.as_ref())
            .context("it has no checkpoint")?;
        let mut store = Store::default();
        records.iter().try_for_each(|record| store.absorb(record))?;
        Ok(store)
    }

    pub fn absorb(&mut self, record: &LogRecord) -> anyhow::Result<()> {
        if let Some(checkpoint) = &record.checkpoint {
            self.checkpoint = checkpoint.clone();
            self.entries.clear();
        }
        for entry in &record.entries {
            let allowed = self.checkpoint.index + 1..=self.last() + 1;
            ensure!(allowed.contains(&entry.index), "entry {} is out of order", entry.index);
            self.entries.truncate(self.position(entry.index));
            self.entries.push(entry.clone());
        }
        let LogRecord { term, vote, commit, .. } = *record;
        ensure!(commit <= self.last(), "entry {commit} is committed but missing");
        self.hard_state = HardState { term, vote, commit, ..HardState::default() };
        Ok(())
    }

    pub fn entries_after(&self, index: u64) -> &[LogEntry] {
        &self.entries[self.position(index + 1)..]
    }

    fn last(&self) -> u64 {
        self.checkpoint.index + self.entries.len() as u64
    }

    fn position(&self, index: u64) -> usize {
        (index - self.checkpoint.index - 1) as usize
    }
}

impl raft::Storage for Store {
    fn initial_state(&self) -> raft::Result<RaftState> {
        Ok(RaftState::new(self.hard_state.clone(), wire::group(&self.checkpoint)))
    }

    fn entries(
        &self,
        low: u64,
        high: u64,
        max_size: impl Into<Option<u64>>,
        _: GetEntriesContext,
    ) -> raft::Result<Vec<Entry>> {
        if low <= self.checkpoint.index {
            return Err(StorageError::Compacted.into());
        }
        let stored = self.entries.get(self.position(low)..self.position(high));
        let mut entries =
            stored.ok_or(StorageError::Unavailable)?.iter().map(wire::entry).collect();
        raft::util::limit_size(&mut entries, max_size.into());
        Ok(entries)
    }

    fn term(&self, index: u64) -> raft::Result<u64> {
        match index.checked_sub(self.checkpoint.index) {
            None => Err(StorageError::Compacted.into()),
            Some(0) => Ok(self.checkpoint.term),
            Some(_) => {
                Ok(self.entries.get(self.position(index)).ok_or(StorageError::Unavailable)?.term)
            }
        }
    }

    fn first_index(&self) -> raft::Result<u64> {
        Ok(self.checkpoint.index + 1)
    }

    fn last_index(&self) -> raft::Result<u64> {
        Ok(self.last())
    }

    fn snapshot(&self, _: u64, _: u64) -> raft::Result<Snapshot> {
        Ok(wire::snapshot(&self.checkpoint))
    }
}
