//! What stood in a command's way, and how to say so.

use slotwise_engine::Error;
use slotwise_wire::command::Spec;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    Auth,
    Command,
    Key,
    Channel,
    Database,
}

impl Reason {
    pub fn name(self) -> &'static str {
        ["auth", "command", "key", "channel", "database"][self as usize]
    }
}

/// Where a command was refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    TopLevel,
    Queueing,
    Exec,
    Script,
}

/// What stood in a command's way, with its position among the words. Later kinds came closer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Denial {
    /// At 0 if no word names it.
    Database(usize),
    Command,
    Key(usize),
    /// A pattern of `SORT`.
    Lookup(usize),
    Channel(usize),
}

impl Denial {
    pub fn reason(self) -> Reason {
        match self {
            Denial::Database(_) => Reason::Database,
            Denial::Command => Reason::Command,
            Denial::Key(_) | Denial::Lookup(_) => Reason::Key,
            Denial::Channel(_) => Reason::Channel,
        }
    }

    pub fn object<'a>(self, spec: &Spec, argv: &[&'a [u8]]) -> &'a [u8] {
        match self {
            Denial::Command => spec.name.as_bytes(),
            Denial::Database(at) | Denial::Key(at) | Denial::Channel(at) => argv[at],
            Denial::Lookup(at) => argv[at + 1],
        }
    }

    pub fn explain(self, user: &[u8], spec: &Spec, argv: &[&[u8]]) -> String {
        let [user, object] = [user, self.object(spec, argv)].map(String::from_utf8_lossy);
        if let Denial::Database(_) = self {
            return format!("User {user} has no permissions to access database {object}");
        }
        let verb = if self == Denial::Command { "run" } else { "access" };
        format!("User {user} has no permissions to {verb} the '{object}' {}", self.reason().name())
    }

    pub fn error(self, user: &[u8], spec: &Spec, argv: &[&[u8]], place: Place) -> Error {
        let text = match self {
            Denial::Command => self.explain(user, spec, argv),
            Denial::Lookup(at) => {
                let option = String::from_utf8_lossy(argv[at]).to_uppercase();
                return format!(
                    "ERR {option} option of SORT denied due to insufficient ACL permissions."
                )
                .into();
            }
            Denial::Database(_) => "No permissions to access database".into(),
            _ => format!("No permissions to access a {}", self.reason().name()),
        };
        let changed = "NOPERM ACLs rules changed between the moment the transaction was accumulated \
            and the EXEC call. This command is no longer allowed for the following reason: no permission to";
        match (place, self) {
            (Place::Script, _) => format!("ERR ACL failure in script: {text}"),
            (Place::Exec, Denial::Command) => {
                format!("{changed} execute the command or subcommand")
            }
            (Place::Exec, Denial::Key(_)) => format!("{changed} touch the specified keys"),
            (Place::Exec, Denial::Database(_)) => format!("{changed} access the database"),
            (Place::Exec, _) => format!("{changed} access one of the channels used as arguments"),
            _ => format!("NOPERM {text}"),
        }
        .into()
    }
}
