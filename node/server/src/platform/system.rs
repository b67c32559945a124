//! What the process uses, and what it may.

use std::cell::Cell;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use nix::sys::resource::{Resource, UsageWho, getrlimit, getrusage, setrlimit};
use nix::sys::time::{TimeVal, TimeValLike};
use rand::RngCore;
use slotwise_collections::slab;
use slotwise_core::platform::{CpuTime, HostMemory, System};
use sysinfo::{MemoryRefreshKind, ProcessRefreshKind, ProcessesToUpdate, RefreshKind};
use tracing::level_filters::LevelFilter;

use crate::allocator::Counter;
use crate::logging;
use crate::supervisor::Presence;

/// Descriptors for gRPC, HTTP, files and links, beyond those for clients.
const RESERVED_DESCRIPTORS: u64 = 512;
/// What an I/O thread's runtime needs to wait for sockets.
const DESCRIPTORS_PER_THREAD: u64 = 4;

pub struct ThisProcess {
    counter: Counter,
    presence: Presence,
    host: Cell<Option<(Instant, HostMemory)>>,
}

impl ThisProcess {
    pub fn new(presence: Presence) -> ThisProcess {
        ThisProcess { counter: Counter::for_this_thread(), presence, host: Cell::new(None) }
    }
}

impl System for ThisProcess {
    fn used_memory(&self) -> usize {
        self.counter.allocated() + slab::used_bytes()
    }

    fn resident_memory(&self) -> usize {
        memory_stats::memory_stats().map_or(0, |usage| usage.physical_mem)
    }

    /// Up to a second old, since it takes several files and some clients send `INFO` as they connect.
    fn host_memory(&self) -> HostMemory {
        let recent = self.host.get().filter(|(read, _)| read.elapsed() < Duration::from_secs(1));
        let read =
            || (Instant::now(), HostMemory { swapped: swapped(), total_and_freeable: of_system() });
        let host = recent.unwrap_or_else(read);
        self.host.set(Some(host));
        host.1
    }

    fn cpu_time(&self) -> [Option<CpuTime>; 2] {
        let duration = |time: TimeVal| Duration::from_micros(time.num_microseconds() as u64);
        let of = |who| {
            let usage = getrusage(who).ok()?;
            Some(CpuTime {
                system: duration(usage.system_time()),
                user: duration(usage.user_time()),
            })
        };
        #[cfg(target_os = "linux")]
        let of_thread = of(UsageWho::RUSAGE_THREAD);
        #[cfg(not(target_os = "linux"))]
        let of_thread = None;
        [of(UsageWho::RUSAGE_SELF), of_thread]
    }

    fn task_count(&self) -> usize {
        tokio::runtime::Handle::current().metrics().num_alive_tasks()
    }

    fn process_id(&self) -> u32 {
        std::process::id()
    }

    fn executable(&self) -> PathBuf {
        std::env::current_exe().unwrap_or_default()
    }

    fn fill_randomly(&self, bytes: &mut [u8]) {
        rand::thread_rng().fill_bytes(bytes);
    }

    fn allow_clients(&self, count: usize, io_threads: usize) -> Result<(), usize> {
        allow_clients(count, io_threads)
    }

    fn set_log_level(&self, level: Option<LevelFilter>) {
        logging::set_log_level(level);
    }

    /// Freeing every key would only delay it.
    fn exit(&self) {
        self.presence.withdraw();
        std::process::exit(0);
    }
}

/// Raises the limit on open files for `clients`, or says how many it allows.
pub fn allow_clients(clients: usize, io_threads: usize) -> Result<(), usize> {
    let Ok((soft, hard)) = getrlimit(Resource::RLIMIT_NOFILE) else { return Ok(()) };
    let for_threads = DESCRIPTORS_PER_THREAD * (io_threads as u64 - 1);
    let raised = (clients as u64 + for_threads + RESERVED_DESCRIPTORS).clamp(soft, hard);
    let limit = setrlimit(Resource::RLIMIT_NOFILE, raised, hard).map_or(soft, |()| raised);
    // Under a low limit the other ports take fewer connections too.
    let room = limit - RESERVED_DESCRIPTORS.min(limit / 2);
    let allowed = room.saturating_sub(for_threads) as usize;
    if allowed >= clients { Ok(()) } else { Err(allowed) }
}

/// How much of the process is in swap.
fn swapped() -> Option<usize> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmSwap:"))?;
    Some(line.trim_end_matches("kB").trim().parse::<usize>().ok()? << 10)
}

/// The memory of the host, or the lowest limit on our control group and those above it, and how
/// much of it is still to be had.
fn of_system() -> Option<(usize, usize)> {
    let wanted = RefreshKind::nothing().with_memory(MemoryRefreshKind::nothing().with_ram());
    let mut system = sysinfo::System::new_with_specifics(wanted).ok()?;
    let (me, nothing) =
        (sysinfo::get_current_pid().ok()?, ProcessRefreshKind::nothing().without_tasks());
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[me]), false, nothing);
    let group = system.process(me).and_then(|process| process.cgroup_limits());
    let (total, freeable) = (system.total_memory(), system.available_memory());
    let (limit, left) = match group.filter(|it| it.total_memory < total) {
        Some(container) => {
            (container.total_memory, container.total_memory.saturating_sub(container.rss))
        }
        None => (total, freeable),
    };
    Some((limit as usize, left.min(freeable) as usize))
}
