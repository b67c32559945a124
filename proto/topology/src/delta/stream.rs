//! The two ends of a stream of topologies.
//!
//! A delta refers to the previous topology of its own stream, never to one that the receiver has
//! from elsewhere. The revision alone would not identify that: a coordinator of an older version
//! leaves out the fields that it does not know.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, PoisonError};

use prost::Message;

use super::Mismatch;
use crate::Topology;
use crate::control::Update;

/// Most streams are at one of a few revisions.
const CACHED: usize = 8;

/// Lets the streams of one coordinator share the work of comparing two topologies.
#[derive(Clone, Default)]
pub struct DeltaCache(Arc<Mutex<VecDeque<Cached>>>);

struct Cached {
    base: Arc<Topology>,
    newer: Arc<Topology>,
    update: Update,
}

impl DeltaCache {
    fn update(&self, base: Arc<Topology>, newer: &Arc<Topology>) -> Update {
        let mut cache = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let fits = |it: &&Cached| Arc::ptr_eq(&it.base, &base) && Arc::ptr_eq(&it.newer, newer);
        if let Some(cached) = cache.iter().find(fits) {
            return cached.update.clone();
        }
        let delta = base.difference(newer);
        let update = match delta.encoded_len() < newer.encoded_len() {
            true => Update { topology: None, delta: Some(delta) },
            false => Topology::clone(newer).into(),
        };
        cache.truncate(CACHED - 1);
        cache.push_front(Cached { base, newer: Arc::clone(newer), update: update.clone() });
        update
    }
}

/// The sending end. Every update that it gives must be sent, in order.
#[derive(Clone)]
pub struct UpdateWriter {
    cache: DeltaCache,
    sent: Option<Arc<Topology>>,
}

impl UpdateWriter {
    pub fn new(cache: DeltaCache) -> Self {
        UpdateWriter { cache, sent: None }
    }

    /// The whole topology the first time, and then a delta if that is shorter.
    pub fn write(&mut self, topology: &Arc<Topology>) -> Update {
        match self.sent.replace(Arc::clone(topology)) {
            Some(base) => self.cache.update(base, topology),
            None => Topology::clone(topology).into(),
        }
    }
}

/// The receiving end.
#[derive(Clone, Default)]
pub struct UpdateReader {
    received: Option<Arc<Topology>>,
}

impl UpdateReader {
    /// After an error, open a new stream, which starts with a whole topology.
    pub fn read(&mut self, update: Update) -> Result<Option<Arc<Topology>>, Mismatch> {
        let topology = match (update.topology, update.delta) {
            (Some(whole), _) => whole,
            (None, Some(delta)) => self.received.take().ok_or(Mismatch)?.patched(delta)?,
            (None, None) => return Ok(None),
        };
        self.received = Some(Arc::new(topology));
        Ok(self.received.clone())
    }
}
