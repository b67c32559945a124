//! The busiest keys. One countdown picks the commands to look at: a few at all times, for
//! `LATENCY HOTKEYS`, and every one from `HOTKEYS START` to `HOTKEYS STOP`.

mod heaviest;
mod measurement;
mod options;
mod recent;

use std::rc::Rc;

use slotwise_engine::{Args, Db, Outcome};
use slotwise_topology::SlotRange;
use slotwise_wire::command::Spec;
use slotwise_wire::resp::routed::Notice;

use super::report::Report;
use crate::clock::Clock;
use crate::platform::System;
use crate::session::{Session, Sessions};
use measurement::{Measurement, Reading};
use options::Options;
use recent::Recent;

/// Of one command.
#[derive(Clone, Copy)]
pub struct Cost {
    pub nanos: u64,
    pub reply_bytes: u64,
}

pub struct HotKeys {
    /// The commands until the next that is looked at.
    countdown: u32,
    /// What the countdown started from.
    gap: u32,
    recent: Recent,
    measurement: Option<Box<Measurement>>,
    clock: Clock,
    system: Rc<dyn System>,
}

impl HotKeys {
    pub fn new(clock: Clock, system: Rc<dyn System>) -> HotKeys {
        HotKeys {
            countdown: 1,
            gap: 1,
            recent: Recent::default(),
            measurement: None,
            clock,
            system,
        }
    }

    /// Counts a command. If true, [`HotKeys::offer`] must follow.
    #[inline(always)]
    pub fn is_due(&mut self) -> bool {
        self.countdown -= 1;
        self.countdown == 0
    }

    /// Looks at a command, if it is due.
    pub fn offer(
        &mut self,
        db: &Db,
        session: &mut Session,
        command: (&Spec, &[&[u8]]),
        cost: Cost,
    ) {
        if self.countdown > 0 {
            return;
        }
        self.recent.offer(self.gap, db, session, command, self.clock.now());
        self.gap = match self.measurement.as_mut().filter(|it| it.is_running()) {
            Some(measurement) => {
                measurement.count(db, session, command, cost);
                1
            }
            None => self.recent.countdown(),
        };
        self.countdown = self.gap;
    }

    pub fn is_measuring(&self) -> bool {
        self.measurement.as_ref().is_some_and(|it| it.is_running())
    }

    /// Ends a measurement whose `DURATION` is over.
    pub fn tend(&mut self, sessions: &mut Sessions) {
        if self.measurement.as_ref().is_some_and(|it| it.is_overdue(self.clock.now())) {
            self.end(sessions);
        }
    }

    fn reading(&self) -> Reading {
        let [process, _] = self.system.cpu_time();
        Reading { at: self.clock.now(), cpu: process.unwrap_or_default() }
    }

    /// False if none was running.
    fn end(&mut self, sessions: &mut Sessions) -> bool {
        let reading = self.reading();
        let running = self.measurement.as_mut().filter(|it| it.is_running());
        running.map(|it| it.end(reading)).inspect(|()| tell_routers(sessions, false)).is_some()
    }

    /// LATENCY HOTKEYS milliseconds
    pub fn show_recent(&self, session: &mut Session, args: &mut Args) -> Outcome {
        self.recent.show(session, args, self.clock.now())
    }

    /// HOTKEYS START. `owned` are the slots of a cluster node's shard.
    pub fn start(
        &mut self,
        sessions: &mut Sessions,
        owned: Option<&[SlotRange]>,
        session: &mut Session,
        args: &mut Args,
    ) -> Outcome {
        if self.is_measuring() {
            return Err("ERR hotkey tracking session already in progress".into());
        }
        let (options, unix_millis) = (Options::parse(args, owned)?, self.clock.unix_millis());
        self.measurement = Some(Box::new(Measurement::new(options, self.reading(), unix_millis)));
        (self.gap, self.countdown) = (self.gap - self.countdown + 1, 1);
        tell_routers(sessions, true);
        session.reply.ok();
        Ok(())
    }

    /// HOTKEYS STOP
    pub fn stop(&mut self, sessions: &mut Sessions, session: &mut Session) -> Outcome {
        if self.end(sessions) {
            session.reply.ok()
        } else {
            session.reply.null()
        }
        Ok(())
    }

    /// HOTKEYS RESET
    pub fn reset(&mut self, session: &mut Session) -> Outcome {
        if self.is_measuring() {
            return Err("ERR hotkey tracking session in progress, stop tracking first".into());
        }
        self.measurement = None;
        session.reply.ok();
        Ok(())
    }

    /// HOTKEYS GET
    pub fn get(&self, session: &mut Session) -> Outcome {
        match &self.measurement {
            Some(measurement) => measurement.show(self.reading(), &mut session.reply),
            None => session.reply.null(),
        }
        Ok(())
    }

    pub fn report(&self, report: &mut Report) {
        if self.measurement.is_some() {
            report.flag("hotkeys-tracking-active", self.is_measuring());
        }
    }
}

/// A router says whose each command is only while that is wanted, so what it said last is void.
fn tell_routers(sessions: &mut Sessions, wants_senders: bool) {
    sessions.deliver_to_all(move |session| {
        if session.takes_notices() {
            session.sender = None;
            Notice::WantsSenders(wants_senders).write(&mut session.reply);
            session.waker.wake_by_ref();
        }
    });
}
