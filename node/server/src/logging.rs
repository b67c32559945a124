//! Where a process's log goes, in what form, and how much of it.

use std::backtrace::Backtrace;
use std::fmt::{self, Debug};
use std::fs::OpenOptions;
use std::io::IsTerminal;
use std::sync::{Mutex, OnceLock};

use anyhow::{Context, Result};
use slotwise_core::config::{Config, LogFormat};
use slotwise_wire::text::on_one_line;
use tracing::field::Field;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::{Writer, debug_fn};
use tracing_subscriber::fmt::writer::BoxMakeWriter;
use tracing_subscriber::prelude::*;
use tracing_subscriber::{Registry, reload};

static LEVEL: OnceLock<reload::Handle<Targets, Registry>> = OnceLock::new();

/// Logs to `logfile`, or to standard output.
pub fn install(config: &Config) -> Result<()> {
    if config.logfile.is_empty() {
        log_to_stdout(config.log_format)?;
    } else {
        let path = config.path(&config.logfile);
        let file = OpenOptions::new().create(true).append(true).open(&path);
        let file = file.with_context(|| format!("cannot open the log file {}", path.display()))?;
        log_to(BoxMakeWriter::new(Mutex::new(file)), config.log_format, false)?;
    }
    set_log_level(config.loglevel);
    Ok(())
}

pub fn log_to_stdout(format: LogFormat) -> Result<()> {
    log_to(BoxMakeWriter::new(std::io::stdout), format, std::io::stdout().is_terminal())
}

fn log_to(writer: BoxMakeWriter, format: LogFormat, colour: bool) -> Result<()> {
    let (filter, handle) = reload::Layer::new(filter_at(LevelFilter::INFO));
    // A full disk or a closed pipe must not take the process down.
    let lines = tracing_subscriber::fmt::layer().with_writer(writer).log_internal_errors(false);
    let lines = match format {
        LogFormat::Json => lines.json().flatten_event(true).boxed(),
        LogFormat::Text => {
            let fields = debug_fn(write_field).delimited(" ");
            lines.with_target(false).with_ansi(colour).fmt_fields(fields).boxed()
        }
    };
    tracing_subscriber::registry().with(filter).with(lines).try_init()?;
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
