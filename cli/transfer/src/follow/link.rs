//! The replication link to one shard's primary, whichever node that is.

use std::io::{self, BufRead, Read};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, PoisonError, mpsc};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use slotwise_transport::client::{BlockingClient, Dialer, LONGEST_MESSAGE, SyncAnswer};
use slotwise_wire::command::{CommandId, Flags, Group, resolve};
use slotwise_wire::resp::{Argv, Parsed, RequestParser};

use super::{Change, Place, Setback, Shared, Sink, Unreplicable};
use crate::progress::{Notice, Progress};
use crate::survey::Mark;

/// For bytes that the primary has said that it has.
const SILENCE: Duration = Duration::from_secs(2);
const KEEP_ALIVE: Duration = Duration::from_secs(1);
const RETRY_PAUSE: Duration = Duration::from_secs(1);

pub struct Link {
    sink: Box<dyn Sink>,
    dialer: Dialer,
    marks: mpsc::Receiver<Mark>,
    shared: Arc<Shared>,
    progress: Arc<Progress>,
    /// How far the sink has had the stream.
    place: Option<Place>,
    /// A connection has got as far as a mark since the last failure.
    has_worked: bool,
}

#[derive(Debug, thiserror::Error)]
#[error("the follower has stopped")]
struct Closed;

struct Stream {
    connection: BlockingClient,
    input: Vec<u8>,
    parser: RequestParser,
    greeted: Instant,
    /// It began by asking for a snapshot, and so has said which version it is.
    is_versioned: bool,
    has_seen_setslot: bool,
}

impl Link {
    pub(super) fn new(
        sink: Box<dyn Sink>,
        dialer: Dialer,
        marks: mpsc::Receiver<Mark>,
        shared: Arc<Shared>,
        progress: Arc<Progress>,
    ) -> Link {
        Link { sink, dialer, marks, shared, progress, place: None, has_worked: true }
    }

    pub(super) fn run(mut self) -> Result<()> {
        let Ok(mut mark) = self.marks.recv() else { return Ok(()) };
        self.place = self.sink.recall(&mark);
        let mut complaint = String::new();
        loop {
            let Err(error) = self.follow(&mark);
            match error.downcast_ref() {
                _ if error.is::<Closed>() || self.shared.is_closed.load(Relaxed) => return Ok(()),
                Some(Setback::BrokenLink) => {}
                Some(Setback::NeedsSnapshot) => self.place = None,
                None => return Err(error.context(format!("cannot follow {}", mark.address))),
            }
            let text = format!("{}: {error:#}", mark.address);
            if std::mem::replace(&mut complaint, text) != complaint || self.has_worked {
                self.progress.notify(Notice::Remark(&complaint));
            }
            let pause =
                if std::mem::take(&mut self.has_worked) { Duration::ZERO } else { RETRY_PAUSE };
            let Ok(next) = self.mark_after(Instant::now() + pause) else { return Ok(()) };
            mark = next;
        }
    }

    fn mark_after(&self, moment: Instant) -> Result<Mark> {
        let mark = self.marks.iter().find(|mark| mark.began >= moment);
        Ok(mark.filter(|_| !self.shared.is_closed.load(Relaxed)).ok_or(Closed)?)
    }

    fn follow(&mut self, before: &Mark) -> Result<std::convert::Infallible> {
        let (mut stream, mut mark) = self.attach(before)?;
        loop {
            let mut place = self.place.take().context("the link has no place")?;
            let outcome = self.pass_on(&mut stream, &mark, &mut place);
            self.place = Some(place);
            if outcome? {
                *self.shared.reached.lock().unwrap_or_else(PoisonError::into_inner) =
                    Some(mark.clone());
            }
            self.has_worked = true;
            mark = self.mark_after(mark.began)?;
            // Valkey would wait for this connection at every slot that it moves, but not for the next.
            if stream.is_versioned && stream.has_seen_setslot {
                (stream, mark) = self.attach(&mark)?;
            }
        }
    }

