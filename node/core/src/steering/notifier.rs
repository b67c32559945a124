//! Who is sent which announcement, and when.

use super::announcement::{Announcement, Occasion};
use super::library::Library;
use super::tenure::Tenure;
use super::view::{RECENT, View};
use crate::platform::Moment;
use crate::session::{Closing, Kind, Session, Sessions};

#[derive(Default)]
pub struct Notifier {
    pub is_on: bool,
    latest: Option<(Announcement, Moment)>,
}

impl Notifier {
    pub fn announce(&mut self, announcement: Announcement, sessions: &mut Sessions, now: Moment) {
        self.push(&announcement, sessions, |session| Library::of(session) == Library::Unknown);
        self.latest = Some((announcement, now));
    }

    pub fn announce_abandonment(&self, view: &View, tenure: &Tenure, sessions: &mut Sessions) {
        let announcement = tenure.announcement(view);
        if announcement.has_only_plain_hosts() {
            self.push(&announcement, sessions, |session| {
                Library::of(session) == Library::NodeRedis && Some(session.created) <= tenure.ended
            });
        }
    }

    /// For a former primary that the others take for gone. They have sent node-redis on, so what it
    /// left here must fail: if redirected, that would run after its newer commands, and the reload
    /// of the map would make it throw.
    pub fn dismiss_the_told(&self, view: &View, sessions: &mut Sessions) {
        let is_told = |session: &&mut Session| {
            view.topology.shards.len() > 1
                && self.may_push(session)
                && Library::of(session) == Library::NodeRedis
        };
        sessions.iter_mut().filter(is_told).for_each(|session| session.close(Closing::Now));
    }

    fn push(
        &self,
        news: &Announcement,
        sessions: &mut Sessions,
        is_for: impl Fn(&Session) -> bool,
    ) {
        for session in sessions.iter_mut() {
            if self.may_push(session) && !is_preempted(session) && is_for(session) {
                news.write(&mut session.reply);
                session.waker.wake_by_ref();
            }
        }
    }

    fn may_push(&self, session: &Session) -> bool {
        self.is_on
            && session.steered.takes_notifications
            && session.reply.is_resp3()
            && session.kind == Kind::Normal
    }

    /// node-redis throws if slots go to a node that it knows as a replica, which no primary can
    /// see. But it ignores a number that it has had before. So the replicas, which do see it, use up
    /// the numbers with which the present epochs will end.
    pub fn preempt(&self, View { topology, .. }: &View, session: &mut Session) {
        if self.may_push(session) && is_preempted(session) {
            let done = std::mem::replace(&mut session.steered.preempted_epoch, topology.epoch);
            for shard in topology.shards.iter().filter(|shard| shard.epoch > done) {
                let occasion = Occasion::EndOfEpoch(shard.epoch);
                Announcement::new(topology, occasion, vec![], false).write(&mut session.reply);
            }
            session.waker.wake_by_ref();
        }
    }

    /// A library that reads only when it expects a reply gets just the latest announcement, ahead of
    /// the replies from `start` on, so none pile up on idle connections. False if that must wait.
    pub fn catch_up(&self, view: &View, session: &mut Session, start: usize) -> bool {
        let library = Library::of(session);
        let latest = self.latest.as_ref().filter(|(announcement, at)| {
            matches!(library, Library::RedisPy | Library::GoRedis)
                && self.may_push(session)
                && session.created.since(*at) < RECENT
                && session.steered.told != announcement.number()
        });
        let Some((announcement, _)) = latest else { return true };
        // In the midst of its handshake or of a reload, a library has no use for one.
        if !session.routing.needs_lease {
            return false;
        }
        session.steered.told = announcement.number();
        let mut announcement = announcement.clone();
        match library {
            Library::GoRedis => announcement.name_sender(view),
            _ => announcement.spare_live_sources(),
        }
        announcement.insert(&mut session.reply, start);
        true
    }
}

fn is_preempted(session: &Session) -> bool {
    session.reads_replicas && Library::of(session) == Library::NodeRedis
}
