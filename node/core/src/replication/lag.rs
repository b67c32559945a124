//! How far behind in time a replica is.

use std::collections::BTreeMap;
use std::time::Duration;

use super::Replication;
use super::replica::Replica;
use crate::offset::Offset;
use crate::platform::Moment;

const MOST_MARKS: usize = 1024;
/// Redis acknowledges once a second, and until then a replica is no further behind than it was.
const USUAL_SILENCE: Duration = Duration::from_millis(1100);

pub struct ReplicaLag {
    /// What it has yet to acknowledge.
    pub bytes: u64,
    /// The age of the oldest write that it lacks.
    pub time: Duration,
}

impl Replication {
    /// By address. A replica that has reconnected may have two links, and the later is the live one.
    pub fn lags(&self) -> BTreeMap<String, ReplicaLag> {
        let lag = |replica: &Replica| {
            let (bytes, (ip, port)) =
                (self.offset().since(replica.acknowledged?).unwrap_or(0), replica.address());
            Some((format!("{ip}:{port}"), ReplicaLag { bytes, time: self.lag_of(replica) }))
        };
        self.replicas.iter().filter_map(lag).collect()
    }

    pub(super) fn mark_offset(&mut self) {
        let offset = self.offset();
        let slowest = self.replicas.iter().filter_map(|replica| replica.acknowledged).min();
        let marks = &mut self.marks;
        marks.retain(|&(_, marked)| slowest.is_some_and(|it| it < marked) && marked <= offset);
        match marks.back().map_or(slowest, |&(_, marked)| Some(marked)) {
            Some(marked) if marked < offset && marks.len() < MOST_MARKS => {
                marks.push_back((self.clock.now(), offset));
            }
            _ => {}
        }
    }

    /// The age of the oldest write that it lacks, to within a tick.
    pub(super) fn lag_of(&self, replica: &Replica) -> Duration {
        let (now, heard) = (self.clock.now(), replica.last_heard);
        let known_at = if now.since(heard) > USUAL_SILENCE { now } else { heard };
        let lacks = |mark: &&(Moment, Offset)| replica.acknowledged.is_some_and(|it| it < mark.1);
        let oldest = self.marks.iter().find(lacks);
        oldest.map_or(Duration::ZERO, |&(written, _)| known_at.since(written))
    }
}
