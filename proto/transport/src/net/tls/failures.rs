//! Saying why a handshake failed, without letting any caller fill the log.

use std::fmt::Display;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

const PERIOD: Duration = Duration::from_secs(10);
const CAUSES_PER_PERIOD: usize = 8;

/// When each cause was logged.
static LOGGED: Mutex<Vec<(Instant, String)>> = Mutex::new(Vec::new());

/// Logs each cause once in a period.
pub fn note_failed_handshake(peer: impl Display, error: &std::io::Error) {
    let cause = explain(error);
    let mut logged = LOGGED.lock().unwrap_or_else(PoisonError::into_inner);
    logged.retain(|(time, _)| time.elapsed() < PERIOD);
    // The times in a message must not make it another cause.
    let kind = cause.replace(char::is_numeric, "");
    if logged.len() < CAUSES_PER_PERIOD && logged.iter().all(|(_, known)| *known != kind) {
        logged.push((Instant::now(), kind));
        tracing::warn!(%peer, "a TLS handshake failed: {cause}");
    } else {
        tracing::debug!(%peer, "a TLS handshake failed: {cause}");
    }
}

/// Adds plain words to the errors that rustls gives only a name.
pub fn explain(error: &impl Display) -> String {
    #[rustfmt::skip]
    const MEANINGS: [(&str, &str); 6] = [
        ("UnsupportedCertVersion", "the certificate is X.509 version 1; issue it again with an extension, such as subjectAltName, which makes it version 3"),
        ("CaUsedAsEndEntity", "the certificate is an authority's; use one that the authority has signed"),
        ("UnknownIssuer", "the certificate is from an authority that is not trusted here"),
        ("InvalidContentType", "the other end does not speak TLS"),
        ("KeyMismatch", "the key is not that of the certificate"),
        ("peer is incompatible", "there is no version or cipher in common"),
    ];
    let text = error.to_string();
    match MEANINGS.iter().find(|(name, _)| text.contains(name)) {
        Some((_, meaning)) => format!("{meaning} ({text})"),
        None => text,
    }
}
