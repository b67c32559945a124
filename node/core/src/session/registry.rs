//! All sessions. One that is running is checked out, so that its command can have both it and the
//! rest of the node.

use std::mem;
use std::rc::Rc;

use slotwise_wire::resp::routed::{Limits, Notice};

use super::output::OutputLimits;
use super::{Closing, Kind, Session, SessionId, Suspension};
use crate::Map;
use crate::clock::Clock;
use crate::config::Config;
use crate::platform::{Endpoints, Outlet};

type Delivery = Box<dyn FnOnce(&mut Session)>;

pub struct Sessions {
    clock: Clock,
    /// `None` while checked out.
    all: Map<SessionId, Option<Box<Session>>>,
    last_id: u64,
    /// Whose command or reply waits for the node's state to change.
    held: Vec<SessionId>,
    /// For sessions that were checked out at the time.
    deliveries: Vec<(SessionId, Delivery)>,
    reply_buffer: Vec<u8>,
    limits: OutputLimits,
    /// What routers are told to apply.
    client_limits: Limits,
    output_bytes: u64,
    closed_for_output: u64,
}

impl Sessions {
    pub fn new(clock: Clock) -> Sessions {
        Sessions {
            clock,
            all: Map::default(),
            last_id: 0,
            held: Vec::new(),
            deliveries: Vec::new(),
            reply_buffer: Vec::new(),
            limits: OutputLimits::default(),
            client_limits: Limits::default(),
            output_bytes: 0,
            closed_for_output: 0,
        }
    }

    pub fn configure(&mut self, config: &Config) {
        self.limits = OutputLimits::of(config);
        let [normal, _, subscriber] = config.client_output_buffer_limit;
        let limits = Limits {
            idle_seconds: config.timeout,
            keepalive_seconds: config.tcp_keepalive,
            argument: config.proto_max_bulk_len as u64,
            request: config.client_query_buffer_limit as u64,
            normal,
            subscriber,
        };
        if mem::replace(&mut self.client_limits, limits) != limits {
            self.deliver_to_all(move |session| {
                if session.takes_notices() {
                    Notice::Limits(limits).write(&mut session.reply);
                    session.waker.wake_by_ref();
                }
            });
        }
    }

    pub fn client_limits(&self) -> Limits {
        self.client_limits
    }

    /// The new session is checked out.
    pub fn open(
        &mut self,
        kind: Kind,
        endpoints: Option<Endpoints>,
        outlet: Option<Rc<dyn Outlet>>,
    ) -> Box<Session> {
        self.last_id += 1;
        Box::new(Session {
            endpoints,
            outlet,
            ..Session::new(SessionId(self.last_id), kind, self.clock.now())
        })
    }

    /// Forgets a session that is checked out.
    pub fn remove(&mut self, mut session: Box<Session>) {
        self.run_deliveries(&mut session);
        self.all.remove(&session.id);
    }

    pub fn len(&self) -> usize {
        self.all.len()
    }

    pub fn contains(&self, id: SessionId) -> bool {
        self.all.contains_key(&id)
    }

    #[inline]
    pub fn check_out(&mut self, id: SessionId) -> Option<Box<Session>> {
        self.all.get_mut(&id)?.take()
    }

    /// Adds a new session, or returns one that was checked out.
    #[inline]
    pub fn check_in(&mut self, mut session: Box<Session>) {
        self.run_deliveries(&mut session);
        self.all.insert(session.id, Some(session));
    }

    /// `None` also for a session that is checked out.
    pub fn get_mut(&mut self, id: SessionId) -> Option<&mut Session> {
        self.all.get_mut(&id)?.as_deref_mut()
    }

    /// Those that are not checked out.
    pub fn iter(&self) -> impl Iterator<Item = &Session> {
        self.all.values().filter_map(Option::as_deref)
    }

    /// Those that are not checked out.
    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Session> {
        self.all.values_mut().filter_map(Option::as_deref_mut)
    }

    /// Applies `delivery` to a session now or, if it is running, right after its command's reply.
    pub fn deliver(&mut self, id: SessionId, delivery: impl FnOnce(&mut Session) + 'static) {
        match self.all.get_mut(&id) {
            Some(Some(session)) => {
                delivery(session);
                session.waker.wake_by_ref();
            }
            Some(None) => self.deliveries.push((id, Box::new(delivery))),
            None => {}
        }
    }

    pub fn deliver_to_all(&mut self, delivery: impl Fn(&mut Session) + Clone + 'static) {
        for (id, session) in &mut self.all {
            match session {
                Some(session) => delivery(session),
                None => self.deliveries.push((*id, Box::new(delivery.clone()))),
            }
        }
    }

