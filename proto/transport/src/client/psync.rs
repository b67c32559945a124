//! Asking a server for its data, as a replica does.

use std::io;

use slotwise_wire::resp::{ErrorCode, Frame, VALKEY_VERSION};

use super::Client;

const LONGEST_LINE: usize = 4096;

/// The terms of a snapshot that is about to arrive.
pub struct FullSync {
    /// In which replication stream it was taken, and where.
    pub history: String,
    pub offset: u64,
    /// How many bytes follow it before the commands do.
    pub trailer_len: u64,
}

pub enum SyncAnswer {
    /// The snapshot is the next thing to be read.
    Full(FullSync),
    /// The stream goes on, perhaps under a new id.
    Partial(Option<String>),
    /// With an error that asking again would not change.
    Refused(String),
}

impl Client {
    /// Asks for the stream after an offset of a history, or with `None` for a snapshot first.
    pub(super) async fn request_sync(
        &mut self,
        from: Option<(&str, u64)>,
    ) -> io::Result<SyncAnswer> {
        let refusal = |error: &str| match ErrorCode::of(error).is_transient()
            || error.starts_with("NOMASTERLINK")
        {
            true => Err(io::Error::other(error.escape_debug().to_string())),
            false => Ok(SyncAnswer::Refused(format!(
                "it refuses to be replicated: {}",
                error.escape_debug()
            ))),
        };
        let abilities = ["REPLCONF", "capa", "eof", "capa", "psync2", "capa", "slotwise-observer"];
        if let Frame::Error(error) = self.call(&abilities).await? {
            return refusal(&error);
        }
        // Valkey sends newer types only to a replica that says so. Redis answers with an error.
        // Valkey needs it only for a snapshot, and waits for any replica that gives it at each SETSLOT.
        if from.is_none() {
            self.call(&["REPLCONF", "version", VALKEY_VERSION]).await?;
        }
        let (history, next) =
            from.map_or(("?", "-1".into()), |(it, at)| (it, (at + 1).to_string()));
        self.send([&["PSYNC", history, &next][..]]).await?;
        let answer = self.line().await?;
        match answer.split(' ').collect::<Vec<_>>()[..] {
            ["+CONTINUE", ref rest @ ..] => {
                Ok(SyncAnswer::Partial(rest.first().map(|&id| id.into())))
            }
            ["+FULLRESYNC", history, offset] if let Ok(offset) = offset.parse::<i64>() => {
                let marker_len = self.line().await?.strip_prefix("$EOF:").map_or(0, str::len);
                let (history, offset) = (history.into(), offset.max(0) as u64);
                Ok(SyncAnswer::Full(FullSync { history, offset, trailer_len: marker_len as u64 }))
            }
            _ => refusal(answer.trim_start_matches('-')),
        }
    }

    /// The next line, past any that only keep the connection alive.
    async fn line(&mut self) -> io::Result<String> {
        loop {
            let Some(end) = memchr::memchr(b'\n', self.unread()) else {
                self.require_more(LONGEST_LINE).await?;
                continue;
            };
            let line = String::from_utf8_lossy(self.unread()[..end].trim_ascii()).into_owned();
            self.consumed += end + 1;
            if !line.is_empty() {
                return Ok(line);
            }
        }
    }
}
