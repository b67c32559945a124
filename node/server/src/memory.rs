//! What the process uses.

use std::time::Duration;

use crate::allocator::Counter;
use crate::clock::Moment;
use slotwise_collections::slab;
use sysinfo::{MemoryRefreshKind, RefreshKind, System};

/// Measures memory, on the engine's thread.
pub struct Meter {
    counter: Counter,
    pub at_startup: usize,
    pub peak: usize,
    host: Option<(Moment, Host)>,
}

/// What the system says, where it does.
#[derive(Clone, Copy)]
pub struct Host {
    pub swapped: Option<usize>,
    pub total_and_freeable: Option<(usize, usize)>,
}

impl Meter {
    pub fn new() -> Meter {
        Meter { counter: Counter::for_this_thread(), at_startup: 0, peak: 0, host: None }
    }

    /// The bytes in live allocations.
    #[inline]
    pub fn used(&self) -> usize {
        self.counter.allocated() + slab::used_bytes()
    }

    /// Up to a second old, since it takes several files and some clients send `INFO` as they connect.
    pub fn host(&mut self) -> Host {
        self.host.take_if(|(read, _)| read.elapsed() > Duration::from_secs(1));
        let read = || (Moment::now(), Host { swapped: swapped(), total_and_freeable: of_system() });
        self.host.get_or_insert_with(read).1
    }

    pub fn note_peak(&mut self) {
        self.peak = self.peak.max(self.used());
    }
}

/// The process's resident set, as the system reports it.
pub fn resident() -> usize {
    memory_stats::memory_stats().map_or(0, |usage| usage.physical_mem)
}

/// How much of the process is in swap.
fn swapped() -> Option<usize> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmSwap:"))?;
    Some(line.trim_end_matches("kB").trim().parse::<usize>().ok()? << 10)
}

/// The memory of the host or of a smaller container, and how much of it is still to be had.
fn of_system() -> Option<(usize, usize)> {
    let wanted = RefreshKind::nothing().with_memory(MemoryRefreshKind::nothing().with_ram());
    let system = System::new_with_specifics(wanted).ok()?;
    let (total, freeable) = (system.total_memory(), system.available_memory());
    let (limit, left) = match system.cgroup_limits().filter(|it| it.total_memory < total) {
        Some(container) => {
            (container.total_memory, container.total_memory.saturating_sub(container.rss))
        }
        None => (total, freeable),
    };
    Some((limit as usize, left.min(freeable) as usize))
}
