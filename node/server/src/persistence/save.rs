//! SAVE, BGSAVE and save points.

use std::io;

use anyhow::{Result, bail};
use slotwise_engine::{Error, Outcome};

use crate::clock::Moment;
use crate::dispatch::Request;
use crate::node::Node;
use crate::snapshot::Purpose;

const BUSY: Error = Error::fixed("ERR Background save already in progress");

impl Node {
    /// Starts a save or, while no lane is free, leaves it wanted.
    pub(super) fn start_save(&mut self) -> bool {
        let started =
            self.snapshot_to_file(Purpose::Save, self.config.path(&self.config.dbfilename));
        self.persistence.saves.wanted = !started;
        self.persistence.saving_changes = self.db.changes();
        started
    }

    /// Saves while every client waits.
    pub fn save_now(&mut self) -> Result<()> {
        self.cancel_snapshot(Purpose::Save);
        while !self.start_save() && self.db.reclaim() {}
        self.complete_snapshot(Purpose::Save);
        match &self.persistence.saves.failure {
            Some((_, cause)) => bail!("{cause}"),
            None => Ok(()),
        }
    }

    pub fn save_ended(&mut self, started: Moment, outcome: io::Result<u64>) {
        let persistence = &mut self.persistence;
        if persistence.saves.note(
            "saving the snapshot",
            started,
            outcome.map(drop).map_err(Into::into),
        ) {
            persistence.saved_changes = persistence.saving_changes;
            persistence.last_save = self.clock.unix_seconds();
        }
    }

    pub(super) fn check_save_points(&mut self) {
        let persistence = &mut self.persistence;
        let changes = self.db.changes() - persistence.saved_changes;
        let age = (self.clock.unix_seconds() - persistence.last_save).max(0) as u64;
        // Writes are refused after a failure, so waiting for more changes could wait for ever.
        let failed = persistence.saves.failure.is_some();
        let due = self
            .config
            .save
            .iter()
            .any(|point| failed || (changes >= point.changes.max(1) && age > point.seconds));
        persistence.saves.wanted |=
            due && persistence.saves.may_retry() && self.snapshots.running(Purpose::Save).is_none();
    }
}

/// SAVE
pub fn save(Request { node, client, .. }: &mut Request) -> Outcome {
    if node.snapshots.running(Purpose::Save).is_some() {
        return Err(BUSY);
    }
    node.save_now().map_err(|error| format!("ERR {error}"))?;
    client.reply.ok();
    Ok(())
}

/// BGSAVE [SCHEDULE]
pub fn bgsave(Request { node, client, args, .. }: &mut Request) -> Outcome {
    args.accept("SCHEDULE");
    args.finish()?;
    if node.snapshots.running(Purpose::Save).is_some() {
        return Err(BUSY);
    }
    // A snapshot must not hold half a transaction.
    node.persistence.saves.wanted = true;
    let started = client.may_block() && node.start_save();
    node.work.notify_one();
    client.reply.simple(if started {
        "Background saving started"
    } else {
        "Background saving scheduled"
    });
    Ok(())
}

/// LASTSAVE
pub fn lastsave(Request { node, client, .. }: &mut Request) -> Outcome {
    client.reply.integer(node.persistence.last_save);
    Ok(())
}
