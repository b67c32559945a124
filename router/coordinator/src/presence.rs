//! What a coordinator can say of itself without its Raft member, which exists only once it has a log.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use slotwise_topology::{Address, Topology};
use slotwise_transport::control::{CoordinatorState, REPORT_INTERVAL};

use crate::machine::MemberId;

#[derive(Clone)]
pub struct Presence(Arc<Mutex<State>>);

struct State {
    address: Address,
    founders: Vec<Address>,
    member: Option<MemberId>,
    is_willing: bool,
    last_foreign_call: Option<Instant>,
}

impl Presence {
    pub fn new(address: Address, founders: Vec<Address>) -> Presence {
        let state =
            State { address, founders, member: None, is_willing: false, last_foreign_call: None };
        Presence(Arc::new(Mutex::new(state)))
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// `None` while it waits.
    pub fn member(&self) -> Option<MemberId> {
        self.lock().member
    }

    pub fn founders(&self) -> Vec<Address> {
        self.lock().founders.clone()
    }

    pub fn set_willing(&self, is_willing: bool) {
        self.lock().is_willing = is_willing;
    }

    pub fn become_member(&self, member: MemberId, founders: Vec<Address>) {
        let mut state = self.lock();
        (state.member, state.founders) = (Some(member), founders);
    }

    pub fn note_foreign_call(&self) {
        self.lock().last_foreign_call = Some(Instant::now());
    }

    /// Whether a call to this address is for another member. Callers may have other names for us,
    /// so one that is not in the group counts as ours.
    pub fn is_for_another(&self, addressee: &str, topology: &Topology) -> bool {
        let State { address, founders, member, .. } = &*self.lock();
        let group = topology.group(founders);
        let meant = group.iter().find(|it| it.address.to_string() == addressee);
        meant.is_some_and(|it| it.address != *address && Some(it.id) != *member)
    }

    pub fn while_waiting(&self) -> CoordinatorState {
        let is_willing = Some(self.lock().is_willing);
        self.complete(CoordinatorState { is_waiting: Some(true), is_willing, ..Default::default() })
    }

    /// Adds to what the Raft member says.
    pub fn complete(&self, state: CoordinatorState) -> CoordinatorState {
        let State { founders, last_foreign_call, .. } = &*self.lock();
        let is_recent = last_foreign_call.is_some_and(|at| at.elapsed() < 3 * REPORT_INTERVAL);
        let (founders, has_foreign_callers) = (founders.clone(), Some(is_recent));
        CoordinatorState { founders, has_foreign_callers, ..state }
    }
}
