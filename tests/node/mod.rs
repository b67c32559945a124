//! Single nodes, and pairs that replicate without coordinators.

mod administration;
mod append_only;
mod blocking;
mod cases;
mod clients;
mod copies;
#[cfg(target_os = "linux")]
mod disk_faults;
mod eviction;
mod io_threads;
mod latency;
mod memory;
#[cfg(target_os = "linux")]
mod options;
mod output_limit;
mod process;
mod protocol;
mod replication;
mod snapshots;
mod transactions;
mod woken;
