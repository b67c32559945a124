//! Stopping in good order when asked to.

use std::io;

use tokio::signal::unix::{SignalKind, signal};

/// Ctrl-C and SIGTERM, which no longer end the process once this exists.
pub struct Interruptions([tokio::signal::unix::Signal; 2]);

impl Interruptions {
    pub fn new() -> io::Result<Self> {
        Ok(Interruptions([signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?]))
    }

    pub async fn next(&mut self) {
        let [interrupt, terminate] = &mut self.0;
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    }
}
