//! Following a source that refuses to be replicated: by `SCAN`, and by keyspace notifications.
//!
//! Notifications are not sent for a flush, and are lost with their connection. So the whole source
//! is copied again after any break, and once more at the end.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use slotwise_engine::value::Type;
use slotwise_transport::client::BlockingClient;
use slotwise_wire::resp::Frame;

use super::copy::{dump_of, overwrite};
use super::{Mirror, check};
use crate::selection::Existing;
use crate::servers::{Request, Servers};
use crate::sweep::Census;
use crate::target::Target;

const POLL: Duration = Duration::from_millis(5);
const CHECK_INTERVAL: Duration = Duration::from_secs(1);
const KEYS_AT_ONCE: usize = 200;
const NEWS_AT_ONCE: usize = 10_000;

pub fn follow(mirror: &Mirror, target: &mut Target, stop: &AtomicBool) -> Result<()> {
    ensure!(
        mirror.selection.existing == Existing::Replaced,
        "a copy by SCAN writes keys more than once, so a target that has keys needs --replace"
    );
    let mut source = Servers::reach(&mirror.source)?;
    require_known_types(mirror, &mut source)?;
    mirror.progress.remark(warning(&mut source)?);
    if let Frame::Bulk(libraries) = source.call_any(0, &["FUNCTION", "DUMP"])? {
        target.broadcast(&[b"FUNCTION", b"RESTORE", &libraries, b"REPLACE"])?;
    }
    loop {
        let (is_last, start) = (stop.load(Relaxed), Instant::now());
        let mut news = News::subscribe(&mut source, mirror);
        if !copy_all(mirror, &mut source, target, &mut news)? || !check(mirror, target)? {
            continue;
        }
        mirror.progress.note_synced(start);
        if is_last && mirror.claims.stand_at(start) {
            return Ok(());
        }
        let (primaries, mut checked) = (source.primaries(), Instant::now());
        while !news.is_broken && !stop.load(Relaxed) && mirror.claims.stand_at(start) {
            let began = Instant::now();
            if news.apply(mirror, &mut source, target, None)? < NEWS_AT_ONCE && news.has_come {
                mirror.progress.note_synced(began);
            }
            if checked.elapsed() > CHECK_INTERVAL {
                source.refresh();
                news.is_broken |= !check(mirror, target)? || source.primaries() != primaries;
                checked = Instant::now();
            }
            std::thread::sleep(POLL);
        }
    }
}

/// So that a source with a type that we lack changes nothing.
fn require_known_types(mirror: &Mirror, source: &mut Servers) -> Result<()> {
    let is_known = |name: &str| name == "none" || Type::ALL.iter().any(|it| it.name() == name);
    let check = |source: &mut Servers, database, mut keys: Vec<Vec<u8>>| {
        keys.retain(|_| mirror.selection.destination(database).is_some());
        let questions = keys.iter().map(|key| Request::new((database, key), &[b"TYPE", &key[..]]));
        for (key, kind) in keys.iter().zip(source.insist(&mut Vec::from_iter(questions))?) {
            if let Frame::Simple(name) = kind {
                let (key, shown) = (key.escape_ascii(), name.escape_debug());
                ensure!(
                    is_known(&name),
                    "the key '{key}' has the type {shown}, which Slotwise lacks"
                );
            }
        }
        Ok(())
    };
    source.walk(check).map(drop)
}

fn warning(source: &mut Servers) -> Result<String> {
    let reply = source.call_any(0, &["CONFIG", "GET", "notify-keyspace-events"])?;
    let state = match reply.as_array().and_then(|it| it.get(1)?.as_str()) {
        Some(classes) if classes.contains('A') && classes.contains('E') => {
            "follow notifications, which leave out flushes and Bloom filters"
        }
        Some(_) => "need notify-keyspace-events EA, which the source does not have",
        None => "arrive only if the source has notify-keyspace-events EA",
    };
    Ok(format!(
        "later changes {state}. Ctrl-C copies everything once more, so stop the writes first"
    ))
}

