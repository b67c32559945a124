//! Clusters of real processes.

mod command_line;
mod counting;
mod failover;
mod load;
mod lone_node;
mod reshard_jobs;
mod resharding;
mod routing;
mod switchover;
mod up;
mod waiting_room;
