//! Whether the data fits.

use super::{MB, Notes, percent, size};
use crate::info::{Info, Span};

const FULL: f64 = 0.9;
const FEW_DEADLINES: f64 = 0.1;
const FEWEST_READS: f64 = 100.0;
const NOTABLE_WASTE: f64 = 64.0 * MB;
const NOTABLE_SWAP: f64 = 16.0 * MB;

pub(super) fn examine(span: Span, notes: &mut Notes) {
    // A replica evicts nothing and refuses no write, so these would only repeat its primary's.
    if span.now.is_primary() {
        headroom(span.now, notes);
        evictions(span, notes);
        volatile_policy(span.now, notes);
    }
    host(span.now, notes);
    fragmentation(span.now, notes);
}

/// A cache that can evict is meant to be full.
fn headroom(info: &Info, notes: &mut Notes) {
    let (limit, policy) = (info.number("maxmemory"), info.text("maxmemory_policy"));
    let used = info.number("used_memory") - info.number("mem_not_counted_for_evict");
    let can_evict = policy.starts_with("allkeys")
        || (policy.starts_with("volatile") && deadline_share(info) >= FEW_DEADLINES);
    if limit > 0.0 && used >= limit * FULL && !can_evict {
        notes.alarm(
            "headroom",
            format!(
                "{} of maxmemory's {} is in use, and with {policy} writes fail once it is full.",
                size(used),
                size(limit)
            ),
            "Raise maxmemory, add a shard and rebalance, or choose a policy that can evict.",
        );
    }
}

fn evictions(span: Span, notes: &mut Notes) {
    let (evicted, earlier) = (span.rise_of("evicted_keys"), span.earlier);
    let hit_rate =
        |hits: f64, misses: f64| (hits + misses >= FEWEST_READS).then(|| hits / (hits + misses));
    let now = hit_rate(span.rise_of("keyspace_hits"), span.rise_of("keyspace_misses"));
    let before = hit_rate(earlier.number("keyspace_hits"), earlier.number("keyspace_misses"));
    let Some((now, before)) = now.zip(before) else { return };
    if evicted > 0.0 && (now <= before - 0.1 || now < 0.5) {
        notes.warn(
            "evictions",
            format!(
                "{evicted} keys were evicted in {:.1} s, with a hit rate of {} against {} before.",
                span.seconds(),
                percent(now),
                percent(before)
            ),
            "The keys in use do not fit. Raise maxmemory or add a shard; allkeys-lfu keeps \
             popular keys through a scan better than allkeys-lru.",
        );
    }
}

fn deadline_share(info: &Info) -> f64 {
    info.keyspace("expires") / info.keyspace("keys").max(1.0)
}

fn volatile_policy(info: &Info, notes: &mut Notes) {
    let (policy, keys) = (info.text("maxmemory_policy"), info.keyspace("keys"));
    let applies = policy.starts_with("volatile") && info.number("maxmemory") > 0.0;
    if applies && keys >= 100.0 && deadline_share(info) < FEW_DEADLINES {
        notes.warn(
            "volatile-policy",
            format!(
                "{policy} evicts only keys with a TTL, and {} of {keys} have one.",
                info.keyspace("expires")
            ),
            "Give cached keys a TTL, or use allkeys-lru. Otherwise writes fail once those few \
             are gone.",
        );
    }
}

fn host(info: &Info, notes: &mut Notes) {
    let (total, freeable) =
        (info.number("total_system_memory"), info.number("freeable_system_memory"));
    if freeable < total * (1.0 - FULL) {
        notes.alarm(
            "headroom",
            format!("Its host or container has {} left of {}.", size(freeable), size(total)),
            "Set maxmemory to what the host can hold, or move slots to another host.",
        );
    }
    let swapped = info.number("used_memory_swap");
    if swapped >= NOTABLE_SWAP {
        notes.alarm(
            "swap",
            format!(
                "{} of the process is in swap, and touching it waits for a disk.",
                size(swapped)
            ),
            "Free memory on the host or lower maxmemory, then fail over and restart the node.",
        );
    }
}

fn fragmentation(info: &Info, notes: &mut Notes) {
    let (used, resident) = (info.number("used_memory"), info.number("used_memory_rss"));
    if resident - used >= NOTABLE_WASTE.max(used / 2.0) {
        notes.warn(
            "fragmentation",
            format!("{} is resident for {} in use.", size(resident), size(used)),
            "Deletions have left pages partly empty. activedefrag yes moves small keys together; \
             to get back what large values have left, fail over and restart the node.",
        );
    }
}

/// A test can neither fill its host nor make it swap.
#[test]
fn a_full_or_swapping_host_is_found() {
    let codes = |freeable: u64, swapped: u64| {
        let info = Info::parse(&format!(
            "total_system_memory:1000\nfreeable_system_memory:{freeable}\nused_memory_swap:{swapped}"
        ));
        let mut findings = Vec::new();
        let notes = &mut Notes { subject: String::new(), findings: &mut findings };
        examine(Span { earlier: &info, now: &info }, notes);
        findings.iter().map(|finding| finding.code).collect::<Vec<_>>()
    };
    assert_eq!(codes(110, 15 << 20), [""; 0]);
    assert_eq!(codes(90, 0), ["headroom"]);
    assert_eq!(codes(500, 16 << 20), ["swap"]);
}
