//! When the snapshot file is saved, and what it has.

use std::io;

use slotwise_engine::Outcome;

use super::record::Record;
use crate::clock::Clock;
use crate::config::Config;
use crate::observation::report::Report;
use crate::platform::Moment;

pub struct Saves {
    clock: Clock,
    record: Record,
    /// In Unix seconds.
    last_save: i64,
    /// The keyspace's count of changes at the last finished save, and at the running one.
    saved_changes: u64,
    saving_changes: u64,
    /// The same when the append-only file was last turned off.
    logged_changes: Option<u64>,
}

impl Saves {
    pub fn new(clock: Clock) -> Saves {
        Saves {
            record: Record::default(),
            last_save: clock.unix_seconds(),
            saved_changes: 0,
            saving_changes: 0,
            logged_changes: None,
            clock,
        }
    }

    pub fn is_wanted(&self) -> bool {
        self.record.is_wanted
    }

    pub fn want(&mut self) {
        self.record.is_wanted = true;
    }

    /// False if no save was wanted.
    pub fn call_off(&mut self) -> bool {
        std::mem::take(&mut self.record.is_wanted)
    }

    /// Whether the file has the data as it was after this many changes.
    pub fn has(&self, changes: u64) -> bool {
        self.saved_changes >= changes
    }

    pub fn note_log_end(&mut self, changes: u64) {
        self.logged_changes = Some(changes);
    }

    /// Whether the snapshot is newer than any append-only file, while that is off.
    pub fn is_ahead_of_log(&self) -> bool {
        self.logged_changes.is_none_or(|logged| self.saved_changes > logged)
    }

    pub fn last_save(&self) -> i64 {
        self.last_save
    }

    pub fn failure(&self) -> Option<&str> {
        self.record.failure()
    }

    /// Loading counts as changes, but they came from the disk.
    pub fn note_loaded(&mut self, changes: u64) {
        self.saved_changes = changes;
    }

    pub fn note_start(&mut self, changes: u64) {
        (self.record.is_wanted, self.saving_changes) = (false, changes);
    }

    pub fn note_end(&mut self, started: Moment, outcome: io::Result<()>) {
        if outcome.is_ok() {
            (self.saved_changes, self.last_save) = (self.saving_changes, self.clock.unix_seconds());
        }
        self.record.note(
            "saving the snapshot",
            (started, self.clock.tick()),
            outcome.map_err(Into::into),
        );
    }

    /// While no save is running, wants one if a save point has been reached.
    pub fn check_save_points(&mut self, config: &Config, changes: u64) {
        let changes = changes - self.saved_changes;
        let age = (self.clock.unix_seconds() - self.last_save).max(0) as u64;
        // Writes are refused after a failure, so waiting for more changes could wait for ever.
        let has_failed = self.failure().is_some();
        let is_due = config
            .save
            .iter()
            .any(|point| has_failed || (changes >= point.changes.max(1) && age > point.seconds));
        self.record.is_wanted |= is_due && self.record.may_retry(self.clock.now());
    }

    /// Refuses writes that could not be saved.
    #[inline]
    pub fn check(&self, config: &Config) -> Outcome {
        match self.record.failure() {
            Some(cause) if config.stop_writes_on_bgsave_error && !config.save.is_empty() => {
                let remedy =
                    "Writes resume once a save succeeds, or with stop-writes-on-bgsave-error no.";
                Err(format!("MISCONF The last RDB snapshot failed: {cause}. {remedy}").into())
            }
            _ => Ok(()),
        }
    }

    /// `running` is when the running save began.
    pub fn report(&self, changes: u64, running: Option<Moment>, report: &mut Report) {
        report.add("rdb_changes_since_last_save", changes - self.saved_changes);
        report.flag("rdb_bgsave_in_progress", running.is_some() || self.is_wanted());
        report.add("rdb_last_save_time", self.last_save);
        report.status("rdb_last_bgsave_status", self.failure().is_some());
        report.seconds("rdb_last_bgsave_time_sec", self.record.last_duration);
        report.seconds("rdb_current_bgsave_time_sec", running.map(|start| self.clock.since(start)));
        report.add("rdb_saves", self.record.successes);
    }
}
