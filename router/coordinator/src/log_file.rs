//! The coordinator's log on disk.
//!
//! A line that names the format and its version, then records: a length and a CRC-32C (both
//! little-endian `u32`) and a `LogRecord`. The file is padded with zeros ahead of the records, as
//! syncing bytes that it already has is much quicker than growing it.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use prost::Message;
use slotwise_transport::control::LogRecord;

pub const FILE_NAME: &str = "coordinator.log";
const HEADER: &[u8] = b"slotwise coordinator log 1\n";
const FRAME_HEADER: usize = 8;
const PADDING: usize = 256 << 10;
const CRC: crc::Crc<u32> = crc::Crc::<u32>::new(&crc::CRC_32_ISCSI);

pub struct LogFile {
    /// Locked, so that two coordinators cannot share it.
    directory: File,
    path: PathBuf,
    file: File,
    end: u64,
}

impl LogFile {
    pub fn exists(directory: &Path) -> bool {
        directory.join(FILE_NAME).exists()
    }

    /// Keeps any log under another name, for whoever wants its events.
    pub fn set_aside(directory: &Path) -> io::Result<()> {
        if LogFile::exists(directory) {
            let path = directory.join(FILE_NAME);
            fs::rename(&path, path.with_added_extension("old"))?;
        }
        File::open(directory)?.sync_all()
    }

    /// Opens the log in `directory`, or starts it with `first`. Returns its records too.
    pub fn open(directory: &Path, first: LogRecord) -> anyhow::Result<(LogFile, Vec<LogRecord>)> {
        fs::create_dir_all(directory)?;
        let (path, directory) = (directory.join(FILE_NAME), File::open(directory)?);
        directory.try_lock().context("another coordinator is using it")?;
        let (records, end) = match fs::read(&path) {
            Ok(bytes) => parse(&bytes).with_context(|| format!("cannot read {FILE_NAME}"))?,
            Err(error) if error.kind() == ErrorKind::NotFound => {
                let end = replace(&directory, &path, &first)?;
                (vec![first], end)
            }
            Err(error) => return Err(error.into()),
        };
        let file = File::options().write(true).open(&path)?;
        // Clears what is left of a torn write.
        file.set_len(end)?;
        file.write_all_at(&vec![0; PADDING], end)?;
        file.sync_all()?;
        Ok((LogFile { directory, path, file, end }, records))
    }

    /// Returns once the record is durable.
    pub fn store(&mut self, record: &LogRecord) -> io::Result<()> {
        if record.checkpoint.is_some() {
            self.end = replace(&self.directory, &self.path, record)?;
            self.file = File::options().write(true).open(&self.path)?;
            return Ok(());
        }
        let frame = frame(record);
        self.file.write_all_at(&frame, self.end)?;
        self.end += frame.len() as u64;
        self.file.sync_data()
    }
}

/// Atomically makes `record` the whole log, and returns where it ends.
fn replace(directory: &File, path: &Path, record: &LogRecord) -> io::Result<u64> {
    let (temporary, frame) = (path.with_extension("new"), frame(record));
    fs::write(&temporary, [HEADER, &frame, &vec![0; PADDING]].concat())?;
    File::open(&temporary)?.sync_all()?;
    fs::rename(&temporary, path)?;
    directory.sync_all()?;
    Ok((HEADER.len() + frame.len()) as u64)
}

fn frame(record: &LogRecord) -> Vec<u8> {
    let body = record.encode_to_vec();
    [&(body.len() as u32).to_le_bytes()[..], &CRC.checksum(&body).to_le_bytes(), &body].concat()
}

/// The body of the frame at the start of `bytes`, if it is whole.
fn unframe(bytes: &[u8]) -> Option<&[u8]> {
    let (length, rest) = bytes.split_first_chunk()?;
    let (checksum, rest) = rest.split_first_chunk()?;
    let body = rest.get(..u32::from_le_bytes(*length) as usize)?;
    (!body.is_empty() && CRC.checksum(body) == u32::from_le_bytes(*checksum)).then_some(body)
}

fn parse(bytes: &[u8]) -> anyhow::Result<(Vec<LogRecord>, u64)> {
    if !bytes.starts_with(HEADER) {
        bail!("it is not a coordinator log, or a newer Slotwise wrote it");
    }
    let (mut records, mut end) = (Vec::new(), HEADER.len());
    while let Some(body) = unframe(&bytes[end..]) {
        records.push(LogRecord::decode(body)?);
        end += FRAME_HEADER + body.len();
    }
    // Only the last write can be torn. A whole record after a broken one means damage.
    let resumes = (end..bytes.len()).any(|start| unframe(&bytes[start..]).is_some());
    ensure!(!resumes && !records.is_empty(), "it is damaged at byte {end}");
    Ok((records, end as u64))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Coordinator;

    fn open(directory: &Path) -> anyhow::Result<(LogFile, Vec<u64>)> {
        let (log, records) = LogFile::open(directory, Coordinator::first_record(1, 3))?;
        Ok((log, records.iter().map(|record| record.term).collect()))
    }

    /// Stores terms 1 and 2, then flips a bit in the last byte of record `damaged`.
    fn log_with_damage(damaged: usize) -> tempfile::TempDir {
        let directory = tempfile::tempdir().unwrap();
        let (mut log, _) = open(directory.path()).unwrap();
        let ends = [1, 2].map(|term| {
            log.store(&LogRecord { term, ..LogRecord::default() }).unwrap();
            log.end
        });
        log.file.write_all_at(&[0xff], ends[damaged] - 1).unwrap();
        directory
    }

    #[test]
    fn a_torn_last_record_is_dropped_and_the_log_goes_on() {
        let directory = log_with_damage(1);
        let (mut log, terms) = open(directory.path()).unwrap();
        assert_eq!(terms, [0, 1]);
        log.store(&LogRecord { term: 3, ..LogRecord::default() }).unwrap();
        drop(log);
        assert_eq!(open(directory.path()).unwrap().1, [0, 1, 3]);
    }

    #[test]
    fn damage_in_the_middle_is_reported() {
        let error = open(log_with_damage(0).path()).err().unwrap();
        assert!(format!("{error:#}").contains("damaged at byte"), "{error:#}");
    }

    #[test]
    fn a_checkpoint_replaces_what_came_before() {
        let directory = log_with_damage(1);
        let (mut log, _) = open(directory.path()).unwrap();
        log.store(&LogRecord { term: 5, ..Coordinator::first_record(1, 3) }).unwrap();
        log.store(&LogRecord { term: 6, ..LogRecord::default() }).unwrap();
        assert!(open(directory.path()).is_err(), "the directory is locked");
        drop(log);
        assert_eq!(open(directory.path()).unwrap().1, [5, 6]);
    }
}
