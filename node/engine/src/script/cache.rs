//! Compiled scripts, found by their text or its SHA-1.
//!
//! `SCRIPT LOAD` pins a script. The ones that only `EVAL` has seen are dropped, least recently
//! used first, so that a program that generates scripts cannot fill the memory.

use std::sync::Arc;

use foldhash::HashMap;
use slotwise_wire::resp::Reply;

use super::interpreter::{Callable, Dialect, Interpreter, Invocation};
use super::{Host, MEMORY_LIMIT, shebang};

const MAX_UNPINNED: usize = 500;

/// A SHA-1 in lower-case hexadecimal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Sha(pub [u8; 40]);

impl Sha {
    pub fn of(text: &[u8]) -> Self {
        let mut digits = [0; 40];
        let digest = sha1_smol::Sha1::from(text).digest().bytes();
        hex::encode_to_slice(digest, &mut digits).expect("two digits for each byte");
        Self(digits)
    }

    fn parse(digits: &[u8]) -> Option<Self> {
        let digits: [u8; 40] = digits.try_into().ok()?;
        Some(Self(digits.map(|digit| digit.to_ascii_lowercase())))
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Script {
    pub sha: Sha,
    pub callable: Callable,
}

struct Cached {
    script: Script,
    source: Arc<[u8]>,
    pinned: bool,
    last_used: u64,
}

pub struct ScriptCache {
    /// Made for the first script.
    interpreter: Option<Interpreter>,
    memory_limit: usize,
    scripts: Vec<Cached>,
    by_sha: HashMap<Sha, usize>,
    /// Spares `EVAL` the SHA-1, which costs as much as running a short script.
    by_source: HashMap<Arc<[u8]>, usize>,
    unpinned: Vec<usize>,
    uses: u64,
    source_bytes: usize,
    /// How many scripts were dropped to make room.
    pub evicted: u64,
}

impl Default for ScriptCache {
    fn default() -> Self {
        Self::with_memory_limit(MEMORY_LIMIT)
    }
}

impl ScriptCache {
    pub fn with_memory_limit(memory_limit: usize) -> Self {
        Self {
            interpreter: None,
            memory_limit,
            scripts: Vec::new(),
            by_sha: HashMap::default(),
            by_source: HashMap::default(),
            unpinned: Vec::new(),
            uses: 0,
            source_bytes: 0,
            evicted: 0,
        }
    }

    pub fn count(&self) -> usize {
        self.scripts.len()
    }

    pub fn interpreter_bytes(&self) -> usize {
        self.interpreter.as_ref().map_or(0, Interpreter::used_memory)
    }

    pub fn source_bytes(&self) -> usize {
        self.source_bytes
    }

    /// The texts that `SCRIPT LOAD` gave.
    pub fn pinned(&self) -> impl Iterator<Item = &[u8]> {
        self.scripts.iter().filter(|cached| cached.pinned).map(|cached| &*cached.source)
    }

    pub fn source(&self, sha: &[u8]) -> Option<&[u8]> {
        Some(&self.scripts[*self.by_sha.get(&Sha::parse(sha)?)?].source)
    }

    pub fn find(&mut self, sha: &[u8]) -> Option<Script> {
        let index = *self.by_sha.get(&Sha::parse(sha)?)?;
        Some(self.touch(index))
    }

    /// The script with this text, compiled now if it is new. An error is a reply's whole text.
    pub fn compile(&mut self, source: &[u8]) -> Result<Script, String> {
        self.index_of(source, false).map(|index| self.touch(index))
    }

    /// Compiles a script to be kept for good, and tells whether it was not kept so before.
    pub fn pin(&mut self, source: &[u8]) -> Result<(Sha, bool), String> {
        let index = self.index_of(source, true)?;
        self.unpinned.retain(|&other| other != index);
        let cached = &mut self.scripts[index];
        Ok((cached.script.sha, !std::mem::replace(&mut cached.pinned, true)))
    }

    /// Runs a script that was just found or compiled, and writes exactly one reply.
    pub fn run(&self, invocation: Invocation, host: &mut dyn Host, reply: &mut Reply) {
        self.interpreter.as_ref().expect("it compiled the code").run(invocation, host, reply);
    }

    fn interpreter(&mut self) -> &mut Interpreter {
        self.interpreter.get_or_insert_with(|| Interpreter::new(Dialect::Script, self.memory_limit))
    }

    fn touch(&mut self, index: usize) -> Script {
        self.uses += 1;
        self.scripts[index].last_used = self.uses;
        self.scripts[index].script
    }

    fn index_of(&mut self, source: &[u8], for_good: bool) -> Result<usize, String> {
        if let Some(&index) = self.by_source.get(source) {
            return Ok(index);
        }
        let (flags, code) = shebang::of_script(source)?;
        let callable = self
            .interpreter()
            .compile(code, flags)
            .map_err(|why| format!("ERR Error compiling script (new function): {why}"))?;
        let (sha, source) = (Sha::of(source), Arc::<[u8]>::from(source));
        let script = Script { sha, callable };
        let cached = Cached { script, source: source.clone(), pinned: false, last_used: 0 };

        let full = !for_good && self.unpinned.len() >= MAX_UNPINNED;
        let candidates = if full { &self.unpinned[..] } else { &[] };
        let index = match candidates.iter().min_by_key(|&&index| self.scripts[index].last_used) {
            Some(&oldest) => {
                let old = std::mem::replace(&mut self.scripts[oldest], cached);
                self.forget(old);
                oldest
            }
            None => {
                self.unpinned.push(self.scripts.len());
                self.scripts.push(cached);
                self.scripts.len() - 1
            }
        };
        self.source_bytes += source.len();
        self.by_sha.insert(sha, index);
        self.by_source.insert(source, index);
        Ok(index)
    }

    fn forget(&mut self, old: Cached) {
        self.by_sha.remove(&old.script.sha);
        self.by_source.remove(&old.source);
        self.interpreter().release(old.script.callable);
        self.source_bytes -= old.source.len();
        self.evicted += 1;
    }
}
