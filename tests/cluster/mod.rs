//! Clusters of real processes.

mod command_line;
mod coordinators;
mod counting;
mod failover;
mod interruptions;
mod load;
mod lone_node;
mod membership;
mod pair;
mod reshard_jobs;
mod resharding;
mod routing;
mod switchover;
mod up;
mod waiting_room;
