//! Where the node's log goes, and how much of it.

use std::fs::OpenOptions;
use std::io::IsTerminal;
use std::sync::{Mutex, OnceLock};

use anyhow::{Context, Result};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::fmt::writer::BoxMakeWriter;
use tracing_subscriber::prelude::*;
use tracing_subscriber::{Registry, reload};

use crate::config::Config;

static LEVEL: OnceLock<reload::Handle<LevelFilter, Registry>> = OnceLock::new();

/// Logs to `logfile`, or to standard output.
pub fn install(config: &Config) -> Result<()> {
    let (writer, colour) = if config.logfile.is_empty() {
        (BoxMakeWriter::new(std::io::stdout), std::io::stdout().is_terminal())
    } else {
        let path = config.path(&config.logfile);
        let file = OpenOptions::new().create(true).append(true).open(&path);
        let file = file.with_context(|| format!("cannot open the log file {}", path.display()))?;
        (BoxMakeWriter::new(Mutex::new(file)), false)
    };
    let (filter, handle) = reload::Layer::new(config.loglevel.unwrap_or(LevelFilter::OFF));
    let format = tracing_subscriber::fmt::layer().with_target(false).with_ansi(colour);
    // A full disk or a closed pipe must not take the node down.
    let format = format.with_writer(writer).log_internal_errors(false);
    tracing_subscriber::registry().with(filter).with(format).try_init()?;
    LEVEL.get_or_init(|| handle);
    Ok(())
}

pub fn set_level(level: Option<LevelFilter>) {
    if let Some(handle) = LEVEL.get() {
        // This fails only once the subscriber is gone, and then there is no log to tell.
        let _ = handle.reload(level.unwrap_or(LevelFilter::OFF));
    }
}
