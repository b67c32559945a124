//! What clients do to a node.

use std::collections::BTreeMap;
use std::time::Duration;

use slotwise_wire::command::{self, Flags};
use slotwise_wire::slot::hashed_part;

use super::{Case, Notes, percent, quoted};
use crate::info::Info;
use crate::reading::{HotKey, SlowCommand};

const SLOWLOG_SECONDS: f64 = 600.0;
/// Once is enough at this length; a shorter command must be slow this often.
const BLOCKING: Duration = Duration::from_millis(100);
const HABIT: usize = 10;
/// The share of a node's work that makes a key or slot hot, if it is also busy.
const HOT_SHARE: f64 = 0.25;
const BUSY_KEY_RATE: u64 = 5000;
const FEWEST_SAMPLES: u64 = 16;
const BUSY_SLOT_MICROS: f64 = 10_000.0;
/// A shard with no more slots than this has been set aside for them.
pub(super) const FEW_SLOTS: u32 = 4;
const STORM_RATE: f64 = 200.0;

pub(super) const POOL_CONNECTIONS: &str = "Keep connections in a bounded pool instead of opening \
    one for each request, and back off when reconnecting. `slotwise router` shares a few among \
    many clients.";

pub(super) fn examine(case: &Case, notes: &mut Notes) {
    slow_commands(case, notes);
    let hot_key = hot_key(case, notes);
    hot_slot(case, hot_key, notes);
    redirections(case, notes);
    connections(case, notes);
}

fn slow_commands(Case { now, .. }: &Case, notes: &mut Notes) {
    let age = |slow: &SlowCommand| (now.info.unix_seconds() - slow.unix_seconds as f64).max(0.0);
    let mut by_name = BTreeMap::<_, (bool, Vec<_>)>::new();
    // What a replica repeats is reported for its primary.
    let primary = format!("{}:{}", now.info.text("master_host"), now.info.text("master_port"));
    for slow in now.slow.iter().filter(|it| age(it) < SLOWLOG_SECONDS && it.client != primary) {
        let words: Vec<_> = slow.words.iter().map(|word| &word[..]).collect();
        // The log abridges long commands, which may leave them with too few arguments.
        let spec = command::resolve(&words).map_or_else(|error| error.spec(), Some);
        if let Some(spec) = spec {
            let is_fast = spec.flags.contains(Flags::FAST);
            by_name.entry(spec.name).or_insert((is_fast, Vec::new())).1.push(slow);
        }
    }
    for (name, (is_fast, runs)) in by_name {
        let Some(worst) = runs.iter().max_by_key(|slow| slow.took) else { continue };
        let argument = |slow: &SlowCommand| slow.words.get(1 + name.matches('|').count()).cloned();
        // With a low slowlog-log-slower-than, the log also has what is not slow.
        let notable: Vec<_> = runs.iter().filter(|slow| slow.took >= BLOCKING / 10).collect();
        // A busy host also interrupts a few of many calls, but not those of one key.
        let alike = notable.iter().filter(|slow| argument(slow) == argument(worst)).count();
        let (notable, calls) = (notable.len(), now.info.part(&format!("cmdstat_{name}"), "calls"));
        let is_habit = alike >= HABIT || (notable >= HABIT && notable as f64 >= calls / 100.0);
        if worst.took < BLOCKING && (is_fast || !is_habit) {
            continue;
        }
        let client = match format!("{} {}", worst.client, worst.client_name).trim() {
            "" => "a script or another node".into(),
            client => client.to_owned(),
        };
        let evidence = format!(
            "{}{} held every client up for {} ms, {:.0} s ago, from {client}. Slow runs in ten minutes: {notable}.",
            name.replace('|', " ").to_uppercase(),
            argument(worst).map(|word| format!(" {}", quoted(&word))).unwrap_or_default(),
            worst.took.as_millis(),
            age(worst),
        );
        notes.warn("slow-command", evidence, alternative(name, is_fast));
    }
}

