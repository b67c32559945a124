//! The errors that a client of a node acts on.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorCode {
    Ask,
    Moved,
    TryAgain,
    ClusterDown,
    Loading,
    /// A script is running.
    Busy,
    NotBusy,
    BusyKey,
    ExecAbort,
    WrongPass,
    /// A blocked command was ended because its node is no longer a primary.
    Demoted,
    ReadOnly,
    /// No other node would take the write either.
    Standby,
    NoSuchLibrary,
    TooManyClients,
    Other,
}

/// The words with which each starts. Redis gives the last three no code of their own.
const OPENINGS: [(&str, ErrorCode); 15] = [
    ("ASK", ErrorCode::Ask),
    ("MOVED", ErrorCode::Moved),
    ("TRYAGAIN", ErrorCode::TryAgain),
    ("CLUSTERDOWN", ErrorCode::ClusterDown),
    ("LOADING", ErrorCode::Loading),
    ("BUSY", ErrorCode::Busy),
    ("NOTBUSY", ErrorCode::NotBusy),
    ("BUSYKEY", ErrorCode::BusyKey),
    ("EXECABORT", ErrorCode::ExecAbort),
    ("WRONGPASS", ErrorCode::WrongPass),
    ("READONLY standby:", ErrorCode::Standby),
    ("READONLY", ErrorCode::ReadOnly),
    ("UNBLOCKED force", ErrorCode::Demoted),
    ("ERR Library not found", ErrorCode::NoSuchLibrary),
    ("ERR max number of clients", ErrorCode::TooManyClients),
];

impl ErrorCode {
    /// Takes an error's text, without the `-`.
    pub fn of(text: impl AsRef<[u8]>) -> ErrorCode {
        let opens = |(words, _): &&(&str, _)| {
            let rest = text.as_ref().strip_prefix(words.as_bytes());
            rest.is_some_and(|rest| rest.first().is_none_or(u8::is_ascii_whitespace))
        };
        OPENINGS.iter().find(opens).map_or(ErrorCode::Other, |&(_, code)| code)
    }

    /// Takes an encoded reply. `None` if it is no error.
    pub fn of_reply(reply: &[u8]) -> Option<ErrorCode> {
        reply.strip_prefix(b"-").map(ErrorCode::of)
    }

    /// Whether the command did not run, and may succeed later or on another node.
    pub fn is_transient(self) -> bool {
        use ErrorCode::*;
        matches!(self, Ask | Moved | TryAgain | ClusterDown | Loading | Busy | Demoted)
    }
}

/// The `host:port` in the text of an `ASK`.
pub fn asked_address(text: &str) -> Option<&str> {
    text.split_whitespace().nth(2).filter(|_| ErrorCode::of(text) == ErrorCode::Ask)
}

#[test]
fn a_code_is_a_whole_word() {
    assert_eq!(ErrorCode::of("BUSY Redis is busy"), ErrorCode::Busy);
    assert_eq!(ErrorCode::of("BUSYKEY Target key name already exists."), ErrorCode::BusyKey);
    assert_eq!(ErrorCode::of("BUSYGROUP Consumer Group name already exists"), ErrorCode::Other);
    assert_eq!(ErrorCode::of_reply(b"-TRYAGAIN\r\n"), Some(ErrorCode::TryAgain));
    assert_eq!(ErrorCode::of_reply(b"+ASK 1 a:1\r\n"), None);
    assert_eq!(asked_address("ASK 1 a:1\r\n"), Some("a:1"));
    assert_eq!(asked_address("MOVED 1 a:1"), None);
}
