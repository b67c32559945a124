//! What a service manager needs of a process.

use std::fs;
use std::path::PathBuf;

use slotwise_core::config::{Config, Supervision};
use slotwise_transport::systemd::{notify_ready, notify_stopping};
use tokio::signal::unix::{SignalKind, signal};

/// From now on, a closed terminal or a rule of logrotate does not end the process.
pub fn ignore_hangups() -> std::io::Result<()> {
    signal(SignalKind::hangup()).map(drop)
}

/// The signs by which others see that a node runs.
#[derive(Clone, Default)]
pub struct Presence {
    notifies: bool,
    files: Vec<PathBuf>,
}

impl Presence {
    /// For a node that has its sockets. As in Redis, it runs even if `pidfile` cannot be written.
    pub fn show(config: &Config) -> Presence {
        let path = |name: &String| (!name.is_empty()).then(|| config.path(name));
        let pidfile = path(&config.pidfile).filter(|path| {
            let outcome = fs::write(path, format!("{}\n", std::process::id()));
            let warn =
                |error: &_| tracing::warn!("cannot write the pidfile {}: {error}", path.display());
            outcome.inspect_err(warn).is_ok()
        });
        let files = pidfile.into_iter().chain(path(&config.unixsocket)).collect();
        Presence { notifies: config.supervised != Supervision::None, files }
    }

    pub fn note_ready(&self) {
        self.notifies.then(notify_ready);
    }

    /// Only once the node is sure to exit: systemd would otherwise go on to kill it.
    pub fn withdraw(&self) {
        self.notifies.then(notify_stopping);
        self.files.iter().for_each(|path| drop(fs::remove_file(path)));
    }
}
