//! The commands that a session has queued since `MULTI`.

use slotwise_engine::Error;
use slotwise_wire::command::{CommandId, Flags, Spec};

/// Flags that a transaction has if any of its commands has them.
const IF_ANY: Flags = Flags::WRITE.union(Flags::DENYOOM).union(Flags::MAY_REPLICATE);

/// Flags that a transaction has only if all of its commands have them.
const IF_ALL: Flags = Flags::STALE.union(Flags::LOADING);

pub type Queued = (&'static Spec, Vec<Vec<u8>>);

pub struct Transaction {
    commands: Vec<Queued>,
    flags: Flags,
    size: usize,
    /// A command was refused, so `EXEC` will be.
    is_doomed: bool,
    has_select: bool,
}

impl Default for Transaction {
    fn default() -> Transaction {
        Transaction {
            commands: Vec::new(),
            flags: IF_ALL,
            size: 0,
            is_doomed: false,
            has_select: false,
        }
    }
}

impl Transaction {
    pub fn commands(&self) -> &[Queued] {
        &self.commands
    }

    /// Whether later commands may run in another database than the session's.
    pub fn has_select(&self) -> bool {
        self.has_select
    }

    /// The bytes that the queue takes.
    pub fn size(&self) -> usize {
        self.size
    }

    /// The flags by which `spec` is admitted while this transaction is open.
    pub fn flags_with(&self, spec: &Spec) -> Result<Flags, Error> {
        match spec.id {
            _ if spec.flags.contains(Flags::NO_MULTI) => {
                Err("ERR Command not allowed inside a transaction".into())
            }
            CommandId::Exec => Ok(self.flags),
            // Queueing takes memory, whatever the command.
            _ if is_queued(spec) => Ok(spec.flags | Flags::DENYOOM),
            _ => Ok(spec.flags),
        }
    }

    pub fn queue(&mut self, spec: &'static Spec, argv: &[&[u8]]) {
        if !self.is_doomed {
            self.commands.push((spec, argv.iter().map(|word| word.to_vec()).collect()));
            self.size += argv.iter().map(|word| size_of::<Vec<u8>>() + word.len()).sum::<usize>();
            self.has_select |= spec.id == CommandId::Select;
            self.flags = (self.flags | (spec.flags & IF_ANY)) - (IF_ALL - spec.flags);
        }
    }

    pub fn doom(&mut self) {
        self.is_doomed = true;
    }

    pub fn into_commands(self) -> Result<Vec<Queued>, Error> {
        match self.is_doomed {
            true => Err("EXECABORT Transaction discarded because of previous errors.".into()),
            false => Ok(self.commands),
        }
    }
}

pub fn is_queued(spec: &Spec) -> bool {
    use CommandId::{Discard, Exec, Multi, Quit, Reset, Watch};
    !matches!(spec.id, Discard | Exec | Multi | Quit | Reset | Watch)
}
