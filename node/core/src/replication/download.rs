//! A replica's connection to its primary before it carries commands: the handshake and the snapshot.

use std::future::{pending, poll_fn};
use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use futures_util::FutureExt;
use slotwise_wire::resp::encode_command;

use super::transfer::INTERLEAVED;
use crate::config::Config;
use crate::platform::{OpenFile, Platform, Runtime, Spool, Stream, first_of};
use crate::replay::Replayer;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
const KEEP_ALIVE_PERIOD: Duration = Duration::from_millis(500);
const READ_SIZE: usize = 64 << 10;
const LONGEST_LINE: usize = 4096;
const DEFAULT_BUFFER_LIMIT: usize = 1 << 30;

pub struct Download {
    stream: Box<dyn Stream>,
    runtime: Rc<dyn Runtime>,
    patience: Duration,
    received: Vec<u8>,
    /// How much of `received` has been used.
    used: usize,
    /// Commands that arrive before the data is loaded.
    early: Replayer,
    early_limit: usize,
}

impl Download {
    pub async fn connect(
        platform: &Platform,
        config: &Config,
        host: &str,
        port: u16,
    ) -> Result<Download> {
        let stream = platform.runtime.within(CONNECT_TIMEOUT, platform.network.connect(host, port));
        let limit = Some(config.replica_full_sync_buffer_limit).filter(|&limit| limit > 0);
        Ok(Download {
            stream: stream.await.context("connecting took too long")??,
            runtime: platform.runtime.clone(),
            patience: Duration::from_secs(config.repl_timeout),
            received: Vec::new(),
            used: 0,
            early: Replayer::default(),
            early_limit: limit.unwrap_or(DEFAULT_BUFFER_LIMIT),
        })
    }

    /// Sends a command whose reply is one line.
    pub async fn ask(&mut self, argv: &[impl AsRef<[u8]>]) -> Result<String> {
        let mut request = Vec::new();
        encode_command(&mut request, argv);
        while !request.is_empty() {
            let written = poll_fn(|cx| self.stream.poll_write(cx, &request)).await?;
            ensure!(written > 0, "the connection closed");
            request.drain(..written);
        }
        self.line().await
    }

    /// `None` if this user may not ask.
    pub async fn ask_for_id(&mut self) -> Result<Option<String>> {
        match self.ask(&["CLUSTER", "MYID"]).await {
            Ok(_length) => self.line().await.map(Some),
            Err(error) if error.to_string().contains("NOPERM") => Ok(None),
            Err(error) => Err(error),
        }
    }

    async fn receive(&mut self) -> Result<()> {
        self.received.drain(..std::mem::take(&mut self.used));
        self.received.reserve(READ_SIZE);
        let read = poll_fn(|cx| self.stream.poll_read(cx, &mut self.received));
        let read = self
            .runtime
            .within(self.patience, read)
            .await
            .context("it was silent for repl-timeout")?;
        ensure!(read? > 0, "the connection closed");
        Ok(())
    }

    /// The next line, past any that only keep the connection alive.
    async fn line(&mut self) -> Result<String> {
        loop {
            let unused = &self.received[self.used..];
            let Some(end) = unused.iter().take(LONGEST_LINE).position(|&byte| byte == b'\n') else {
                ensure!(unused.len() < LONGEST_LINE, "it sent a line without end");
                self.receive().await?;
                continue;
            };
            self.used += end + 1;
            match str::from_utf8(&unused[..end])?.trim_end() {
                "" => {}
                error if error.starts_with('-') => {
                    bail!("it answered {}", error[1..].escape_debug())
                }
                line => return Ok(line.into()),
            }
        }
    }

    /// At most `limit` bytes, and at least one.
    async fn some(&mut self, limit: u64) -> Result<&[u8]> {
        if self.used == self.received.len() {
            self.receive().await?;
        }
        let start = self.used;
        self.used += limit.min((self.received.len() - start) as u64) as usize;
        Ok(&self.received[start..self.used])
    }

    /// Receives the snapshot. The old data stays until the new is all here.
    pub async fn snapshot(&mut self, mut spool: Box<dyn Spool>) -> Result<OpenFile> {
        let header = self.line().await?;
        if header == INTERLEAVED {
            while let Some(frame) = Some(self.line().await?).filter(|frame| frame != "#0") {
                self.receive_frame(&frame, &mut *spool).await?;
            }
        } else if let Some(marker) = header.strip_prefix("$EOF:") {
            let mut tail = Vec::new();
            while tail != marker.as_bytes() {
                let bytes = self.some(u64::MAX).await?;
                spool.write(bytes).await.context("cannot store the snapshot")?;
                tail.extend_from_slice(&bytes[bytes.len().saturating_sub(marker.len())..]);
                tail.drain(..tail.len().saturating_sub(marker.len()));
            }
        } else {
            self.receive_frame(&header, &mut *spool).await?;
        }
        spool.read_back().await.context("cannot store the snapshot")
    }

    /// Receives what a line such as `#100` announces: part of the snapshot, or commands.
    async fn receive_frame(&mut self, frame: &str, spool: &mut dyn Spool) -> Result<()> {
        let announced = frame
            .split_at_checked(1)
            .and_then(|(kind, len)| Some((kind, len.parse::<u64>().ok()?)));
        let Some((kind @ ("#" | "$" | ">"), mut left)) = announced else {
            bail!("expected a snapshot, but got '{}'", frame.escape_debug());
        };
        while left > 0 {
            let bytes = self.some(left).await?.to_vec();
            left -= bytes.len() as u64;
            if kind == ">" {
                ensure!(
                    self.early.input().len() < self.early_limit,
                    "writes during the full sync passed replica-full-sync-buffer-limit"
                );
                self.early.input().extend(bytes);
            } else {
                spool.write(&bytes).await.context("cannot store the snapshot")?;
            }
        }
        Ok(())
    }

    /// Buffers the primary's commands, and sends it keep-alive newlines, until `work` is done.
    pub async fn buffer_during<T>(&mut self, work: impl Future<Output = T>) -> T {
        self.early.input().extend(self.received.drain(std::mem::take(&mut self.used)..));
        self.received.clear();
        let Download { stream, runtime, early, early_limit, .. } = self;
        let keep_alive = async {
            while poll_fn(|cx| stream.poll_write(cx, b"\n")).await.is_ok() {
                runtime.sleep(KEEP_ALIVE_PERIOD).await;
            }
        };
        let buffer = async {
            while early.input().len() < *early_limit {
                early.input().reserve(READ_SIZE);
                let Ok(1..) = poll_fn(|cx| stream.poll_read(cx, early.input())).await else {
                    break;
                };
            }
        };
        let meanwhile = pin!(futures_util::future::join(keep_alive, buffer));
        first_of(work, meanwhile.then(|_| pending())).await
    }

    /// The connection, and the commands that it has brought so far.
    pub fn into_link(mut self) -> (Box<dyn Stream>, Replayer) {
        self.early.input().extend_from_slice(&self.received[self.used..]);
        (self.stream, self.early)
    }
}
