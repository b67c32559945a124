//! One client, which counts its replies without keeping them.

use std::io::{ErrorKind, Read, Write};

use anyhow::{Context, Result, bail, ensure};
use mio::net::TcpStream;
use mio::{Interest, Registry, Token};
use slotwise_wire::number::parse_i64;
use slotwise_wire::resp::encode_command;

use crate::mix::{Mix, Requests};

const READ_SIZE: usize = 64 << 10;

pub struct Connection {
    stream: TcpStream,
    /// It subscribes, or has nothing more to send.
    only_listens: bool,
    requests: Requests,
    unsent: Vec<u8>,
    input: Vec<u8>,
    filled: usize,
    /// The replies that are still to come, and the elements of those that have begun.
    awaited: usize,
    commands: u64,
}

impl Connection {
    pub fn open(
        port: u16,
        subscription: Option<&[String]>,
        registry: &Registry,
        token: Token,
    ) -> Result<Connection> {
        let mut stream = std::net::TcpStream::connect(("127.0.0.1", port))?;
        stream.set_nodelay(true)?;
        let (mut greeting, mut input) = (Vec::new(), vec![0; READ_SIZE]);
        encode_command(&mut greeting, subscription.unwrap_or(&["PING".into()]));
        stream.write_all(&greeting)?;
        ensure!(stream.read(&mut input)? > 0 && input[0] != b'-', "the server refuses clients");
        stream.set_nonblocking(true)?;
        let mut stream = TcpStream::from_std(stream);
        registry.register(&mut stream, token, Interest::READABLE | Interest::WRITABLE)?;
        Ok(Connection {
            stream,
            only_listens: subscription.is_some(),
            requests: Requests::default(),
            unsent: Vec::new(),
            input,
            filled: 0,
            awaited: 0,
            commands: 0,
        })
    }

    pub fn commands(&self) -> u64 {
        self.commands
    }

    /// False if the mix has run out.
    pub fn send_batch(&mut self, mix: &mut Mix, number: usize, pipeline: usize) -> Result<bool> {
        while self.awaited < pipeline {
            match self.requests.take(&mut self.unsent) {
                Some(commands) => self.awaited += commands,
                None if mix.add_step(number, &mut self.requests) => {}
                None => break,
            }
        }
        self.commands += self.awaited as u64;
        self.only_listens = self.awaited == 0;
        self.flush().map(|()| !self.only_listens)
    }

    fn flush(&mut self) -> Result<()> {
        while !self.unsent.is_empty() {
            match self.stream.write(&self.unsent) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                written => drop(self.unsent.drain(..written?)),
            }
        }
        Ok(())
    }

    /// True if it is time for the next batch.
    pub fn receive(&mut self) -> Result<bool> {
        self.flush()?;
        while self.only_listens || self.awaited > 0 {
            self.input.resize(self.input.len().max(self.filled + READ_SIZE / 2), 0);
            let room = self.input.len() - self.filled;
            let read = match self.stream.read(&mut self.input[self.filled..]) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                read => read?,
            };
            ensure!(read > 0, "the server closed a connection");
            if !self.only_listens {
                self.filled += read;
                self.count_replies()?;
            }
            if read < room {
                break;
            }
        }
        Ok(!self.only_listens && self.awaited == 0)
    }

    fn count_replies(&mut self) -> Result<()> {
        let (input, mut used) = (&self.input[..self.filled], 0);
        while let Some(end) = memchr::memchr(b'\n', &input[used..]).map(|at| used + at + 1) {
            let line = &input[used..end - 2];
            let length = || parse_i64(&line[1..]).context("a reply is not RESP2");
            let (body, elements) = match line[0] {
                b'-' => bail!("the server answered {}", line.escape_ascii()),
                b'$' => (usize::try_from(length()?).map_or(0, |length| length + 2), 0),
                b'*' => (0, usize::try_from(length()?).unwrap_or(0)),
                _ => (0, 0),
            };
            if end + body > input.len() {
                break;
            }
            (used, self.awaited) = (end + body, self.awaited + elements - 1);
        }
        self.input.copy_within(used..self.filled, 0);
        self.filled -= used;
        Ok(())
    }
}
