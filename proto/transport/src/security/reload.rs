//! Taking up the files of the password, the secret and TLS when they change.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;

use super::{Secret, Security, current, update};

/// A change is taken once two looks in a row agree, so that a writer has time to finish.
const INTERVAL: Duration = Duration::from_millis(400);

/// Starts a thread that follows this process's files.
pub fn follow_files() -> std::io::Result<()> {
    let thread = std::thread::Builder::new().name("credentials".into());
    let [mut password, mut secret, mut tls] = ["password", "cluster secret", "TLS files"]
        .map(|subject| Watch { subject, seen: Vec::new(), taken: Vec::new(), error: None });
    thread.spawn(move || {
        loop {
            std::thread::sleep(INTERVAL);
            password.look_at_secret(|it| &mut it.password, Ok);
            secret.look_at_secret(|it| &mut it.secret, Secret::for_cluster);
            if let Some(own) = current().any_tls() {
                tls.look(own.options().paths(), || own.reload());
            }
        }
    })?;
    Ok(())
}

/// Changes when a file is written or replaced, or a link on the way to it is.
type Stamp = Option<(u64, u64, i64, i64)>;

fn stamp(path: impl AsRef<Path>) -> Stamp {
    let file = path.as_ref().metadata().ok()?;
    Some((file.ino(), file.len(), file.ctime(), file.ctime_nsec()))
}

struct Watch {
    subject: &'static str,
    seen: Vec<Stamp>,
    taken: Vec<Stamp>,
    /// The latest that was logged.
    error: Option<String>,
}

impl Watch {
    /// `reload` says whether the contents were new.
    fn look(
        &mut self,
        paths: impl IntoIterator<Item = impl AsRef<Path>>,
        reload: impl FnOnce() -> Result<bool>,
    ) {
        let earlier = std::mem::replace(&mut self.seen, paths.into_iter().map(stamp).collect());
        if self.seen != earlier || self.seen == self.taken {
            return;
        }
        match reload().map_err(|error| format!("{error:#}")) {
            Ok(is_new) => {
                if self.error.take().is_some() || is_new {
                    tracing::info!("reloaded the {}", self.subject);
                }
                self.taken = earlier;
            }
            Err(error) if self.error.as_ref() == Some(&error) => {}
            Err(error) => {
                tracing::warn!("keeping the old {}: {error}", self.subject);
                self.error = Some(error);
            }
        }
    }

    fn look_at_secret(
        &mut self,
        place: fn(&mut Security) -> &mut Option<Secret>,
        check: fn(Secret) -> Result<Secret>,
    ) {
        let Some(old) = place(&mut Security::clone(&current())).take() else { return };
        let Some(path) = old.file() else { return };
        self.look([path], || {
            let new = check(Secret::read(path)?)?;
            let is_new = !new.accepted().eq(old.accepted());
            if is_new {
                update(|security| *place(security) = Some(new));
            }
            Ok(is_new)
        });
    }
}
