//! Asking a server for its data, as a replica does.

use std::io;

use super::Client;

const LONGEST_LINE: usize = 4096;

/// The terms of a snapshot that is about to arrive.
pub struct FullSync {
    /// Where in the replication stream it was taken.
    pub offset: u64,
    /// How many bytes follow it before the commands do.
    pub trailer_len: u64,
}

impl Client {
    /// The snapshot is the next thing to be read.
    pub(super) async fn request_full_sync(&mut self) -> io::Result<FullSync> {
        self.ask(&["REPLCONF", "capa", "eof", "capa", "psync2"]).await?;
        self.send([&["PSYNC", "?", "-1"][..]]).await?;
        let answer = self.line().await?;
        let terms = answer.strip_prefix("+FULLRESYNC ");
        let offset = terms.and_then(|terms| terms.split(' ').nth(1)?.parse::<i64>().ok());
        let offset = offset.ok_or_else(|| io::Error::other(answer.escape_debug().to_string()))?;
        let marker_len = self.line().await?.strip_prefix("$EOF:").map_or(0, str::len);
        Ok(FullSync { offset: offset.max(0) as u64, trailer_len: marker_len as u64 })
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
