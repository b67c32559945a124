//! The hot path. A batch of requests is parsed in place and its keys are prefetched together, so
//! that their cache misses overlap instead of adding up.

use std::ops::Range;

use slotwise_engine::db::{Locator, Lookups, PREFETCH_BATCH, member_of};
use slotwise_engine::{Db, Error};
use slotwise_wire::command::{self, CommandId, Spec};
use slotwise_wire::resp::{Argv, Outlined, Parsed, ProtocolError, RequestParser};
use smallvec::SmallVec;

/// One parsed request.
pub struct Prepared {
    pub words: Range<usize>,
    /// Where it ends in the input.
    pub end: usize,
    /// `None` if it names nothing that can run.
    pub spec: Option<&'static Spec>,
    pub first_key: Option<Located>,
}

#[derive(Clone, Copy)]
pub struct Located {
    /// Among the words of its request.
    pub position: usize,
    pub locator: Locator,
    /// The one that `locator` holds for, which an earlier request of the batch may leave.
    pub database: usize,
}

pub type Batch = SmallVec<[Prepared; PREFETCH_BATCH]>;

/// The commands that a node has handlers for.
pub struct Served([bool; CommandId::COUNT]);

impl Served {
    pub fn new(serves: impl Fn(&Spec) -> bool) -> Served {
        let mut served = [false; _];
        command::all().iter().for_each(|spec| served[spec.id as usize] = serves(spec));
        Served(served)
    }

    #[inline]
    pub fn serves(&self, id: CommandId) -> bool {
        self.0[id as usize]
    }

    /// The served command that `argv` asks for, with its arity checked; or the error, and the
    /// command that was meant if that is known.
    #[inline]
    pub fn resolve(&self, argv: &[&[u8]]) -> Result<&'static Spec, (Error, Option<&'static Spec>)> {
        use command::ResolveError;
        let error = match command::resolve(argv) {
            Ok(spec) if self.serves(spec.id) => return Ok(spec),
            Ok(spec)
                if spec.container().is_some_and(|all| all.is_offered(&|id| self.serves(id))) =>
            {
                ResolveError::unknown_subcommand(argv)
            }
            Ok(_) => ResolveError::unknown_command(argv),
            Err(error) => error,
        };
        Err((Error::new(&error), error.spec()))
    }

    /// Prefetches the first key of each of several connections' input. Input that does not start with
    /// a request merely gains nothing.
    pub fn prefetch_firsts<'a>(db: &Db, inputs: impl Iterator<Item = (&'a [u8], Outlined<'a>)>) {
        let (mut lookups, mut argv) = (Lookups::new(), Argv::new());
        for (input, mut outlined) in inputs.filter(|(input, _)| input.starts_with(b"*")) {
            argv.clear();
            if outlined.take(input, &mut argv).is_none() {
                RequestParser::new(input.len()).parse(input, &mut argv).ok();
            }
            let spec = argv.first().and_then(|name| command::lookup(name));
            spec.and_then(|spec| look_ahead(db, spec, &argv, &mut lookups));
        }
        db.prefetch(&lookups);
    }

    /// Parses a batch from `start` on and prefetches its keys. Returns what ended the batch.
    #[inline]
    pub fn prepare<'a>(
        &self,
        db: &Db,
        (parser, outlined): (&mut RequestParser, &mut Outlined),
        input: &'a [u8],
        start: usize,
        argv: &mut Argv<'a>,
        batch: &mut Batch,
    ) -> Result<Parsed, ProtocolError> {
        argv.clear();
        batch.clear();
        let (mut end, mut lookups) = (start, Lookups::new());
        let stop = loop {
            let first = argv.len();
            end = match outlined.take(input, argv) {
                Some(end) => end,
                None => match parser.parse(&input[end..], argv) {
                    Ok(Parsed::Request { len }) => end + len,
                    other => break other,
                },
            };
            let words = &argv[first..];
            let spec = command::resolve(words).ok().filter(|spec| self.serves(spec.id));
            let first_key = spec.and_then(|spec| look_ahead(db, spec, words, &mut lookups));
            batch.push(Prepared { words: first..argv.len(), end, spec, first_key });
            if batch.len() == PREFETCH_BATCH {
                break Ok(Parsed::Request { len: end - start });
            }
        };
        // A lone request has no other misses to overlap with.
        if lookups.len() > 1 {
            db.prefetch(&lookups);
        }
        stop
    }
}

/// Locates a request's first key, and takes the first step of its look-up.
#[inline(always)]
fn look_ahead<'a>(
    db: &Db,
    spec: &Spec,
    words: &[&'a [u8]],
    lookups: &mut Lookups<'a>,
) -> Option<Located> {
    let position = spec.first_key_position(words)?;
    let locator = db.locate(words[position]);
    db.prefetch_table(locator);
    lookups.push((locator, member_of(spec.id, words)));
    Some(Located { position, locator, database: db.selected() })
}
