//! The client for code that copies data on a thread of its own, outside any runtime.

use std::cell::RefCell;
use std::io::{self, BufRead, Read};
use std::rc::{Rc, Weak};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use slotwise_wire::resp::Frame;
use tokio::runtime::{Builder, Runtime};

use super::{Client, Dialer, FullSync, LONGEST_MESSAGE, Limits, SyncAnswer};

const LIMITS: Limits = Limits {
    longest_reply: LONGEST_MESSAGE,
    read_size: 256 << 10,
    timeout: Some(Duration::from_secs(60)),
};

/// Its errors name the server. As a reader it gives a snapshot and the replication stream.
pub struct BlockingClient {
    address: String,
    client: Client,
    runtime: Rc<Runtime>,
}

/// A runtime takes descriptors, so the clients of a thread share one.
fn runtime() -> io::Result<Rc<Runtime>> {
    thread_local!(static SHARED: RefCell<Weak<Runtime>> = RefCell::default());
    if let Some(runtime) = SHARED.with_borrow(Weak::upgrade) {
        return Ok(runtime);
    }
    let runtime = Rc::new(Builder::new_current_thread().enable_all().build()?);
    SHARED.set(Rc::downgrade(&runtime));
    Ok(runtime)
}

impl BlockingClient {
    pub fn connect(address: &str, dialer: &Dialer) -> Result<BlockingClient> {
        let runtime = runtime()?;
        let client = runtime.block_on(dialer.connect_with(address, LIMITS));
        let client = client.with_context(|| format!("cannot connect to {address}"))?;
        Ok(BlockingClient { address: address.into(), client, runtime })
    }

    pub fn address(&self) -> &str {
        &self.address
    }

    pub fn send(&mut self, argv: &[impl AsRef<[u8]>]) -> Result<()> {
        let sent = self.runtime.block_on(self.client.send([argv]));
        sent.with_context(|| format!("cannot write to {}", self.address))
    }

    pub fn send_encoded(&mut self, requests: &[u8]) -> Result<()> {
        let sent = self.runtime.block_on(self.client.send_encoded(requests));
        sent.with_context(|| format!("cannot write to {}", self.address))
    }

    pub fn receive(&mut self) -> Result<Frame> {
        let reply = self.runtime.block_on(self.client.receive());
        reply.with_context(|| format!("cannot read from {}", self.address))
    }

    /// Runs a command. An error reply is a reply.
    pub fn call(&mut self, argv: &[impl AsRef<[u8]>]) -> Result<Frame> {
        self.send(argv)?;
        self.receive()
    }

    /// Runs a command that must succeed.
    pub fn ask(&mut self, argv: &[impl AsRef<[u8]>]) -> Result<Frame> {
        match self.call(argv)? {
            Frame::Error(error) => {
                bail!("{} answered {} with: {error}", self.address, argv[0].as_ref().escape_ascii())
            }
            reply => Ok(reply),
        }
    }

    /// See [`Client::require_node`].
    pub fn require_node(&mut self, id: &str) -> Result<()> {
        let outcome = self.runtime.block_on(self.client.require_node(id));
        outcome.with_context(|| format!("cannot use {}", self.address))
    }

    /// See [`SyncAnswer`].
    pub fn request_sync(&mut self, from: Option<(&str, u64)>) -> Result<SyncAnswer> {
        let answer = self.runtime.block_on(self.client.request_sync(from));
        answer.with_context(|| format!("cannot replicate {}", self.address))
    }

    pub fn request_full_sync(&mut self) -> Result<FullSync> {
        match self.request_sync(None)? {
            SyncAnswer::Full(terms) => Ok(terms),
            SyncAnswer::Partial(_) => bail!("{} sends no snapshot", self.address),
            SyncAnswer::Refused(reason) => bail!("{}: {reason}", self.address),
        }
    }

    /// Whether a read would return at once, after waiting up to `timeout` for that.
    pub fn await_input(&mut self, timeout: Duration) -> io::Result<bool> {
        if !self.client.unread().is_empty() {
            return Ok(true);
        }
        let read = async { tokio::time::timeout(timeout, self.client.read_more()).await };
        self.runtime.block_on(read).map_or(Ok(false), |read| read.map(|_| true))
    }
}

impl BufRead for BlockingClient {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.client.unread().is_empty() {
            self.runtime.block_on(self.client.read_more())?;
        }
        Ok(self.client.unread())
    }

    fn consume(&mut self, len: usize) {
        self.client.consumed += len;
    }
}

impl Read for BlockingClient {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.fill_buf()?.read(buffer)?;
        self.consume(len);
        Ok(len)
    }
}
