//! Whether a reply may leave: a primary answers only while it has its lease.

use std::time::Duration;

use super::Cluster;
use crate::session::{Closing, Session, Sessions, Suspension};

/// Most clients cope with a wait better than with an error, so this outlasts a failover.
const SHORTEST_HOLD: Duration = Duration::from_secs(5);

impl Cluster {
    /// The gate that every reply passes on its way out.
    #[inline]
    pub fn allows_reply(&self, session: &mut Session) -> bool {
        let is_safe =
            || !self.topology.settings.is_replicated() || session.offset <= self.safe_offset;
        if !session.routing.needs_lease || (self.control.has_lease() && is_safe()) {
            session.routing.needs_lease &=
                matches!(session.suspension, Some(Suspension::Blocked(_)));
            session.routing.held_since = None;
            return true;
        }
        if self.is_overdue(session) {
            // The command has run, so neither its reply nor an error would be true.
            tracing::debug!(
                client = session.address(),
                "closing a client whose reply has waited too long"
            );
            session.close(Closing::Now);
        }
        false
    }

    /// Notes that a session waits, and says whether it has waited too long.
    pub(super) fn is_overdue(&self, session: &mut Session) -> bool {
        let limit = SHORTEST_HOLD.max(self.topology.settings.failure_timeout() * 3);
        let now = self.clock.runtime().now();
        now.since(*session.routing.held_since.get_or_insert(now)) > limit
    }

    /// Closes the sessions whose commands have run, if nobody can say whether the effects will last.
    pub fn void_replies(&self, sessions: &mut Sessions) {
        let is_unanswered = |session: &&mut Session| {
            (session.routing.needs_lease && session.unsent() > 0)
                || session.detour.as_ref().is_some_and(|detour| detour.has_run())
        };
        sessions.iter_mut().filter(is_unanswered).for_each(|session| session.close(Closing::Now));
    }
}
