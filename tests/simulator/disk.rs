//! A host's files. A power cut may take what was not synced.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io::{self, Cursor, ErrorKind};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::task::Waker;

use futures_util::FutureExt;
use futures_util::future::{LocalBoxFuture, ready};
use slotwise_core::platform::{Disk, LogFile, OpenFile, SnapshotFile, Spool, Task};
use slotwise_engine::rdb::Checksum;

use crate::scheduler::{Scheduler, Thread, Time};

#[derive(Clone, Default)]
struct File {
    bytes: Vec<u8>,
    synced: usize,
}

#[derive(Default)]
pub struct Files(RefCell<BTreeMap<PathBuf, Rc<RefCell<File>>>>);

impl Files {
    pub fn copy(&self) -> Files {
        let copy = |(path, file): (&PathBuf, &Rc<RefCell<File>>)| {
            (path.clone(), Rc::new(RefCell::clone(file)))
        };
        Files(RefCell::new(self.0.borrow().iter().map(copy).collect()))
    }

    pub fn replace_with(&self, other: Files) {
        self.0.replace(other.0.take());
    }

    pub fn lose_power(&self, scheduler: &Scheduler) {
        for file in self.0.borrow().values() {
            let File { bytes, synced } = &mut *file.borrow_mut();
            *synced = scheduler.random().usize(*synced..=bytes.len());
            bytes.truncate(*synced);
        }
    }

    fn get(&self, path: &Path) -> io::Result<Rc<RefCell<File>>> {
        self.0.borrow().get(path).cloned().ok_or(ErrorKind::NotFound.into())
    }
}

/// One process's view of the files.
#[derive(Clone)]
pub struct Drive {
    pub files: Rc<Files>,
    pub scheduler: Rc<Scheduler>,
    pub thread: Rc<Thread>,
}

impl Drive {
    fn check_alive(&self) -> io::Result<()> {
        if self.thread.is_dead() { Err(io::Error::other("the process has ended")) } else { Ok(()) }
    }

    fn delay(&self) -> Time {
        self.scheduler.up_to(self.scheduler.pick(&[1, 1, 10, 60]))
    }
}

fn opened(bytes: Vec<u8>) -> OpenFile {
    OpenFile { size: bytes.len() as u64, content: Box::new(Cursor::new(bytes)) }
}

impl Disk for Drive {
    fn open(&self, path: &Path) -> io::Result<OpenFile> {
        self.read_text(path).map(opened)
    }

    fn read_text(&self, path: &Path) -> io::Result<Vec<u8>> {
        Ok(self.files.get(path)?.borrow().bytes.clone())
    }

    fn size(&self, path: &Path) -> io::Result<u64> {
        Ok(self.files.get(path)?.borrow().bytes.len() as u64)
    }

    fn replace(&self, path: &Path, content: &[u8]) -> io::Result<()> {
        self.check_alive()?;
        let file = File { bytes: content.into(), synced: content.len() };
        self.files.0.borrow_mut().insert(path.into(), Rc::new(file.into()));
        Ok(())
    }

    fn truncate(&self, path: &Path, size: u64) -> io::Result<()> {
        self.check_alive()?;
        let file = self.files.get(path)?;
        let File { bytes, synced } = &mut *file.borrow_mut();
        bytes.truncate(size as usize);
        *synced = bytes.len();
        Ok(())
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.check_alive()?;
        self.files.0.borrow_mut().remove(path).map(drop).ok_or(ErrorKind::NotFound.into())
    }

    fn create_directory(&self, _: &Path) -> io::Result<()> {
        Ok(())
    }

    fn resolve_directory(&self, path: &Path) -> io::Result<PathBuf> {
        Ok(path.into())
    }

    fn create_log(&self, path: &Path) -> io::Result<Rc<dyn LogFile>> {
        self.replace(path, &[])?;
        self.continue_log(path)
    }

    fn continue_log(&self, path: &Path) -> io::Result<Rc<dyn LogFile>> {
        Ok(Rc::new(Log { drive: self.clone(), file: self.files.get(path)? }))
    }

    fn create_snapshot(
        &self,
        path: PathBuf,
        with_checksum: bool,
        waker: Waker,
    ) -> Box<dyn SnapshotFile> {
        let (bytes, is_finished) = Default::default();
        let mut file = Snapshot {
            drive: self.clone(),
            path,
            with_checksum,
            waker,
            bytes,
            busy_until: Time::ZERO,
            is_finished,
        };
        file.keep_busy();
        Box::new(file)
    }

    fn create_spool(&self, _: &Path) -> io::Result<Box<dyn Spool>> {
        Ok(Box::new(Spooled(Vec::new())))
    }
}

struct Log {
    drive: Drive,
    file: Rc<RefCell<File>>,
}

impl LogFile for Log {
    fn append(&self, bytes: &[u8]) -> io::Result<usize> {
        self.drive.check_alive()?;
        self.file.borrow_mut().bytes.extend_from_slice(bytes);
        Ok(bytes.len())
    }

    fn sync(&self) -> io::Result<()> {
        self.drive.check_alive()?;
        let file = &mut *self.file.borrow_mut();
        file.synced = file.bytes.len();
        Ok(())
    }

    fn sync_in_background(&self) -> Task<io::Result<()>> {
        let (file, len) = (self.file.clone(), self.file.borrow().bytes.len());
        Box::pin(self.drive.scheduler.sleep(self.drive.delay()).map(move |()| {
            let file = &mut *file.borrow_mut();
            file.synced = file.synced.max(len).min(file.bytes.len());
            Ok(())
        }))
    }
}

struct Snapshot {
    drive: Drive,
    path: PathBuf,
    with_checksum: bool,
    waker: Waker,
    bytes: Vec<u8>,
    busy_until: Time,
    is_finished: bool,
}

impl Snapshot {
    /// The data is small, so only a slow disk lets commands meet a snapshot.
    fn keep_busy(&mut self) {
        let (delay, waker) = (self.drive.delay(), self.waker.clone());
        self.busy_until = self.drive.scheduler.now() + delay;
        self.drive.scheduler.after(delay, move || waker.wake());
    }
}

impl SnapshotFile for Snapshot {
    fn queued(&self) -> usize {
        0
    }

    fn has_room(&self) -> bool {
        self.drive.scheduler.now() >= self.busy_until
    }

    fn write(&mut self, bytes: Vec<u8>) {
        self.bytes.extend(bytes);
        self.keep_busy();
    }

    fn finish(&mut self) {
        let trailer = if self.with_checksum { Checksum::of(&self.bytes) } else { [0; 8] };
        self.write(trailer.into());
        self.is_finished = true;
    }

    fn outcome(&mut self) -> Option<io::Result<()>> {
        let is_due = self.has_room() && std::mem::take(&mut self.is_finished);
        is_due.then(|| self.drive.replace(&self.path, &self.bytes))
    }
}

struct Spooled(Vec<u8>);

impl Spool for Spooled {
    fn write<'a>(&'a mut self, bytes: &'a [u8]) -> LocalBoxFuture<'a, io::Result<()>> {
        self.0.extend_from_slice(bytes);
        Box::pin(ready(Ok(())))
    }

    fn read_back(self: Box<Self>) -> Task<io::Result<OpenFile>> {
        Box::pin(ready(Ok(opened(self.0))))
    }
}
