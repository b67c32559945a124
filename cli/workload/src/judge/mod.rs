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
    /// The index in `left` of the attempt to run next, and the state to run it on.
    next: Option<(usize, State)>,
}

pub async fn explain(
    oracle: &mut impl Oracle,
    history: &History,
    observation: &Observation<'_>,
    failovers: &[Failover],
) -> anyhow::Result<Option<Explanation>> {
    let may_have_run = |it: &&Attempt| !matches!(it.outcome, Outcome::Refused(_));
    let attempts = Vec::from_iter(observation.attempts.iter().filter(may_have_run));
    let so_far = Explanation { history: history.clone(), has_loss: false };
    let mut branches = vec![Branch { so_far, left: attempts.clone(), next: None }];
    let before = |time| Vec::from_iter(failovers.iter().filter(|it| it.at <= time));

    while let Some(Branch { mut so_far, mut left, next }) = branches.pop() {
        if let Some((index, state)) = next {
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
                note_doubts(oracle, history.current(), attempts, &mut so_far.history).await?;
                return Ok(Some(so_far));
            }
        }
        // What is pushed last is tried first.
        for (index, attempt) in may_come_first(&left).rev() {
            let mut branch = |left, next| {
                let so_far = Explanation { history: so_far.history.clone(), ..so_far };
                branches.push(Branch { so_far, left, next });
            };
            let failovers = before(attempt.span.end);
            let states = so_far.history.possible_states(attempt.request.touches, &failovers);
            states.into_iter().rev().for_each(|state| branch(left.clone(), Some((index, state))));
            if attempt.outcome == Outcome::InDoubt {
                branch(without(&left, index), None);
            }
        }
    }
    Ok(None)
}

/// What requests in doubt may have made can be on a disk, even if it does not show now.
async fn note_doubts(
    oracle: &mut impl Oracle,
    start: &State,
    attempts: Vec<&Attempt>,
    history: &mut History,
) -> anyhow::Result<()> {
    let mut branches = vec![(start.clone(), attempts)];
    while let Some((state, left)) = branches.pop() {
        if left.iter().all(|attempt| attempt.outcome != Outcome::InDoubt) {
            continue;
        }
        for (index, attempt) in may_come_first(&left) {
            let (_, result) = oracle.run(&state, &attempt.request).await?;
            if attempt.outcome == Outcome::InDoubt {
                history.note_vanished(result.clone(), &attempt.span);
                branches.push((state.clone(), without(&left, index)));
            }
            branches.push((result, without(&left, index)));
        }
    }
    Ok(())
}

/// Those that began before any other had ended, with their indices.
fn may_come_first<'a>(
    attempts: &[&'a Attempt],
) -> impl DoubleEndedIterator<Item = (usize, &'a Attempt)> {
    attempts.iter().copied().enumerate().filter(|(index, attempt)| {
        attempts[..*index].iter().all(|earlier| earlier.span.end > attempt.span.start)
    })
}

fn without<'a>(attempts: &[&'a Attempt], index: usize) -> Vec<&'a Attempt> {
    [&attempts[..index], &attempts[index + 1..]].concat()
}

impl Explanation {
    fn go_back_to(&mut self, state: State, noticed: &Range<Time>) {
        self.has_loss |= differ(&state, self.history.current(), KeySet::ALL);
        self.history.push(state, noticed, false);
    }
}
