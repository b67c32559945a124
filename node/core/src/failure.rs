//! Why something that was asked of another process did not happen.

use slotwise_engine::Error;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FailureKind {
    /// Nothing is left in doubt, and trying again would only repeat it.
    Refused,
    /// It may or may not have happened.
    Unavailable,
    /// Something came in between.
    Aborted,
    /// The other process cannot do that, as an older version may not.
    Unimplemented,
}

#[derive(Clone, Debug)]
pub struct Failure {
    kind: FailureKind,
    message: String,
}

impl Failure {
    pub fn new(kind: FailureKind, message: impl Into<String>) -> Failure {
        Failure { kind, message: message.into() }
    }

    pub fn refused(message: impl Into<String>) -> Failure {
        Failure::new(FailureKind::Refused, message)
    }

    pub fn unavailable(message: impl Into<String>) -> Failure {
        Failure::new(FailureKind::Unavailable, message)
    }

    pub fn aborted(message: impl Into<String>) -> Failure {
        Failure::new(FailureKind::Aborted, message)
    }

    pub fn unimplemented(message: impl Into<String>) -> Failure {
        Failure::new(FailureKind::Unimplemented, message)
    }

    pub fn kind(&self) -> FailureKind {
        self.kind
    }

    pub fn message(&self) -> &str {
        &self.message
    }

    pub fn is_refusal(&self) -> bool {
        self.kind == FailureKind::Refused
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Error {
        format!("ERR {}", failure.message).into()
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Failure {
        Failure::refused(error.text().trim_start_matches("ERR "))
    }
}
