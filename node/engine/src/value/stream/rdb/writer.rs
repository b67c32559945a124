//! Writes a stream as the oldest Redis that can hold it does, in small steps.

use std::ops::Bound::{self, Excluded, Unbounded};
use std::rc::Rc;

use crate::codec::format::kind;
use crate::codec::write;
use crate::value::stream::{Group, StreamId, Window};
use crate::value::{DataType, Stream};

pub struct Writer {
    /// A clone, which later changes do not reach. Groups leave it as their turn comes.
    stream: Stream,
    kind: u8,
    group: Rc<Group>,
    next: Step,
}

enum Step {
    Start,
    Node(usize),
    Group,
    /// The group's next pending entry after the bound.
    Pending(Bound<StreamId>),
    Consumer(Bound<Rc<[u8]>>),
    /// The next entry that the named consumer holds.
    Held(Rc<[u8]>, Bound<StreamId>),
    /// The group's next entry that was given back, by its turn.
    Released(Bound<u64>),
    Producer(Bound<Rc<[u8]>>),
    Done,
}

impl Writer {
    pub fn new(stream: &Stream) -> Writer {
        Writer {
            stream: stream.clone(),
            kind: stream.rdb_kind(),
            group: Rc::default(),
            next: Step::Start,
        }
    }

    /// Writes until `out` is `full` bytes long; true once the whole stream is written.
    pub fn write(&mut self, out: &mut Vec<u8>, full: usize, compress: bool) -> bool {
        while out.len() < full {
            self.next = match std::mem::replace(&mut self.next, Step::Done) {
                Step::Start => {
                    write::length(out, self.stream.nodes().len() as u64);
                    Step::Node(0)
                }
                Step::Node(index) => self.node(out, index, compress),
                Step::Group => self.group(out),
                Step::Pending(after) => self.pending(out, after),
                Step::Consumer(after) => self.consumer(out, after),
                Step::Held(name, after) => self.held(out, name, after),
                Step::Released(after) => self.released(out, after),
                Step::Producer(after) => self.producer(out, after),
                Step::Done => return true,
            };
        }
        false
    }

    fn node(&self, out: &mut Vec<u8>, index: usize, compress: bool) -> Step {
        let stream = &self.stream;
        if let Some(node) = stream.nodes().get(index) {
            write::string(out, &raw(node.base), false);
            write::listpack(out, &node.to_stored(), compress);
            return Step::Node(index + 1);
        }
        write::length(out, stream.len() as u64);
        for id in [stream.last_id, stream.first_id().unwrap_or_default(), stream.max_deleted_id] {
            write_id(out, id);
        }
        write::length(out, stream.entries_added);
        write::length(out, stream.groups().len() as u64);
        Step::Group
    }

    fn group(&mut self, out: &mut Vec<u8>) -> Step {
        let Some((name, group)) = self.stream.pop_group() else { return self.window(out) };
        write::string(out, &name, false);
        write_id(out, group.last_delivered);
        // Clients can push the count beyond the stream's own, and Redis refuses to load that.
        let entries_read = group.entries_read.map(|read| read.min(self.stream.entries_added));
        write::length(out, entries_read.unwrap_or(u64::MAX));
        write::length(out, group.pending().len() as u64);
        self.group = group;
        Step::Pending(Unbounded)
    }

    fn pending(&self, out: &mut Vec<u8>, after: Bound<StreamId>) -> Step {
        let Some((&id, pending)) = self.group.pending().range((after, Unbounded)).next() else {
            write::length(out, self.group.consumers().len() as u64);
            return Step::Consumer(Unbounded);
        };
        out.extend(raw(id));
        write::millis(out, pending.delivered_ms as u64);
        write::length(out, pending.deliveries);
        Step::Pending(Excluded(id))
    }

    fn consumer(&self, out: &mut Vec<u8>, after: Bound<Rc<[u8]>>) -> Step {
        let Some((name, consumer)) = self.group.consumers().range((after, Unbounded)).next() else {
            if self.kind < kind::STREAM_5 {
                return Step::Group;
            }
            write::length(out, self.group.released().len() as u64);
            return Step::Released(Unbounded);
        };
        write::string(out, name, false);
        write::millis(out, consumer.seen_ms as u64);
        write::millis(out, consumer.active_ms.unwrap_or(-1) as u64);
        write::length(out, consumer.pending().len() as u64);
        Step::Held(name.clone(), Unbounded)
    }

    fn held(&self, out: &mut Vec<u8>, name: Rc<[u8]>, after: Bound<StreamId>) -> Step {
        let held = self.group.consumers()[&name].pending();
        let Some(&id) = held.range((after, Unbounded)).next() else {
            return Step::Consumer(Excluded(name));
        };
        out.extend(raw(id));
        Step::Held(name, Excluded(id))
    }

    fn released(&self, out: &mut Vec<u8>, after: Bound<u64>) -> Step {
        let Some((&turn, &id)) = self.group.released().range((after, Unbounded)).next() else {
            return Step::Group;
        };
        out.extend(raw(id));
        Step::Released(Excluded(turn))
    }

    fn window(&self, out: &mut Vec<u8>) -> Step {
        if self.kind < kind::STREAM_4 {
            return Step::Done;
        }
        let producers = self.stream.producers();
        let window = producers.map_or(Window::DEFAULT, |producers| producers.window());
        write::length(out, window.seconds);
        write::length(out, window.messages);
        write::length(out, producers.map_or(0, |producers| producers.by_name().len()) as u64);
        Step::Producer(Unbounded)
    }

    fn producer(&self, out: &mut Vec<u8>, after: Bound<Rc<[u8]>>) -> Step {
        let producers = self.stream.producers();
        let next = producers.and_then(|it| it.by_name().range((after, Unbounded)).next());
        let Some((name, producer)) = next else {
            write::length(out, producers.map_or(0, |producers| producers.added));
            write::length(out, producers.map_or(0, |producers| producers.duplicates));
            return Step::Done;
        };
        write::string(out, name, false);
        write::length(out, producer.messages().len() as u64);
        for (message, id) in producer.messages() {
            write::string(out, message, false);
            write_id(out, id);
        }
        Step::Producer(Excluded(name.clone()))
    }
}

fn raw(id: StreamId) -> [u8; 16] {
    u128::from(id).to_be_bytes()
}

fn write_id(out: &mut Vec<u8>, id: StreamId) {
    write::length(out, id.ms);
    write::length(out, id.sequence);
}
