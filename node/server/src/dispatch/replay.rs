//! Applying commands that already ran elsewhere: a primary's stream, or the append-only file.

use slotwise_engine::db::Expiry;
use slotwise_wire::command::{CommandId, Flags, Spec};
use slotwise_wire::resp::{Argv, Parsed};

use super::batch::Batch;
use crate::client::Client;
use crate::clock::Slice;
use crate::node::Node;

/// Holds a stream's bytes until they are applied. A transaction's count only once it is whole.
#[derive(Default)]
pub struct Replayer {
    buffer: Vec<u8>,
    /// Before this, everything is applied and handed out.
    applied: usize,
    /// Before this, everything is applied or queued in an open transaction.
    parsed: usize,
    /// The words of the latest line that started with `#`.
    pub annotation: Option<Vec<Vec<u8>>>,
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

    /// The bytes of an unfinished command or transaction.
    pub fn unapplied(&self) -> &[u8] {
        &self.buffer[self.applied..]
    }

    /// Applies whole commands for one slice of time, as `client`.
    pub fn run(&mut self, node: &mut Node, client: &mut Client) -> Replayed<'_> {
        let (slice, start) = (Slice::start(), self.applied);
        let (mut argv, mut batch) = (Argv::new(), Batch::new());
        let (mut damage, mut failure) = (None, None);
        let has_more = slice.repeat(|| {
            node.db.select(client.database);
            let stop = node.prepare(client, &self.buffer, self.parsed, &mut argv, &mut batch);
            node.tick();
            for request in &batch {
                let words = &argv[request.words.clone()];
                if request.spec.is_none() {
                    damage = node.handlers.resolve(words).err().map(|(error, _)| error.to_string());
                } else if let Some(spec) = request.spec.filter(|spec| !is_replicated(spec)) {
                    damage = Some(format!("'{}' is not a command that changes data", spec.name));
                } else if !self.buffer[..request.end].ends_with(b"\r\n") {
                    damage = Some("a command does not end where its lengths say".into());
                }
                if damage.is_some() {
                    return false;
                }
                node.db.expiry = Expiry::Ignore;
                node.dispatch(client, words, request);
                failure = client.failure.take().map(|error| error.to_string());
                client.reply.bytes.clear();
                if failure.is_some() {
                    return false;
                }
                self.parsed = request.end;
                if client.transaction.is_none() {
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
                    if client.transaction.is_none() {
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
        node.refresh_role();
        Replayed { bytes: &self.buffer[start..self.applied], has_more, damage, failure }
    }
}

/// A file or a primary may change data, but not run the node.
fn is_replicated(spec: &Spec) -> bool {
    use CommandId::{Exec, Migrate, Multi, Ping, Replconf, Select};
    match spec.id {
        Exec | Multi | Ping | Replconf | Select => true,
        Migrate => false,
        _ => spec.flags.intersects(Flags::WRITE | Flags::MAY_REPLICATE),
    }
}