    /// Returns the first mark that was taken since.
    fn attach(&mut self, before: &Mark) -> Result<(Stream, Mark)> {
        let from = self.place.as_ref().map(|place| (&*place.history, place.offset));
        let is_versioned = from.is_none();
        let ask = || {
            let mut connection = BlockingClient::connect(&before.address, &self.dialer)?;
            before.node.iter().try_for_each(|id| connection.require_node(id))?;
            anyhow::Ok((connection.request_sync(from)?, connection))
        };
        let (answer, mut connection) = ask().context(Setback::BrokenLink)?;
        let mark = self.mark_after(Instant::now())?;
        let require_same = |history: &str| match is_of(&mark, history) {
            true => Ok(()),
            false => Err(anyhow!("it has another primary now").context(Setback::BrokenLink)),
        };
        match answer {
            SyncAnswer::Refused(reason) => return Err(Unreplicable(reason).into()),
            SyncAnswer::Partial(history) => {
                let place =
                    self.place.as_mut().context("it continues a stream that we never had")?;
                require_same(history.as_ref().unwrap_or(&place.history))?;
                place.history = history.unwrap_or_else(|| place.history.clone());
                self.sink.resume(&mark)?;
            }
            SyncAnswer::Full(terms) => {
                require_same(&terms.history)?;
                let mut slots = before.holding.settled();
                slots.keep_only(&mark.holding.settled());
                self.place = None;
                self.progress.snapshots.add(1);
                *self.shared.reached.lock().unwrap_or_else(PoisonError::into_inner) = None;
                let mut input = Watched::new(&mut connection, &self.shared);
                let database = match self.sink.load(&mut input, slots) {
                    Err(error) if input.has_failed => {
                        return Err(error.context(Setback::BrokenLink));
                    }
                    outcome => outcome?,
                };
                io::copy(&mut input.take(terms.trailer_len), &mut io::sink())
                    .context(Setback::BrokenLink)?;
                self.place = Some(Place { history: terms.history, offset: terms.offset, database });
            }
        }
        let parser = RequestParser::new(LONGEST_MESSAGE);
        let mut stream = Stream {
            connection,
            input: Vec::new(),
            parser,
            greeted: Instant::now(),
            is_versioned,
            has_seen_setslot: false,
        };
        stream.greet()?;
        Ok((stream, mark))
    }

    /// Gives the sink the stream up to `mark`. True if it then has everything.
    fn pass_on(&mut self, stream: &mut Stream, mark: &Mark, place: &mut Place) -> Result<bool> {
        if !is_of(mark, &place.history) {
            return Err(anyhow!("the shard has a new primary").context(Setback::BrokenLink));
        }
        self.sink.expect(mark);
        let (goal, mut heard) = (mark.stream.as_ref().map(|it| it.offset), Instant::now());
        loop {
            // The sink's changes go out even if a later one fails, since the place counts them.
            self.parse(stream, mark, place).and(self.sink.flush())?;
            if stream.greeted.elapsed() > KEEP_ALIVE {
                stream.greet()?;
            }
            if goal.is_some_and(|goal| place.offset >= goal) {
                return self.sink.reach(mark, place);
            }
            if stream.receive()? {
                heard = Instant::now();
            } else if goal.is_none() && stream.input.is_empty() {
                // Such a source does not say how far it is, so a pause has to.
                return self.sink.reach(mark, place);
            } else if heard.elapsed() > SILENCE {
                return Err(anyhow!("the stream has stalled").context(Setback::BrokenLink));
            } else {
                // Redis sends nothing until it is greeted after it has finished the snapshot.
                stream.greet()?;
            }
        }
    }

