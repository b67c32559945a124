//! Files.

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::task::Waker;

use super::runtime::Task;

pub struct OpenFile {
    pub size: u64,
    pub content: Box<dyn Read>,
}

pub trait Disk {
    fn open(&self, path: &Path) -> io::Result<OpenFile>;

    /// Of a file that people edit: without any byte-order mark, and with `\n` for each line end.
    fn read_text(&self, path: &Path) -> io::Result<Vec<u8>>;

    /// An error unless it is a file.
    fn size(&self, path: &Path) -> io::Result<u64>;

    /// Durably gives `path` this content. A crash leaves the old content or the new.
    fn replace(&self, path: &Path, content: &[u8]) -> io::Result<()>;

    /// Durably shortens a file.
    fn truncate(&self, path: &Path, size: u64) -> io::Result<()>;

    /// Frees the name at once, and the blocks without holding the node up.
    fn remove(&self, path: &Path) -> io::Result<()>;

    /// Durably, unless it exists.
    fn create_directory(&self, path: &Path) -> io::Result<()>;

    /// The absolute path of a directory that can be read.
    fn resolve_directory(&self, path: &Path) -> io::Result<PathBuf>;

    /// Makes an empty file, in place of any other.
    fn create_log(&self, path: &Path) -> io::Result<Rc<dyn LogFile>>;

    fn continue_log(&self, path: &Path) -> io::Result<Rc<dyn LogFile>>;

    /// `waker` is woken when the file has room again, and when it has an outcome.
    fn create_snapshot(
        &self,
        path: PathBuf,
        with_checksum: bool,
        waker: Waker,
    ) -> Box<dyn SnapshotFile>;

    fn create_spool(&self, directory: &Path) -> io::Result<Box<dyn Spool>>;
}

/// A file that only grows.
pub trait LogFile {
    /// Returns how much it took.
    fn append(&self, bytes: &[u8]) -> io::Result<usize>;

    fn sync(&self) -> io::Result<()>;

    fn sync_in_background(&self) -> Task<io::Result<()>>;
}

/// An RDB file that is written in the background. Dropping it before it has an outcome may leave
/// the old file in place.
pub trait SnapshotFile {
    /// The memory of what waits for the disk.
    fn queued(&self) -> usize;

    fn has_room(&self) -> bool;

    fn write(&mut self, bytes: Vec<u8>);

    /// Adds the checksum, and durably replaces the old file.
    fn finish(&mut self);

    /// Given once. It must come even if the node only [stalls](super::Runtime::stall) meanwhile.
    fn outcome(&mut self) -> Option<io::Result<()>>;
}

/// A file without a name, which holds a primary's snapshot until all of it is here.
pub trait Spool {
    fn write<'a>(
        &'a mut self,
        bytes: &'a [u8],
    ) -> futures_util::future::LocalBoxFuture<'a, io::Result<()>>;

    fn read_back(self: Box<Self>) -> Task<io::Result<OpenFile>>;
}

pub fn is_full(error: &io::Error) -> bool {
    use io::ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};
    matches!(error.kind(), FileTooLarge | QuotaExceeded | StorageFull)
}
