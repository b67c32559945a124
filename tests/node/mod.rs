//! Single nodes, and pairs that replicate without coordinators.

mod append_only;
mod blocking;
mod cases;
mod clients;
#[cfg(target_os = "linux")]
mod disk_faults;
mod latency;
mod memory;
mod protocol;
mod replication;
mod snapshots;
mod transactions;
