//! CLIENT PAUSE.

use slotwise_engine::{Outcome, Timeout};
use slotwise_wire::command::Flags;

use crate::dispatch::Request;
use crate::node::Node;

/// The reasons for which writes wait. Each begins and ends by itself.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Pause {
    /// When `CLIENT PAUSE` ends, in Unix milliseconds.
    until: Option<i64>,
    /// Whether reads wait until then as well.
    reads_too: bool,
    pub for_failover: bool,
    pub for_shutdown: bool,
}

impl Pause {
    fn end_client_pause(&mut self) {
        (self.until, self.reads_too) = (None, false);
    }

    pub fn holds(&self, flags: Flags) -> bool {
        self.reads_too || flags.intersects(Flags::WRITE | Flags::MAY_REPLICATE)
    }
}

impl Node {
    pub fn change_pause(&mut self, change: impl FnOnce(&mut Pause)) {
        let mut pause = self.pause.unwrap_or_default();
        change(&mut pause);
        self.pause = (pause != Pause::default()).then_some(pause);
        self.refresh_role();
        self.clients.wake_held();
    }

    pub fn end_pause_if_due(&mut self) {
        if self.pause.and_then(|pause| pause.until).is_some_and(|until| until <= self.db.now) {
            self.change_pause(Pause::end_client_pause);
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
        node.change_pause(|pause| {
            pause.until = pause.until.max(Some(until));
            pause.reads_too |= reads_too;
        });
    }
    request.client.reply.ok();
    Ok(())
}

/// CLIENT UNPAUSE
pub fn unpause(Request { node, client, .. }: &mut Request) -> Outcome {
    node.change_pause(Pause::end_client_pause);
    client.reply.ok();
    Ok(())
}
