//! How much the workload has done, to show that a run has tested something.

use std::ops::AddAssign;

use serde::Serialize;

use crate::request::{Attempt, Form, Outcome};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Tally {
    /// Requests by their outcome.
    pub answered: u64,
    pub refused: u64,
    pub unknown: u64,
    /// Of the answered ones.
    pub transactions: u64,
    pub scripts: u64,
    pub blocking: u64,
    pub across_slots: u64,
    pub routed: u64,
    pub confirmed_by_wait: u64,
    /// How often a failover set a group of keys back, as far as the guarantees allow.
    pub allowed_losses: u64,
    /// Commands that a node sent to a new primary and back, to tell their client of it.
    pub detours: u64,
}

impl Tally {
    pub(crate) fn count(&mut self, attempt: &Attempt, is_routed: bool) {
        let form = &attempt.request.form;
        match attempt.outcome {
            Outcome::Refused(_) => self.refused += 1,
            Outcome::InDoubt => self.unknown += 1,
            Outcome::Answered(_) => {
                self.answered += 1;
                self.transactions += u64::from(*form == Form::Transaction);
                self.scripts += u64::from(matches!(form, Form::Script { .. }));
                self.blocking += u64::from(*form == Form::Blocking);
                self.across_slots += u64::from(attempt.request.touches.spans_slots());
                self.routed += u64::from(is_routed);
                self.confirmed_by_wait += u64::from(attempt.is_confirmed);
            }
        }
    }
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Tally) {
        self.answered += other.answered;
        self.refused += other.refused;
        self.unknown += other.unknown;
        self.transactions += other.transactions;
        self.scripts += other.scripts;
        self.blocking += other.blocking;
        self.across_slots += other.across_slots;
        self.routed += other.routed;
        self.confirmed_by_wait += other.confirmed_by_wait;
        self.allowed_losses += other.allowed_losses;
        self.detours += other.detours;
    }
}
