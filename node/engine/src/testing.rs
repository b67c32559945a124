//! Runs commands against a keyspace, for the tests of every family.

use slotwise_wire::command::resolve;
use slotwise_wire::resp::{Frame, Reply, split_words};

use crate::db::{Encoder, Propagation};
use crate::{Call, Db, Limits, commands};

pub struct Fixture {
    pub db: Db,
}

impl Fixture {
    /// A standalone keyspace whose clock stands at 1,000,000 ms.
    pub fn new() -> Fixture {
        let mut db = Db::standalone(16);
        db.now = 1_000_000;
        db.journal.set_has_reader(true);
        Fixture { db }
    }

    pub fn call(&mut self, argv: &[&[u8]]) -> Frame {
        let spec = resolve(argv).unwrap();
        let mut reply = Reply::default();
        let handler = commands::handler(spec.id).unwrap();
        let outcome = Call::new(spec, argv, &mut self.db, &mut reply).run(handler);
        self.db.journal.commit();
        if let Err(error) = outcome {
            return Frame::Error(error.to_string());
        }
        let (frame, len) = Frame::parse(&reply.bytes).unwrap().unwrap();
        assert_eq!(len, reply.bytes.len(), "exactly one reply");
        frame
    }

    /// Runs an inline command. Arrays read as `[a b]` and nulls as `nil`.
    pub fn run(&mut self, command: &str) -> String {
        let words = split_words(command.as_bytes()).unwrap();
        render(&self.call(&words.iter().map(Vec::as_slice).collect::<Vec<_>>()))
    }

    #[track_caller]
    pub fn expect(&mut self, steps: &[(&str, &str)]) {
        for (command, expected) in steps {
            assert_eq!(self.run(command), *expected, "{command}");
        }
        self.db.assert_sizes_add_up();
    }

    /// Runs commands as a replica would, none of which may fail.
    pub fn replay(&mut self, mut commands: &[u8]) {
        let expiry = std::mem::replace(&mut self.db.expiry, crate::db::Expiry::Ignore);
        while let Some((Frame::Array(words), len)) = Frame::parse(commands).unwrap() {
            let bytes =
                |word| if let Frame::Bulk(bytes) = word { bytes } else { panic!("no command") };
            let words: Vec<_> = words.into_iter().map(bytes).collect();
            if !matches!(&words[0][..], b"SELECT" | b"MULTI" | b"EXEC") {
                let reply = self.call(&words.iter().map(Vec::as_slice).collect::<Vec<_>>());
                assert!(!matches!(reply, Frame::Error(_)), "{reply:?}");
            }
            commands = &commands[len..];
        }
        self.db.expiry = expiry;
    }

    /// What a replica is sent for the commands since the last call.
    pub fn replicated(&mut self) -> Vec<u8> {
        let (mut encoder, mut stream) = (Encoder::new(Propagation::REPLICAS), Vec::new());
        self.db.journal.drain(|unit| encoder.write(unit, &mut stream));
        stream
    }

    /// The commands journalled since the last call, without SELECT.
    pub fn journal(&mut self) -> Vec<String> {
        let stream = self.replicated();
        let (mut bytes, mut commands) = (&stream[..], Vec::new());
        while let Some((frame, len)) = Frame::parse(bytes).unwrap() {
            let text = render(&frame);
            commands.push(text[1..text.len() - 1].to_owned());
            bytes = &bytes[len..];
        }
        commands.retain(|command| !command.starts_with("SELECT "));
        commands
    }
}

/// One keyspace in which small values are packed, and one in which none is.
pub fn every_encoding() -> [Fixture; 2] {
    let mut unpacked = Fixture::new();
    unpacked.db.limits = Limits {
        hash_max_listpack_entries: 0,
        set_max_intset_entries: 0,
        set_max_listpack_entries: 0,
        zset_max_listpack_entries: 0,
        list_max_listpack_size: 1,
        ..Limits::default()
    };
    [Fixture::new(), unpacked]
}

#[track_caller]
pub fn in_every_encoding(steps: &[(&str, &str)]) {
    for mut fixture in every_encoding() {
        fixture.expect(steps);
    }
}

fn render(frame: &Frame) -> String {
    match frame {
        Frame::Simple(text) | Frame::Error(text) => text.clone(),
        Frame::Integer(value) => value.to_string(),
        Frame::Bulk(bytes) => String::from_utf8_lossy(bytes).into_owned(),
        Frame::Null => "nil".into(),
        Frame::Array(items) => {
            format!("[{}]", items.iter().map(render).collect::<Vec<_>>().join(" "))
        }
        Frame::Map(_) => unreachable!("the fixture speaks RESP2"),
    }
}
