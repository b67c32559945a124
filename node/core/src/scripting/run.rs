//! One run of a script or function, and the keys that it may touch in a cluster.

use std::cell::Cell;

use slotwise_engine::script::ScriptFlags;
use slotwise_engine::{Db, Error, Outcome};
use slotwise_wire::command::Spec;
use slotwise_wire::slot::Slot;

use crate::cluster::Cluster;
use crate::platform::Moment;
use crate::session::Session;

pub struct ScriptRun<'a> {
    pub spec: &'static Spec,
    pub command: &'a [&'a [u8]],
    pub name: &'a [u8],
    pub flags: ScriptFlags,
    /// It ran elsewhere already, so nothing may refuse its writes.
    pub is_replayed: bool,
    pub started: Moment,
    /// What `TIME` says throughout, in Unix microseconds.
    pub time: i64,
    /// That of its first declared key, or the home of its database.
    pub routed_slot: Option<Slot>,
    /// The slot that it keeps to, unless it may cross slots.
    pub slot: Cell<Option<Slot>>,
    pub has_written: Cell<bool>,
}

impl ScriptRun<'_> {
    #[inline]
    pub fn check_slots(
        &self,
        cluster: &Cluster,
        db: &Db,
        session: &Session,
        spec: &Spec,
        argv: &[&[u8]],
    ) -> Outcome {
        let slot_of = |key| if spec.has_keys() { db.locate(key).slot() } else { Slot::of(key) };
        let all = || spec.key_positions(argv).map(|at| slot_of(argv[at]));
        let mut slots = all();
        let Some(slot) = slots.next() else { return Ok(()) };
        if slots.any(|other| other != slot) && !cluster.lets_script_cross(all()) {
            return Err(Error::new(format_args!(
                "ERR Command '{}' in script attempted to access keys that don't hash to the same slot",
                spec.name
            )));
        }
        if !self.flags.contains(ScriptFlags::ALLOW_CROSS_SLOT_KEYS)
            && self.own_slot(slot) != slot
            && !cluster.lets_script_cross(all())
        {
            return Err(
                "ERR Script attempted to access keys that do not hash to the same slot".into()
            );
        }
        let keys = spec.key_positions(argv).map(|at| argv[at]).filter(|_| spec.has_keys());
        if !cluster.serves_script(db, session, slot, self.routed_slot, keys) {
            return Err("ERR Script attempted to access a non local key in a cluster node".into());
        }
        Ok(())
    }

    #[inline]
    fn own_slot(&self, first_used: Slot) -> Slot {
        let slot = self.slot.get().unwrap_or(first_used);
        self.slot.set(Some(slot));
        slot
    }
}
