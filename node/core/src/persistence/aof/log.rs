//! The open end of the append-only file: appending, and making that durable.

use std::io;
use std::rc::Rc;

use slotwise_engine::db::{Encoder, Propagation, Unit};

use crate::offset::Offset;
use crate::persistence::manifest::Part;
use crate::platform::{LogFile, Moment};

#[derive(Default)]
pub struct Log {
    /// The part that is appended to. `None` while only a rewrite can continue the file.
    pub increment: Option<(Part, Rc<dyn LogFile>)>,
    /// Whether the manifest on disk leads to the present data. If not, a rewrite is due.
    pub is_complete: bool,
    /// `None` at the start of a part.
    pub encoder: Option<Encoder>,
    /// Commands that the file has not taken yet.
    pub buffer: Vec<u8>,
    /// The bytes of all parts now, and right after the last rewrite.
    pub size: u64,
    pub base_size: u64,
    /// Whether anything was written since the last sync began.
    pub dirty: bool,
    pub syncing: bool,
    pub last_sync: Moment,
    /// Everything up to this replication offset is on the disk.
    pub durable_offset: Offset,
    /// Why writes are refused.
    pub failure: Option<String>,
    /// A failed sync may have dropped data for good, so only a rewrite ends the failure.
    pub needs_rewrite: bool,
    /// The replication id and file size at the last annotation.
    pub annotated: (String, u64),
}

impl Log {
    pub fn append(&mut self, unit: Unit) {
        if self.increment.is_some() {
            self.encoder
                .get_or_insert(Encoder::new(Propagation::AOF))
                .write(unit, &mut self.buffer);
        }
    }

    /// After a failure the file ends mid-command, and the buffer starts with the rest of it.
    pub fn write(&mut self) -> io::Result<()> {
        let Some((_, file)) = &self.increment else { return Ok(()) };
        while !self.buffer.is_empty() {
            let written = file.append(&self.buffer)?;
            if written == 0 {
                return Err(io::ErrorKind::WriteZero.into());
            }
            self.buffer.drain(..written);
            self.size += written as u64;
            self.dirty = true;
        }
        self.buffer.shrink_to(1 << 20);
        Ok(())
    }

    /// Writes and syncs everything, which reaches to `offset`.
    pub fn make_durable(&mut self, offset: Offset) -> io::Result<()> {
        self.write()?;
        match &self.increment {
            Some((_, file)) if self.dirty || self.syncing => {
                let outcome = file.sync();
                self.dirty = false;
                self.note_sync(offset, outcome)
            }
            _ => self.note_sync(offset, Ok(())),
        }
    }

    pub fn note_sync(&mut self, offset: Offset, outcome: io::Result<()>) -> io::Result<()> {
        self.needs_rewrite |= outcome.is_err();
        if self.is_complete && !self.needs_rewrite {
            self.durable_offset = self.durable_offset.max(offset);
        }
        outcome
    }

    /// Starts or ends refusing writes.
    pub fn note(&mut self, outcome: io::Result<()>) {
        match outcome {
            Err(error) if self.failure.is_none() => {
                tracing::error!(
                    "cannot write the append-only file, so writes are refused: {error}"
                );
                self.failure = Some(error.to_string());
            }
            Ok(()) if !self.needs_rewrite && self.failure.take().is_some() => {
                tracing::info!("the append-only file can be written again");
            }
            _ => {}
        }
    }
}
