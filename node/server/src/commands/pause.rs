//! CLIENT PAUSE.

use slotwise_engine::{Outcome, Timeout};
use slotwise_proto::command::Flags;

use crate::dispatch::Request;
use crate::node::Node;

#[derive(Clone, Copy)]
pub struct Pause {
    /// In Unix milliseconds.
    until: i64,
    reads_too: bool,
}

impl Pause {
    pub const WRITES_FOR_EVER: Pause = Pause { until: i64::MAX, reads_too: false };

    pub fn holds(&self, flags: Flags) -> bool {
        self.reads_too || flags.intersects(Flags::WRITE | Flags::MAY_REPLICATE)
    }
}

impl Node {
    /// Returns the pause that was in force.
    pub fn set_pause(&mut self, pause: Option<Pause>) -> Option<Pause> {
        let previous = std::mem::replace(&mut self.pause, pause);
        self.refresh_role();
        self.clients.wake_held();
        previous
    }

    pub fn end_pause_if_due(&mut self) {
        if self.pause.is_some_and(|pause| pause.until <= self.db.now) {
            self.set_pause(None);
        }
    }
}

/// CLIENT PAUSE timeout [WRITE | ALL]
pub fn pause(request: &mut Request) -> Outcome {
    let Request { node, args, .. } = request;
    let timeout = args.bytes()?;
    let reads_too = match args.keyword().as_deref() {
        None | Some(b"ALL") => true,
        Some(b"WRITE") => false,
        Some(_) => return Err("ERR CLIENT PAUSE mode must be WRITE or ALL".into()),
    };
    if !args.is_empty() {
        return Err(request.subcommand_syntax_error());
    }
    if let Timeout::At(until) = Timeout::from_milliseconds(timeout, node.db.now)? {
        let old = node.pause.unwrap_or(Pause { until, reads_too });
        node.set_pause(Some(Pause {
            until: until.max(old.until),
            reads_too: reads_too || old.reads_too,
        }));
    }
    request.client.reply.ok();
    Ok(())
}

/// CLIENT UNPAUSE
pub fn unpause(Request { node, client, .. }: &mut Request) -> Outcome {
    if !node.shutting_down && node.failover_state() == "no-failover" {
        node.set_pause(None);
    }
    client.reply.ok();
    Ok(())
}
