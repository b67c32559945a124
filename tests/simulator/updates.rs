//! The streams on which a coordinator sends topologies to the nodes, with the real code at both ends.

use std::cell::{Cell, RefCell};
use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, VecDeque};
use std::rc::{Rc, Weak};
use std::sync::Arc;

use anyhow::ensure;
use prost::Message;
use slotwise_topology::control::Update;
use slotwise_topology::{DeltaCache, Topology, UpdateReader, UpdateWriter};

use crate::scheduler::Thread;

/// What gRPC and HTTP/2 put before a message that fits in one frame.
const FRAMING_BYTES: usize = 5 + 9;

/// Those of one run of a coordinator, by node.
#[derive(Default)]
pub struct Streams {
    open: BTreeMap<usize, Stream>,
    deltas: DeltaCache,
    latest: Arc<Topology>,
    /// To `latest`, by the revision that a stream had. Streams in the same state get the same bytes,
    /// so these are encoded and read once. Thousands of nodes would otherwise take gigabytes.
    transfers: BTreeMap<Option<u64>, Transfer>,
}

struct Stream {
    /// The control thread of the node's run that opened it.
    caller: Weak<Thread>,
    ends: Ends,
    wire: Rc<Wire>,
}

/// As they will be when all that was sent has arrived.
#[derive(Clone)]
struct Ends {
    writer: UpdateWriter,
    reader: UpdateReader,
    received: Option<Arc<Topology>>,
}

struct Transfer {
    bytes: usize,
    after: Ends,
}

#[derive(Default)]
struct Wire {
    in_transit: RefCell<VecDeque<Arc<Topology>>>,
    is_broken: Cell<bool>,
}

/// One update on its way. Losing it breaks its stream.
pub struct Packet {
    pub bytes: usize,
    wire: Option<Rc<Wire>>,
}

impl Streams {
    pub fn publish(&mut self, topology: Arc<Topology>) {
        self.latest = topology;
        self.transfers.clear();
    }

    /// The update that a node lacks, if any. It reconnects first if it has restarted or lost one.
    pub fn update(&mut self, node: usize, caller: &Rc<Thread>) -> anyhow::Result<Option<Packet>> {
        let caller = Rc::downgrade(caller);
        let lasts = |stream: &Stream| stream.caller.ptr_eq(&caller) && !stream.wire.is_broken.get();
        let mut stream = self.open.remove(&node).filter(lasts).unwrap_or_else(|| Stream {
            caller,
            ends: Ends {
                writer: UpdateWriter::new(self.deltas.clone()),
                reader: UpdateReader::default(),
                received: None,
            },
            wire: Rc::default(),
        });
        let is_behind = stream.ends.revision() != Some(self.latest.revision);
        let packet = is_behind.then(|| self.send(&mut stream));
        self.open.insert(node, stream);
        packet.transpose()
    }

    fn send(&mut self, stream: &mut Stream) -> anyhow::Result<Packet> {
        let from = stream.ends.revision();
        let transfer = match self.transfers.entry(from) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => place.insert(stream.ends.transfer(&self.latest)?),
        };
        stream.ends = transfer.after.clone();
        stream.wire.in_transit.borrow_mut().extend(stream.ends.received.clone());
        Ok(Packet { bytes: transfer.bytes, wire: Some(stream.wire.clone()) })
    }
}

impl Ends {
    fn revision(&self) -> Option<u64> {
        self.received.as_ref().map(|topology| topology.revision)
    }

    fn transfer(&self, topology: &Arc<Topology>) -> anyhow::Result<Transfer> {
        let mut after = self.clone();
        let bytes = after.writer.write(topology).encode_to_vec();
        after.received = after.reader.read(Update::decode(&bytes[..])?)?;
        let is_equal = after.received.as_ref() == Some(topology);
        ensure!(is_equal, "a node's topology differs from its coordinator's");
        Ok(Transfer { bytes: FRAMING_BYTES + bytes.len(), after })
    }
}

impl Packet {
    /// A stream keeps its order, however the network has delayed its packets.
    pub fn arrive(mut self) -> Option<Arc<Topology>> {
        self.wire.take()?.in_transit.borrow_mut().pop_front()
    }
}

impl Drop for Packet {
    fn drop(&mut self) {
        self.wire.iter().for_each(|wire| wire.is_broken.set(true));
    }
}