    fn parse(&mut self, stream: &mut Stream, mark: &Mark, place: &mut Place) -> Result<()> {
        let (goal, mut used) = (mark.stream.as_ref().map_or(u64::MAX, |it| it.offset), 0);
        while place.offset < goal {
            let (mut argv, rest) = (Argv::new(), &stream.input[used..]);
            let (Parsed::Request { len } | Parsed::Inline { len, .. }) =
                stream.parser.parse(rest, &mut argv)?
            else {
                break;
            };
            (used, place.offset) = (used + len, place.offset + len as u64);
            let Some(name) = argv.first() else { continue };
            // Valkey fails this command unless its replicas confirm it.
            if name.eq_ignore_ascii_case(b"cluster")
                && argv.get(1).is_some_and(|it| it.eq_ignore_ascii_case(b"setslot"))
            {
                let confirmation = ["REPLCONF", "ACK", &place.offset.to_string()];
                stream.connection.send(&confirmation).ok();
                stream.has_seen_setslot = true;
            }
            // Redis's own ways to move slots, whose outcome the marks show.
            if [&b"cluster"[..], b"trimslots"].iter().any(|it| name.eq_ignore_ascii_case(it))
                && !argv.get(1).is_some_and(|it| it.eq_ignore_ascii_case(b"flushslot"))
            {
                continue;
            }
            let spec = resolve(&argv).with_context(|| {
                format!("the source ran {}, which Slotwise lacks", name.escape_ascii())
            })?;
            if spec.id == CommandId::Select {
                place.database = str::from_utf8(argv[1])?.parse()?;
            }
            let frames = matches!(spec.id, CommandId::Select | CommandId::Multi | CommandId::Exec);
            if frames || spec.flags.contains(Flags::WRITE) || spec.group == Group::Scripting {
                self.sink.take(Change { spec, argv: &argv, encoded: &rest[..len], place }, mark)?;
            }
        }
        stream.input.drain(..used);
        Ok(())
    }
}

fn is_of(mark: &Mark, history: &str) -> bool {
    mark.stream.as_ref().is_none_or(|stream| stream.history == history)
}

impl Stream {
    /// Offset 0 keeps the link alive, and satisfies no `WAIT`.
    fn greet(&mut self) -> Result<()> {
        self.greeted = Instant::now();
        self.connection.send(&["REPLCONF", "ACK", "0"]).context(Setback::BrokenLink)
    }

    /// False if nothing comes for a moment.
    fn receive(&mut self) -> Result<bool> {
        if self.input.len() > LONGEST_MESSAGE {
            bail!("the source sent a command without end");
        }
        if !self.connection.await_input(Duration::from_millis(20)).context(Setback::BrokenLink)? {
            return Ok(false);
        }
        let received = self.connection.fill_buf().context(Setback::BrokenLink)?;
        if received.is_empty() {
            let cause =
                "the source has closed the link, perhaps for its client-output-buffer-limit";
            return Err(anyhow!(cause).context(Setback::BrokenLink));
        }
        self.input.extend_from_slice(received);
        let len = received.len();
        self.connection.consume(len);
        Ok(true)
    }
}

/// A snapshot on its way. It tells a broken link from a bad snapshot, and keeps the link alive.
struct Watched<'a> {
    connection: &'a mut BlockingClient,
    shared: &'a Shared,
    greeted: Instant,
    reads: u32,
    has_failed: bool,
}

impl<'a> Watched<'a> {
    fn new(connection: &'a mut BlockingClient, shared: &'a Shared) -> Self {
        Watched { connection, shared, greeted: Instant::now(), reads: 0, has_failed: false }
    }
}

impl BufRead for Watched<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        self.reads = self.reads.wrapping_add(1);
        if self.reads.is_multiple_of(256) && self.greeted.elapsed() > KEEP_ALIVE {
            self.greeted = Instant::now();
            self.connection.send_encoded(b"\n").ok();
        }
        if self.shared.is_closed.load(Relaxed) {
            return Err(io::Error::other(Closed));
        }
        let outcome = self.connection.fill_buf();
        self.has_failed |= !outcome.as_ref().is_ok_and(|bytes| !bytes.is_empty());
        outcome
    }

    fn consume(&mut self, len: usize) {
        self.connection.consume(len);
    }
}

impl Read for Watched<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.fill_buf()?.read(buffer)?;
        self.consume(len);
        Ok(len)
    }
}
