//! What a client asks for, and what comes of it.

use std::fmt;
use std::ops::Range;
use std::time::Duration;

use slotwise_wire::resp::Frame;

use crate::contents::Brief;
use crate::environment::Time;
use crate::keys::KeySet;

pub type Command = Vec<Vec<u8>>;

/// Splits a line at its spaces.
pub fn command(line: &str) -> Command {
    line.split(' ').map(Vec::from).collect()
}

/// Runs the commands in ARGV, each led by its number of words. One with a negative number is a
/// read, for which replication is switched off.
const SCRIPT: &str = "\
local replies, at = {}, 1
while at <= #ARGV do
  local words = tonumber(ARGV[at])
  if words < 0 then words = -words; redis.set_repl(redis.REPL_NONE) end
  replies[#replies + 1] = redis.call(unpack(ARGV, at + 1, at + words))
  redis.set_repl(redis.REPL_ALL)
  at = at + words + 1
end
return replies";

/// Commands that take effect at one instant, or not at all.
#[derive(Clone)]
pub struct Request {
    pub form: Form,
    pub commands: Vec<Command>,
    pub touches: KeySet,
    /// The key by which a client chooses the node.
    pub first_key: Vec<u8>,
    /// It sets a deadline this near, which passes before anything else is done.
    pub lapse: Option<Duration>,
}

#[derive(Clone, PartialEq)]
pub enum Form {
    Plain,
    Blocking,
    Transaction,
    Script { declared: Vec<Vec<u8>>, replicates_reads: bool },
}

#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    Answered(Frame),
    /// It must have had no effect.
    Refused(String),
    /// It has had all of its effect or none.
    InDoubt,
}

#[derive(Clone)]
pub struct Attempt {
    pub request: Request,
    pub outcome: Outcome,
    pub span: Range<Time>,
    /// `WAIT` has said that every replica has it.
    pub is_confirmed: bool,
}

impl Request {
    /// What is sent, apart from `MULTI` and `EXEC`.
    pub fn on_the_wire(&self) -> Vec<Command> {
        let Form::Script { declared, replicates_reads } = &self.form else {
            return self.commands.clone();
        };
        let mut words = vec!["EVAL".into(), SCRIPT.into(), declared.len().to_string().into()];
        words.extend(declared.iter().cloned());
        for command in &self.commands {
            let sign = if !replicates_reads && is_read(command) { "-" } else { "" };
            words.push(format!("{sign}{}", command.len()).into());
            words.extend(command.iter().cloned());
        }
        vec![words]
    }

    /// Its reply is an array with an entry for each command.
    pub fn is_compound(&self) -> bool {
        matches!(self.form, Form::Transaction | Form::Script { .. })
    }
}

fn is_read(command: &Command) -> bool {
    use slotwise_wire::command::{Flags, resolve};
    let words = Vec::from_iter(command.iter().map(Vec::as_slice));
    resolve(&words).is_ok_and(|spec| !spec.flags.intersects(Flags::WRITE | Flags::MAY_REPLICATE))
}

impl fmt::Display for Attempt {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{:.3?} to {:.3?} ", self.span.start, self.span.end)?;
        match &self.request.form {
            Form::Plain | Form::Blocking => {}
            Form::Transaction => write!(out, "transaction ")?,
            Form::Script { declared, replicates_reads } => {
                let reads = if *replicates_reads { "" } else { ", reads under REPL_NONE" };
                write!(out, "script (keys {}{reads}) ", Brief(&declared[..]))?;
            }
        }
        self.request.commands.iter().try_for_each(|words| write!(out, "{} ", Brief(&words[..])))?;
        match &self.outcome {
            Outcome::Answered(reply) => write!(out, "answered {}", Brief(reply))?,
            Outcome::Refused(reason) => write!(out, "was refused: {}", reason.escape_debug())?,
            Outcome::InDoubt => write!(out, "is in doubt")?,
        }
        write!(out, "{}", if self.is_confirmed { ", and WAIT confirmed it" } else { "" })
    }
}