fn alternative(command: &str, is_fast: bool) -> &'static str {
    match command {
        "keys" => "Use SCAN, which works in pieces.",
        "hgetall" | "hkeys" | "hvals" => "Use HSCAN, or HMGET for the fields that you need.",
        "smembers" => "Use SSCAN, or SISMEMBER to test one member.",
        "lrange" | "zrange" | "zrevrange" | "zrangebyscore" | "xrange" => "Read it page by page.",
        "save" => "Use BGSAVE, which serves clients meanwhile.",
        _ if command.starts_with("eval") || command.starts_with("fcall") => {
            "Do a bounded amount of work in each call of the script."
        }
        _ if is_fast => "This command is short by itself, so look for a busy or swapping host.",
        _ => "Give it less to do at a time. SLOWLOG GET shows its arguments.",
    }
}

/// Returns the hot key's slot.
fn hot_key(Case { now, .. }: &Case, notes: &mut Notes) -> Option<u32> {
    let HotKey { key, slot, samples, per_second } = now.hot.first()?;
    let share = *samples as f64 / now.samples as f64;
    if *samples < FEWEST_SAMPLES || share < HOT_SHARE || *per_second < BUSY_KEY_RATE {
        return None;
    }
    notes.warn(
        "hot-key",
        format!(
            "{} (slot {slot}) is in {} of {} sampled commands, about {per_second} a second.",
            quoted(key),
            percent(share),
            now.samples
        ),
        "More shards will not help one key. Cache it in clients (CLIENT TRACKING), read it from \
         replicas, or split it into several keys. HOTKEYS START and GET show who sends it.",
    );
    Some(*slot)
}

fn hot_slot(Case { shard, view, now, .. }: &Case, explained: Option<u32>, notes: &mut Notes) {
    let Some(shard) = shard.filter(|shard| shard.slot_count() > FEW_SLOTS) else { return };
    let Some(load) = view.slot_load.given() else { return };
    let busiest = (0..).zip(load.iter().map(|it| it.steady())).max_by(|a, b| a.1.total_cmp(&b.1));
    let Some((slot, micros)) = busiest else { return };
    let share = micros / load.iter().map(|it| it.mean()).sum::<f64>();
    if micros < BUSY_SLOT_MICROS || share < HOT_SHARE || explained == Some(slot) {
        return;
    }
    let key = now.hot.iter().find(|hot| hot.slot == slot);
    let tag =
        key.map(|hot| format!(" One of its keys hashes by {}.", quoted(hashed_part(&hot.key))));
    notes.warn(
        "hot-slot",
        format!(
            "Slot {slot}, one of {}, takes {} of the time in commands: {:.0} ms of each second.{}",
            shard.slot_count(),
            percent(share),
            micros / 1000.0,
            tag.unwrap_or_default()
        ),
        &format!(
            "Use a narrower hash tag, or give the slot a quieter shard: \
             `slotwise reshard --slots {slot} --to NODE`."
        ),
    );
}

fn redirections(Case { span, .. }: &Case, notes: &mut Notes) {
    let errors = |field: &str| span.rise(|info| info.part(field, "count"));
    let (crossed, moved) = (errors("errorstat_CROSSSLOT"), errors("errorstat_MOVED"));
    let seconds = span.seconds();
    if crossed > 0.0 {
        notes.warn(
            "crossslot",
            format!("{crossed} commands in {seconds:.1} s failed with CROSSSLOT."),
            "Give keys that are used together one {hash tag}; `slotwise keyslot` checks them. \
             `slotwise router` splits MGET, MSET and DEL by itself.",
        );
    }
    let share = moved / (moved + span.rise(Info::commands));
    if moved / seconds >= 10.0 && share >= 0.01 {
        notes.warn(
            "moved",
            format!("{moved} commands in {seconds:.1} s, {} of all, got MOVED.", percent(share)),
            "This passes after a failover or reshard. If it lasts, a client does not refresh its \
             slot map or is no cluster client: point it at `slotwise router`.",
        );
    }
}

fn connections(Case { span, .. }: &Case, notes: &mut Notes) {
    let (opened, refused) =
        (span.rise_of("total_connections_received"), span.rise_of("rejected_connections"));
    let (open, most) = (span.now.number("connected_clients"), span.now.number("maxclients"));
    if opened / span.seconds() >= STORM_RATE || refused > 0.0 || open >= most * 0.9 {
        let evidence = format!(
            "{opened} connections were opened and {refused} refused in {:.1} s; {open} of {most} are in use.",
            span.seconds()
        );
        notes.warn("connection-storm", evidence, POOL_CONNECTIONS);
    }
}
