//! The core's failures as gRPC carries them.

use slotwise_core::{Failure, FailureKind};
use tonic::{Code, Status};

const CODES: [(FailureKind, Code); 3] = [
    (FailureKind::Refused, Code::FailedPrecondition),
    (FailureKind::Aborted, Code::Aborted),
    (FailureKind::Unimplemented, Code::Unimplemented),
];

pub fn status_of(failure: Failure) -> Status {
    let code = CODES.iter().find(|(kind, _)| *kind == failure.kind());
    Status::new(code.map_or(Code::Unavailable, |(_, code)| *code), failure.message())
}

pub fn failure_of(status: Status) -> Failure {
    let kind = CODES.iter().find(|(_, code)| *code == status.code());
    Failure::new(kind.map_or(FailureKind::Unavailable, |(kind, _)| *kind), status.message())
}

pub fn refusal(reason: impl Into<String>) -> Status {
    status_of(Failure::refused(reason))
}
