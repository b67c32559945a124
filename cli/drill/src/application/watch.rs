//! Keeps asking every node for `CLIENT ACTIVITY`, so that what it saw outlasts it.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use slotwise_topology::control::ClientName;
use slotwise_topology::{ShardId, Topology};
use slotwise_transport::client::Dialer;
use slotwise_wire::resp::Frame;
use tokio::task::JoinSet;
use tokio::time::sleep;

pub const POLL_INTERVAL: Duration = Duration::from_millis(25);
/// A node's two clocks may slip against each other by this much.
const CLOCK_SLIP: u64 = 2000;

/// Microseconds since 1970.
pub type UnixMicros = u64;

/// One client's traffic to one primary, during one of its terms.
#[derive(Clone)]
pub struct Term {
    pub client: ClientName,
    pub shard: ShardId,
    pub first_command: UnixMicros,
    pub last_command: UnixMicros,
    pub first_write: Option<UnixMicros>,
    pub last_write: Option<UnixMicros>,
}

#[derive(Default)]
pub struct Record {
    pub terms: Vec<Term>,
    /// By code, from all nodes.
    pub errors: BTreeMap<ClientName, BTreeMap<String, u64>>,
}

pub struct Watch {
    record: Arc<Mutex<Record>>,
    _tasks: JoinSet<()>,
}

impl Watch {
    pub fn start(topology: &Topology, dialer: &Dialer) -> Watch {
        let (record, mut tasks) = (Arc::default(), JoinSet::new());
        for node in &topology.nodes {
            let (address, dialer) = (node.address().to_string(), dialer.clone());
            tasks.spawn(keep_asking(address, node.shard, dialer, Arc::clone(&record)));
        }
        Watch { record, _tasks: tasks }
    }

    pub fn record(&self) -> MutexGuard<'_, Record> {
        self.record.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

async fn keep_asking(address: String, shard: ShardId, dialer: Dialer, record: Arc<Mutex<Record>>) {
    loop {
        // There is no time limit, so a new connection is to a new process, which counts from zero.
        if let Ok(mut node) = dialer.connect(&address).await {
            let mut known = BTreeMap::<ClientName, Known>::new();
            while let Ok(reply) = node.ask(&["CLIENT", "ACTIVITY"]).await {
                for entry in reply.as_array().unwrap_or_default() {
                    let record = &mut record.lock().unwrap_or_else(PoisonError::into_inner);
                    take_in(&fields(entry), shard, &mut known, record);
                }
                sleep(POLL_INTERVAL).await;
            }
        }
        sleep(POLL_INTERVAL).await;
    }
}

/// What one process has said of one client so far.
#[derive(Default)]
struct Known {
    /// In the record.
    term: Option<usize>,
    errors: BTreeMap<String, u64>,
}

fn fields(frame: &Frame) -> BTreeMap<&str, &Frame> {
    let pairs = frame.as_array().unwrap_or_default().as_chunks().0.iter();
    pairs.filter_map(|[name, value]| Some((name.as_str()?, value))).collect()
}

fn take_in(
    entry: &BTreeMap<&str, &Frame>,
    shard: ShardId,
    known: &mut BTreeMap<ClientName, Known>,
    record: &mut Record,
) {
    let text = |name| entry.get(name).and_then(|it| it.as_str()).unwrap_or_default().to_owned();
    let time = |name| Some(entry.get(name)?.as_integer()? as UnixMicros);
    let (library, version) = (text("lib-name"), text("lib-ver"));
    let client = ClientName { library, version, name: text("name"), host: text("host") };
    if client.is_drill() {
        return;
    }
    let known = known.entry(client.clone()).or_default();
    for (code, count) in entry.get("errors").map(|it| fields(it)).unwrap_or_default() {
        let count = count.as_integer().unwrap_or(0) as u64;
        let more = count.saturating_sub(known.errors.insert(code.into(), count).unwrap_or(0));
        if more > 0 {
            *record.errors.entry(client.clone()).or_default().entry(code.into()).or_default() +=
                more;
        }
    }
    let Some((first_command, last_command)) = time("first-command").zip(time("last-command"))
    else {
        return;
    };
    let (first_write, last_write) = (time("first-write"), time("last-write"));
    let term = Term { client, shard, first_command, last_command, first_write, last_write };
    let is_same =
        |&index: &usize| record.terms[index].first_command.abs_diff(first_command) <= CLOCK_SLIP;
    match known.term.filter(is_same) {
        Some(index) => record.terms[index] = term,
        None => {
            known.term = Some(record.terms.len());
            record.terms.push(term);
        }
    }
}
