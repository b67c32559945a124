//! A connection to one node, which follows no redirection and hides nothing.

use std::io::{Read, Write};

use slotwise_transport::net::{Blocking, Tls};
use slotwise_wire::resp::{Frame, encode_command, split_words};

use super::PATIENCE;

pub struct Client {
    socket: Blocking,
    received: Vec<u8>,
}

impl Client {
    #[track_caller]
    pub fn connect(port: u16) -> Client {
        Client::connect_with(port, None)
    }

    #[track_caller]
    pub fn connect_with(port: u16, tls: Option<&Tls>) -> Client {
        let socket = Blocking::connect("127.0.0.1", port, tls, PATIENCE).unwrap();
        Client { socket, received: Vec::new() }
    }

    /// Takes a command as one would type it in `redis-cli`.
    #[track_caller]
    pub fn send(&mut self, command: &str) {
        self.send_together(&[command]);
    }

    /// In one write, so that they arrive as one pipeline.
    #[track_caller]
    pub fn send_together(&mut self, commands: &[impl AsRef<str>]) {
        let mut requests = Vec::new();
        for command in commands {
            encode_command(&mut requests, &split_words(command.as_ref().as_bytes()).unwrap());
        }
        self.socket.write_all(&requests).unwrap();
    }

    #[track_caller]
    pub fn read(&mut self) -> Frame {
        loop {
            if let Some((frame, len)) = Frame::parse(&self.received).unwrap() {
                self.received.drain(..len);
                return frame;
            }
            let mut buffer = [0; 16 << 10];
            let len = self.socket.read(&mut buffer).unwrap();
            assert!(len > 0, "the node closed the connection");
            self.received.extend(&buffer[..len]);
        }
    }

    /// The next reply, with all that is in it joined by spaces.
    #[track_caller]
    pub fn read_text(&mut self) -> String {
        flatten(&self.read())
    }

    #[track_caller]
    pub fn text(&mut self, command: &str) -> String {
        self.send(command);
        self.read_text()
    }

    /// Runs commands, each of which must get its reply. One that ends in `*` is a prefix.
    #[track_caller]
    pub fn expect(&mut self, steps: &[(&str, &str)]) {
        for (command, expected) in steps {
            let reply = self.text(command);
            let matches = expected
                .strip_suffix('*')
                .map_or(reply == *expected, |start| reply.starts_with(start));
            assert!(matches, "{command}: expected {expected:?}, got {reply:?}");
        }
    }

    #[track_caller]
    pub fn info(&mut self, field: &str) -> String {
        let report = self.text("INFO everything");
        report.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':')).unwrap().into()
    }

    #[track_caller]
    pub fn figure(&mut self, field: &str) -> u64 {
        self.info(field).parse().unwrap()
    }

    /// Sets `maxmemory` so many bytes above what the node uses now.
    #[track_caller]
    pub fn leave_room(&mut self, bytes: u64, policy: &str) {
        let limit = self.figure("used_memory") + bytes;
        self.expect(&[(&format!("CONFIG SET maxmemory {limit} maxmemory-policy {policy}"), "OK")]);
    }

    /// Waits for the connection to end. False if something arrives first.
    pub fn is_closed(&mut self) -> bool {
        // A peer that had not read all that we sent resets the connection.
        let is_reset = |error: std::io::Error| error.kind() == std::io::ErrorKind::ConnectionReset;
        self.socket.read(&mut [0]).map_or_else(is_reset, |len| len == 0)
    }

    /// Whether nothing has arrived so far.
    pub fn is_silent(&mut self) -> bool {
        self.socket.tcp().set_nonblocking(true).unwrap();
        let is_silent = self.received.is_empty() && self.socket.tcp().peek(&mut [0]).is_err();
        self.socket.tcp().set_nonblocking(false).unwrap();
        is_silent
    }
}

fn flatten(frame: &Frame) -> String {
    let join = |frames: Vec<&Frame>| frames.into_iter().map(flatten).collect::<Vec<_>>().join(" ");
    match frame {
        Frame::Simple(text) | Frame::Error(text) => text.clone(),
        Frame::Integer(number) => number.to_string(),
        Frame::Bulk(bytes) => String::from_utf8_lossy(bytes).into(),
        Frame::Null => "nil".into(),
        Frame::Array(items) => join(items.iter().collect()),
        Frame::Map(pairs) => join(pairs.iter().flat_map(|(key, value)| [key, value]).collect()),
    }
}
