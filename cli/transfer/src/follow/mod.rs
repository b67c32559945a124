//! Following every shard of a source, as a replica would, through failovers and moves. Only the
//! [`Sink`] differs between an archive and an import.
//!
//! A link passes its stream on only as far as the latest [`Mark`], so a sink always knows which
//! slots the primary had by then. That is how it tells a deletion from a key that has moved away.

mod link;

use std::fmt;
use std::io::BufRead;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use slotwise_transport::client::Dialer;
use slotwise_wire::command::Spec;
use slotwise_wire::slot::SlotSet;

use crate::progress::Progress;
use crate::survey::{Mark, Round};
use link::Link;

/// A link whose shard has not been seen for this long ends.
const ORPHANED: Duration = Duration::from_secs(60);
const CLOSING_PATIENCE: Duration = Duration::from_secs(3);

/// Where a stream stands.
#[derive(Clone, Serialize, Deserialize)]
pub struct Place {
    pub history: String,
    pub offset: u64,
    pub database: u64,
}

/// One command that changes data, or frames those that do.
pub struct Change<'a> {
    pub spec: &'static Spec,
    pub argv: &'a [&'a [u8]],
    pub encoded: &'a [u8],
    /// Just after it.
    pub place: &'a Place,
}

/// An error ends the whole follower, unless it is a [`Setback`].
pub trait Sink {
    /// A place from before this process started, from which the shard of `mark` may continue.
    fn recall(&mut self, _mark: &Mark) -> Option<Place> {
        None
    }

    /// The stream goes on from where it was, and has come as far as `mark` meanwhile.
    fn resume(&mut self, _mark: &Mark) -> Result<()> {
        Ok(())
    }

    /// Reads a snapshot, which has all keys of `slots`. Returns the database of the stream after it.
    fn load(&mut self, snapshot: &mut dyn BufRead, slots: SlotSet) -> Result<u64>;

    /// The changes up to `mark` come next.
    fn expect(&mut self, _mark: &Mark) {}

    fn take(&mut self, change: Change, mark: &Mark) -> Result<()>;

    /// No more changes are at hand for now.
    fn flush(&mut self) -> Result<()>;

    /// All changes up to `mark` have come. True if the sink now has all that the primary had.
    fn reach(&mut self, mark: &Mark, place: &Place) -> Result<bool>;
}

/// A failure that the link gets past by attaching again.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Setback {
    BrokenLink,
    NeedsSnapshot,
}

impl fmt::Display for Setback {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Setback::BrokenLink => "attaching again",
            Setback::NeedsSnapshot => "taking a new snapshot",
        })
    }
}

/// The source does not let us replicate it.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unreplicable(String);

type MakeSink = dyn Fn() -> Result<Box<dyn Sink>> + Send + Sync;

pub struct Follower {
    make_sink: Arc<MakeSink>,
    dialer: Dialer,
    progress: Arc<Progress>,
    links: Vec<Handle>,
}

struct Handle {
    /// The latest that it was sent.
    mark: Mark,
    marks: mpsc::Sender<Mark>,
    shared: Arc<Shared>,
    thread: JoinHandle<Result<()>>,
}

#[derive(Default)]
struct Shared {
    /// The latest mark at which the sink had everything.
    reached: Mutex<Option<Mark>>,
    is_closed: AtomicBool,
}

impl Follower {
    /// Each sink is made on its link's thread.
    pub fn new(
        dialer: &Dialer,
        progress: &Arc<Progress>,
        make_sink: impl Fn() -> Result<Box<dyn Sink>> + Send + Sync + 'static,
    ) -> Follower {
        let (dialer, progress) = (dialer.clone(), progress.clone());
        Follower { make_sink: Arc::new(make_sink), dialer, progress, links: Vec::new() }
    }

    /// Hands each primary's mark to its link. Returns since when the sinks are known to have
    /// everything, if they have all the slots where those are now.
    pub fn advance(&mut self, round: &Round) -> Result<Option<Instant>> {
        let is_over =
            |it: &mut Handle| it.thread.is_finished() || it.mark.began.elapsed() > ORPHANED;
        for link in self.links.extract_if(.., is_over).filter(|link| link.thread.is_finished()) {
            link.thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
        }
        let mut reached = Vec::new();
        for mark in &round.primaries {
            let at = self.link_for(mark, round);
            let link = &mut self.links[at];
            link.mark = mark.clone();
            link.marks.send(mark.clone()).ok();
            let latest = link.shared.reached.lock().unwrap_or_else(PoisonError::into_inner);
            reached
                .push(latest.as_ref().filter(|it| it.holding == mark.holding).map(|it| it.began));
        }
        Ok(reached.into_iter().min().flatten().filter(|_| round.is_whole()))
    }

    /// A new primary takes over the link of the one whose history it continues.
    fn link_for(&mut self, mark: &Mark, round: &Round) -> usize {
        let is_predecessor = |link: &Handle| {
            let streams = link.mark.stream.as_ref().zip(mark.stream.as_ref());
            streams.is_some_and(|(old, new)| old.history == new.former_history)
                && round.primaries.iter().all(|it| it.node != link.mark.node)
        };
        let own = self.links.iter().position(|link| link.mark.node == mark.node);
        if let Some(at) = self.links.iter().position(is_predecessor) {
            // The node may have led before, and its link of that time is of no use.
            let Some(own) = own else { return at };
            self.links.remove(own);
            return at - usize::from(own < at);
        }
        own.unwrap_or_else(|| self.open_link(mark))
    }

    fn open_link(&mut self, mark: &Mark) -> usize {
        let ((marks, received), shared) = (mpsc::channel(), Arc::<Shared>::default());
        let (make_sink, theirs) = (self.make_sink.clone(), shared.clone());
        let (dialer, progress) = (self.dialer.clone(), self.progress.clone());
        let thread = thread::spawn(move || {
            Link::new(make_sink()?, dialer, received, theirs, progress).run()
        });
        self.links.push(Handle { mark: mark.clone(), marks, shared, thread });
        self.links.len() - 1
    }
}

impl Drop for Follower {
    /// A link that waits for a frozen server is left behind.
    fn drop(&mut self) {
        self.links.iter().for_each(|link| link.shared.is_closed.store(true, Relaxed));
        let threads = Vec::from_iter(self.links.drain(..).map(|link| link.thread));
        let start = Instant::now();
        while !threads.iter().all(JoinHandle::is_finished) && start.elapsed() < CLOSING_PATIENCE {
            thread::sleep(Duration::from_millis(2));
        }
    }
}
