//! One run of one command: all that a handler sees.

use slotwise_wire::command::{Flags, Spec};
use slotwise_wire::number::{parse_f64, parse_i64};
use slotwise_wire::resp::{Reply, encode_command};

use crate::value::Type;
use crate::{Args, Db, Error, Outcome};

/// A handler parses everything, then changes data, then replies.
pub type Handler = fn(&mut Call) -> Outcome;

pub struct Call<'a> {
    pub spec: &'static Spec,
    pub args: Args<'a>,
    pub db: &'a mut Db,
    pub reply: &'a mut Reply,
    pub effects: Effects,
    /// False in transactions and scripts, where a blocking command answers at once.
    pub may_block: bool,
    wait: Option<Box<Wait>>,
}

/// What replicas and the append-only file get. By default that is the command itself, if it
/// changed anything; a command that is not deterministic says what it did instead.
#[derive(Default)]
pub struct Effects {
    /// The journal lends its spare buffer, if anything is being recorded.
    pub(crate) commands: Option<Vec<u8>>,
    pub(crate) count: usize,
}

impl Effects {
    /// Sends this command in place of the one that is running. May be repeated.
    pub fn emit(&mut self, argv: &[impl AsRef<[u8]>]) {
        if let Some(commands) = &mut self.commands {
            encode_command(commands, argv);
            self.count += 1;
        }
    }
}

/// When a blocked client gives up, in Unix milliseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Timeout {
    Never,
    At(i64),
}

impl Timeout {
    /// Reads a number of seconds, perhaps fractional, where zero means never.
    pub fn from_seconds(text: &[u8], now: i64) -> Result<Timeout, Error> {
        let seconds = parse_f64(text).ok_or("ERR timeout is not a float or out of range")?;
        let milliseconds = (seconds * 1000.0).ceil();
        if milliseconds >= i64::MAX as f64 {
            return Err("ERR timeout is out of range".into());
        }
        Timeout::after(milliseconds as i64, now)
    }

    /// Reads a whole number of milliseconds, where zero means never.
    pub fn from_milliseconds(text: &[u8], now: i64) -> Result<Timeout, Error> {
        let milliseconds = parse_i64(text);
        Timeout::after(milliseconds.ok_or("ERR timeout is not an integer or out of range")?, now)
    }

    fn after(milliseconds: i64, now: i64) -> Result<Timeout, Error> {
        match milliseconds {
            ..0 => Err("ERR timeout is negative".into()),
            0 => Ok(Timeout::Never),
            _ => {
                Ok(Timeout::At(now.checked_add(milliseconds).ok_or("ERR timeout is out of range")?))
            }
        }
    }
}

/// A command that found nothing to serve. It is run again whenever one of its keys changes and
/// holds the right type, until it replies; on a timeout the client gets a null array.
#[derive(Debug)]
pub struct Wait {
    pub keys: Vec<Vec<u8>>,
    pub wanted: Type,
    pub timeout: Timeout,
    /// Also run it again when a key is deleted or takes another type, as XREADGROUP needs.
    pub even_if_gone: bool,
    /// What to run instead of the original, as XREAD needs once it has resolved `$`.
    pub retry: Option<Vec<Vec<u8>>>,
    /// Also run it again at this time, when a pending stream entry can be claimed.
    pub next_try: Option<i64>,
}

impl Wait {
    /// When it is next tried again or gives up.
    pub fn next_time(&self) -> Option<i64> {
        match self.timeout {
            Timeout::Never => self.next_try,
            Timeout::At(end) => Some(self.next_try.map_or(end, |time| time.min(end))),
        }
    }

    /// Whether [`Wait::next_time`] was that of a try, which is then no longer to come.
    pub fn take_next_try(&mut self) -> bool {
        self.next_try.take().is_some_and(|time| self.next_time().is_none_or(|end| time < end))
    }
}

impl<'a> Call<'a> {
    #[inline]
    pub fn new(
        spec: &'static Spec,
        argv: &'a [&'a [u8]],
        db: &'a mut Db,
        reply: &'a mut Reply,
    ) -> Call<'a> {
        let args = Args::new(argv, 1);
        Call { spec, args, db, reply, effects: Effects::default(), may_block: false, wait: None }
    }

    /// Makes the client wait instead of replying. Only if [`Call::may_block`].
    pub fn block(&mut self, keys: &[&[u8]], wanted: Type, timeout: Timeout) -> &mut Wait {
        let keys = keys.iter().map(|key| key.to_vec()).collect();
        let wait = Wait { keys, wanted, timeout, even_if_gone: false, retry: None, next_try: None };
        self.wait.insert(Box::new(wait))
    }

    /// Waits if the command has a timeout and may; or else replies as a timeout would.
    pub fn block_or_give_up(&mut self, keys: &[&[u8]], wanted: Type, timeout: Option<Timeout>) {
        match timeout.filter(|_| self.may_block) {
            Some(timeout) => drop(self.block(keys, wanted, timeout)),
            None => self.reply.null_array(),
        }
    }

    /// Deletes a key, and replicates that as `DEL` instead of the command. True if it existed.
    pub(crate) fn delete_key(&mut self, key: &[u8]) -> bool {
        let existed = self.db.delete(key);
        if existed {
            self.effects.emit(&[b"DEL", key]);
        }
        existed
    }

    /// Runs `handler` and journals its effects. On an error nothing is left in the reply.
    #[inline(always)]
    pub fn run(mut self, handler: Handler) -> Result<Option<Box<Wait>>, Error> {
        let argv = self.args.all();
        if self.db.has_parts_due() {
            self.spec.key_positions(argv).for_each(|at| self.db.expire_parts_of(argv[at]));
        }
        let (changes, reply_start) = (self.db.changes(), self.reply.bytes.len());
        let may_write = self.spec.flags.intersects(Flags::WRITE | Flags::MAY_REPLICATE);
        if may_write {
            self.effects.commands = self.db.lend_for_effects();
        }
        let outcome = handler(&mut self);
        // Replicas must lose the keys that the command found expired before they repeat it.
        self.db.delete_found_expired();
        if let Some(mut effects) = self.effects.commands {
            if self.effects.count > 0 || self.db.changes() != changes {
                self.db.record_command(self.spec, argv, (self.effects.count, &mut effects));
            }
            self.db.journal.take_back(effects);
        }
        outcome.inspect_err(|_| self.reply.bytes.truncate(reply_start))?;
        Ok(self.wait)
    }
}
