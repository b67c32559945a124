//! The allocator, and what the process uses.

use std::time::Duration;

use slotwise_collections::slab;
use sysinfo::{MemoryRefreshKind, RefreshKind, System};
use tikv_jemalloc_ctl::thread::{self, ThreadLocal};
use tikv_jemalloc_ctl::{epoch, stats};

use crate::clock::Moment;

#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

/// Freed pages go back to the system within a second, from a thread of the allocator's.
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
#[unsafe(export_name = "_rjem_malloc_conf")]
static OPTIONS: &std::ffi::c_char =
    // SAFETY: the literal is static, and the allocator reads on to its terminator.
    unsafe { &*c"background_thread:true,dirty_decay_ms:1000,narenas:2".as_ptr() };

/// Measures memory on the engine's thread.
pub struct Meter {
    allocated: ThreadLocal<u64>,
    freed: ThreadLocal<u64>,
    /// What the other threads hold. Asking costs microseconds, so it is only done now and then.
    elsewhere: u64,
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
        const BUILT_WITH_STATISTICS: &str = "jemalloc is built with statistics";
        let mut meter = Meter {
            allocated: thread::allocatedp::read().expect(BUILT_WITH_STATISTICS),
            freed: thread::deallocatedp::read().expect(BUILT_WITH_STATISTICS),
            elsewhere: 0,
            at_startup: 0,
            peak: 0,
            host: None,
        };
        meter.calibrate();
        meter
    }

    /// The bytes in live allocations.
    #[inline]
    pub fn used(&self) -> usize {
        self.on_this_thread().wrapping_add(self.elsewhere) as usize + slab::used_bytes()
    }

    #[inline]
    fn on_this_thread(&self) -> u64 {
        self.allocated.get().wrapping_sub(self.freed.get())
    }

    pub fn calibrate(&mut self) {
        if let Ok(everywhere) = epoch::advance().and_then(|_| stats::allocated::read()) {
            self.elsewhere = (everywhere as u64).wrapping_sub(self.on_this_thread());
        }
        self.note_peak();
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
