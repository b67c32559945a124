//! Where a process's log goes, in what form, and how much of it.

use std::backtrace::Backtrace;
use std::fmt::{self, Debug};
use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use anyhow::{Context, Result};
use slotwise_core::config::{Config, LogFormat};
use slotwise_wire::text::on_one_line;
use tracing::field::Field;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::{Writer, debug_fn};
use tracing_subscriber::fmt::writer::BoxMakeWriter;
use tracing_subscriber::fmt::{MakeWriter, layer};
use tracing_subscriber::prelude::*;
use tracing_subscriber::{Registry, reload};

static LEVEL: OnceLock<reload::Handle<Targets, Registry>> = OnceLock::new();
static IS_JSON: AtomicBool = AtomicBool::new(false);

/// Logs to `logfile`, or to standard output.
pub fn install(config: &Config) -> Result<()> {
    if config.logfile.is_empty() {
        log_to_stdout(config.log_format)?;
    } else {
        let path = config.path(&config.logfile);
        let file = append_to(&path);
        let file = file.with_context(|| format!("cannot open the log file {}", path.display()))?;
        log_to(Arc::new(LogFile { path, file: file.into() }), config.log_format, false)?;
    }
    set_log_level(config.loglevel);
    Ok(())
}

/// It is opened anew for each line, so that it can be renamed or deleted at any time.
struct LogFile {
    path: PathBuf,
    /// The last one that could be opened.
    file: Mutex<File>,
}

impl Write for &LogFile {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let mut file = self.file.lock().unwrap_or_else(PoisonError::into_inner);
        if let Ok(current) = append_to(&self.path) {
            *file = current;
        }
        file.write(line)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn append_to(path: &Path) -> io::Result<File> {
    File::options().create(true).append(true).open(path)
}

pub fn log_to_stdout(format: LogFormat) -> Result<()> {
    log_to(io::stdout, format, io::stdout().is_terminal())
}

pub fn set_format(format: LogFormat) {
    IS_JSON.store(format == LogFormat::Json, Relaxed);
}

fn log_to<W>(writer: W, format: LogFormat, colour: bool) -> Result<()>
where
    W: for<'a> MakeWriter<'a> + Clone + Send + Sync + 'static,
{
    set_format(format);
    let (filter, handle) = reload::Layer::new(filter_at(LevelFilter::INFO));
    let when = |is_json| {
        BoxMakeWriter::new(writer.clone().with_filter(move |_| IS_JSON.load(Relaxed) == is_json))
    };
    // A full disk or a closed pipe must not take the process down.
    let json =
        layer().with_writer(when(true)).log_internal_errors(false).json().flatten_event(true);
    let text = layer().with_writer(when(false)).log_internal_errors(false).with_target(false);
    let text = text.with_ansi(colour).fmt_fields(debug_fn(write_field).delimited(" "));
    tracing_subscriber::registry().with(filter).with(json).with(text).try_init()?;
    LEVEL.get_or_init(|| handle);
    log_panics();
    Ok(())
}

/// What libraries have to say below `INFO` is about their own insides.
fn filter_at(level: LevelFilter) -> Targets {
    Targets::new().with_default(level.min(LevelFilter::INFO)).with_target("slotwise", level)
}

/// Standard error is often not kept, and then a crash would leave no trace.
fn log_panics() {
    let to_stderr = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        let (thread, version) = (std::thread::current(), env!("CARGO_PKG_VERSION"));
        let backtrace = Backtrace::force_capture();
        tracing::error!(thread = thread.name(), version, %backtrace, "Slotwise {panic}");
        to_stderr(panic);
    }));
}

/// Whatever a message quotes, it cannot pass for a second entry.
fn write_field(writer: &mut Writer, field: &Field, value: &dyn Debug) -> fmt::Result {
    let value = format!("{value:?}");
    match field.name() {
        "message" => write!(writer, "{}", on_one_line(&value)),
        name => write!(writer, "{name}={}", on_one_line(&value)),
    }
}

pub fn set_log_level(level: Option<LevelFilter>) {
    if let Some(handle) = LEVEL.get() {
        // This fails only once the subscriber is gone, and then there is no log to tell.
        let _ = handle.reload(filter_at(level.unwrap_or(LevelFilter::OFF)));
    }
}

#[test]
fn a_panic_is_written_to_the_log_file() {
    let (directory, mut config) = (tempfile::tempdir().unwrap(), Config::default());
    config.logfile = directory.path().join("log").display().to_string();
    install(&config).unwrap();
    std::thread::spawn(|| panic!("an invariant is broken")).join().unwrap_err();
    let log = std::fs::read_to_string(&config.logfile).unwrap();
    let line = log.lines().find(|line| line.contains("an invariant is broken")).unwrap();
    assert!(line.contains("ERROR") && line.contains("logging.rs"), "{line}");
}
