//! Prints the log of every simulated process, with the simulated time.

use std::cell::Cell;
use std::fmt;
use std::time::Duration;

use tracing::Level;
use tracing_subscriber::fmt::format::Writer;

use crate::network::Host;

thread_local! {
    static MOMENT: Cell<(Duration, Host)> = const { Cell::new((Duration::ZERO, Host::Bench)) };
}

/// Says when and where the next lines are written.
pub fn turn_to(now: Duration, host: Host) {
    MOMENT.set((now, host));
}

pub fn printed<T>(run: impl FnOnce() -> T) -> T {
    let stamp: fn(&mut Writer) -> fmt::Result = |line| {
        let (now, host) = MOMENT.get();
        write!(line, "{:9.4} {:14}", now.as_secs_f64(), format!("{host:?}"))
    };
    let log = tracing_subscriber::fmt().with_timer(stamp).with_max_level(Level::DEBUG);
    let log = log.with_ansi(false).with_level(false).with_target(false).with_test_writer();
    tracing::subscriber::with_default(log.finish(), run)
}
