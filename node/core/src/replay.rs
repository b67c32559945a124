//! Applying commands that already ran elsewhere: a primary's stream, the append-only file, or a
//! slot that is moving here.

use slotwise_engine::{Db, Outcome};
use slotwise_wire::command::{CommandId, Flags, Spec};
use slotwise_wire::resp::{Argv, Outlined, Parsed};

use crate::batch::{Batch, Prepared, Served};
use crate::clock::Slice;
use crate::session::Session;

/// A node, as whatever is replayed or loaded into it sees it.
pub trait Target {
    fn slice(&self) -> Slice;

    /// The keyspace with `database` selected and expired keys visible. Nobody hears of changes
    /// that are made to it directly.
    fn keyspace(&mut self, database: usize) -> (&mut Db, &Served);

    /// Runs or queues a command, which nothing may refuse.
    fn replay(&mut self, session: &mut Session, argv: &[&[u8]], request: &Prepared) -> Outcome;

    /// Runs a command that names no key.
    fn run_own(&mut self, argv: &[&[u8]]) -> Outcome;
}

/// Holds a stream's bytes until they are applied. A transaction's count only once it is whole.
#[derive(Default)]
pub struct Replayer {
    buffer: Vec<u8>,
    /// Before this, everything is applied and handed out.
    applied: usize,
    /// Before this, everything is applied or queued in an open transaction.
    parsed: usize,
    /// The words of the latest line that started with `#`.
    annotation: Option<Vec<Vec<u8>>>,
}

pub struct Replayed<'a> {
    /// The commands that took effect.
    pub bytes: &'a [u8],
    /// Whether the time ran out before the input did.
    pub has_more: bool,
    /// What is wrong with the input right after `bytes`.
    pub damage: Option<String>,
    /// The error of the command or transaction right after `bytes`, which may have run in part.
    pub failure: Option<String>,
}

impl Replayer {
    /// Where more of the stream is to be appended.
    pub fn input(&mut self) -> &mut Vec<u8> {
        self.buffer.drain(..self.applied);
        self.parsed -= std::mem::take(&mut self.applied);
        if self.buffer.is_empty() {
            self.buffer.shrink_to(1 << 20);
        }
        &mut self.buffer
    }

    pub fn annotation(&self) -> &[Vec<u8>] {
        self.annotation.as_deref().unwrap_or_default()
    }

    /// The bytes of an unfinished command or transaction.
    pub fn unapplied(&self) -> &[u8] {
        &self.buffer[self.applied..]
    }

    /// Applies whole commands for one slice of time, as `session`.
    pub fn run(&mut self, target: &mut impl Target, session: &mut Session) -> Replayed<'_> {
        let (slice, start) = (target.slice(), self.applied);
        let (mut argv, mut batch) = (Argv::new(), Batch::new());
        let (mut damage, mut failure) = (None, None);
        let has_more = slice.repeat(|| {
            let (db, served) = target.keyspace(session.database);
            let stop = served.prepare(
                db,
                (&mut session.parser, &mut Outlined::default()),
                &self.buffer,
                self.parsed,
                &mut argv,
                &mut batch,
            );
            for request in &batch {
                let words = &argv[request.words.clone()];
                if request.spec.is_none() {
                    let (_, served) = target.keyspace(session.database);
                    // The arguments are users' data, which stays out of the log.
                    let (name, error) = (&words[..words.len().min(1)], served.resolve(words).err());
                    damage =
                        served.resolve(name).err().or(error).map(|(error, _)| error.to_string());
                } else if let Some(spec) = request.spec.filter(|spec| !is_replicated(spec)) {
                    damage = Some(format!("'{}' is not a command that changes data", spec.name));
                } else if !self.buffer[..request.end].ends_with(b"\r\n") {
                    damage = Some("a command does not end where its lengths say".into());
                }
                if damage.is_some() {
                    return false;
                }
                failure =
                    target.replay(session, words, request).err().map(|error| error.to_string());
                if failure.is_some() {
                    return false;
                }
                self.parsed = request.end;
                if session.transaction.is_none() {
                    self.applied = self.parsed;
                }
            }
            match stop {
                Ok(Parsed::Request { .. }) => return true,
                Ok(Parsed::Incomplete) => return false,
                // Keep-alive newlines, and the annotations of an append-only file.
                Ok(Parsed::Inline { len, words })
                    if words.first().is_none_or(|word| word.starts_with(b"#")) =>
                {
                    self.parsed += len;
                    self.annotation =
                        Some(words).filter(|words| !words.is_empty()).or(self.annotation.take());
                    if session.transaction.is_none() {
                        self.applied = self.parsed;
                    }
                    return true;
                }
                Ok(Parsed::Inline { .. }) => {
                    damage = Some("expected a command, starting with '*'".into())
                }
                Err(error) => damage = Some(error.to_string()),
            }
            false
        });

        Replayed { bytes: &self.buffer[start..self.applied], has_more, damage, failure }
    }
}

/// A file or a primary may change data, but not run the node.
fn is_replicated(spec: &Spec) -> bool {
    use CommandId::{
        ClusterSetslot, ClusterSyncslots, Exec, Migrate, Multi, Ping, Replconf, Select,
    };
    match spec.id {
        Exec | Multi | Ping | Replconf | Select => true,
        // Redis and Valkey tell their replicas of moves with these, which are skipped.
        ClusterSetslot | ClusterSyncslots => true,
        Migrate => false,
        _ => spec.flags.intersects(Flags::WRITE | Flags::MAY_REPLICATE),
    }
}
