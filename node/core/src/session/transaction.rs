//! The commands that a session has queued since `MULTI`.

use slotwise_engine::Error;
use slotwise_wire::command::{CommandId, Flags, Spec};
use slotwise_wire::number::parse_i64;
use smallvec::SmallVec;

/// Flags that a transaction has if any of its commands has them.
const IF_ANY: Flags = Flags::WRITE.union(Flags::DENYOOM).union(Flags::MAY_REPLICATE);

/// Flags that a transaction has only if all of its commands have them.
const IF_ALL: Flags = Flags::STALE.union(Flags::LOADING);

/// Commands, with all their words in one buffer.
#[derive(Default)]
pub struct Queued {
    /// Each with the number of its words.
    specs: Vec<(&'static Spec, usize)>,
    lengths: Vec<usize>,
    bytes: Vec<u8>,
}

impl Queued {
    pub fn len(&self) -> usize {
        self.specs.len()
    }

    pub fn specs(&self) -> impl Iterator<Item = &'static Spec> {
        self.specs.iter().map(|&(spec, _)| spec)
    }

    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = (&'static Spec, SmallVec<[&[u8]; 8]>)> {
        let (mut lengths, mut bytes) = (self.lengths.iter(), &self.bytes[..]);
        self.specs.iter().map(move |&(spec, count)| {
            let mut argv = SmallVec::new();
            for &length in lengths.by_ref().take(count) {
                argv.push(bytes.split_off(..length).unwrap_or_default());
            }
            (spec, argv)
        })
    }

    fn push(&mut self, spec: &'static Spec, argv: &[&[u8]]) {
        if self.specs.is_empty() {
            // Enough for most transactions.
            (self.specs, self.lengths) = (Vec::with_capacity(8), Vec::with_capacity(32));
            self.bytes = Vec::with_capacity(512);
        }
        self.specs.push((spec, argv.len()));
        self.lengths.extend(argv.iter().map(|word| word.len()));
        argv.iter().for_each(|word| self.bytes.extend_from_slice(word));
    }
}

pub struct Transaction {
    commands: Queued,
    flags: Flags,
    /// A command was refused, so `EXEC` will be.
    is_doomed: bool,
    has_select: bool,
    selected: Option<usize>,
}

impl Default for Transaction {
    fn default() -> Transaction {
        Transaction {
            commands: Queued::default(),
            flags: IF_ALL,
            is_doomed: false,
            has_select: false,
            selected: None,
        }
    }
}

impl Transaction {
    pub fn commands(&self) -> &Queued {
        &self.commands
    }

    /// Whether later commands may run in another database than the session's.
    pub fn has_select(&self) -> bool {
        self.has_select
    }

    /// The number that its latest `SELECT` names.
    pub fn selected(&self) -> Option<usize> {
        self.selected
    }

    /// The bytes that the queue takes.
    pub fn size(&self) -> usize {
        let Queued { specs, lengths, bytes } = &self.commands;
        size_of_val(&specs[..]) + size_of_val(&lengths[..]) + bytes.len()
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
            self.commands.push(spec, argv);
            if spec.id == CommandId::Select {
                let number = parse_i64(argv[1]).and_then(|it| it.try_into().ok());
                (self.has_select, self.selected) = (true, number.or(self.selected));
            }
            self.flags = (self.flags | (spec.flags & IF_ANY)) - (IF_ALL - spec.flags);
        }
    }

    pub fn doom(&mut self) {
        self.is_doomed = true;
    }

    pub fn into_commands(self) -> Result<Queued, Error> {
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
