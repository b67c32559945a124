//! How far behind in time a replica is.

use std::collections::VecDeque;
use std::time::Duration;

use super::primary::Replica;
use crate::clock::Moment;
use crate::node::Node;

const MOST_MARKS: usize = 1024;
/// Redis acknowledges once a second, and until then a replica is no further behind than it was.
const USUAL_SILENCE: Duration = Duration::from_millis(1100);

/// When the stream had reached some offsets that a replica has yet to acknowledge, oldest first.
#[derive(Default)]
pub struct Marks(VecDeque<(Moment, u64)>);

impl Node {
    pub(super) fn mark_offset(&mut self) {
        let (offset, state) = (self.offset(), &mut self.replication);
        let slowest = state.replicas.iter().filter_map(|replica| replica.acknowledged).min();
        let marks = &mut state.marks.0;
        marks.retain(|&(_, marked)| slowest.is_some_and(|it| it < marked) && marked <= offset);
        match marks.back().map_or(slowest, |&(_, marked)| Some(marked)) {
            Some(marked) if marked < offset && marks.len() < MOST_MARKS => {
                marks.push_back((self.clock.moment, offset));
            }
            _ => {}
        }
    }

    /// The age of the oldest write that it lacks, to within a tick.
    pub fn lag_of(&self, replica: &Replica) -> Duration {
        let (now, heard) = (self.clock.moment, replica.last_heard);
        let known_at = if now.since(heard) > USUAL_SILENCE { now } else { heard };
        let lacks = |mark: &&(Moment, u64)| replica.acknowledged.is_some_and(|it| it < mark.1);
        let oldest = self.replication.marks.0.iter().find(lacks);
        oldest.map_or(Duration::ZERO, |&(written, _)| known_at.since(written))
    }
}
