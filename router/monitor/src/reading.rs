//! What a node says about its recent work.

use std::collections::BTreeMap;
use std::io;
use std::time::Duration;

use bstr::BString;
use slotwise_transport::client::Client;
use slotwise_wire::resp::Frame;
use slotwise_wire::slot::hashed_part;

use crate::info::Info;

/// The name of our connections, whose own commands are no finding.
pub const CLIENT_NAME: &str = "slotwise-monitor";
/// No slot with fewer keys is asked for its tags.
const CROWDED: u64 = 10_000;

#[derive(Default)]
pub struct Reading {
    pub info: Info,
    pub slow: Vec<SlowCommand>,
    /// How many commands were sampled for `hot`.
    pub samples: u64,
    /// The most named first.
    pub hot: Vec<HotKey>,
    pub crowd: Option<Crowd>,
}

pub struct SlowCommand {
    pub unix_seconds: u64,
    pub took: Duration,
    pub words: Vec<BString>,
    pub client: BString,
    pub client_name: BString,
}

pub struct HotKey {
    pub key: BString,
    pub slot: u32,
    pub samples: u64,
    pub per_second: u64,
}

/// The fullest slot, and the commonest tag among some of its keys.
pub struct Crowd {
    pub slot: u32,
    pub keys: u64,
    pub tag: BString,
    pub tagged_share: f64,
}

impl Reading {
    /// What a node cannot answer, while it loads or outside a cluster, stays empty.
    pub async fn take(client: &mut Client, info: Info, window: Duration) -> io::Result<Reading> {
        let mut reading = Reading { info, ..Reading::default() };
        let millis = window.as_millis().max(1).to_string();
        if let [samples, keys] = items(&client.call(&["LATENCY", "HOTKEYS", &millis]).await?) {
            (reading.samples, reading.hot) =
                (count(samples), items(keys).iter().filter_map(hot_key).collect());
        }
        let log = client.call(&["SLOWLOG", "GET", "128"]).await?;
        reading.slow = items(&log).iter().filter_map(slow_command).collect();
        let info = &reading.info;
        let may_be_crowded = info.keyspace("keys") >= CROWDED as f64;
        if may_be_crowded && info.is_primary() && info.text("cluster_enabled") == "1" {
            reading.crowd = crowd(client).await?;
        }
        Ok(reading)
    }
}

fn hot_key(frame: &Frame) -> Option<HotKey> {
    let [key, slot, samples, rate] = items(frame) else { return None };
    let (slot, samples, per_second) = (count(slot) as u32, count(samples), count(rate));
    Some(HotKey { key: bytes(key), slot, samples, per_second })
}

fn slow_command(frame: &Frame) -> Option<SlowCommand> {
    let [_, time, micros, words, client, name, ..] = items(frame) else { return None };
    (bytes(name) != CLIENT_NAME).then(|| SlowCommand {
        unix_seconds: count(time),
        took: Duration::from_micros(count(micros)),
        words: items(words).iter().map(bytes).collect(),
        client: bytes(client),
        client_name: bytes(name),
    })
}

fn key_count(stats: &Frame) -> Option<(u32, u64)> {
    let [slot, figures] = items(items(stats).first()?) else { return None };
    let mut pairs = items(figures).as_chunks().0.iter();
    let [_, keys] = pairs.find(|[name, _]| name.as_str() == Some("key-count"))?;
    Some((count(slot) as u32, count(keys)))
}

async fn crowd(client: &mut Client) -> io::Result<Option<Crowd>> {
    let fullest = ["CLUSTER", "SLOT-STATS", "ORDERBY", "key-count", "LIMIT", "1"];
    let Some((slot, keys @ CROWDED..)) = key_count(&client.call(&fullest).await?) else {
        return Ok(None);
    };
    let some = client.call(&["CLUSTER", "GETKEYSINSLOT", &slot.to_string(), "100"]).await?;
    let mut tags = BTreeMap::<&[u8], u32>::new();
    for key in items(&some).iter().filter_map(Frame::as_bytes) {
        *tags.entry(hashed_part(key)).or_default() += 1;
    }
    Ok(tags.into_iter().max_by_key(|&(_, uses)| uses).map(|(tag, uses)| {
        let tagged_share = f64::from(uses) / items(&some).len() as f64;
        Crowd { slot, keys, tag: tag.into(), tagged_share }
    }))
}

pub fn items(frame: &Frame) -> &[Frame] {
    frame.as_array().unwrap_or_default()
}

pub fn count(frame: &Frame) -> u64 {
    frame.as_integer().unwrap_or(0).max(0) as u64
}

pub fn bytes(frame: &Frame) -> BString {
    frame.as_bytes().unwrap_or_default().into()
}
