//! Clusters of real processes.

mod announcements;
mod caching;
mod command_line;
mod coordinators;
mod counting;
mod cross_slot;
mod databases;
mod failover;
mod faults;
#[cfg(target_os = "linux")]
mod full_disk;
mod interruptions;
mod load;
mod lone_node;
mod membership;
mod memory_limits;
mod migration_commands;
mod model;
mod pair;
mod reshard_jobs;
mod resharding;
mod routing;
mod settings;
mod shapes;
mod split_slots;
mod steering;
mod strangers;
mod switchover;
mod up;
mod waiting_room;
