//! The scripts that clients have sent through this router.
//!
//! A client takes a script that has run once to be known everywhere, but only one node has seen it.
//! So a link hands its node the source ahead of the first `EVALSHA` that names it.

use std::rc::Rc;

use foldhash::HashMap;
use slotwise_wire::command::{self, CommandId};
use slotwise_wire::resp::{Argv, Parsed, RequestParser};

/// Twice as many as Redis keeps of those that only `EVAL` has seen.
const MOST_SCRIPTS: usize = 1000;
const MOST_BYTES: usize = 64 << 20;
/// A node keeps 500 such scripts, so one that it was handed outlasts this many new ones.
const SCRIPTS_PER_ERA: u64 = 100;

/// A SHA-1 in lower-case hexadecimal.
pub type Sha = [u8; 40];

#[derive(Default)]
pub struct Scripts {
    /// With the time of the last use, counted in uses.
    sources: HashMap<Sha, (Rc<[u8]>, u64)>,
    /// Spares `EVAL` the SHA-1.
    shas: HashMap<Rc<[u8]>, Sha>,
    bytes: usize,
    uses: u64,
    learnt: u64,
}

impl Scripts {
    pub fn remember(&mut self, source: &[u8]) {
        if let Some(&sha) = self.shas.get(source) {
            self.source(&sha);
            return;
        }
        if source.len() > MOST_BYTES {
            return;
        }
        while self.sources.len() >= MOST_SCRIPTS || self.bytes + source.len() > MOST_BYTES {
            self.forget_least_recent();
        }
        let digits = sha1_smol::Sha1::from(source).digest().to_string();
        let (sha, source) =
            (parse(digits.as_bytes()).expect("40 digits"), Rc::<[u8]>::from(source));
        (self.bytes, self.uses) = (self.bytes + source.len(), self.uses + 1);
        self.learnt += 1;
        self.shas.insert(Rc::clone(&source), sha);
        self.sources.insert(sha, (source, self.uses));
    }

    fn forget_least_recent(&mut self) {
        let oldest = self.sources.iter().min_by_key(|(_, (_, used))| *used).map(|(sha, _)| *sha);
        match oldest.and_then(|sha| self.sources.remove(&sha)) {
            Some((source, _)) => {
                self.bytes -= source.len();
                self.shas.remove(&source);
            }
            None => self.flush(),
        }
    }

    pub fn source(&mut self, sha: &Sha) -> Option<&[u8]> {
        let (source, used) = self.sources.get_mut(sha)?;
        self.uses += 1;
        *used = self.uses;
        Some(source)
    }

    pub fn flush(&mut self) {
        *self = Scripts { learnt: self.learnt + SCRIPTS_PER_ERA, ..Scripts::default() };
    }

    /// Changes whenever nodes may have forgotten what they were handed.
    pub fn era(&self) -> u64 {
        self.learnt / SCRIPTS_PER_ERA
    }
}

fn parse(digits: &[u8]) -> Option<Sha> {
    Some(Sha::try_from(digits).ok()?.map(|digit| digit.to_ascii_lowercase()))
}

/// Visits each SHA-1 that a request or a transaction names.
pub fn each_named(mut requests: &[u8], mut visit: impl FnMut(Sha)) {
    let (mut parser, mut argv) = (RequestParser::new(requests.len()), Argv::new());
    while let Ok(Parsed::Request { len }) = parser.parse(requests, &mut argv) {
        let named = match command::resolve(&argv).map(|spec| spec.id) {
            Ok(CommandId::Evalsha | CommandId::EvalshaRo) => &argv[1..2],
            Ok(CommandId::ScriptExists) => &argv[2..],
            _ => &[],
        };
        named.iter().filter_map(|digits| parse(digits)).for_each(&mut visit);
        requests = &requests[len..];
        argv.clear();
    }
}

#[test]
fn generated_scripts_push_out_only_those_that_nobody_uses() {
    let mut scripts = Scripts::default();
    let sha = parse(b"E0E1F9FABFC9D4800C877A703B823AC0578FF8DB").unwrap();
    scripts.remember(b"return 1");
    for number in 0..3 * MOST_SCRIPTS {
        scripts.remember(format!("return -{number}").as_bytes());
        assert_eq!(scripts.source(&sha), Some(&b"return 1"[..]));
    }
    assert_eq!((scripts.sources.len(), scripts.shas.len()), (MOST_SCRIPTS, MOST_SCRIPTS));
}
