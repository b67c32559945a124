//! The commands that set tracking up.

use slotwise_engine::{Args, Outcome};
use slotwise_wire::tracking::Tracker;

use super::Tracking;
use crate::session::{Session, SessionId, Sessions};

impl Tracking {
    /// CLIENT TRACKING ON | OFF [option]...
    pub fn switch(
        &mut self,
        sessions: &Sessions,
        session: &mut Session,
        args: &mut Args,
    ) -> Outcome {
        let is_client = |id| sessions.contains(SessionId(id));
        match Tracker::switch(session.tracker.as_ref(), args.rest(), is_client)? {
            None => self.stop(session),
            Some(new) => {
                let old = session.tracker.as_ref().map_or(&[][..], |old| &old.prefixes);
                let added = new.prefixes.iter().filter(|it| old.binary_search(it).is_err());
                self.broadcasts.extend(added.map(|prefix| (prefix.clone(), session.id)));
                self.trackers.insert(session.id, new.clone());
                session.tracker = Some(new);
            }
        }
        session.reply.ok();
        Ok(())
    }
}

/// CLIENT CACHING YES | NO
pub fn caching(session: &mut Session, args: &mut Args) -> Outcome {
    Tracker::make_exception(session.tracker.as_mut(), args.bytes()?)?;
    session.reply.ok();
    Ok(())
}

/// CLIENT TRACKINGINFO
pub fn tracking_info(sessions: &Sessions, session: &mut Session) -> Outcome {
    let is_client = |id| sessions.contains(SessionId(id));
    Tracker::describe(session.tracker.as_ref(), is_client, &mut session.reply);
    Ok(())
}
