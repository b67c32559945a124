//! Why a file or payload cannot be loaded.

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read the data: {0}")]
    Io(#[from] std::io::Error),
    #[error("it is not an RDB file: it begins with neither REDIS nor VALKEY and a version")]
    NotRdb,
    #[error("RDB version {0} is unknown to this release, which reads Redis to 8.8 and Valkey 9")]
    Version(u16),
    #[error("the data ends early, at byte {offset}")]
    Truncated { offset: u64 },
    #[error("the data is damaged near byte {offset}: {reason}")]
    Corrupt { offset: u64, reason: &'static str },
    #[error("the data is damaged: its checksum does not match")]
    Checksum,
    #[error("it holds {0}, which Slotwise does not support")]
    Unsupported(String),
    #[error("key \"{}\": {cause}", key.escape_ascii())]
    Key { key: Vec<u8>, cause: Box<Error> },
}
