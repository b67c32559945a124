//! The reasons for which clients' writes wait. Each begins and ends by itself.

use slotwise_engine::{Args, Outcome, Timeout};
use slotwise_wire::command::Flags;

#[derive(Clone, Copy)]
pub enum Reason {
    Client = 1,
    Failover = 2,
    Shutdown = 4,
}

#[derive(Default)]
pub struct Pause {
    reasons: u8,
    /// When `CLIENT PAUSE` ends, in Unix milliseconds.
    until: i64,
    /// Whether reads wait until then as well.
    reads_too: bool,
}

impl Pause {
    #[inline]
    pub fn is_on(&self) -> bool {
        self.reasons != 0
    }

    #[inline]
    pub fn holds(&self, flags: Flags) -> bool {
        self.is_on() && (self.reads_too || flags.intersects(Flags::WRITE | Flags::MAY_REPLICATE))
    }

    pub fn begin(&mut self, reason: Reason) {
        self.reasons |= reason as u8;
    }

    pub fn end(&mut self, reason: Reason) {
        self.reasons &= !(reason as u8);
        if let Reason::Client = reason {
            (self.until, self.reads_too) = (0, false);
        }
    }

    pub fn is_ordered_by_client(&self) -> bool {
        self.reasons & Reason::Client as u8 != 0
    }

    pub fn has_client_pause_run_out(&self, now: i64) -> bool {
        self.is_ordered_by_client() && self.until <= now
    }

    /// CLIENT PAUSE timeout [WRITE | ALL]
    pub fn begin_client_pause(&mut self, args: &mut Args, now: i64) -> Outcome {
        let timeout = args.bytes()?;
        let reads_too = match args.keyword().as_deref() {
            None | Some(b"ALL") => true,
            Some(b"WRITE") => false,
            Some(_) => return Err("ERR CLIENT PAUSE mode must be WRITE or ALL".into()),
        };
        if !args.is_empty() {
            return Err(args.subcommand_syntax_error());
        }
        if let Timeout::At(until) = Timeout::from_milliseconds(timeout, now)? {
            self.begin(Reason::Client);
            self.until = self.until.max(until);
            self.reads_too |= reads_too;
        }
        Ok(())
    }
}
