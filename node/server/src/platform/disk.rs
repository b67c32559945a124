//! The file system.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Seek, Write};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;
use std::task::Waker;

use futures_util::future::LocalBoxFuture;
use slotwise_core::platform::{Disk, LogFile, OpenFile, SnapshotFile, Spool, Task};
use tokio::io::{AsyncWriteExt, BufWriter};
use tokio::task::spawn_blocking;

use super::snapshot_file::FileWriter;
use crate::files;

pub struct LocalDisk;

impl Disk for LocalDisk {
    fn open(&self, path: &Path) -> io::Result<OpenFile> {
        opened(File::open(path)?)
    }

    fn read_text(&self, path: &Path) -> io::Result<Vec<u8>> {
        slotwise_wire::text::read(path)
    }

    fn size(&self, path: &Path) -> io::Result<u64> {
        let metadata = path.metadata()?;
        if metadata.is_dir() { Err(ErrorKind::IsADirectory.into()) } else { Ok(metadata.len()) }
    }

    fn replace(&self, path: &Path, content: &[u8]) -> io::Result<()> {
        files::replace(path, content)
    }

    fn truncate(&self, path: &Path, size: u64) -> io::Result<()> {
        let file = File::options().write(true).open(path)?;
        file.set_len(size)?;
        file.sync_all()
    }

    /// The blocks are freed when another thread closes the file.
    fn remove(&self, path: &Path) -> io::Result<()> {
        let (file, outcome) = (File::open(path), fs::remove_file(path));
        spawn_blocking(move || drop(file));
        outcome
    }

    fn create_directory(&self, path: &Path) -> io::Result<()> {
        fs::create_dir_all(path)?;
        files::sync_parent(path)
    }

    fn resolve_directory(&self, path: &Path) -> io::Result<PathBuf> {
        let directory = path.canonicalize()?;
        directory.read_dir().map(|_| directory)
    }

    fn create_log(&self, path: &Path) -> io::Result<Rc<dyn LogFile>> {
        Ok(Rc::new(Log(File::create(path)?.into())))
    }

    fn continue_log(&self, path: &Path) -> io::Result<Rc<dyn LogFile>> {
        Ok(Rc::new(Log(File::options().append(true).open(path)?.into())))
    }

    fn create_snapshot(
        &self,
        path: PathBuf,
        with_checksum: bool,
        waker: Waker,
    ) -> Box<dyn SnapshotFile> {
        Box::new(FileWriter::start(path, with_checksum, waker))
    }

    fn create_spool(&self, directory: &Path) -> io::Result<Box<dyn Spool>> {
        let file = tempfile::tempfile_in(directory)?.into();
        Ok(Box::new(Unnamed(BufWriter::with_capacity(1 << 20, file))))
    }
}

fn opened(file: File) -> io::Result<OpenFile> {
    Ok(OpenFile { size: file.metadata()?.len(), content: Box::new(file) })
}

struct Log(Arc<File>);

impl LogFile for Log {
    fn append(&self, bytes: &[u8]) -> io::Result<usize> {
        (&*self.0).write(bytes)
    }

    fn sync(&self) -> io::Result<()> {
        self.0.sync_data()
    }

    fn sync_in_background(&self) -> Task<io::Result<()>> {
        let file = self.0.clone();
        let sync = spawn_blocking(move || file.sync_data());
        Box::pin(async { sync.await? })
    }
}

struct Unnamed(BufWriter<tokio::fs::File>);

impl Spool for Unnamed {
    fn write<'a>(&'a mut self, bytes: &'a [u8]) -> LocalBoxFuture<'a, io::Result<()>> {
        Box::pin(self.0.write_all(bytes))
    }

    fn read_back(mut self: Box<Self>) -> Task<io::Result<OpenFile>> {
        Box::pin(async move {
            self.0.flush().await?;
            let mut file = self.0.into_inner().into_std().await;
            file.rewind()?;
            opened(file)
        })
    }
}