/// False if a failover or a move of the source may have hidden keys.
fn copy_all(
    mirror: &Mirror,
    source: &mut Servers,
    target: &mut Target,
    news: &mut News,
) -> Result<bool> {
    let (mut census, progress) = (Census::new()?, &mirror.progress);
    progress.keys.reset();
    progress.snapshots.add(1);
    let is_sound = source.walk(|source, database, keys| {
        progress.keys.add(copy(mirror, source, target, database, &keys, Some(&mut census))?);
        news.apply(mirror, source, target, Some(&mut census)).map(drop)
    })?;
    if is_sound && mirror.may_delete() {
        census.sweep(target, &mirror.selection, progress, |_, _| Ok(false))?;
    }
    Ok(is_sound)
}

/// Returns how many of the keys exist.
fn copy(
    mirror: &Mirror,
    source: &mut Servers,
    target: &mut Target,
    database: u64,
    keys: &[Vec<u8>],
    mut census: Option<&mut Census>,
) -> Result<u64> {
    let Some(destination) = mirror.selection.destination(database) else { return Ok(0) };
    target.require_database(destination)?;
    let mut found = 0;
    for keys in keys.chunks(KEYS_AT_ONCE) {
        let reads = keys.iter().flat_map(|key| {
            [&b"DUMP"[..], b"PEXPIRETIME", b"PTTL"]
                .map(|name| Request::new((database, key), &[name, key]))
        });
        let (replies, mut writes) = (source.insist(&mut Vec::from_iter(reads))?, Vec::new());
        for (key, [payload, deadline, time_left]) in keys.iter().zip(replies.as_chunks().0) {
            let dump = dump_of(payload, deadline, time_left)?;
            let write = overwrite(target, (database, destination), key, &dump);
            census.iter_mut().try_for_each(|census| census.keep(destination, &write.key))?;
            mirror.progress.bytes.add(write.size() as u64);
            found += u64::from(dump.is_some());
            writes.push(write);
        }
        target.write(writes)?;
    }
    Ok(found)
}

struct News {
    subscriptions: Vec<BlockingClient>,
    is_broken: bool,
    /// Until one has, silence may mean that they are off.
    has_come: bool,
}

impl News {
    /// A source that refuses is only copied.
    fn subscribe(source: &mut Servers, mirror: &Mirror) -> News {
        source.refresh();
        let subscribe = |address: &String| {
            let mut connection = BlockingClient::connect(address, &mirror.source.dialer)?;
            connection.call(&["PSUBSCRIBE", "__keyevent@*__:*"]).map(|_| connection)
        };
        let subscriptions = source.primaries().iter().map(subscribe).collect::<Result<Vec<_>>>();
        News {
            is_broken: subscriptions.is_err(),
            subscriptions: subscriptions.unwrap_or_default(),
            has_come: false,
        }
    }

    /// Copies the keys that have been named, and returns how often that was.
    fn apply(
        &mut self,
        mirror: &Mirror,
        source: &mut Servers,
        target: &mut Target,
        mut census: Option<&mut Census>,
    ) -> Result<usize> {
        let (mut changed, mut count) = (BTreeMap::<u64, BTreeSet<Vec<u8>>>::new(), 0);
        for connection in &mut self.subscriptions {
            for _ in 0..NEWS_AT_ONCE {
                if self.is_broken
                    || connection.await_input(Duration::ZERO).is_ok_and(|has_any| !has_any)
                {
                    break;
                }
                match connection.receive().map(|message| changed_key(&message)) {
                    Ok(Some((database, key))) => changed.entry(database).or_default().extend([key]),
                    Ok(None) => {}
                    Err(_) => self.is_broken = true,
                }
                count += 1;
            }
        }
        self.has_come |= count > 0;
        mirror.progress.changes.add(count as u64);
        for (database, keys) in changed {
            copy(mirror, source, target, database, &Vec::from_iter(keys), census.as_deref_mut())?;
        }
        Ok(count)
    }
}

fn changed_key(message: &Frame) -> Option<(u64, Vec<u8>)> {
    let [_, _, channel, key] = message.as_array()? else { return None };
    let (database, _) = channel.as_str()?.strip_prefix("__keyevent@")?.split_once("__")?;
    Some((database.parse().ok()?, key.as_bytes()?.into()))
}
