//! The other copies of a node's data: on its disk and on its replicas.

use std::time::Duration;

use super::{Notes, size};
use crate::info::{Follower, Info};

const NOTABLE_LAG: Duration = Duration::from_secs(1);

pub(super) fn examine(info: &Info, notes: &mut Notes) {
    for (field, what) in [
        ("rdb_last_bgsave_status", "snapshot"),
        ("aof_last_write_status", "write to the append-only file"),
        ("aof_last_bgrewrite_status", "rewrite of the append-only file"),
    ] {
        if info.text(field) == "err" {
            notes.alarm(
                "failed-save",
                format!("The last {what} failed ({field}:err), and writes may be refused."),
                "The node's log has the cause, usually a full disk or a directory that cannot be \
                 written. Mend that; BGSAVE or BGREWRITEAOF then tries again.",
            );
        }
    }
    if !info.text("aof_truncated_bytes").is_empty() {
        notes.warn(
            "cut-aof",
            format!(
                "At the start, {} bytes of an unfinished write were cut from the append-only file at offset {}.",
                info.text("aof_truncated_bytes"),
                info.text("aof_truncated_offset")
            ),
            &format!(
                "A crash or a full disk does that. Look in {} for writes to repeat. This is \
                 reported until the next start.",
                info.text("aof_truncated_kept_in")
            ),
        );
    }
    for Follower { ip, port, lag, bytes_behind } in info.followers() {
        if lag >= NOTABLE_LAG {
            notes.warn(
                "replica-lag",
                format!(
                    "The replica at {ip}:{port} is {:.1} s and {} behind.",
                    lag.as_secs_f64(),
                    size(bytes_behind)
                ),
                "Its reads are that stale. Look for a slow command or a busy host there, or a \
                 narrow link.",
            );
        }
    }
}
