//! Decides whether a correct cluster could have given a group's replies and contents.
//!
//! It searches, as a linearizability checker does. Requests that overlapped may have run in either
//! order, and one in doubt may not have run. Before each request and before the final reading, a
//! failover may have set keys back.

mod history;
#[cfg(test)]
mod tests;

use std::ops::Range;

use slotwise_wire::resp::Frame;

use crate::contents::Contents;
use crate::environment::{Failover, Time};
use crate::keys::KeySet;
use crate::request::{Attempt, Outcome, Request};
use history::differ;
pub use history::{History, State, Value};

/// Knows what a request does.
pub trait Oracle {
    fn run(
        &mut self,
        state: &State,
        request: &Request,
    ) -> impl Future<Output = anyhow::Result<(Frame, State)>>;
}

/// What clients saw of one operation.
pub struct Observation<'a> {
    /// In the order in which they began.
    pub attempts: &'a [Attempt],
    /// What each key held afterwards.
    pub found: &'a [Contents],
    /// When that was read.
    pub span: Range<Time>,
}

pub struct Explanation {
    pub history: History,
    pub has_loss: bool,
}

/// A step of the search.
struct Branch<'a> {
    so_far: Explanation,
    left: Vec<&'a Attempt>,
    /// The index in `left` of the attempt to run next.
    next: Option<(usize, Fate)>,
}

enum Fate {
    RanOn(State),
    /// It has left no trace here. It may have on a disk, from which a later failover can bring it back.
    Vanished,
}

pub async fn explain(
    oracle: &mut impl Oracle,
    history: &History,
    observation: &Observation<'_>,
    failovers: &[Failover],
) -> anyhow::Result<Option<Explanation>> {
    let may_have_run = |it: &&Attempt| !matches!(it.outcome, Outcome::Refused(_));
    let left = observation.attempts.iter().filter(may_have_run).collect();
    let so_far = Explanation { history: history.clone(), has_loss: false };
    let mut branches = vec![Branch { so_far, left, next: None }];
    let before = |time| Vec::from_iter(failovers.iter().filter(|it| it.at <= time));

    while let Some(Branch { mut so_far, mut left, next }) = branches.pop() {
        if let Some((index, Fate::Vanished)) = next {
            let attempt = left.remove(index);
            let (_, result) = oracle.run(so_far.history.current(), &attempt.request).await?;
            so_far.history.note_vanished(result, &attempt.span);
        } else if let Some((index, Fate::RanOn(state))) = next {
            let attempt = left.remove(index);
            let (reply, result) = oracle.run(&state, &attempt.request).await?;
            if matches!(&attempt.outcome, Outcome::Answered(given) if *given != reply) {
                continue;
            }
            so_far.go_back_to(state, &attempt.span);
            so_far.history.push(result, &attempt.span, attempt.is_confirmed);
        }
        if left.is_empty() {
            let failovers = before(observation.span.end);
            if let Some(state) = so_far.history.state_with(observation.found, &failovers) {
                so_far.go_back_to(state, &observation.span);
                return Ok(Some(so_far));
            }
        }
        // What is pushed last is tried first.
        for (index, attempt) in left.iter().enumerate().rev() {
            if left[..index].iter().any(|earlier| earlier.span.end <= attempt.span.start) {
                continue;
            }
            let mut branch = |fate| {
                let so_far = Explanation { history: so_far.history.clone(), ..so_far };
                branches.push(Branch { so_far, left: left.clone(), next: Some((index, fate)) });
            };
            let failovers = before(attempt.span.end);
            let states = so_far.history.possible_states(attempt.request.touches, &failovers);
            states.into_iter().rev().for_each(|state| branch(Fate::RanOn(state)));
            if attempt.outcome == Outcome::InDoubt {
                branch(Fate::Vanished);
            }
        }
    }
    Ok(None)
}

impl Explanation {
    fn go_back_to(&mut self, state: State, noticed: &Range<Time>) {
        self.has_loss |= differ(&state, self.history.current(), KeySet::ALL);
        self.history.push(state, noticed, false);
    }
}
