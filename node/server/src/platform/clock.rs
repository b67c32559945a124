//! The monotonic clock, which is read for every command.
//!
//! The system's reading waits for all earlier instructions, and so for the cache misses that
//! prefetching has just set going. Between such readings, the processor's counter fills in.

use std::cell::Cell;

use nix::time::{ClockId, clock_gettime};

/// The longest time that is filled in, which bounds the error.
const SPAN_NANOS: u64 = 200_000;
/// The counter's rate is measured over at least this time.
const GAUGE_NANOS: u64 = 100_000_000;

#[derive(Clone, Copy, Default)]
struct Reading {
    ticks: u64,
    nanos: u64,
}

#[derive(Default)]
pub struct Clock {
    base: Cell<Reading>,
    gauged_from: Cell<Reading>,
    /// Nanoseconds per tick, times 2^32.
    rate: Cell<u64>,
    /// The ticks in a span; 0 until the rate is known.
    span: Cell<u64>,
    latest: Cell<u64>,
}

impl Clock {
    #[inline]
    pub fn nanos(&self) -> u64 {
        let base = self.base.get();
        let nanos = match ticks().wrapping_sub(base.ticks) {
            passed if passed < self.span.get() => base.nanos + ((passed * self.rate.get()) >> 32),
            _ => self.ask_system(),
        };
        self.latest.set(self.latest.get().max(nanos));
        self.latest.get()
    }

    #[cold]
    fn ask_system(&self) -> u64 {
        let time = clock_gettime(ClockId::CLOCK_MONOTONIC).expect("the monotonic clock exists");
        let nanos = time.tv_sec() as u64 * 1_000_000_000 + time.tv_nsec() as u64;
        let (now, from) = (Reading { ticks: ticks(), nanos }, self.gauged_from.get());
        if now.nanos - from.nanos >= GAUGE_NANOS {
            let ticks = if from.nanos == 0 { 0 } else { now.ticks.saturating_sub(from.ticks) };
            let rate = (u128::from(now.nanos - from.nanos) << 32).checked_div(ticks.into());
            self.rate.set(rate.and_then(|rate| rate.try_into().ok()).unwrap_or(0));
            self.span.set((SPAN_NANOS << 32).checked_div(self.rate.get()).unwrap_or(0));
            self.gauged_from.set(now);
        }
        self.base.set(now);
        nanos
    }
}

/// Stands still where there is no such counter, so that the system is asked every time.
#[inline]
fn ticks() -> u64 {
    #[cfg(target_arch = "x86_64")]
    #[expect(unsafe_code, reason = "the instruction has no safe wrapper")]
    // SAFETY: it only reads the counter.
    return unsafe { std::arch::x86_64::_rdtsc() };
    #[cfg(not(target_arch = "x86_64"))]
    0
}

#[test]
fn it_never_goes_back_nor_strays_from_the_system_by_more_than_a_span() {
    let (clock, system) = (Clock::default(), || Clock::default().nanos());
    let (end, mut previous) = (system() + 3 * GAUGE_NANOS, 0);
    while previous < end {
        let (before, reading, after) = (system(), clock.nanos(), system());
        assert!(
            (before - SPAN_NANOS..after + SPAN_NANOS).contains(&reading) && reading >= previous
        );
        previous = reading;
    }
}
