//! The thread that checksums and writes a snapshot, and replaces the old file at the end.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::task::Waker;

use slotwise_core::platform::SnapshotFile;
use slotwise_engine::rdb::Checksum;

use crate::files;

/// The most that may wait between the engine and the disk.
const QUEUE_LIMIT: usize = 4 << 20;
/// Syncing as it goes keeps the last sync short, and the disk responsive for others.
const SYNC_EVERY: u64 = 64 << 20;

/// Dropping it before [`FileWriter::finish`] leaves the old file in place.
pub(super) struct FileWriter {
    /// `None` marks the end.
    chunks: Option<mpsc::Sender<Option<Vec<u8>>>>,
    shared: Arc<Progress>,
    thread: Option<std::thread::JoinHandle<()>>,
}

#[derive(Default)]
struct Progress {
    queued: AtomicUsize,
    /// Set at the end.
    outcome: Mutex<Option<io::Result<()>>>,
}

impl Progress {
    fn outcome(&self) -> std::sync::MutexGuard<'_, Option<io::Result<()>>> {
        self.outcome.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl FileWriter {
    /// `wake` is woken when there is room again, and at the end.
    pub fn start(path: PathBuf, checksum: bool, wake: Waker) -> FileWriter {
        let (chunks, received) = mpsc::channel();
        let shared = Arc::new(Progress::default());
        let progress = shared.clone();
        let thread = std::thread::Builder::new().name("snapshot".into()).spawn(move || {
            let taken = |len| {
                let before = progress.queued.fetch_sub(len, Ordering::Relaxed);
                if before >= QUEUE_LIMIT / 2 && before - len < QUEUE_LIMIT / 2 {
                    wake.wake_by_ref();
                }
            };
            let outcome = write_file(&path, checksum, &received, taken).map_err(|error| {
                // The draft may never have been created.
                let _ = fs::remove_file(files::draft_of(&path));
                io::Error::new(error.kind(), format!("cannot write {}: {error}", path.display()))
            });
            *progress.outcome() = Some(outcome);
            wake.wake_by_ref();
        });
        let thread = thread.map_err(|error| *shared.outcome() = Some(Err(error))).ok();
        FileWriter { chunks: Some(chunks), shared, thread }
    }

    fn send(&self, message: Option<Vec<u8>>) {
        // A thread that has stopped listening has left its reason in the outcome.
        let _ = self.chunks.as_ref().map(|chunks| chunks.send(message));
    }
}

impl SnapshotFile for FileWriter {
    fn queued(&self) -> usize {
        self.shared.queued.load(Ordering::Relaxed)
    }

    fn has_room(&self) -> bool {
        self.queued() < QUEUE_LIMIT
    }

    fn write(&mut self, bytes: Vec<u8>) {
        self.shared.queued.fetch_add(bytes.capacity(), Ordering::Relaxed);
        self.send(Some(bytes));
    }

    fn finish(&mut self) {
        self.send(None);
    }

    fn outcome(&mut self) -> Option<io::Result<()>> {
        self.shared.outcome().take()
    }
}

impl Drop for FileWriter {
    /// Waits for the thread, so that it cannot disturb the next writer of the same file.
    fn drop(&mut self) {
        self.chunks = None;
        self.thread.take().map(std::thread::JoinHandle::join);
    }
}

fn write_file(
    path: &Path,
    with_checksum: bool,
    chunks: &mpsc::Receiver<Option<Vec<u8>>>,
    taken: impl Fn(usize),
) -> io::Result<()> {
    let draft = files::draft_of(path);
    let mut file = File::create(&draft)?;
    let (mut checksum, mut size, mut synced) = (Checksum::default(), 0, 0);
    while let Some(chunk) = chunks.recv().map_err(io::Error::other)? {
        if with_checksum {
            checksum.update(&chunk);
        }
        file.write_all(&chunk)?;
        taken(chunk.capacity());
        // If this shares a core with the engine, commands would otherwise wait for a whole time slice.
        std::thread::yield_now();
        size += chunk.len() as u64;
        if size - synced >= SYNC_EVERY {
            file.sync_data()?;
            synced = size;
        }
    }
    // With nothing summed, the trailer is the zero that means "no checksum".
    file.write_all(&checksum.trailer())?;
    file.sync_all()?;
    files::publish(&draft, path)
}