    #[inline]
    pub fn run_deliveries(&mut self, session: &mut Session) {
        if !self.deliveries.is_empty() {
            let id = session.id;
            self.deliveries
                .extract_if(.., |(to, _)| *to == id)
                .for_each(|(_, delivery)| delivery(session));
            session.waker.wake_by_ref();
        }
    }

    pub fn hold(&mut self, id: SessionId) {
        self.held.push(id);
    }

    /// Lets every held command and reply try again.
    pub fn wake_held(&mut self) {
        for id in mem::take(&mut self.held) {
            self.deliver(id, |session| {
                session.suspension.take_if(|suspension| matches!(suspension, Suspension::Held));
            });
        }
    }

    /// `None` also for a session that is checked out.
    pub fn get(&self, id: SessionId) -> Option<&Session> {
        self.all.get(&id)?.as_deref()
    }

    /// Replies that leave within their turn all pass through one buffer, which stays in the cache.
    #[inline]
    pub fn trade_reply_buffer(&mut self, session: &mut Session) {
        if session.reply.bytes.is_empty() {
            mem::swap(&mut session.reply.bytes, &mut self.reply_buffer);
        }
    }

    /// No command of this turn starts once the buffer has reached `last_start`.
    #[inline]
    pub fn bound_reply(&self, session: &mut Session, last_start: usize) {
        self.limits.bound_reply(session, last_start);
    }

    /// Deals with a reply, from `start` on, that is past the limit. A router's link carries on.
    #[inline]
    pub fn check_reply(&mut self, session: &mut Session, start: usize) {
        if session.reply.has_overflowed() && session.takes_notices() {
            session.reply.bytes.truncate(start);
            session.reply.clear_overflow();
            session.reply.error("ERR The reply is larger than client-output-buffer-limit");
        }
        self.close_if_overflowed(session);
    }

    #[inline]
    pub fn close_if_overflowed(&mut self, session: &mut Session) {
        if session.reply.has_overflowed() {
            self.closed_for_output += u64::from(self.limits.enforce(session, 0, self.clock.now()));
        }
    }

    /// Writes what the outlet of a checked-out session takes.
    #[inline(always)]
    pub fn send(&mut self, session: &mut Session) {
        let written = session.write();
        self.output_bytes += written as u64;
        if session.kind == Kind::Replica {
            return;
        }
        // A client that has waited long for a reply, or is still reading one, is not idle.
        if written > 0 {
            session.last_active = self.clock.now();
        }
        if session.unsent() > 0 {
            self.closed_for_output += u64::from(self.limits.enforce(session, 0, self.clock.now()));
        }
    }

    /// [`Sessions::send`] while the runtime is not turning.
    pub fn send_now(&mut self, session: &mut Session) {
        self.output_bytes += session.write_now() as u64;
    }

    /// Writes to a replica from outside its own task. `withheld` bytes count towards its limit.
    pub fn flush(&mut self, id: SessionId, withheld: usize) {
        if let Some(Some(session)) = self.all.get_mut(&id) {
            self.output_bytes += session.write() as u64;
            self.closed_for_output +=
                u64::from(self.limits.enforce(session, withheld, self.clock.now()));
        }
    }

    /// Adds to a replica's output. What its socket takes at once is not copied.
    pub fn forward(&mut self, id: SessionId, bytes: &[u8]) {
        match self.get_mut(id) {
            Some(session) => self.output_bytes += session.write_through(bytes) as u64,
            None => {
                let bytes = bytes.to_vec();
                self.deliver(id, move |session| session.reply.raw(&bytes));
            }
        }
    }

    /// Closes idle sessions and those past their output limits, and frees unused buffers.
    pub fn tend(&mut self, timeout: u64) {
        let now = self.clock.now();
        for session in self.all.values_mut().flatten() {
            let idle = now.since(session.last_active).as_secs();
            let waits = session.suspension.is_some()
                || !session.subscribed.is_empty()
                || session.monitoring
                || session.takes_notices();
            if timeout > 0 && idle > timeout && session.kind == Kind::Normal && !waits {
                session.close(Closing::Now);
            }
            if session.unsent() > 0 {
                self.closed_for_output += u64::from(self.limits.enforce(session, 0, now));
            } else if idle >= 2 || session.input.is_empty() {
                // They count for `maxmemory`, and a busy client would keep room for its largest
                // request and reply for good.
                session.reply.bytes.shrink_to_fit();
                session.input.shrink_to_fit();
            }
        }
    }

    pub fn close_for_output(&mut self, session: &mut Session) {
        self.closed_for_output += 1;
        session.close(Closing::Now);
    }

    pub fn output_bytes(&self) -> u64 {
        self.output_bytes
    }

    pub fn closed_for_output(&self) -> u64 {
        self.closed_for_output
    }

    pub fn reset_counts(&mut self) {
        (self.output_bytes, self.closed_for_output) = (0, 0);
    }
}
