//! The client libraries that are steered, as they name themselves with `CLIENT SETINFO`.

use crate::session::Session;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Library {
    /// Reloads its map on any notification.
    RedisPy,
    /// Reloads its map on a notification that names its sender, but only if configured to.
    GoRedis,
    /// Edits its map as a notification says, at once. Commands that a live node is redirecting
    /// would be overtaken, so it is told only of a node that no longer answers.
    NodeRedis,
    /// Its cluster client, which takes no notifications.
    IoRedis,
    /// Is notified as Redis's protocol says, if it has asked for that.
    Unknown,
    /// A version or a use of one of the above that has not been tried, and is left alone.
    Untried,
}

impl Library {
    pub fn of(session: &Session) -> Library {
        // What follows a bracket names a wrapper or a runtime.
        let name = session.library_name.split('(').next().unwrap_or_default();
        let mut numbers = session.library_version.split('.').map(|it| it.parse().unwrap_or(0));
        let version: [u32; 2] = [(); 2].map(|()| numbers.next().unwrap_or(0));
        // ioredis asks for notifications exactly when it is not a cluster client, but only in RESP3.
        let follows_redirections = session.reply.is_resp3() && !session.steered.has_opted;
        match name {
            "redis-py" if version >= [8, 2] => Library::RedisPy,
            "go-redis" if version >= [9, 22] => Library::GoRedis,
            "node-redis" if version >= [6, 4] => Library::NodeRedis,
            "ioredis" if ([6, 2]..[7, 0]).contains(&version) && follows_redirections => {
                Library::IoRedis
            }
            "redis-py" | "go-redis" | "node-redis" | "ioredis" => Library::Untried,
            _ => Library::Unknown,
        }
    }
}
